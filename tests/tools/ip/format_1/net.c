/* A model for tilemac, from `tilemac compile --emit c`. Do not edit. */
#include "net.h"

static const uint8_t image[NET_IMAGE_BYTES] TM_ALIGNED TM_IMAGE_SECTION = {
1,160,0,0,0,12,0,0,1,0,12,0,0,1,0,0,0,0,2,0,0,0,128,1,0,0,0,0,0,0,0,0,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
17,0,0,0,0,0,8,0,0,0,0,0,0,2,0,0,0,0,64,0,0,0,0,0,0,0,0,252,255,255,255,3,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
16,1,0,0,0,0,0,0,96,0,0,0,8,0,96,0,0,0,8,0,0,0,0,0,0,0,0,0,0,0,0,0,
0,0,1,0,0,4,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
1,160,12,0,0,6,0,0,1,0,6,0,0,1,0,0,0,0,4,0,0,0,192,0,0,0,0,0,0,0,0,0,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
16,9,96,0,0,0,0,0,48,0,0,0,8,0,48,0,0,0,8,0,0,0,0,0,0,0,0,12,0,0,0,0,
0,0,1,0,0,4,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
1,164,18,0,0,12,0,0,1,0,12,0,0,1,0,0,0,0,192,0,0,0,128,1,0,0,0,0,0,0,0,0,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
16,9,0,2,0,0,0,0,96,0,0,0,8,0,96,0,0,0,8,0,0,0,0,0,0,0,0,18,0,0,0,0,
0,0,1,0,0,4,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
1,164,30,0,0,12,0,0,1,0,12,0,0,1,0,0,0,0,0,8,0,0,128,1,0,0,0,0,0,0,0,0,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
16,193,0,0,0,0,0,0,96,0,0,0,8,0,96,0,0,0,8,0,0,0,0,0,0,0,0,30,0,0,0,0,
0,0,1,0,0,4,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
1,64,0,0,0,108,0,0,1,0,6,0,0,1,0,0,0,0,1,0,0,0,192,0,0,0,0,0,0,0,0,0,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
1,16,0,0,0,18,0,0,1,0,18,0,0,1,0,0,0,0,0,0,0,0,64,2,0,0,0,0,0,0,0,0,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
3,33,0,0,0,0,0,0,0,0,6,0,3,0,128,0,0,9,0,128,0,0,0,0,0,9,0,12,0,128,0,0,
0,0,0,0,128,0,0,0,0,0,0,0,1,0,0,0,0,2,0,128,0,0,0,0,0,0,0,0,0,0,0,0,
1,160,42,0,0,72,0,0,1,0,24,0,0,1,0,0,0,0,129,13,0,0,0,3,0,0,0,0,0,0,0,0,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
17,1,3,0,0,0,8,0,0,0,0,0,0,2,0,0,0,0,65,0,0,0,0,0,224,255,7,252,255,255,255,3,
0,0,48,160,2,128,16,0,90,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
16,66,1,0,0,0,0,0,48,0,8,0,8,0,48,0,0,0,8,0,0,0,0,0,0,0,128,0,0,0,0,0,
0,0,1,0,0,4,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
64,57,28,194,177,129,226,203,69,216,14,86,231,10,106,87,77,37,103,108,237,20,219,192,180,198,138,2,176,56,0,57,
55,44,250,233,195,169,7,2,148,85,133,210,95,123,184,127,64,120,245,64,90,200,143,235,222,141,42,248,199,4,143,165,
92,183,255,202,245,11,87,49,252,157,36,81,96,35,157,236,69,145,207,88,123,31,90,46,248,78,63,244,183,66,30,122,
118,70,23,73,198,118,151,220,77,95,107,101,138,250,255,255,216,248,255,255,184,255,255,255,148,253,255,255,42,6,0,0,
163,4,0,0,252,215,202,116,231,112,229,97,93,21,190,69,168,127,125,95,118,39,30,109,107,81,39,80,39,0,0,0,
39,0,0,0,38,0,0,0,39,0,0,0,39,0,0,0,39,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
207,94,236,197,83,193,232,36,12,149,135,93,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
};

static const struct tm_setting config[] = {
    {TM_HOST_CONFIG_ROWS, 4},
    {TM_HOST_CONFIG_COLS, 4},
    {TM_HOST_CONFIG_BUS_BITS, 32},
    {TM_HOST_CONFIG_ACTIVATION_KIB, 4},
    {TM_HOST_CONFIG_WEIGHT_KIB, 4},
    {TM_HOST_CONFIG_PARAMETER_KIB, 4},
    {TM_HOST_CONFIG_ACCUMULATOR_ROWS, 128},
    {TM_HOST_CONFIG_LANES, 2},
    {TM_HOST_CONFIG_BF16, 0},
    {TM_HOST_CONFIG_INT4, 0},
    {TM_HOST_CONFIG_SPARSE, 0},
    {TM_HOST_CONFIG_FLOAT_LANES, 0},
    {TM_HOST_CONFIG_TRANSPOSE, 3},
};

static const uint32_t input_0_shape[] = NET_INPUT_0_SHAPE;
static const uint32_t output_0_shape[] = NET_OUTPUT_0_SHAPE;

static const struct tm_tensor tensors[] = {
  {
    NET_INPUT_0_NAME, NET_INPUT_0_TYPE, NET_INPUT_0_RANK, input_0_shape, NET_INPUT_0_ELEMENTS,
    NET_INPUT_0_SCALE, NET_INPUT_0_ZERO_POINT, TM_TIES_AWAY, 384, 6,
  },
  {
    NET_OUTPUT_0_NAME, NET_OUTPUT_0_TYPE, NET_OUTPUT_0_RANK, output_0_shape, NET_OUTPUT_0_ELEMENTS,
    NET_OUTPUT_0_SCALE, NET_OUTPUT_0_ZERO_POINT, TM_TIES_AWAY, 448, 6,
  },
};

static const struct tm_part parts[] = {
    {0, 15, 960},
};

const struct tm_model net_model = {
 .image = image,
 .image_bytes = NET_IMAGE_BYTES,
 .id = 0x93d11285u,
 .config = config,
 .settings = 13,
 .inputs = tensors,
 .outputs = tensors + NET_INPUTS,
 .input_count = NET_INPUTS,
 .output_count = NET_OUTPUTS,
 .parts = parts,
 .part_count = 1,
 .arena_bytes = NET_ARENA_BYTES,
 .scratch = 192,
 .has_state = NET_HAS_STATE,
 .slots = {
  {
    256, TM_AT_CONSTANTS, TM_IN_IMAGE+1152, 64, 384, 448, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND,
    TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND,
  },
  {
    256, TM_AT_CONSTANTS, 64, 128, 384, 448, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND,
    TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND,
  },
  {
    256, TM_AT_CONSTANTS, 128, 64, 384, 448, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND,
    TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND, TM_UNBOUND,
  },
 },
};

enum tm_result net_reset(void *arena, size_t arena_bytes)
{
    return tm_model_reset(&net_model, arena, arena_bytes);
}

enum tm_result net_run(
    struct tm_device *device, void *arena, size_t arena_bytes,
    const net_input_0_t *input_0,
    net_output_0_t *output_0)
{
    const void *const inputs[] = {input_0};
    void *const outputs[] = {output_0};
    return tm_model_run(device, &net_model, arena, arena_bytes, inputs, outputs);
}
