/* The scheduler: it takes entries from the contexts' rings in turn, and keeps the engine fed.
 *
 * At most two jobs are in flight: one that runs, and one staged behind it, which the engine starts
 * by itself. The core takes 4 to 10 cycles an instruction and two more for each bit shifted, so
 * this loop keeps its state in registers, steps pointers, and calls nothing while all goes well.
 */
#include <stddef.h>

#include "firmware.h"

#define ENGINE_EVENTS (TM_EVENT_FINISHED | TM_EVENT_FAULTED | TM_EVENT_STALLED)

static inline bool is_job(uint32_t count, uint32_t commands, uint32_t bindings)
{
    return count - 1 < TM_MAX_COMMANDS && (commands | bindings) % TM_COMMAND_BYTES == 0;
}

static _Noreturn void schedule(void)
{
    /* The owners of the jobs in flight. */
    context *running = NULL, *staged = NULL;
    /* A bit for each context whose turn is still to come in this round. */
    uint32_t round = 0;
    /* A read of either event register waits until there is something to do. */
    volatile uint32_t *awaited = &CORE(ANY_EVENT);

    for (;;) {
        uint32_t events = *awaited;

        if (events & ENGINE_EVENTS) {
            if (events & TM_EVENT_FINISHED || recover(running)) {
                running->fence += TM_ENTRY_BYTES;
                running = staged;
                staged = NULL;
                awaited = &CORE(ANY_EVENT);
            }
            continue;
        }

        if (!round)
            round = events;
        context *owner = CONTEXTS;
        uintptr_t ring = TM_MAILBOX_RINGS;
        uint32_t turn = 1;
        for (; !(round & turn); turn += turn) {
            owner++;
            ring += TM_RING_BYTES;
        }

        entry *next = entry_at(ring, owner->head);
        uint32_t count = next->request, commands = next->first, bindings = next->second;
        if (is_job(count, commands, bindings)) {
            CORE(JOB_COMMANDS) = commands;
            CORE(JOB_BINDINGS) = bindings;
            owner->stage = count;
            round -= turn;
            if (running) {
                staged = owner;
                awaited = &CORE(ENGINE_EVENT);
            } else {
                running = owner;
            }
        } else if (running) {
            /* The request keeps its turn while the engine drains. */
            awaited = &CORE(ENGINE_EVENT);
        } else {
            serve_request(owner);
            round -= turn;
        }
    }
}

int main(void)
{
    CORE(WATCHDOG) = MAILBOX(WATCHDOG);
    MAILBOX(FIRMWARE_VERSION) = TM_FIRMWARE_VERSION;
    log_record(TM_LOG_STARTED, TM_FIRMWARE_VERSION, MAILBOX(WATCHDOG));
    CORE(STATE) = TM_STATUS_READY;
    schedule();
}
