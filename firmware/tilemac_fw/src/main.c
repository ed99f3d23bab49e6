/* The scheduler: it takes entries from the contexts' rings in turn, and keeps the engine fed.
 *
 * At most two jobs are in flight: one that runs, and one staged behind it, which the engine starts
 * by itself. The core takes 4 to 10 cycles an instruction and two more for each bit shifted, so
 * this loop keeps its state in registers, steps pointers, and calls nothing while all goes well.
 */
#include <stddef.h>

#include "firmware.h"

#define ENGINE_EVENTS (TM_EVENT_FINISHED | TM_EVENT_FAULTED | TM_EVENT_STALLED)
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* The context whose turn it is: its registers, its ring's address and its bit in the events. */
struct turn {
    context *owner;
    uintptr_t ring;
    uint32_t bit;
};

#define FIRST_TURN ((struct turn){CONTEXTS, TM_MAILBOX_RINGS, 1})

/* The owners of the jobs in flight, and which events matter with that many. A read of either
 * event register waits until there is something to do. */
struct flight {
    context *running, *staged;
    volatile uint32_t *events;
};

/* Round-robin: passes the turn to the next of the contexts that are `waiting`. */
ALWAYS_INLINE void pass_turn(struct turn *turn, uint32_t waiting)
{
    do {
        turn->owner++;
        turn->ring += TM_RING_BYTES;
        turn->bit += turn->bit;
        if (turn->bit > waiting)
            *turn = FIRST_TURN;
    } while (!(turn->bit & waiting));
}

ALWAYS_INLINE bool is_job(uint32_t count, uint32_t commands, uint32_t bindings)
{
    return count - 1 < TM_MAX_COMMANDS && (commands | bindings) % TM_COMMAND_BYTES == 0;
}

ALWAYS_INLINE void stage(struct flight *flight, context *owner, uint32_t count, uint32_t commands,
                         uint32_t bindings)
{
    CORE(JOB_COMMANDS) = commands;
    CORE(JOB_BINDINGS) = bindings;
    owner->stage = count;
    if (flight->running) {
        flight->staged = owner;
        flight->events = &CORE(ENGINE_EVENT);
    } else {
        flight->running = owner;
    }
}

/* Signals the fence of the running job, if these events end it. */
ALWAYS_INLINE void retire(struct flight *flight, uint32_t events)
{
    if (events & TM_EVENT_FINISHED)
        signal_fence(flight->running);
    else if (!recover(flight->running))
        return;
    *flight = (struct flight){flight->staged, NULL, &CORE(ANY_EVENT)};
}

static _Noreturn void schedule(void)
{
    struct flight flight = {NULL, NULL, &CORE(ANY_EVENT)};
    struct turn turn = FIRST_TURN;

    for (;;) {
        uint32_t events = *flight.events;
        /* Most often the only news is another entry from the same context. */
        if (events != turn.bit) {
            if (events & ENGINE_EVENTS) {
                retire(&flight, events);
                continue;
            }
            pass_turn(&turn, events);
        }

        entry *next = entry_at(turn.ring, turn.owner->head);
        uint32_t count = next->request, commands = next->first, bindings = next->second;
        if (is_job(count, commands, bindings)) {
            stage(&flight, turn.owner, count, commands, bindings);
        } else {
            while (flight.running)
                retire(&flight, CORE(ENGINE_EVENT));
            serve_request(turn.owner);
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
