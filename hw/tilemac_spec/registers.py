"""The two register maps: the host's, behind AXI4-Lite, and the control core's own.

The host's registers are idempotent. No read changes anything and a write made twice acts once, so
a link that is unsure whether an access arrived can simply repeat it.
"""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

from .commands import INDEX_BITS
from .config import Config
from .counters import COUNTER_BITS, COUNTERS
from .custom import MAX_UNITS, UNIT_WORDS

#: "TMAC", as it reads in a hex dump of the little-endian word.
MAGIC_WORD = int.from_bytes(b"TMAC", "little")
#: Rises with any change to the registers or the mailbox that an older driver would misread.
INTERFACE_VERSION = 3

HOST_ADDRESS_BITS = 16
#: The core sees its RAM at address 0, and the host sees it here.
HOST_RAM_BASE = 0x8000
RAM_BYTES = 0x2000
#: Where the core sees its own registers.
CORE_BASE = 0x8000_0000

MAX_CONTEXTS = 8
#: Doorbells, heads and fences are positions: the bytes ever written to a ring, to this many bits.
#: They wrap every 256 entries, so wrapping is routine and no long run is the first to meet it.
POSITION_BITS = 12
CONTEXT_STRIDE = 0x10
WATCHDOG_BITS = 24
#: Beside a job's count of commands: its loads may start while the job before it still runs.
OVERLAP = 1 << 30


class Access(enum.Flag):
    """What a register does. The values of READ registers come from the logic around them."""

    READ = enum.auto()
    WRITE = enum.auto()
    #: Reads back what was written, and 0 after reset.
    STORED = enum.auto()
    #: A read is not answered until the value is not 0.
    WAITS = enum.auto()


@dataclass(frozen=True)
class Register:
    """One 32-bit word, of which the low `width` bits exist."""

    name: str
    address: int
    access: Access
    doc: str
    width: int = 32
    #: Whether each context has one, CONTEXT_STRIDE bytes after that of the context before.
    per_context: bool = False

    def of(self, context: int) -> int:
        """The address of one context's copy."""
        return self.address + context * CONTEXT_STRIDE


class RegisterMap:
    """Registers in the order of their addresses, which can be looked up by name."""

    def __init__(self, *registers: Register) -> None:
        self._by_name = {register.name: register for register in registers}

    def __iter__(self) -> Iterator[Register]:
        return iter(self._by_name.values())

    def __getitem__(self, name: str) -> Register:
        return self._by_name[name]


class Status(enum.IntFlag):
    """Bits of the host's `status`."""

    READY = 1 << 0
    TRAPPED = 1 << 1
    BAD_READ = 1 << 2
    BAD_WRITE = 1 << 3
    BAD_FETCH = 1 << 4
    QUIET = 1 << 5
    STAGED = 1 << 6
    ASSISTED = 1 << 7


#: With any of these the firmware does nothing more, and no staged job starts.
STOPPED = Status.TRAPPED | Status.BAD_READ | Status.BAD_WRITE | Status.BAD_FETCH


class Event(enum.IntFlag):
    """Bits of the core's `events`. Bit n below these is set while context n has an entry to take.

    Those low bits read 0 while a job is staged, since there is nowhere to put another.
    """

    FINISHED = 1 << 8
    FAULTED = 1 << 9
    STALLED = 1 << 10
    QUIET = 1 << 11
    TAKEN = 1 << 12
    CAN_ASSIST = 1 << 13


class Action(enum.IntFlag):
    """Bits of the core's `action`."""

    ABORT = 1 << 0
    CLEAR = 1 << 1
    ASSIST = 1 << 2
    RETIRE = 1 << 3


class WindowRight(enum.IntFlag):
    """The low bits of a window's first word. The rest of it is the first page's address."""

    READ = 1 << 0
    WRITE = 1 << 1


BIT_MEANINGS: dict[type[enum.IntFlag], dict[str, str]] = {
    Status: {
        "READY": "The firmware has started and serves the rings.",
        "TRAPPED": "The firmware trapped; the mailbox says where and why.",
        "BAD_READ": "The core was stopped for reading an address at which there is nothing.",
        "BAD_WRITE": "The core was stopped for writing to such an address, or to its own code.",
        "BAD_FETCH": "The core was stopped for jumping out of its RAM.",
        "QUIET": "No burst is outstanding on the memory port.",
        "STAGED": "A job is staged and has not started.",
        "ASSISTED": "The firmware has asked for ASSIST, so jobs overlap and may have OVERLAP.",
    },
    Event: {
        "FINISHED": "A job has finished. A write to a `fence`, or RETIRE, accounts for one.",
        "FAULTED": "The engine holds a fault, and takes no job until CLEAR.",
        "STALLED": "The engine has held a job or a fault for `watchdog` cycles without progress.",
        "QUIET": "No burst is outstanding on the memory port.",
        "TAKEN": "Only in `take`, and alone: the context's next entry is a job, and is staged.",
        "CAN_ASSIST": "Only in `events`: the device has `take`, ASSIST and RETIRE.",
    },
    Action: {
        "ABORT": "Stop the running job, if it is still STALLED, and start the count again.",
        "CLEAR": "Forget the engine's fault.",
        "ASSIST": "Until the core is reset, jobs overlap, and one that ends well signals itself.",
        "RETIRE": "Account for one FINISHED job, whose fence ASSIST has signalled.",
    },
}

_R, _W, _STORED = Access.READ, Access.WRITE, Access.STORED
_WAITS = Access.READ | Access.WAITS


def _position(name: str, address: int, access: Access, doc: str) -> Register:
    return Register(name, address, access, doc, POSITION_BITS, per_context=True)


#: Parameters that share one register, with the lowest bit and the width of each. One that is 0
#: then costs no gate, and gateware that is older than a parameter gives 0 for it.
_PACKED = {
    "transpose": (0, 1),
    "depthwise": (1, 1),
    "memory_bits": (8, 8),
    "memory_latency": (16, 8),
}


class Place(NamedTuple):
    """The bits of a register that hold a parameter of Config."""

    register: str
    low: int = 0
    width: int = 32

    def of(self, word: int) -> int:
        """The parameter, from the register's value."""
        return word >> self.low & (1 << self.width) - 1

    @property
    def bits(self) -> str:
        """In words, or nothing if it has the whole register."""
        if self.width == 1:
            return f"bit {self.low}"
        return f"bits {self.low} to {self.low + self.width - 1}" * (self.width < 32)


def config_place(name: str) -> Place:
    """Where a parameter of Config is."""
    return Place("config_transpose", *_PACKED[name]) if name in _PACKED else Place(f"config_{name}")


def _config_registers(base: int) -> Iterator[Register]:
    docs: dict[str, list[str]] = {}
    for parameter in fields(Config):
        place = config_place(parameter.name)
        lead = place.bits and f"{place.bits.capitalize()}: "
        docs.setdefault(place.register, []).append(lead + parameter.metadata["doc"])
    for index, (name, parts) in enumerate(docs.items()):
        yield Register(name, base + 4 * index, _R, " ".join(parts))


def unit_registers(unit: int) -> list[str]:
    """The names of the registers that describe one custom unit."""
    return [f"unit_{unit}_{word}" for word in range(UNIT_WORDS)]


def _unit_registers(base: int) -> Iterator[Register]:
    for unit in range(MAX_UNITS):
        for word, name in enumerate(unit_registers(unit)):
            yield Register(name, base + 0x40 * unit + 4 * word, _R, "Describes a custom unit.")


def config_values(config: Config) -> dict[str, int]:
    """What the registers that describe a Config hold. Those of absent units hold 0."""
    values: dict[str, int] = {}
    for parameter in fields(Config):
        value, (name, low, _) = getattr(config, parameter.name), config_place(parameter.name)
        number = len(value) if parameter.name == "units" else int(value)
        values[name] = values.get(name, 0) | number << low
    for place in range(MAX_UNITS):
        words = config.units[place].words() if place < len(config.units) else [0] * UNIT_WORDS
        values |= zip(unit_registers(place), words, strict=True)
    return values


def _counter_registers(base: int) -> Iterator[Register]:
    for index, (name, doc) in enumerate(COUNTERS.items()):
        yield Register(f"{name}_low", base + 8 * index, _R, doc)
        yield Register(f"{name}_high", base + 8 * index + 4, _R, "Its top bits.", COUNTER_BITS - 32)


# `magic` and `version` keep their addresses in every version of the interface.
HOST = RegisterMap(
    Register("magic", 0x00, _R, f"Always {MAGIC_WORD:#010x}."),
    Register("version", 0x04, _R, "The version of this interface."),
    Register("source_hash", 0x08, _R, "A hash of the sources that the gateware was built from."),
    Register("session", 0x0C, _STORED, "The driver's own mark. A reset or a reflash zeroes it."),
    Register("status", 0x10, _R, "The state of the firmware and the engine: see Status.", 8),
    Register("notices", 0x14, _R, "Rises with each fence and each change of firmware state.", 8),
    Register("noticed", 0x18, _STORED, "The interrupt is high while `notices` differs.", 8),
    Register("progress", 0x1C, _R, "Cycles in which the engine moved some data."),
    Register(
        "core_run",
        0x20,
        _STORED,
        "While 0 the core is in reset, jobs are stopped, and heads and fences follow doorbells.",
        1,
    ),
    Register("code_limit", 0x24, _STORED, "The core may not write below this address.", 14),
    Register("core_fetch", 0x28, _R, "The address of the last instruction fetched.", 13),
    Register("core_bad_address", 0x2C, _R, "The address for which the core was stopped."),
    Register("staged_context", 0x30, _R, "The context of the job staged last.", 3),
    *_config_registers(0x100),
    _position("doorbell", 0x200, _STORED, "The position after the last entry written."),
    _position("head", 0x204, _R, "The position after the last entry that the firmware took."),
    _position("fence", 0x208, _R, "The position after the last entry that is finished."),
    *_counter_registers(0x400),
    *_unit_registers(0x600),
)

CORE = RegisterMap(
    Register("events", 0x00, _R, "What needs the firmware's attention: see Event.", 14),
    Register("any_event", 0x04, _WAITS, "`events` up to STALLED.", 11),
    Register("engine_event", 0x08, _WAITS, "`any_event` without the contexts' bits.", 11),
    Register("action", 0x0C, _W, "Each bit set does something once: see Action.", 4),
    Register("state", 0x10, _W, "Sets READY and TRAPPED in the host's `status`.", 2),
    Register("job_commands", 0x14, _W, "The next job's command buffer."),
    Register("job_bindings", 0x18, _W, "The next job's bindings."),
    Register("watchdog", 0x1C, _W, "Cycles without progress that make STALLED.", WATCHDOG_BITS),
    Register("fault_cause", 0x20, _R, "The cause of the engine's fault.", 4),
    Register("fault_command", 0x24, _R, "The index of the command at fault.", INDEX_BITS),
    Register("fault_address", 0x28, _R, "The fault's address."),
    Register("window_index", 0x2C, _W, "The window to set, counted through all contexts.", 4),
    Register("window_first", 0x30, _W, "Sets its first page's address, and its WindowRight."),
    Register("window_last", 0x34, _W, "Sets its last page's address."),
    Register("clock_low", 0x38, _R, "Cycles since reset."),
    Register("clock_high", 0x3C, _R, "Its top bits.", COUNTER_BITS - 32),
    Register(
        "stage",
        0x80,
        _W,
        "Stages a job of this `request` under this context's windows, and advances `head`.",
        OVERLAP.bit_length(),
        per_context=True,
    ),
    _position("head", 0x84, _R | _W, "The position of the next entry to take."),
    _position("fence", 0x88, _R | _W, "The host's `fence`. A write raises the interrupt."),
    Register(
        "take",
        0x8C,
        _WAITS,
        "As `any_event`. But if the only event is a job of this context, it is staged: TAKEN.",
        13,
        per_context=True,
    ),
)
#: The size of the core's register map.
CORE_BYTES = 0x100
