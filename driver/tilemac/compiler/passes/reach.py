"""How far a command reaches into its buffer, for commands that the compiler did not just make.

The device confines a submission to its context. Within that, a stray command would write over
other arrays, so the host checks.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tilemac_spec.commands import COMMAND_BYTES, Command, Load, Store
from tilemac_spec.config import Config
from tilemac_spec.encoding import check_options, decode
from tilemac_spec.floats import FloatVector
from tilemac_spec.memory import ADDRESS_BITS
from tilemac_spec.vector import Custom, Vector

_HALF = 1 << ADDRESS_BITS - 1


class Reach(NamedTuple):
    """The bytes from `start` up to `stop`, counted from a slot's base."""

    slot: int
    start: int
    stop: int
    writes: bool


def reach(command: Command, config: Config) -> Reach | None:
    """The span of memory that a command touches, if it touches any."""
    match command:
        case Load():
            width = command.length
        case Store():
            width = 4 * command.columns
        case Vector(to_scratchpad=False):
            width = _results(command, config) * command.width.nbytes
        case FloatVector(to_memory=True):
            width = command.columns * command.result.nbytes
        case _:
            return None
    loops = (command.rows, command.row_stride), (command.planes, command.plane_stride)
    steps = [(count - 1) * _signed(stride) for count, stride in loops]
    start = _signed(command.offset) + sum(step for step in steps if step < 0)
    stop = _signed(command.offset) + sum(step for step in steps if step > 0) + width
    return Reach(command.slot, start, stop, not isinstance(command, Load))


def check_reach(
    commands: bytes, config: Config, sizes: Mapping[int, int], writable: Collection[int]
) -> None:
    """Raise a ValueError unless all commands are legal and keep to buffers of these sizes."""
    for index, at in enumerate(range(0, len(commands), COMMAND_BYTES)):
        try:
            command = decode(commands[at : at + COMMAND_BYTES])
            check_options(command, config)
            span = reach(command, config)
        except ValueError as error:
            raise ValueError(f"saved command {index} is illegal: {error}") from None
        if span and not 0 <= span.start < span.stop <= sizes.get(span.slot, 0):
            raise ValueError(f"saved command {index} reaches outside the buffer in its slot")
        if span and span.writes and span.slot not in writable:
            raise ValueError(f"saved command {index} writes a buffer that the program only reads")


def _results(vector: Vector, config: Config) -> int:
    if isinstance(vector, Custom) and vector.unit < len(config.units):
        unit = config.units[vector.unit]
        return vector.columns if unit.elementwise else unit.outputs
    return vector.columns


def _signed(value: int) -> int:
    """Addresses wrap, so a large value is a step backwards."""
    return (value + _HALF) % (2 * _HALF) - _HALF
