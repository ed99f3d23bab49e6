/* Boots the block and multiplies two matrices; then plants a fault, and multiplies again.
 * SPDX-License-Identifier: Apache-2.0
 *
 * Only `tm_bench` and printf belong to the simulation.
 */
#include <stdio.h>

#include "tilemac_bench.h"

/* One tile of weights, so it suits any Config. */
enum { M = 8, K = TM_CONFIG_ROWS, N = TM_CONFIG_COLS };
enum { SLOT_A, SLOT_B, SLOT_C };

static struct tm_device device;

static struct {
    struct tm_command commands[4];
    uint32_t bindings[TM_SLOTS];
    int32_t c[M][N];
    int8_t a[M][K], b[K][N];
} job TM_ALIGNED = {
    {TM_LOAD_DEFAULTS, TM_LOAD_DEFAULTS, TM_MATMUL_DEFAULTS, TM_STORE_DEFAULTS},
    {0}, {{0}}, {{0}}, {{0}},
};

static void write_commands(void)
{
    struct tm_command *command = job.commands;
    TM_SET(command, LOAD, SLOT, SLOT_A);
    TM_SET(command, LOAD, TARGET, TM_SCRATCHPAD_ACTIVATION);
    TM_SET(command, LOAD, LENGTH, M * K);
    command++;
    TM_SET(command, LOAD, SLOT, SLOT_B);
    TM_SET(command, LOAD, TARGET, TM_SCRATCHPAD_WEIGHT);
    TM_SET(command, LOAD, LENGTH, K * N);
    TM_SET(command, LOAD, SIGNAL, TM_UNIT_MATRIX);
    command++;
    TM_SET(command, MATMUL, WAIT, TM_UNIT_LOAD);
    TM_SET(command, MATMUL, POINTS, M);
    TM_SET(command, MATMUL, ACTIVATION_POINT_STRIDE, K);
    TM_SET(command, MATMUL, DEPTH, K);
    TM_SET(command, MATMUL, WEIGHT_ROW_STRIDE, N);
    TM_SET(command, MATMUL, SIGNAL, TM_UNIT_STORE);
    command++;
    TM_SET(command, STORE, WAIT, TM_UNIT_MATRIX);
    TM_SET(command, STORE, SLOT, SLOT_C);
    TM_SET(command, STORE, ROWS, M);
    TM_SET(command, STORE, COLUMNS, N);
    TM_SET(command, STORE, ROW_STRIDE, sizeof job.c[0]);
}

static enum tm_result multiply(uint32_t result_address)
{
    enum tm_result result;
    job.bindings[SLOT_A] = tm_address(&device, job.a);
    job.bindings[SLOT_B] = tm_address(&device, job.b);
    job.bindings[SLOT_C] = result_address;
    tm_clean(&device, &job, sizeof job);
    result = tm_submit(&device, tm_address(&device, job.commands), 4,
                       tm_address(&device, job.bindings));
    if (result == TM_OK)
        result = tm_wait(&device);
    tm_invalidate(&device, job.c, sizeof job.c);
    return result;
}

static int8_t random_byte(void)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (int8_t)((int)(state >> 24) - 128);
}

static int multiplies_exactly(void)
{
    int wrong = 0;
    for (int k = 0; k < K; k++) {
        for (int m = 0; m < M; m++)
            job.a[m][k] = random_byte();
        for (int n = 0; n < N; n++)
            job.b[k][n] = random_byte();
    }
    if (multiply(tm_address(&device, job.c)) != TM_OK)
        return 0;
    for (int m = 0; m < M; m++)
        for (int n = 0; n < N; n++) {
            int32_t sum = 0;
            for (int k = 0; k < K; k++)
                sum += job.a[m][k] * job.b[k][n];
            wrong += job.c[m][n] != sum;
        }
    printf("%d x %d x %d: %d of %d sums are wrong\n", M, N, K, wrong, M * N);
    return !wrong;
}

static int reports_a_wild_write(void)
{
    enum tm_result result = multiply(tm_address(&device, &job) + 0x100000);
    printf("a write outside the window: result %d, cause %u at command %u\n", result,
           (unsigned)device.fault.cause, (unsigned)device.fault.command);
    return result == TM_ERROR_FAULT && device.fault.cause == TM_CAUSE_WRITE_OUTSIDE_WINDOW;
}

int main(void)
{
    int passed;
    enum tm_result result = tm_open(&device, &tm_bench);
    if (result == TM_OK)
        result = tm_set_window(&device, 0, tm_address(&device, &job), sizeof job,
                               TM_WINDOW_READ | TM_WINDOW_WRITE);
    if (result != TM_OK) {
        printf("the device did not start: result %d\n", result);
        return 1;
    }
    write_commands();
    passed = multiplies_exactly() && reports_a_wild_write() && multiplies_exactly();
    passed &= tm_close(&device) == TM_OK;
    puts(passed ? "PASSED" : "FAILED");
    return !passed;
}
