/* The registers and the mailbox, as C sees them. */
#pragma once

#include "tilemac.h"

#define WORD_AT(address) (*(volatile uint32_t *)(address))
#define CORE(name) WORD_AT(TM_CORE_BASE + TM_CORE_##name)
#define MAILBOX(name) WORD_AT(TM_MAILBOX_##name)

/* One context's registers. */
typedef volatile struct {
    _Alignas(TM_CONTEXT_STRIDE) uint32_t stage;
    uint32_t head;
    uint32_t fence;
    uint32_t take;
} context;

_Static_assert(TM_CORE_HEAD == TM_CORE_STAGE + 4 && TM_CORE_FENCE == TM_CORE_STAGE + 8 &&
                   TM_CORE_TAKE == TM_CORE_STAGE + 12,
               "struct context must match the register map");

typedef volatile struct tm_entry entry;

#define CONTEXTS ((context *)(TM_CORE_BASE + TM_CORE_STAGE))

/* The entry at a position in the ring that starts at the address `ring`. */
static inline entry *entry_at(uintptr_t ring, uint32_t position)
{
    return (entry *)(ring + position % TM_RING_BYTES);
}

static inline entry *entry_of(context *owner, uint32_t position)
{
    return entry_at(TM_MAILBOX_RINGS + (uint32_t)(owner - CONTEXTS) * TM_RING_BYTES, position);
}

/* Tells the host that a context's oldest unfinished entry is finished. */
static inline void signal_fence(context *owner)
{
    owner->fence += TM_ENTRY_BYTES;
}
