"""The performance counters."""

#: At 100 MHz a counter of cycles wraps after 32 days. Readers subtract modulo this width.
COUNTER_BITS = 48

#: Counted by the control block.
CONTROL_COUNTERS = {
    "clock": "Cycles since reset.",
    "cycles": "Cycles with a submission between its doorbell and its fence.",
}

#: Counted from the engine's events. In any cycle a unit is busy, in one stall, or out of work.
#: The vector unit works beside the rest of the store unit, which counts no stall meanwhile.
ENGINE_COUNTERS = {
    "engine_cycles": "Cycles in which the engine held a submission; the rest are the firmware's.",
    "load_busy": "Beats written to a scratchpad.",
    "load_stall_memory": "Cycles in which a started load had no data to write.",
    "load_stall_token": "Cycles in which the next load waited for a token.",
    "matrix_busy": "Activation vectors sent into the array.",
    "matrix_stall_weights": "Cycles in which a vector waited for its weights or accumulator row.",
    "matrix_stall_load": "Cycles in which the array waited for a token from the load unit.",
    "matrix_stall_store": "Cycles in which the array waited for a token from the store unit alone.",
    "matrix_stall_fetch": "Cycles in which the array waited with commands still to be fetched.",
    "store_busy": "Beats sent to memory.",
    "store_stall_memory": "Cycles in which a started store sent no beat, vector work aside.",
    "store_stall_token": "Cycles in which the next store waited for a token.",
    "bytes_read": "Bytes asked of memory, commands and bindings included.",
    "bytes_written": "Bytes written to memory.",
    "vector_busy": "Cycles in which the vector unit ran a command and memory did not hold it up.",
}

COUNTERS = CONTROL_COUNTERS | ENGINE_COUNTERS
#: Those whose values do not depend on timing, so that the model has them too.
UNTIMED_COUNTERS = ("bytes_read", "bytes_written", "matrix_busy", "store_busy")
