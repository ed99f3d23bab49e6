/* Running a compiled model: checks, windows, bindings, and a submission for each of its parts.
 * SPDX-License-Identifier: Apache-2.0
 */
#include "tilemac_model.h"

/* An arena's header is a word for whose state follows, and a byte for the next run's `slots`. */
#define OWNER 0
#define TURN 4

/* An arena may be an array of any type, so it is reached only as bytes. They are little-endian. */
static uint32_t load_word(const uint8_t *at)
{
    uint32_t word = 0;
    for (int n = 3; n >= 0; n--)
        word = word << 8 | at[n];
    return word;
}

static void store_word(uint8_t *at, uint32_t word)
{
    for (int n = 0; n < 4; n++, word >>= 8)
        at[n] = (uint8_t)word;
}

/* An int64 is the device's int32, and then four bytes of its sign. */
static void copy(const struct tm_tensor *tensor, uint8_t *to, const uint8_t *from)
{
    uint32_t bytes = to == from ? 0 : tensor->bytes;
    for (uint32_t n = 0; n < bytes; n++) {
        *to++ = from[n];
        if (tensor->type == TM_INT64 && n % 4 == 3) {
            to[0] = to[1] = to[2] = to[3] = from[n] & 0x80 ? 0xff : 0;
            to += 4;
        }
    }
}

static enum tm_result check_arena(const struct tm_model *model, const void *arena, size_t bytes)
{
    if (!arena)
        return TM_ERROR_ARGUMENT;
    if (bytes < model->arena_bytes)
        return TM_ERROR_ARENA_SIZE;
    return (uintptr_t)arena % TM_COMMAND_BYTES ? TM_ERROR_ALIGNMENT : TM_OK;
}

enum tm_result tm_model_reset(const struct tm_model *model, void *arena, size_t arena_bytes)
{
    enum tm_result result = check_arena(model, arena, arena_bytes);
    if (!result) {
        store_word((uint8_t *)arena + OWNER, model->id);
        ((uint8_t *)arena)[TURN] = 0;
    }
    return result;
}

/* `slots` are this run's. `image` and `base` are the device's addresses of the image and arena. */
static void bind_slots(uint8_t *bindings, const uint32_t *slots, const struct tm_part *part,
                       uint32_t image, uint32_t base)
{
    for (int slot = 0; slot < TM_SLOTS; slot++) {
        uint32_t place = slots[slot];
        if (place == TM_AT_CONSTANTS)
            place = TM_IN_IMAGE + part->constants;
        if (place != TM_UNBOUND)
            place += place & TM_IN_IMAGE ? image - TM_IN_IMAGE : base;
        store_word(bindings + 4 * slot, place);
    }
}

static enum tm_result run_parts(struct tm_device *device, const struct tm_model *model,
                                uint8_t *arena, uint32_t turn)
{
    uint32_t image = tm_address(device, model->image), base = tm_address(device, arena);
    uint32_t lasting = turn ? model->scratch : 0;
    uint8_t *bindings = arena + model->scratch;
    enum tm_result result;

    result = tm_set_window(device, 0, base, model->arena_bytes, TM_WINDOW_READ | TM_WINDOW_WRITE);
    if (!result)
        result = tm_set_window(device, 1, image, model->image_bytes, TM_WINDOW_READ);
    if (result)
        return result;

    /* A dirty line that left the cache later would land on what the device has written. */
    if (!turn)
        tm_clean(device, model->image, model->image_bytes);
    tm_clean(device, arena + lasting, model->arena_bytes - lasting);

    for (uint32_t n = 0; n < model->part_count; n++) {
        const struct tm_part *part = &model->parts[n];
        bind_slots(bindings, model->slots[turn], part, image, base);
        tm_clean(device, bindings, 4 * TM_SLOTS);
        result = tm_submit(device, image + part->commands, part->count, base + model->scratch);
        if (!result)
            result = tm_wait(device);
        if (result)
            return result;
    }
    return TM_OK;
}

enum tm_result tm_model_run(struct tm_device *device, const struct tm_model *model, void *memory,
                            size_t arena_bytes, const void *const *inputs, void *const *outputs)
{
    uint8_t *arena = (uint8_t *)memory;
    enum tm_result result = check_arena(model, arena, arena_bytes);
    uint32_t turn, n;

    if (!result)
        result = tm_check_config(device, model->config, model->settings);
    if (result)
        return result;

    turn = arena[TURN];
    if (load_word(arena + OWNER) != model->id || turn > 2) {
        if (model->has_state)
            return TM_ERROR_STATE;
        store_word(arena + OWNER, model->id);
        turn = arena[TURN] = 0;
    }

    for (n = 0; n < model->output_count; n++)
        if (!outputs[n])
            return TM_ERROR_ARGUMENT;
    for (n = 0; n < model->input_count; n++) {
        if (!inputs[n])
            return TM_ERROR_ARGUMENT;
        copy(&model->inputs[n], arena + model->inputs[n].offset, (const uint8_t *)inputs[n]);
    }

    result = run_parts(device, model, arena, turn);
    if (result)
        return result;
    arena[TURN] = turn == 1 ? 2 : 1;

    for (n = 0; n < model->output_count; n++) {
        const struct tm_tensor *tensor = &model->outputs[n];
        uint8_t *place = arena + tensor->offset;
        tm_invalidate(device, place, tensor->bytes);
        copy(tensor, (uint8_t *)outputs[n], place);
    }
    return TM_OK;
}
