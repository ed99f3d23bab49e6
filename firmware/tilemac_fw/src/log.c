/* The log: a ring of the latest records, which `tilemac info` turns into text. */
#include "firmware.h"

void log_record(uint32_t kind, uint32_t first, uint32_t second)
{
    uint32_t count = MAILBOX(LOG_COUNT);
    volatile struct tm_record *record = (struct tm_record *)TM_MAILBOX_LOG + count % TM_LOG_RECORDS;
    record->clock = CORE(CLOCK_LOW);
    record->kind = kind;
    record->first = first;
    record->second = second;
    MAILBOX(LOG_COUNT) = count + 1;
}
