/* tilemac's driver, in freestanding C99. It allocates nothing and needs no operating system.
 * SPDX-License-Identifier: Apache-2.0
 *
 * It uses the device's first context. Only tm_acknowledge may interrupt another of its functions.
 * Call tm_open first: the others take a device that it has been given.
 */
#ifndef TILEMAC_DRIVER_H
#define TILEMAC_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#include "tilemac.h"
#include "tilemac_export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Goes after the name of whatever holds commands, bindings or an arena. C99 has no word for it. */
#ifndef TM_ALIGNED
#define TM_ALIGNED __attribute__((aligned(TM_COMMAND_BYTES)))
#endif

enum tm_result {
    TM_OK = 0,
    TM_PENDING = 1,           /* from tm_poll alone: the job has not ended */
    TM_ERROR_NO_DEVICE = -1,  /* it is not open, does not answer, was reset or was taken over */
    TM_ERROR_VERSION = -2,    /* its registers or its firmware are of another version */
    TM_ERROR_CONFIG = -3,     /* its Config is not that of the export, or of the model */
    TM_ERROR_ARENA_SIZE = -4, /* the arena is too small */
    TM_ERROR_ALIGNMENT = -5,  /* an address is no multiple of TM_COMMAND_BYTES */
    TM_ERROR_ADDRESS = -6,    /* some memory is outside the device's 32 bits of address */
    TM_ERROR_ARGUMENT = -7,   /* a null pointer, a number out of range, or no job to wait for */
    TM_ERROR_BUSY = -8,       /* earlier jobs must be waited for first */
    TM_ERROR_FAULT = -9,      /* the job was stopped, and `fault` says why; later jobs still run */
    TM_ERROR_FIRMWARE = -10,  /* the firmware died, and has been loaded again */
    TM_ERROR_TIMEOUT = -11,   /* nothing moved for `timeout`; a job's firmware is loaded again */
    TM_ERROR_CANCELLED = -12, /* the job was waiting when the firmware was loaded again */
    TM_ERROR_STATE = -13      /* a streaming model's arena has not been reset */
};

/* What the driver needs of the system. Each function is given `user`. */
struct tm_platform {
    /* One 32-bit access, `offset` bytes into the register port. A write must not overtake earlier
     * writes to memory, nor a later read of memory overtake a read: put any barriers here. */
    uint32_t (*read_register)(void *user, uint32_t offset);
    void (*write_register)(void *user, uint32_t offset, uint32_t value);
    /* How many ticks the device may go without progress. Allow over 2 * TM_WATCHDOG_CYCLES of its
     * clock, so that the firmware can report a stuck job first. */
    uint32_t timeout;

    /* The rest may be null. */

    /* A count of ticks, which wraps at 2^32. Without it, each poll is a tick. */
    uint32_t (*now)(void *user);
    /* Returns once `irq` has been high, or after a short while. Without it, a wait polls. */
    void (*sleep)(void *user);
    /* Write the CPU's cached bytes back to memory, and drop them so that they are read afresh. */
    void (*clean)(void *user, const void *start, size_t bytes);
    void (*invalidate)(void *user, void *start, size_t bytes);
    /* Where the device sees what the CPU sees at `pointer`. Without it, at the same address. */
    uintptr_t (*bus_address)(void *user, const void *pointer);
    void *user;
};

/* Why the latest job failed. */
struct tm_fault {
    uint32_t cause;   /* a TM_CAUSE_; after a timeout, TM_CAUSE_NONE */
    uint32_t command; /* the index of the command */
    uint32_t address; /* what the cause concerns, or else the firmware's last instruction */
};

/* One open device. Only `fault` is for the caller to read. */
struct tm_device {
    struct tm_fault fault;
    const struct tm_platform *platform;
    /* From the platform. A copy makes each access an instruction shorter. */
    uint32_t (*read_register)(void *user, uint32_t offset);
    void (*write_register)(void *user, uint32_t offset, uint32_t value);
    void *user;
    uint32_t session;              /* 0 unless it is open */
    uint32_t submitted, collected; /* positions in the ring, which wrap at 2^32 */
    uint32_t cancelled;            /* how many of the jobs between them will never run */
    uint32_t windows[TM_WINDOWS][2];
    uint32_t timing, since, progress, polls;
};

/* A register that describes the Config, and what it should hold. */
struct tm_setting {
    uint32_t offset, value;
};

/* The control core's program, from address 0. It is in tilemac_firmware.c. */
extern const uint32_t tm_firmware[TM_FIRMWARE_WORDS];

/* Checks the device, stops whatever it was doing, and boots it with both windows shut.
 * `platform` must outlive it. After any error, it is closed and `fault` is not set. */
enum tm_result tm_open(struct tm_device *device, const struct tm_platform *platform);

/* Stops any job. After TM_OK, the device will not touch memory again. */
enum tm_result tm_close(struct tm_device *device);

/* Whether the device's registers hold these settings. */
enum tm_result tm_check_config(struct tm_device *device, const struct tm_setting *settings,
                               size_t count);

/* Lets later jobs reach the pages that hold these bytes. `rights` are TM_WINDOW_READ and
 * TM_WINDOW_WRITE; with neither, the window is shut. No job may be outstanding. */
enum tm_result tm_set_window(struct tm_device *device, uint32_t index, uint32_t address,
                             uint32_t bytes, uint32_t rights);

/* Starts a job, without waiting. Up to TM_RING_ENTRIES may be outstanding. `commands` and
 * `bindings` are the device's addresses of `count` commands and of TM_SLOTS base addresses. */
enum tm_result tm_submit(struct tm_device *device, uint32_t commands, uint32_t count,
                         uint32_t bindings);

/* The result of the oldest outstanding job, which is then outstanding no more. Until it has one,
 * tm_poll gives TM_PENDING, and tm_wait waits for as long as the device makes progress. */
enum tm_result tm_poll(struct tm_device *device);
enum tm_result tm_wait(struct tm_device *device);

/* Lowers `irq`. It is all that an interrupt handler needs to call. An earlier program may have left
 * `irq` high, so keep the handler masked until tm_open has given TM_OK. */
void tm_acknowledge(const struct tm_device *device);

/* The device's address of `pointer`, or TM_NO_ADDRESS if it has none. */
#define TM_NO_ADDRESS 0xffffffffu
uint32_t tm_address(const struct tm_device *device, const void *pointer);

/* Clean all that a job reads or writes before it starts, and invalidate its results after it. */
void tm_clean(const struct tm_device *device, const void *start, size_t bytes);
void tm_invalidate(const struct tm_device *device, void *start, size_t bytes);

/* A command that is written by hand starts from its defaults, such as TM_LOAD_DEFAULTS. Then
 * TM_SET(&command, LOAD, LENGTH, 16) sets a field to the low bits of a value. */
struct tm_command {
    uint8_t bytes[TM_COMMAND_BYTES];
};

#define TM_SET(command, kind, field, value) \
    tm_set_bits(command, TM_##kind##_##field##_BIT, TM_##kind##_##field##_WIDTH, value)

static inline void tm_set_bits(struct tm_command *command, unsigned bit, unsigned width,
                               uint64_t value)
{
    for (; width; width--, bit++, value >>= 1) {
        uint8_t *byte = &command->bytes[bit / 8];
        *byte = (uint8_t)((*byte & ~(1u << bit % 8)) | (unsigned)(value & 1) << bit % 8);
    }
}

#ifdef __cplusplus
}
#endif
#endif
