/* The scheduler: it takes entries from the contexts' rings in turn, and keeps the engine fed.
 *
 * At most two jobs are in flight: one that runs, and one staged behind it, which the engine starts
 * by itself. The core takes 4 to 10 cycles an instruction and two more for each bit shifted, so
 * this loop keeps its state in registers, steps pointers, and calls nothing while all goes well.
 *
 * Even so, copying an entry takes it a hundred cycles. So all but the smallest devices assist it:
 * they stage the job that it sleeps waiting for, and signal the fence of one that ends well. The
 * firmware then keeps its books while the engine, or the host, is already at work.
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

/* The owners of the jobs in flight. */
struct flight {
    context *running, *staged;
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

ALWAYS_INLINE bool is_job(uint32_t request, uint32_t commands, uint32_t bindings)
{
    uint32_t count = request & ~TM_OVERLAP;
    return count - 1 < TM_MAX_COMMANDS && (commands | bindings) % TM_COMMAND_BYTES == 0;
}

ALWAYS_INLINE void admit(struct flight *flight, context *owner)
{
    if (flight->running) {
        flight->staged = owner;
    } else {
        flight->running = owner;
    }
}

/* Finishes with the running job, if these events end it. */
ALWAYS_INLINE void retire(struct flight *flight, uint32_t events, bool assisted)
{
    if (!(events & TM_EVENT_FINISHED)) {
        if (!recover(flight->running))
            return;
    } else if (assisted) {
        CORE(ACTION) = TM_ACTION_RETIRE;
    } else {
        signal_fence(flight->running);
    }
    *flight = (struct flight){flight->staged, NULL};
}

/* Inlined once for each kind of device, so that `assisted` is never tested. */
ALWAYS_INLINE _Noreturn void serve_rings(bool assisted)
{
    struct flight flight = {NULL, NULL};
    struct turn turn = FIRST_TURN;

    for (;;) {
        while (flight.staged)
            retire(&flight, CORE(ENGINE_EVENT), assisted);
        /* Each of these reads waits until there is something to do. */
        uint32_t events = assisted ? turn.owner->take : CORE(ANY_EVENT);
        /* Most often the only news is another entry from the same context. */
        if (assisted && events == TM_EVENT_TAKEN) {
            admit(&flight, turn.owner);
            continue;
        }
        if (events != turn.bit) {
            if (events & ENGINE_EVENTS) {
                retire(&flight, events, assisted);
                continue;
            }
            pass_turn(&turn, events);
        }

        entry *next = entry_at(turn.ring, turn.owner->head);
        uint32_t request = next->request, commands = next->first, bindings = next->second;
        if (is_job(request, commands, bindings)) {
            CORE(JOB_COMMANDS) = commands;
            CORE(JOB_BINDINGS) = bindings;
            turn.owner->stage = request;
            admit(&flight, turn.owner);
        } else {
            while (flight.running)
                retire(&flight, CORE(ENGINE_EVENT), assisted);
            serve_request(turn.owner);
        }
    }
}

static _Noreturn void schedule(void)
{
    if (CORE(EVENTS) & TM_EVENT_CAN_ASSIST)
        serve_rings(true);
    serve_rings(false);
}

int main(void)
{
    CORE(WATCHDOG) = MAILBOX(WATCHDOG);
    MAILBOX(FIRMWARE_VERSION) = TM_FIRMWARE_VERSION;
    log_record(TM_LOG_STARTED, TM_FIRMWARE_VERSION, MAILBOX(WATCHDOG));
    /* A device that cannot assist ignores this. */
    CORE(ACTION) = TM_ACTION_ASSIST;
    CORE(STATE) = TM_STATUS_READY;
    schedule();
}
