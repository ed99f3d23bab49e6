/* Runs the model `net` on each record of inputs.bin, into outputs.bin.
 *
 * TENSORS are its arguments. With REAL, the files hold floats for the quantised tensors. With
 * MISUSE, each run comes after every kind of failure, none of which may change a later result.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"
#include "tilemac_bench.h"

#define EXPECT(call, wanted) \
    if ((call) != (wanted)) \
    printf("line %d: %s is not %s\n", __LINE__, #call, #wanted), exit(1)

static struct tm_device device;
static uint8_t arena[NET_ARENA_BYTES] TM_ALIGNED;
static void *in[NET_INPUTS], *out[NET_OUTPUTS];

static size_t bytes_of(const struct tm_tensor *tensor)
{
    return tensor->bytes * (tensor->type == TM_INT64 ? 2 : 1);
}

static int transfer(const struct tm_tensor *tensor, void *values, FILE *file, int reading)
{
#ifdef REAL
    float reals[tensor->elements];
    if (!reading) {
        EXPECT(tm_dequantize(tensor, values, reals), TM_OK);
        return fwrite(reals, sizeof reals, 1, file);
    }
    return fread(reals, sizeof reals, 1, file) && tm_quantize(tensor, reals, values) == TM_OK;
#else
    return reading ? fread(values, bytes_of(tensor), 1, file) : fwrite(values, bytes_of(tensor), 1, file);
#endif
}

#ifdef MISUSE
#include "other.h"

static uint8_t image[NET_IMAGE_BYTES + TM_COMMAND_BYTES] TM_ALIGNED;
static uint8_t spare[NET_ARENA_BYTES + OTHER_ARENA_BYTES] TM_ALIGNED;

static enum tm_result run(const struct tm_model *model, void *memory, size_t bytes)
{
    return tm_model_run(&device, model, memory, bytes, (const void *const *)in, out);
}

static void misuse(void)
{
    struct tm_model copy = net_model;
    uint8_t on_the_stack[NET_ARENA_BYTES] TM_ALIGNED;
    void *first = in[0];

    EXPECT(run(&other_model, spare, sizeof spare), TM_ERROR_CONFIG);
    EXPECT(run(&net_model, arena, sizeof arena - 1), TM_ERROR_ARENA_SIZE);
    EXPECT(net_reset(arena, sizeof arena - 1), TM_ERROR_ARENA_SIZE);
    EXPECT(run(&net_model, spare + 32, sizeof arena), TM_ERROR_ALIGNMENT);
    EXPECT(run(&net_model, NULL, sizeof arena), TM_ERROR_ARGUMENT);
    EXPECT(run(&net_model, spare, sizeof spare), TM_ERROR_STATE);
    EXPECT(net_reset(on_the_stack, sizeof arena), TM_OK);
    EXPECT(run(&net_model, on_the_stack, sizeof arena), TM_ERROR_ADDRESS);
    EXPECT(net_run(NULL, arena, sizeof arena, TENSORS), TM_ERROR_ARGUMENT);
    EXPECT(tm_quantize(net_model.inputs, NULL, in[0]), TM_ERROR_ARGUMENT);
    EXPECT(tm_dequantize(net_model.inputs, in[0], NULL), TM_ERROR_ARGUMENT);
    in[0] = NULL;
    EXPECT(run(&net_model, arena, sizeof arena), TM_ERROR_ARGUMENT);
    in[0] = first;

    /* A copy of the image, whose last command is damaged. */
    memcpy(image, copy.image, copy.image_bytes);
    image[copy.parts[0].commands + (copy.parts[0].count - 1) * TM_COMMAND_BYTES] = 0;
    tm_clean(&device, image, sizeof image);
    copy.image = image + 1;
    EXPECT(run(&copy, arena, sizeof arena), TM_ERROR_ALIGNMENT);
    copy.image = image;
    EXPECT(run(&copy, arena, sizeof arena), TM_ERROR_FAULT);
    EXPECT(device.fault.command, copy.parts[0].count - 1);

    tm_bench_reset();
    EXPECT(run(&net_model, arena, sizeof arena), TM_ERROR_NO_DEVICE);
    EXPECT(tm_open(&device, &tm_bench), TM_OK);
    memset(arena + copy.scratch, 0x5a, sizeof arena - copy.scratch);
}
#endif

int main(void)
{
    FILE *source = fopen("inputs.bin", "rb"), *results = fopen("outputs.bin", "wb");
    for (int n = 0; n < NET_INPUTS; n++)
        in[n] = malloc(bytes_of(&net_model.inputs[n]));
    for (int n = 0; n < NET_OUTPUTS; n++)
        out[n] = malloc(bytes_of(&net_model.outputs[n]));
#ifdef IN_PLACE
    in[0] = arena + NET_INPUT_0_OFFSET;
    out[0] = arena + NET_OUTPUT_0_OFFSET;
#endif
    EXPECT(tm_open(&device, &tm_bench), TM_OK);

    for (int runs = 0;; runs++) {
#if NET_HAS_STATE
        if (runs % RESET_EVERY == 0)
            EXPECT(net_reset(arena, sizeof arena), TM_OK);
#endif
        for (int n = 0; n < NET_INPUTS; n++)
            if (!transfer(&net_model.inputs[n], in[n], source, 1))
                return fclose(results) || !runs;
#ifdef MISUSE
        misuse();
#endif
        EXPECT(net_run(&device, arena, sizeof arena, TENSORS), TM_OK);
        for (int n = 0; n < NET_OUTPUTS; n++)
            transfer(&net_model.outputs[n], out[n], results, 0);
    }
}
