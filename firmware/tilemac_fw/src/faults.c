/* When things go wrong: the watchdog, the engine's faults, and the firmware's own traps. */
#include "firmware.h"

/* The reply goes into the context's oldest unfinished entry. The caller signals the fence. */
void reply_fault(context *owner, uint32_t cause, uint32_t command, uint32_t address)
{
    entry *reply = entry_of(owner, owner->fence);
    reply->first = command;
    reply->second = address;
    reply->outcome = cause;
    log_record(TM_LOG_FAULT, owner - CONTEXTS, cause);
}

/* AXI cannot take a burst back, so a stopped job's last writes may still land. The fence should
 * come after them, but a memory that never answers must not keep the host waiting for ever. */
static void await_quiet_memory(void)
{
    uint32_t events;
    do
        events = CORE(EVENTS);
    while (!(events & (TM_EVENT_QUIET | TM_EVENT_STALLED)));
    if (!(events & TM_EVENT_QUIET))
        log_record(TM_LOG_MEMORY_SILENT, MAILBOX(WATCHDOG), 0);
}

bool recover(context *owner)
{
    uint32_t events = CORE(EVENTS);
    /* A stalled job can come back to life and finish, and then any fault is the next job's. */
    if (events & TM_EVENT_FINISHED)
        return false;
    if (!(events & TM_EVENT_FAULTED)) {
        /* The engine answers this with a fault, whose cause is WATCHDOG. */
        CORE(ACTION) = TM_ACTION_ABORT;
        return false;
    }
    reply_fault(owner, CORE(FAULT_CAUSE), CORE(FAULT_COMMAND), CORE(FAULT_ADDRESS));
    await_quiet_memory();
    /* In the other order the next job could finish first, and this fence would be taken for its. */
    signal_fence(owner);
    CORE(ACTION) = TM_ACTION_CLEAR;
    return true;
}

/* The driver reads this record, fails the work that was under way, and loads the firmware again. */
_Noreturn void trap(uint32_t cause, uint32_t address)
{
    MAILBOX(TRAP_CAUSE) = cause;
    MAILBOX(TRAP_ADDRESS) = address;
    log_record(TM_LOG_TRAP, cause, address);
    CORE(STATE) = TM_STATUS_TRAPPED;
    for (;;) {
    }
}
