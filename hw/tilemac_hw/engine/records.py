"""The records that pass between the engine's blocks."""

from typing import Any

from amaranth import Module, signed, unsigned
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilemac_spec import encoding
from tilemac_spec.commands import INDEX_BITS, Command, Unit
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.memory import ADDRESS_BITS, BURST_BEATS

UNITS = len(Unit)

#: On-chip addresses are one bit wider than their fields, so a loop that runs off the end of a
#: memory is caught before it wraps.
LOCAL_BITS = 25
ROW_BITS = 17

#: Travels with the last piece of a command's work. `signal` is the tokens to give.
FINISH = data.StructLayout({"valid": 1, "signal": UNITS})


def command_layout(kind: type[Command]) -> data.FlexibleLayout:
    """A command's fields, where the spec puts them."""
    fields = {
        field.name: data.Field((signed if field.low < 0 else unsigned)(field.width), field.offset)
        for field in encoding.layout(kind)
    }
    return data.FlexibleLayout(encoding.used_bits(kind), fields)


def order_layout(kind: type[Command]) -> data.StructLayout:
    """A command as its unit gets it: with its place in the buffer and its slot's base."""
    return data.StructLayout(
        {"command": command_layout(kind), "index": INDEX_BITS, "base": ADDRESS_BITS}
    )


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


def report(m: Module, fault: Any, cause: Cause, index: Any, address: Any) -> None:
    """Record a fault. The engine keeps the first that it sees, and halts a few cycles later."""
    m.d.sync += [fault.cause.eq(cause), fault.command.eq(index), fault.address.eq(address)]


def forward_faults(m: Module, fault: Any, *sources: Any) -> None:
    """Pass on a fault from any of `sources`, one cycle later."""
    for source in sources:
        with m.If(source.cause != Cause.NONE):
            m.d.sync += fault.eq(source)
