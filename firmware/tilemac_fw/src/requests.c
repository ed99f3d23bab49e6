/* The entries that the firmware serves itself: timestamps, windows, and those that make no sense. */
#include "firmware.h"

static void take_timestamp(entry *reply)
{
    uint32_t high, low;
    do {
        high = CORE(CLOCK_HIGH);
        low = CORE(CLOCK_LOW);
    } while (high != CORE(CLOCK_HIGH));
    reply->first = low;
    reply->second = high;
}

static void set_window(uint32_t context_index, uint32_t window, entry *request)
{
    CORE(WINDOW_INDEX) = context_index * TM_WINDOWS + window;
    CORE(WINDOW_FIRST) = request->first;
    CORE(WINDOW_LAST) = request->second;
    log_record(TM_LOG_WINDOW, context_index, window);
}

void serve_request(context *owner)
{
    uint32_t position = owner->head;
    entry *request = entry_of(owner, position);
    uint32_t kind = request->request;

    owner->head = position + TM_ENTRY_BYTES;
    if (kind == TM_REQUEST_TIMESTAMP)
        take_timestamp(request);
    else if (kind - TM_REQUEST_WINDOW < TM_WINDOWS)
        set_window(owner - CONTEXTS, kind - TM_REQUEST_WINDOW, request);
    else
        reply_fault(owner, TM_CAUSE_BAD_SUBMISSION, 0, request->first);
    signal_fence(owner);
}
