/* tilemac's driver. It follows the programmer's guide: boot, rings and fences, then faults.
 * SPDX-License-Identifier: Apache-2.0
 */
#include "tilemac_driver.h"

#define MAILBOX(field) (TM_HOST_RAM_BASE + TM_MAILBOX_##field)
#define ENTRY(position, word) \
    (MAILBOX(RINGS) + (position) % TM_RING_BYTES + (uint32_t)offsetof(struct tm_entry, word))
#define POSITIONS (1u << TM_POSITION_BITS)
#define STOPPED (TM_STATUS_TRAPPED | TM_STATUS_BAD_READ | TM_STATUS_BAD_WRITE | TM_STATUS_BAD_FETCH)
/* No window ends here, since it is not the address of a page. */
#define UNKNOWN_PAGE 1u

/* ---- The platform ---- */

static uint32_t get(const struct tm_device *device, uint32_t offset)
{
    return device->read_register(device->user, offset);
}

static void put(const struct tm_device *device, uint32_t offset, uint32_t value)
{
    device->write_register(device->user, offset, value);
}

static void rest(const struct tm_device *device)
{
    if (device->platform->sleep)
        device->platform->sleep(device->user);
}

uint32_t tm_address(const struct tm_device *device, const void *pointer)
{
    const struct tm_platform *platform = device->platform;
    uintptr_t address = (uintptr_t)pointer;
    if (platform->bus_address)
        address = platform->bus_address(device->user, pointer);
    return address == (uint32_t)address ? (uint32_t)address : TM_NO_ADDRESS;
}

void tm_clean(const struct tm_device *device, const void *start, size_t bytes)
{
    if (device->platform->clean)
        device->platform->clean(device->user, start, bytes);
}

void tm_invalidate(const struct tm_device *device, void *start, size_t bytes)
{
    if (device->platform->invalidate)
        device->platform->invalidate(device->user, start, bytes);
}

/* ---- Waiting ---- */

/* Whatever happens after this raises the interrupt again, so look at the device after it. */
void tm_acknowledge(const struct tm_device *device)
{
    put(device, TM_HOST_NOTICED, get(device, TM_HOST_NOTICES));
}

/* Ask this after other reads, which mean nothing if the device has gone. */
static int is_ours(struct tm_device *device)
{
    if (get(device, TM_HOST_SESSION) == device->session)
        return 1;
    device->session = 0;
    return 0;
}

/* The time starts again when `timing` is cleared, and whenever the engine has moved some data.
 * Ask this before looking at the device, so that a CPU that was held up does not blame it. */
static int has_timed_out(struct tm_device *device)
{
    const struct tm_platform *platform = device->platform;
    uint32_t now = platform->now ? platform->now(device->user) : ++device->polls;
    uint32_t progress = get(device, TM_HOST_PROGRESS);
    if (!device->timing || progress != device->progress) {
        device->timing = 1;
        device->since = now;
        device->progress = progress;
    }
    return now - device->since >= platform->timeout;
}

/* Waits for a bit of `status`. It polls, since QUIET raises no interrupt. */
static enum tm_result await_status(struct tm_device *device, uint32_t wanted, uint32_t fatal)
{
    for (device->timing = 0;;) {
        int late = has_timed_out(device);
        uint32_t status = get(device, TM_HOST_STATUS);
        if (!is_ours(device))
            return TM_ERROR_NO_DEVICE;
        if (status & fatal)
            return TM_ERROR_FIRMWARE;
        if (status & wanted)
            return TM_OK;
        if (late)
            return TM_ERROR_TIMEOUT;
    }
}

/* ---- Boot ---- */

/* Resetting the core stops the running job, whose last writes can land until the port is quiet. */
static enum tm_result halt(struct tm_device *device)
{
    put(device, TM_HOST_CORE_RUN, 0);
    return await_status(device, TM_STATUS_QUIET, 0);
}

static enum tm_result boot(struct tm_device *device)
{
    enum tm_result result = halt(device);
    if (result)
        return result;

    /* While the core is held, the head and the fence follow the doorbell: the ring is empty. */
    put(device, TM_HOST_DOORBELL, device->submitted % POSITIONS);

    for (uint32_t word = 0; word < TM_FIRMWARE_WORDS; word++)
        put(device, TM_HOST_RAM_BASE + 4 * word, tm_firmware[word]);
    put(device, TM_HOST_CODE_LIMIT, TM_FIRMWARE_CODE_LIMIT);
    put(device, MAILBOX(WATCHDOG), TM_WATCHDOG_CYCLES);
    put(device, MAILBOX(FIRMWARE_VERSION), 0);

    put(device, TM_HOST_CORE_RUN, 1);
    result = await_status(device, TM_STATUS_READY, STOPPED);
    if (!result && get(device, MAILBOX(FIRMWARE_VERSION)) != TM_FIRMWARE_VERSION)
        return TM_ERROR_VERSION;
    return result;
}

enum tm_result tm_open(struct tm_device *device, const struct tm_platform *platform)
{
    static const struct tm_setting config[] = TM_EXPORT_SETTINGS;
    enum tm_result result;

    if (!device)
        return TM_ERROR_ARGUMENT;
    device->session = 0;
    if (!platform || !platform->read_register || !platform->write_register || !platform->timeout)
        return TM_ERROR_ARGUMENT;
    device->platform = platform;
    device->read_register = platform->read_register;
    device->write_register = platform->write_register;
    device->user = platform->user;
    device->submitted = device->collected = device->cancelled = device->polls = 0;

    /* Write nothing until it is sure to be a tilemac that this driver knows. */
    if (get(device, TM_HOST_MAGIC) != TM_MAGIC_WORD)
        return TM_ERROR_NO_DEVICE;
    if (get(device, TM_HOST_VERSION) != TM_INTERFACE_VERSION)
        return TM_ERROR_VERSION;

    /* Neither 0 nor all ones, which a dead bus gives, nor the mark of the driver before. */
    device->session = (get(device, TM_HOST_SESSION) & 0x7fffffff) + 1;
    put(device, TM_HOST_SESSION, device->session);

    result = tm_check_config(device, config, sizeof config / sizeof *config);
    if (!result)
        result = boot(device);
    for (uint32_t index = 0; index < TM_WINDOWS && !result; index++) {
        device->windows[index][1] = UNKNOWN_PAGE;
        result = tm_set_window(device, index, 0, 1, 0);
    }
    if (result)
        device->session = 0;
    return result;
}

enum tm_result tm_close(struct tm_device *device)
{
    enum tm_result result = TM_ERROR_NO_DEVICE;
    if (device->session && is_ours(device))
        result = halt(device);
    device->session = 0;
    return result;
}

enum tm_result tm_check_config(struct tm_device *device, const struct tm_setting *settings,
                               size_t count)
{
    if (!device)
        return TM_ERROR_ARGUMENT;
    if (!device->session)
        return TM_ERROR_NO_DEVICE;
    for (; count; count--, settings++)
        if (get(device, settings->offset) != settings->value)
            return is_ours(device) ? TM_ERROR_CONFIG : TM_ERROR_NO_DEVICE;
    return TM_OK;
}

/* ---- Rings and fences ---- */

static void post(struct tm_device *device, uint32_t request, uint32_t first, uint32_t second)
{
    uint32_t tail = device->submitted;
    if (tail == device->collected)
        device->timing = 0;

    put(device, ENTRY(tail, request), request);
    put(device, ENTRY(tail, first), first);
    put(device, ENTRY(tail, second), second);
    put(device, ENTRY(tail, outcome), 0);
    device->submitted = tail + TM_ENTRY_BYTES;
    put(device, TM_HOST_DOORBELL, device->submitted % POSITIONS);
}

enum tm_result tm_submit(struct tm_device *device, uint32_t commands, uint32_t count,
                         uint32_t bindings)
{
    if (count < 1 || count > TM_MAX_COMMANDS)
        return TM_ERROR_ARGUMENT;
    if ((commands | bindings) % TM_COMMAND_BYTES)
        return TM_ERROR_ALIGNMENT;
    if (!device->session)
        return TM_ERROR_NO_DEVICE;
    /* The firmware replies in the entry, so it is not free until the reply has been read. */
    if (device->submitted - device->collected == TM_RING_BYTES)
        return TM_ERROR_BUSY;
    post(device, count, commands, bindings);
    return TM_OK;
}

enum tm_result tm_set_window(struct tm_device *device, uint32_t index, uint32_t address,
                             uint32_t bytes, uint32_t rights)
{
    uint32_t end = address + (bytes - 1), last = end - end % TM_PAGE_BYTES;
    uint32_t first = (address - address % TM_PAGE_BYTES) | rights, *known;
    enum tm_result result;

    if (index >= TM_WINDOWS || !bytes || rights > (TM_WINDOW_READ | TM_WINDOW_WRITE))
        return TM_ERROR_ARGUMENT;
    if (address == TM_NO_ADDRESS || end < address)
        return TM_ERROR_ADDRESS;
    if (!device->session)
        return TM_ERROR_NO_DEVICE;
    if (device->submitted != device->collected)
        return TM_ERROR_BUSY;
    known = device->windows[index];
    if (known[1] == last && known[0] == first)
        return TM_OK;

    post(device, TM_REQUEST_WINDOW + index, first, last);
    result = tm_wait(device);
    known[0] = first;
    known[1] = result ? UNKNOWN_PAGE : last;
    return result;
}

/* ---- Faults ---- */

/* The firmware has died or hung. Every job that it had not finished is lost with it. A device that
 * does not boot again is closed. */
static void recover(struct tm_device *device, uint32_t status)
{
    uint32_t place = status & TM_STATUS_TRAPPED ? MAILBOX(TRAP_ADDRESS) : TM_HOST_CORE_FETCH;
    device->fault.cause = status & STOPPED ? TM_CAUSE_FIRMWARE_TRAP : TM_CAUSE_NONE;
    device->fault.command = 0;
    device->fault.address = get(device, place);
    device->cancelled = (device->submitted - device->collected) / TM_ENTRY_BYTES;
    if (boot(device))
        device->session = 0;
}

enum tm_result tm_poll(struct tm_device *device)
{
    uint32_t oldest = device->collected, status, cause;
    int late, ended;

    if (!device->session)
        return TM_ERROR_NO_DEVICE;
    if (oldest == device->submitted)
        return TM_ERROR_ARGUMENT;

    /* The order matters. A reply is complete before its fence, and a firmware that had stopped
     * before the fence was read will not signal it later. */
    late = has_timed_out(device);
    tm_acknowledge(device);
    status = get(device, TM_HOST_STATUS);
    ended = get(device, TM_HOST_FENCE) != oldest % POSITIONS;
    cause = get(device, ENTRY(oldest, outcome));
    if (!is_ours(device))
        return TM_ERROR_NO_DEVICE;
    if (!ended && !late && !(status & STOPPED))
        return TM_PENDING;

    device->collected = oldest + TM_ENTRY_BYTES;
    device->timing = 0;
    if (device->cancelled) {
        device->cancelled--;
        return TM_ERROR_CANCELLED;
    }
    if (!ended) {
        recover(device, status);
        if (!device->session)
            return TM_ERROR_NO_DEVICE;
        return status & STOPPED ? TM_ERROR_FIRMWARE : TM_ERROR_TIMEOUT;
    }
    if (!cause)
        return TM_OK;
    device->fault.cause = cause;
    device->fault.command = get(device, ENTRY(oldest, first));
    device->fault.address = get(device, ENTRY(oldest, second));
    return TM_ERROR_FAULT;
}

enum tm_result tm_wait(struct tm_device *device)
{
    enum tm_result result;
    while ((result = tm_poll(device)) == TM_PENDING)
        rest(device);
    return result;
}
