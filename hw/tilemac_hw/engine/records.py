"""The records that pass between the engine's blocks."""

from typing import Any, NamedTuple

from amaranth import Module, Value, signed, unsigned
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilemac_spec import encoding
from tilemac_spec.commands import (
    COMMAND_BYTES,
    INDEX_BITS,
    Command,
    Load,
    Matmul,
    Scratchpad,
    Store,
    Unit,
)
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.floats import FloatVector
from tilemac_spec.formats import Format
from tilemac_spec.memory import ADDRESS_BITS, BURST_BEATS
from tilemac_spec.vector import Vector

UNITS = len(Unit)

#: On-chip addresses are one bit wider than their fields, so a loop that runs off the end of a
#: memory is caught before it wraps.
LOCAL_BITS = 25
ROW_BITS = 17


class Reach(NamedTuple):
    """The bits that the engine keeps of memory addresses, on-chip addresses and command numbers."""

    memory: int = ADDRESS_BITS
    local: int = LOCAL_BITS
    command: int = INDEX_BITS

    @classmethod
    def just_enough(cls, config: Config, memory_bytes: int) -> "Reach":
        """For a small part. A correct program runs as ever, but a wild address may wrap around to a
        legal one in place of a fault. It still cannot leave the context's windows.
        """
        largest = max(target.size(config) for target in Scratchpad)
        commands = memory_bytes // COMMAND_BYTES
        return cls(memory_bytes.bit_length(), largest.bit_length(), commands.bit_length())


FULL_REACH = Reach()

#: Travels with the last piece of a command's work. `signal` is the tokens to give.
FINISH = data.StructLayout({"valid": 1, "signal": UNITS})


#: The formats of an array that has no option.
PLAIN = (Format.INT8,)


#: The fields of a Load that only a transposing engine has.
_TRANSPOSING = ("element_width", "local_element_stride")
#: The fields of a Matmul that only an array with the depthwise mode has.
DEPTHWISE_FIELDS = ("depthwise", "lead_points", "lead_lines", "accumulator_gap")


def command_layout(
    kind: type[Command],
    formats: tuple[Format, ...] = PLAIN,
    transpose: bool = False,
    depthwise: bool = False,
) -> data.FlexibleLayout:
    """A command's fields, where the spec puts them. Those of an absent option are reserved bits."""
    fields = {
        field.name: data.Field((signed if field.low < 0 else unsigned)(field.width), field.offset)
        for field in encoding.layout(kind)
        if field.type is not Format or formats != PLAIN or depthwise
        if field.name not in DEPTHWISE_FIELDS or depthwise
        if field.name not in _TRANSPOSING or transpose
    }
    return data.FlexibleLayout(max(f.offset + f.width for f in fields.values()), fields)


def options_of(config: Config) -> tuple[tuple[Format, ...], bool, bool]:
    """The arguments that make `command_layout` suit a Config."""
    return config.formats, config.transpose, config.depthwise


def view(record: Any, kind: type[Command], *options: Any) -> Any:
    """A record's first bits, read as a command of this kind."""
    layout = command_layout(kind, *options)
    return layout(Value.cast(record)[: layout.size])


def widest_command(unit: Unit, config: Config) -> type[Command]:
    """The command that sets the width of a unit's queue."""
    store = FloatVector if config.float_lanes else Vector if config.lanes else Store
    return {Unit.LOAD: Load, Unit.MATRIX: Matmul, Unit.STORE: store}[unit]


def order_layout(kind: type[Command], *options: Any) -> data.StructLayout:
    """A command as its unit gets it: with its place in the buffer and its slot's base."""
    command = command_layout(kind, *options)
    return data.StructLayout({"command": command, "index": INDEX_BITS, "base": ADDRESS_BITS})


def beat_bits(config: Config) -> int:
    """The address bits that pick a byte within a beat."""
    return exact_log2(config.bus_bytes)


def block_bits(config: Config) -> int:
    """The address bits that pick a byte within the aligned block that holds a burst."""
    return exact_log2(config.bus_bytes * BURST_BEATS)


def burst_layout(config: Config) -> data.StructLayout:
    """A burst: its first byte's address, its last byte's place in the block, and its command."""
    return data.StructLayout(
        {"address": ADDRESS_BITS, "last_byte": block_bits(config), "index": INDEX_BITS}
    )


class Check(NamedTuple):
    """A fault to record in a cycle in which `failed` is set."""

    failed: Any
    cause: Any
    index: Any
    address: Any


def passed_on(fault: Any) -> Check:
    """The check that another block has recorded a fault."""
    return Check(fault.cause != Cause.NONE, fault.cause, fault.command, fault.address)


def record_fault(m: Module, fault: Any, *checks: Check) -> None:
    """Keep the first fault until a reset. Of those that fail in one cycle, the last named wins.

    The first check's details are taken whether it fails or not, so it may be the slow one.
    """
    with m.If(fault.cause == Cause.NONE):
        m.d.sync += [fault.command.eq(checks[0].index), fault.address.eq(checks[0].address)]
        for check in checks:
            with m.If(check.failed):
                m.d.sync += fault.cause.eq(check.cause)
                if check is not checks[0]:
                    m.d.sync += [fault.command.eq(check.index), fault.address.eq(check.address)]
