"""Which addresses a command reads and writes."""

from typing import NamedTuple

from tilemac_spec.commands import Command, Load, Matmul, ScratchpadWrite, Store
from tilemac_spec.config import Config
from tilemac_spec.floats import FloatVector
from tilemac_spec.memory import ADDRESS_BITS
from tilemac_spec.vector import Vector

from ..tile.ir import MemorySpace
from ..tile.layout import SCRATCHPADS, ceil_div

SPACES = {scratchpad: memory for memory, scratchpad in SCRATCHPADS.items()}


class Access(NamedTuple):
    """The addresses `start + sum(i * stride)`, for each `i < count` of each (count, stride).

    A buffer in device memory is the space named by its slot.
    """

    space: int | MemorySpace
    writes: bool
    start: int
    loops: tuple[tuple[int, int], ...]

    @property
    def last(self) -> int:
        """The highest address."""
        return self.start + sum((count - 1) * stride for count, stride in self.loops)


def footprint(command: Command, config: Config) -> list[Access]:
    """Everything that a load, a fill, a Matmul or a Store touches."""
    if isinstance(command, Matmul):
        return _matmul(command, config)
    if isinstance(command, Store):
        return _store(command, config)
    assert isinstance(command, ScratchpadWrite)
    row: tuple[tuple[int, int], ...] = ((command.length, 1),)
    if isinstance(command, Load) and command.local_element_stride:
        nbytes = command.element_width.nbytes
        row = (command.length // nbytes, command.local_element_stride), (nbytes, 1)
    loops = (
        (command.planes, command.local_plane_stride),
        (command.rows, command.local_row_stride),
        *row,
    )
    accesses = [Access(SPACES[command.target], True, command.local, loops)]
    if isinstance(command, Load):
        accesses.append(in_buffer(command, command.length))
    return accesses


def in_buffer(command: Load | Store | Vector | FloatVector, length: int) -> Access:
    """A command's rows of `length` bytes in device memory."""
    start, loops = _signed(command.offset), []
    for count, stride in row_loops(command, length):
        start += (count - 1) * min(_signed(stride), 0)
        loops.append((count, abs(_signed(stride))))
    return Access(command.slot, not isinstance(command, Load), start, tuple(loops))


def _signed(value: int) -> int:
    """Addresses wrap, so a large value is a step backwards."""
    return value - (value >> ADDRESS_BITS - 1 << ADDRESS_BITS)


def row_loops(
    command: Load | Store | Vector | FloatVector, length: int
) -> tuple[tuple[int, int], ...]:
    """The loops over a command's planes, rows and bytes."""
    return (command.planes, command.plane_stride), (command.rows, command.row_stride), (length, 1)


def _matmul(command: Matmul, config: Config) -> list[Access]:
    format, (lines, points) = command.format, command.pass_shape
    activations = (
        (command.tiles, command.activation_tile_stride),
        (command.taps_y, command.activation_tap_y_stride),
        (command.taps_x, command.activation_tap_x_stride),
        (lines, command.activation_line_stride),
        (points, command.activation_point_stride),
        (min(config.rows, config.cols) if command.depthwise else command.depth * format.nbytes, 1),
    )
    each_line = command.lines, command.points + command.accumulator_gap
    sums = (command.tiles, command.accumulator_tile_stride), each_line, (command.points, 1)
    accesses = [
        Access(MemorySpace.ACTIVATION, False, command.activation, activations),
        Access(MemorySpace.ACCUMULATOR, True, command.accumulator, sums),
    ]
    whole_steps, rest = divmod(command.depth, step := format.step(config.rows))
    for first, steps, depth in (0, whole_steps, step), (whole_steps, 1, rest):
        if steps and depth:
            weights = (
                (command.taps_y, command.weight_tap_y_stride),
                (command.taps_x, command.weight_tap_x_stride),
                (steps, command.weight_step_stride),
                (format.stored_rows(depth), command.weight_row_stride),
                (command.tiles, command.weight_tile_stride),
                (config.cols * format.nbytes, 1),
            )
            start = command.weight + first * command.weight_step_stride
            accesses.append(Access(MemorySpace.WEIGHT, False, start, weights))
    return accesses


def in_accumulators(command: Store | Vector, config: Config) -> Access:
    """The sums that a command reads."""
    loops = (
        (command.planes, command.accumulator_plane_stride),
        (ceil_div(command.columns, config.cols), command.accumulator_tile_stride),
        (command.rows, 1),
    )
    return Access(MemorySpace.ACCUMULATOR, False, command.accumulator, loops)


def in_parameters(start: int, length: int, *loops: tuple[int, int]) -> Access:
    """A read of the parameter scratchpad."""
    return Access(MemorySpace.PARAMETER, False, start, (*loops, (length, 1)))


def _store(command: Store, config: Config) -> list[Access]:
    length = 4 * command.columns
    accesses = [in_accumulators(command, config), in_buffer(command, length)]
    if command.add_bias:
        accesses.append(in_parameters(command.bias, length))
    return accesses
