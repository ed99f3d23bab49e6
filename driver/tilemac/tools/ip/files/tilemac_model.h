/* Running what `tilemac compile --emit c` writes.
 * SPDX-License-Identifier: Apache-2.0
 */
#ifndef TILEMAC_MODEL_H
#define TILEMAC_MODEL_H

#include "tilemac_driver.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The format of the structures below. A model's header refuses to build against another. */
#define TM_MODEL_FORMAT 1

/* Goes after the name of a model's image. Define it to put those in a section of your own. */
#ifndef TM_IMAGE_SECTION
#define TM_IMAGE_SECTION
#endif

enum tm_type { TM_INT8, TM_UINT8, TM_INT16, TM_INT32, TM_INT64, TM_FLOAT32 };

/* Where a value half way between two integers goes: TFLite's way, and ONNX's. */
enum tm_ties { TM_TIES_AWAY, TM_TIES_EVEN };

/* An input or an output. It is row-major, in the order of axes that the model's file gives. */
struct tm_tensor {
    const char *name;
    enum tm_type type;
    uint32_t rank;
    const uint32_t *shape;
    uint32_t elements;
    /* A real value is scale * (integer - zero_point). The scale is 0 if it is not quantised. */
    float scale;
    int32_t zero_point;
    enum tm_ties ties;
    /* Its place in the arena. The device has no int64, so such an output is int32 there. */
    uint32_t offset, bytes;
};

/* One submission. Its commands and its constants are at these offsets in the image. */
struct tm_part {
    uint32_t commands, count, constants;
};

/* Where a slot points: at an offset in the arena, or with TM_IN_IMAGE at one in the image. */
#define TM_IN_IMAGE 0x80000000u
#define TM_AT_CONSTANTS 0xfffffffeu
#define TM_UNBOUND 0xffffffffu

struct tm_model {
    /* The commands, the weights and the first state. The device reads them where they lie. If it
     * cannot, copy them, and run a copy of this structure that points at the copy. */
    const uint8_t *image;
    uint32_t image_bytes;
    /* A hash, which tells this model's arena from another's. */
    uint32_t id;
    const struct tm_setting *config;
    uint32_t settings;
    const struct tm_tensor *inputs, *outputs;
    uint32_t input_count, output_count;
    const struct tm_part *parts;
    uint32_t part_count;
    /* The arena holds a header, two copies of any state, and from `scratch` on the bindings and
     * the tensors. Only what is before `scratch` must last from one run to the next. */
    uint32_t arena_bytes, scratch;
    int has_state;
    /* The slots of the first run, and then of the two that take turns. Each run reads one copy of
     * the state and writes the other, so a run that fails changes nothing. */
    uint32_t slots[3][TM_SLOTS];
};

/* Makes the next run a first one. A model with state needs this before it runs in an arena. */
enum tm_result tm_model_reset(const struct tm_model *model, void *arena, size_t arena_bytes);

/* Runs a model, and waits. It sets both windows. A tensor is copied to or from the arena, unless
 * its pointer is its own place there. The CPU and the device write neighbouring 64 bytes of the
 * arena, so where a cache has longer lines, the arena must be coherent or uncached. */
enum tm_result tm_model_run(struct tm_device *device, const struct tm_model *model, void *arena,
                            size_t arena_bytes, const void *const *inputs, void *const *outputs);

#ifdef __cplusplus
}
#endif
#endif
