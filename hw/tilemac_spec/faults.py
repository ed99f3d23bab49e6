"""Why a submission can stop early, and what is recorded when it does."""

import enum
from typing import NamedTuple


class Cause(enum.IntEnum):
    """The engine finds the causes below 16; the firmware finds the rest."""

    NONE = 0
    UNKNOWN_OPCODE = 1
    BAD_FIELD = 2
    DEADLOCK = 3
    READ_OUTSIDE_WINDOW = 4
    WRITE_OUTSIDE_WINDOW = 5
    READ_ERROR = 6
    WRITE_ERROR = 7
    OUTSIDE_SCRATCHPAD = 8
    OUTSIDE_ACCUMULATORS = 9
    WATCHDOG = 10
    BAD_SUBMISSION = 16
    FIRMWARE_TRAP = 17
    RACE = 18


class Meaning(NamedTuple):
    """A cause in words, and what the fault's address is for that cause."""

    what: str
    address: str


_RECORD = "the command's own address"
_BURST = "the first byte of the burst"

MEANINGS = {
    Cause.UNKNOWN_OPCODE: Meaning("an unknown opcode", _RECORD),
    Cause.BAD_FIELD: Meaning("a zero count, a reserved bit or a field out of range", _RECORD),
    Cause.DEADLOCK: Meaning("a deadlock: no earlier command gives the token waited for", _RECORD),
    Cause.READ_OUTSIDE_WINDOW: Meaning("a read outside the context's windows", _BURST),
    Cause.WRITE_OUTSIDE_WINDOW: Meaning("a write outside the context's windows", _BURST),
    Cause.READ_ERROR: Meaning("an AXI error response to a read", _BURST),
    Cause.WRITE_ERROR: Meaning("an AXI error response to a write", _BURST),
    Cause.OUTSIDE_SCRATCHPAD: Meaning(
        "an access outside a scratchpad", "the start of the first row that does not fit"
    ),
    Cause.OUTSIDE_ACCUMULATORS: Meaning(
        "an access outside the accumulators", "the first row that does not exist"
    ),
    Cause.WATCHDOG: Meaning(
        "no progress, so the watchdog stopped the engine", "the last memory address requested"
    ),
    Cause.BAD_SUBMISSION: Meaning(
        "a submission with a bad count or alignment", "the command buffer's address"
    ),
    Cause.FIRMWARE_TRAP: Meaning("a trap in the firmware", "the instruction that trapped"),
    Cause.RACE: Meaning("a race, which only the model can see", "the address raced for"),
}


class Fault(NamedTuple):
    """One fault. `command` is an index into the buffer; fetching the bindings counts as 0.

    For WATCHDOG it is the number of commands that had finished.
    """

    cause: Cause
    command: int
    address: int
