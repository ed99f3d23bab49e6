/* What the main loop calls on when an entry is not simply a job that goes well. */
#pragma once

#include <stdbool.h>

#include "hardware.h"

/* requests.c: serves the entry at a context's head, which is not a job. The engine must be idle. */
void serve_request(context *owner);

/* faults.c: deals with a stall or a fault. True if that ended `owner`'s running job. */
bool recover(context *owner);
void reply_fault(context *owner, uint32_t cause, uint32_t command, uint32_t address);
_Noreturn void trap(uint32_t cause, uint32_t address);

/* log.c */
void log_record(uint32_t kind, uint32_t first, uint32_t second);
