/* The driver on the RTL, with a platform that can go wrong. argv[1] names the check. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tilemac_bench.h"

#define EXPECT(value, wanted) expect((long)(value), (long)(wanted), #value, __LINE__)
#define MAILBOX(field) (TM_HOST_RAM_BASE + TM_MAILBOX_##field)
#define NOWHERE 0xffffffffu
#define WATCHDOG 2000
#define BOTH (TM_WINDOW_READ | TM_WINDOW_WRITE)

static void expect(long value, long wanted, const char *what, int line)
{
    if (value != wanted) {
        printf("line %d: %s is %ld, not %ld\n", line, what, value, wanted);
        exit(1);
    }
}

static struct tm_device device;
static struct tm_platform platform;
static int dead, writes, sleeps;
static uint32_t dead_value, false_offset = NOWHERE, false_value, lost_offset = NOWHERE;

static uint32_t read_register(void *user, uint32_t offset)
{
    uint32_t value = tm_bench.read_register(user, offset);
    return dead ? dead_value : offset == false_offset ? false_value : value;
}

static void write_register(void *user, uint32_t offset, uint32_t value)
{
    writes++;
    if (offset == MAILBOX(WATCHDOG))
        value = WATCHDOG;
    if (!dead && offset != lost_offset)
        tm_bench.write_register(user, offset, value);
}

/* As a CPU that halts until its handler has run. */
static void sleep_and_handle(void *user)
{
    sleeps++;
    tm_bench.sleep(user);
    tm_acknowledge(&device);
}

/* Each job squares one byte. */
static struct {
    struct tm_command commands[4], other[1];
    uint32_t bindings[TM_RING_ENTRIES][TM_SLOTS];
    int32_t squares[TM_RING_ENTRIES];
    int8_t values[TM_RING_ENTRIES];
} memory TM_ALIGNED;

static void open_device(void)
{
    static const struct tm_command blank[] = {TM_LOAD_DEFAULTS, TM_LOAD_DEFAULTS,
                                              TM_MATMUL_DEFAULTS, TM_STORE_DEFAULTS};
    struct tm_command *commands = memory.commands;
    memcpy(commands, blank, sizeof blank);
    TM_SET(&commands[0], LOAD, LENGTH, 1);
    TM_SET(&commands[1], LOAD, LENGTH, 1);
    TM_SET(&commands[1], LOAD, TARGET, TM_SCRATCHPAD_WEIGHT);
    TM_SET(&commands[1], LOAD, SIGNAL, TM_UNIT_MATRIX);
    TM_SET(&commands[2], MATMUL, WAIT, TM_UNIT_LOAD);
    TM_SET(&commands[2], MATMUL, POINTS, 1);
    TM_SET(&commands[2], MATMUL, DEPTH, 1);
    TM_SET(&commands[2], MATMUL, SIGNAL, TM_UNIT_STORE);
    TM_SET(&commands[3], STORE, WAIT, TM_UNIT_MATRIX);
    TM_SET(&commands[3], STORE, SLOT, 15);
    TM_SET(&commands[3], STORE, SLOT, 1);
    TM_SET(&commands[3], STORE, COLUMNS, 1);
    EXPECT(tm_open(&device, &platform), TM_OK);
    EXPECT(tm_set_window(&device, 1, tm_address(&device, &memory), sizeof memory, BOTH), TM_OK);
    tm_clean(&device, &memory, sizeof memory);
}

static enum tm_result submit(int place, int value)
{
    uint32_t *bindings = memory.bindings[place];
    memory.values[place] = (int8_t)value;
    bindings[0] = tm_address(&device, &memory.values[place]);
    bindings[1] = tm_address(&device, &memory.squares[place]);
    tm_clean(&device, &memory.values[place], 1);
    tm_clean(&device, bindings, sizeof *memory.bindings);
    return tm_submit(&device, tm_address(&device, memory.commands), 4, tm_address(&device, bindings));
}

static enum tm_result submit_other(void)
{
    return tm_submit(&device, tm_address(&device, memory.other), 1,
                     tm_address(&device, memory.bindings));
}

static void collect(int place)
{
    EXPECT(tm_wait(&device), TM_OK);
    tm_invalidate(&device, &memory.squares[place], 4);
    EXPECT(memory.squares[place], memory.values[place] * memory.values[place]);
}

static void works(void)
{
    static int value = -128;
    EXPECT(submit(0, value++), TM_OK);
    collect(0);
}

static void a_full_ring_wraps(void)
{
    enum { JOBS = (1 << TM_POSITION_BITS) / TM_ENTRY_BYTES + 10 };
    open_device();
    /* The driver's own counts wrap on the way too. The registers cannot tell this step. */
    device.submitted = device.collected -= 1u << TM_POSITION_BITS;
    for (int n = 0; n < JOBS + TM_RING_ENTRIES; n++) {
        if (n == TM_RING_ENTRIES) {
            EXPECT(tm_submit(&device, 0, 1, 0), TM_ERROR_BUSY);
            EXPECT(tm_set_window(&device, 0, 0, 1, 0), TM_ERROR_BUSY);
        }
        if (n >= TM_RING_ENTRIES)
            collect(n % TM_RING_ENTRIES);
        if (n < JOBS)
            EXPECT(submit(n % TM_RING_ENTRIES, n % 251 - 128), TM_OK);
    }
    EXPECT(tm_wait(&device), TM_ERROR_ARGUMENT);
}

static void the_interrupt_ends_a_sleep(void)
{
    uint32_t began;
    open_device();
    began = tm_bench.now(NULL);
    sleeps = 0;
    works();
    EXPECT(sleeps, 1);
    EXPECT(tm_bench.now(NULL) - began < 1000, 1);
    EXPECT(read_register(NULL, TM_HOST_NOTICES), read_register(NULL, TM_HOST_NOTICED));
}

static void it_polls_with_no_clock(void)
{
    platform.sleep = NULL;
    platform.now = NULL;
    platform.timeout = 200;
    open_device();
    EXPECT(submit(1, 7), TM_OK);
    EXPECT(tm_poll(&device), TM_PENDING);
    collect(1);
    lost_offset = TM_HOST_DOORBELL;
    EXPECT(submit(1, 8), TM_OK);
    lost_offset = NOWHERE;
    EXPECT(tm_wait(&device), TM_ERROR_TIMEOUT);
    works();
}

static void a_long_job_is_no_timeout(void)
{
    static const struct tm_command load = TM_LOAD_DEFAULTS;
    uint32_t began;
    platform.sleep = NULL;
    platform.timeout = 1500;
    open_device();
    memory.other[0] = load;
    TM_SET(memory.other, LOAD, LENGTH, 256);
    TM_SET(memory.other, LOAD, ROWS, 100);
    memory.bindings[0][0] = tm_address(&device, &memory);
    tm_clean(&device, &memory, sizeof memory);
    began = tm_bench.now(NULL);
    EXPECT(submit_other(), TM_OK);
    EXPECT(tm_wait(&device), TM_OK);
    EXPECT(tm_bench.now(NULL) - began > 3 * platform.timeout, 1);
}

static void a_fault_fails_one_job(void)
{
    uint32_t bad;
    open_device();
    bad = tm_address(&device, memory.other);
    EXPECT(submit(0, 5), TM_OK);
    EXPECT(submit_other(), TM_OK);
    EXPECT(submit(1, 6), TM_OK);
    collect(0);
    EXPECT(tm_wait(&device), TM_ERROR_FAULT);
    EXPECT(device.fault.cause, TM_CAUSE_UNKNOWN_OPCODE);
    EXPECT(device.fault.command, 0);
    EXPECT(device.fault.address, bad);
    collect(1);
}

static void opening_shuts_the_windows(void)
{
    open_device();
    works();
    EXPECT(tm_open(&device, &platform), TM_OK);
    EXPECT(submit(0, 1), TM_OK);
    EXPECT(tm_wait(&device), TM_ERROR_FAULT);
    EXPECT(device.fault.cause, TM_CAUSE_READ_OUTSIDE_WINDOW);
}

static void a_silent_memory_trips_the_watchdog(void)
{
    open_device();
    tm_bench_stall(1);
    EXPECT(submit(0, 9), TM_OK);
    EXPECT(tm_wait(&device), TM_ERROR_FAULT);
    EXPECT(device.fault.cause, TM_CAUSE_WATCHDOG);
    tm_bench_stall(0);
    works();

    tm_bench_stall(1);
    EXPECT(submit(0, 9), TM_OK);
    EXPECT(tm_wait(&device), TM_ERROR_FAULT);
    EXPECT(tm_close(&device), TM_ERROR_TIMEOUT);
    tm_bench_stall(0);
    open_device();
    works();
}

static void dead_firmware_is_loaded_again(void)
{
    open_device();
    works();
    /* Every instruction becomes `lw zero, -4(zero)`, and nothing is at that address. */
    for (uint32_t address = 0; address < TM_FIRMWARE_CODE_LIMIT; address += 4)
        write_register(NULL, TM_HOST_RAM_BASE + address, 0xffc02003);
    /* Only the firmware can serve this, whatever the hardware does for it with a job. */
    EXPECT(tm_set_window(&device, 0, 0, 1, TM_WINDOW_READ), TM_ERROR_FIRMWARE);
    EXPECT(device.fault.cause, TM_CAUSE_FIRMWARE_TRAP);
    works();
}

static void waiting_jobs_are_cancelled_with_the_firmware(void)
{
    open_device();
    lost_offset = TM_HOST_DOORBELL;
    for (int n = 0; n < 3; n++)
        EXPECT(submit(n, n), TM_OK);
    lost_offset = NOWHERE;
    EXPECT(tm_wait(&device), TM_ERROR_TIMEOUT);
    EXPECT(device.fault.cause, TM_CAUSE_NONE);
    EXPECT(submit(3, 33), TM_OK);
    EXPECT(tm_wait(&device), TM_ERROR_CANCELLED);
    EXPECT(tm_wait(&device), TM_ERROR_CANCELLED);
    collect(3);
}

static void a_device_that_does_not_boot_again_is_closed(void)
{
    open_device();
    lost_offset = TM_HOST_DOORBELL;
    EXPECT(submit(0, 1), TM_OK);
    lost_offset = NOWHERE;
    false_offset = MAILBOX(FIRMWARE_VERSION), false_value = 0;
    EXPECT(tm_wait(&device), TM_ERROR_NO_DEVICE);
    EXPECT(submit(0, 1), TM_ERROR_NO_DEVICE);
    false_offset = NOWHERE;
    open_device();
    works();
}

static void a_dead_device_is_no_device(void)
{
    static const uint32_t values[] = {0, 0xffffffff, 0xdeadbeef};
    for (int n = 0; n < 3; n++) {
        dead = 1, dead_value = values[n], writes = 0;
        EXPECT(tm_open(&device, &platform), TM_ERROR_NO_DEVICE);
        EXPECT(writes, 0);
        dead = 0;
        open_device();
        EXPECT(submit(0, 1), TM_OK);
        dead = 1;
        EXPECT(tm_wait(&device), TM_ERROR_NO_DEVICE);
        dead = 0;
        EXPECT(submit(0, 1), TM_ERROR_NO_DEVICE);
        EXPECT(tm_close(&device), TM_ERROR_NO_DEVICE);
    }
}

static void a_reset_or_another_driver_ends_the_session(void)
{
    struct tm_device other;
    open_device();
    tm_bench_reset();
    EXPECT(submit(0, 1), TM_OK);
    EXPECT(tm_wait(&device), TM_ERROR_NO_DEVICE);
    open_device();
    works();
    platform.sleep = tm_bench.sleep;
    EXPECT(tm_open(&other, &platform), TM_OK);
    EXPECT(tm_close(&device), TM_ERROR_NO_DEVICE);
    EXPECT(read_register(NULL, TM_HOST_CORE_RUN), 1);
}

static void another_version_or_config_is_refused(void)
{
    false_offset = TM_HOST_VERSION, false_value = TM_INTERFACE_VERSION + 1;
    EXPECT(tm_open(&device, &platform), TM_ERROR_VERSION);
    EXPECT(writes, 0);
    false_offset = TM_HOST_CONFIG_COLS, false_value = 2 * TM_CONFIG_COLS;
    EXPECT(tm_open(&device, &platform), TM_ERROR_CONFIG);
    false_offset = MAILBOX(FIRMWARE_VERSION), false_value = TM_FIRMWARE_VERSION + 1;
    EXPECT(tm_open(&device, &platform), TM_ERROR_VERSION);
    false_offset = TM_HOST_STATUS, false_value = TM_STATUS_QUIET | TM_STATUS_TRAPPED;
    EXPECT(tm_open(&device, &platform), TM_ERROR_FIRMWARE);
    EXPECT(tm_submit(&device, 0, 1, 0), TM_ERROR_NO_DEVICE);
}

static void bad_arguments_are_refused(void)
{
    struct tm_platform timeless = platform;
    int on_the_stack;
    EXPECT(tm_wait(&device), TM_ERROR_NO_DEVICE);
    EXPECT(tm_close(&device), TM_ERROR_NO_DEVICE);
    EXPECT(tm_open(NULL, &platform), TM_ERROR_ARGUMENT);
    EXPECT(tm_open(&device, NULL), TM_ERROR_ARGUMENT);
    timeless.timeout = 0;
    EXPECT(tm_open(&device, &timeless), TM_ERROR_ARGUMENT);
    open_device();
    writes = 0;
    EXPECT(tm_submit(&device, 0, 0, 0), TM_ERROR_ARGUMENT);
    EXPECT(tm_submit(&device, 0, TM_MAX_COMMANDS + 1, 0), TM_ERROR_ARGUMENT);
    EXPECT(tm_submit(&device, 32, 1, 0), TM_ERROR_ALIGNMENT);
    EXPECT(tm_submit(&device, 0, 1, 4), TM_ERROR_ALIGNMENT);
    EXPECT(tm_set_window(&device, TM_WINDOWS, 0, 1, 0), TM_ERROR_ARGUMENT);
    EXPECT(tm_set_window(&device, 0, 0, 0, BOTH), TM_ERROR_ARGUMENT);
    EXPECT(tm_set_window(&device, 0, 0, 1, 4), TM_ERROR_ARGUMENT);
    EXPECT(tm_set_window(&device, 0, 0xfffff000, 0x1001, BOTH), TM_ERROR_ADDRESS);
    EXPECT(tm_set_window(&device, 0, tm_address(&device, &on_the_stack), 1, BOTH), TM_ERROR_ADDRESS);
    EXPECT(writes, 0);
    EXPECT(tm_set_window(&device, 0, 0xfffff000, 0x1000, BOTH), TM_OK);
    works();
}

#define CHECK(name) \
    if (!strcmp(argv[1], #name)) \
        name(), puts("passed")

int main(int argc, char **argv)
{
    EXPECT(argc, 2);
    platform = tm_bench;
    platform.read_register = read_register;
    platform.write_register = write_register;
    platform.sleep = sleep_and_handle;
    platform.timeout = 4 * WATCHDOG;

    CHECK(a_full_ring_wraps);
    CHECK(the_interrupt_ends_a_sleep);
    CHECK(it_polls_with_no_clock);
    CHECK(a_long_job_is_no_timeout);
    CHECK(a_fault_fails_one_job);
    CHECK(opening_shuts_the_windows);
    CHECK(a_silent_memory_trips_the_watchdog);
    CHECK(dead_firmware_is_loaded_again);
    CHECK(waiting_jobs_are_cancelled_with_the_firmware);
    CHECK(a_device_that_does_not_boot_again_is_closed);
    CHECK(a_dead_device_is_no_device);
    CHECK(a_reset_or_another_driver_ends_the_session);
    CHECK(another_version_or_config_is_refused);
    CHECK(bad_arguments_are_refused);
    return 0;
}
