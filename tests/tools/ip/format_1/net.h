/* A model for tilemac, from `tilemac compile --emit c`. Do not edit. */
#ifndef TILEMAC_MODEL_NET_H
#define TILEMAC_MODEL_NET_H

#include "tilemac_model.h"
#include "tilemac_quantize.h"

#if TM_MODEL_FORMAT != 1
#error "This model is in format 1, and the driver takes another. Compile the model again."
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* static uint8_t arena[NET_ARENA_BYTES] TM_ALIGNED; */
#define NET_ARENA_BYTES 512
#define NET_IMAGE_BYTES 1216
#define NET_HAS_STATE 1
#define NET_INPUTS 1
#define NET_OUTPUTS 1

/* A real value is SCALE * (integer - ZERO_POINT), unless SCALE is 0. A tensor that is given at its
 * own OFFSET in the arena is not copied. */
typedef int8_t net_input_0_t;
#define NET_INPUT_0_NAME "t0"
#define NET_INPUT_0_TYPE TM_INT8
#define NET_INPUT_0_RANK 3
#define NET_INPUT_0_SHAPE {1, 1, 6}
#define NET_INPUT_0_ELEMENTS 6
#define NET_INPUT_0_SCALE 5.070929602e-02f
#define NET_INPUT_0_ZERO_POINT (12)
#define NET_INPUT_0_OFFSET 384

typedef int8_t net_output_0_t;
#define NET_OUTPUT_0_NAME "t10"
#define NET_OUTPUT_0_TYPE TM_INT8
#define NET_OUTPUT_0_RANK 3
#define NET_OUTPUT_0_SHAPE {1, 1, 6}
#define NET_OUTPUT_0_ELEMENTS 6
#define NET_OUTPUT_0_SCALE 5.759566277e-02f
#define NET_OUTPUT_0_ZERO_POINT (-4)
#define NET_OUTPUT_0_OFFSET 448

extern const struct tm_model net_model;

/* It has state, which the arena holds. Call this before the first run, and to start again. */
enum tm_result net_reset(void *arena, size_t arena_bytes);

/* Runs the model, and waits for its outputs. */
enum tm_result net_run(
    struct tm_device *device, void *arena, size_t arena_bytes,
    const net_input_0_t *input_0,
    net_output_0_t *output_0);

#ifdef __cplusplus
}
#endif
#endif
