/* Between real values and a model's integers, bit for bit as its framework does it, with no libm.
 * SPDX-License-Identifier: Apache-2.0
 *
 * Nothing else uses floats, so a program that calls neither function needs no code for them.
 */
#ifndef TILEMAC_QUANTIZE_H
#define TILEMAC_QUANTIZE_H

#include "tilemac_model.h"

/* Past this many steps every type has saturated, whatever its zero point. */
#define TM_MOST_STEPS 65536

static inline int tm_is_quantized(const struct tm_tensor *tensor)
{
    return tensor->type <= TM_INT16 && tensor->scale > 0;
}

static inline int32_t tm_nearest(float steps, enum tm_ties ties)
{
    float size = steps < 0 ? -steps : steps;
    int32_t whole = size >= TM_MOST_STEPS ? TM_MOST_STEPS : 0;
    if (size < TM_MOST_STEPS) {
        /* Adding a half first would round twice. This difference is exact. */
        float fraction;
        whole = (int32_t)size;
        fraction = size - (float)whole;
        whole += ties == TM_TIES_EVEN && whole % 2 == 0 ? fraction > 0.5f : fraction >= 0.5f;
    }
    return steps < 0 ? -whole : whole;
}

/* All of a quantised tensor of 8 or 16 bits. Values out of range saturate, and NaN stands for 0. */
static inline enum tm_result tm_quantize(const struct tm_tensor *tensor, const float *values,
                                         void *integers)
{
    int32_t low = tensor->type == TM_UINT8 ? 0 : tensor->type == TM_INT8 ? INT8_MIN : INT16_MIN;
    int32_t high = tensor->type == TM_UINT8 ? UINT8_MAX : -low - 1;

    if (!tm_is_quantized(tensor) || !values || !integers)
        return TM_ERROR_ARGUMENT;
    for (uint32_t n = 0; n < tensor->elements; n++) {
        int32_t value = tm_nearest(values[n] / tensor->scale, tensor->ties) + tensor->zero_point;
        value = value < low ? low : value > high ? high : value;
        if (tensor->type == TM_INT16)
            ((int16_t *)integers)[n] = (int16_t)value;
        else
            ((uint8_t *)integers)[n] = (uint8_t)value;
    }
    return TM_OK;
}

static inline enum tm_result tm_dequantize(const struct tm_tensor *tensor, const void *integers,
                                           float *values)
{
    if (!tm_is_quantized(tensor) || !values || !integers)
        return TM_ERROR_ARGUMENT;
    for (uint32_t n = 0; n < tensor->elements; n++) {
        int32_t value = tensor->type == TM_INT16  ? ((const int16_t *)integers)[n]
                        : tensor->type == TM_INT8 ? ((const int8_t *)integers)[n]
                                                  : ((const uint8_t *)integers)[n];
        values[n] = (float)(value - tensor->zero_point) * tensor->scale;
    }
    return TM_OK;
}

#endif
