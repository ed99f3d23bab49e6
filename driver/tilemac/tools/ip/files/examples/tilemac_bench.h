/* A platform for C programs that is the RTL in Verilator.
 * SPDX-License-Identifier: Apache-2.0
 *
 * The device can reach the program's static data. It sees a copy, which only `clean` and
 * `invalidate` bring into step, as if the CPU had a cache that never let go of a line.
 */
#ifndef TILEMAC_BENCH_H
#define TILEMAC_BENCH_H

#include "tilemac_driver.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Its ticks are cycles, and it sleeps until the interrupt. */
extern const struct tm_platform tm_bench;

/* Raises `rst` for a few cycles. The first access does this too. */
void tm_bench_reset(void);

/* While `stalled`, the memory answers nothing. */
void tm_bench_stall(int stalled);

#ifdef __cplusplus
}
#endif
#endif
