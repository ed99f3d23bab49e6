"""The mailbox: the top of the control core's RAM, which the driver and the firmware share."""

import enum
from collections.abc import Iterator
from typing import NamedTuple

from .commands import COMMAND_BYTES, INDEX_BITS
from .memory import PAGE_BITS, PAGE_BYTES, Window
from .registers import HOST_RAM_BASE, MAX_CONTEXTS, OVERLAP, RAM_BYTES, WindowRight

#: The firmware writes this to `firmware_version`; the driver refuses any other.
FIRMWARE_VERSION = 1
#: Cycles without progress after which the firmware stops a job: a millisecond at 100 MHz. A
#: memory that never answers takes twice this to be given up on.
WATCHDOG_CYCLES = 100_000

RING_ENTRIES = 16
ENTRY_BYTES = 16
RING_BYTES = RING_ENTRIES * ENTRY_BYTES
MAX_COMMANDS = (1 << INDEX_BITS) - 1

LOG_RECORDS = 16
RECORD_BYTES = 16


class Entry(NamedTuple):
    """One entry of a ring. The driver writes a request, and the firmware replies in its place.

    | `request`                | `first` and `second`, asked     | and replied                 |
    |--------------------------|---------------------------------|-----------------------------|
    | a count of commands      | the commands, and the bindings  | a fault's command, address  |
    | TIMESTAMP                |                                 | the clock, low and high     |
    | WINDOW plus its index    | the window's two words          |                             |

    A count may have the bit OVERLAP. That promises that the job's loads and fills read no memory
    that the ring's job before it writes, and write no scratchpad byte that that job uses.
    """

    request: int
    first: int = 0
    second: int = 0
    #: Stays 0, or becomes the Cause of a fault.
    outcome: int = 0

    @property
    def commands(self) -> int:
        """How many commands a job has."""
        return self.request & ~OVERLAP

    def is_job(self) -> bool:
        """Whether this asks for a job that the firmware will give to the engine."""
        aligned = not (self.first | self.second) % COMMAND_BYTES
        return aligned and 1 <= self.commands <= MAX_COMMANDS


class Request(enum.IntEnum):
    """Requests that the firmware serves itself, once the engine has nothing left to do."""

    TIMESTAMP = 0x1000_0000
    WINDOW = 0x2000_0000


def window_words(window: Window) -> tuple[int, int]:
    """A window as the two words of a WINDOW request."""
    rights = WindowRight.READ * window.readable | WindowRight.WRITE * window.writable
    return window.first_page * PAGE_BYTES | rights, window.last_page * PAGE_BYTES


def window_from_words(first: int, last: int) -> Window:
    """The inverse of `window_words`."""
    readable, writable = bool(first & WindowRight.READ), bool(first & WindowRight.WRITE)
    return Window(first >> PAGE_BITS, last >> PAGE_BITS, readable, writable)


class Record(NamedTuple):
    """One record of the firmware's log. The driver makes the text, which would be slow here."""

    #: The low 32 bits of the clock.
    clock: int
    kind: int
    first: int
    second: int


class Log(enum.IntEnum):
    """The kinds of record."""

    STARTED = 1
    WINDOW = 2
    FAULT = 3
    MEMORY_SILENT = 4
    TRAP = 5


#: Formats of a record's `first` and `second`.
LOG_TEXT = {
    Log.STARTED: "firmware version {0} started, with a watchdog of {1} cycles",
    Log.WINDOW: "context {0}: window {1} set",
    Log.FAULT: "context {0}: a submission stopped with cause {1}",
    Log.MEMORY_SILENT: "memory still owes an answer, {0} cycles after a fault",
    Log.TRAP: "trap {0} at {1:#x}",
}


class Field(NamedTuple):
    """A part of the mailbox."""

    #: The address at which the core sees it.
    address: int
    nbytes: int
    doc: str

    @property
    def host(self) -> int:
        """The address at which the host sees it."""
        return HOST_RAM_BASE + self.address


def _stack_down(*parts: tuple[str, int, str]) -> Iterator[tuple[str, Field]]:
    address = RAM_BYTES - sum(nbytes for _, nbytes, _ in parts)
    for name, nbytes, doc in parts:
        yield name, Field(address, nbytes, doc)
        address += nbytes


MAILBOX = dict(
    _stack_down(
        ("firmware_version", 4, "Written by the firmware before it is READY."),
        ("watchdog", 4, "Cycles without progress that stop a job. Written by the driver."),
        ("trap_cause", 4, "The core's `mcause`, once TRAPPED."),
        ("trap_address", 4, "The core's `mepc`, once TRAPPED."),
        ("log_count", 4, "Records ever written to the log, under this driver or an earlier one."),
        ("log", LOG_RECORDS * RECORD_BYTES, f"The last {LOG_RECORDS} records, as a ring."),
        ("rings", MAX_CONTEXTS * RING_BYTES, f"A ring of {RING_ENTRIES} entries for each context."),
    )
)
#: The firmware's code, stack and data lie below this address.
MAILBOX_START = min(field.address for field in MAILBOX.values())
