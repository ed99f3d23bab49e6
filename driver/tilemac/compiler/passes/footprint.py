"""Which addresses a command reads and writes."""

from typing import NamedTuple

from tilemac_spec.commands import Command, Load, Matmul, ScratchpadWrite, Store
from tilemac_spec.config import Config
from tilemac_spec.floats import WORD_BYTES, FloatVector, Source
from tilemac_spec.memory import ADDRESS_BITS
from tilemac_spec.vector import TABLE_BYTES, Configure, Custom, Vector

from ..tile.ir import Chip
from ..tile.layout import SCRATCHPADS, ceil_div

_MEMORIES = {scratchpad: memory for memory, scratchpad in SCRATCHPADS.items()}


class Access(NamedTuple):
    """The addresses `start + sum(i * stride)`, for each `i < count` of each (count, stride).

    A buffer in device memory is the space named by its slot.
    """

    space: int | Chip
    writes: bool
    start: int
    loops: tuple[tuple[int, int], ...]

    @property
    def last(self) -> int:
        """The highest address."""
        return self.start + sum((count - 1) * stride for count, stride in self.loops)


def footprint(command: Command, config: Config) -> list[Access]:
    """Everything that `command` touches."""
    if isinstance(command, Matmul):
        return _matmul(command, config)
    if isinstance(command, Store):
        return _store(command, config)
    if isinstance(command, Vector):
        return _vector(command, config)
    if isinstance(command, Configure):
        return _configure(command)
    if isinstance(command, FloatVector):
        return _float_vector(command, config)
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
    accesses = [Access(_MEMORIES[command.target], True, command.local, loops)]
    if isinstance(command, Load):
        accesses.append(_in_buffer(command, command.length))
    return accesses


def result_bytes(command: Vector, config: Config) -> int:
    """The length of each row that a Vector writes."""
    columns = command.columns
    if isinstance(command, Custom) and not (unit := config.units[command.unit]).elementwise:
        columns = unit.outputs
    return columns * command.width.nbytes


def _in_buffer(command: Load | Store | Vector | FloatVector, length: int) -> Access:
    start, loops = _signed(command.offset), []
    for count, stride in _rows(command, length):
        start += (count - 1) * min(_signed(stride), 0)
        loops.append((count, abs(_signed(stride))))
    return Access(command.slot, not isinstance(command, Load), start, tuple(loops))


def _signed(value: int) -> int:
    """Addresses wrap, so a large value is a step backwards."""
    return value - (value >> ADDRESS_BITS - 1 << ADDRESS_BITS)


def _rows(command: Load | Store | Vector | FloatVector, length: int) -> tuple[tuple[int, int], ...]:
    return (command.planes, command.plane_stride), (command.rows, command.row_stride), (length, 1)


def _matmul(command: Matmul, config: Config) -> list[Access]:
    format = command.format
    activations = (
        (command.tiles, command.activation_tile_stride),
        (command.taps_y, command.activation_tap_y_stride),
        (command.taps_x, command.activation_tap_x_stride),
        (command.lines, command.activation_line_stride),
        (command.points, command.activation_point_stride),
        (command.depth * format.nbytes, 1),
    )
    sums = ((command.tiles, command.accumulator_tile_stride), (command.lines * command.points, 1))
    accesses = [
        Access(Chip.ACTIVATION, False, command.activation, activations),
        Access(Chip.ACCUMULATOR, True, command.accumulator, sums),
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
            accesses.append(Access(Chip.WEIGHT, False, start, weights))
    return accesses


def _sums(command: Store | Vector, config: Config) -> Access:
    loops = (
        (command.planes, command.accumulator_plane_stride),
        (ceil_div(command.columns, config.cols), command.accumulator_tile_stride),
        (command.rows, 1),
    )
    return Access(Chip.ACCUMULATOR, False, command.accumulator, loops)


def _parameters(start: int, length: int, *loops: tuple[int, int]) -> Access:
    return Access(Chip.PARAMETER, False, start, (*loops, (length, 1)))


def _store(command: Store, config: Config) -> list[Access]:
    length = 4 * command.columns
    accesses = [
        _sums(command, config),
        Access(command.slot, True, command.offset, _rows(command, length)),
    ]
    if command.add_bias:
        accesses.append(_parameters(command.bias, length))
    return accesses


def _configure(command: Configure) -> list[Access]:
    rows = [command.biases] * command.add_bias
    rows += [command.multipliers, command.shifts] * command.scale_by_column
    accesses = [_parameters(start, 4 * command.columns) for start in rows if command.columns]
    return accesses + [_parameters(command.table, TABLE_BYTES)] * command.copy_table


def _vector(command: Vector, config: Config) -> list[Access]:
    space = _MEMORIES[command.target] if command.to_scratchpad else command.slot
    accesses = [Access(space, True, command.offset, _rows(command, result_bytes(command, config)))]
    if command.from_accumulators:
        accesses.append(_sums(command, config))
    else:
        first = _parameters(
            command.first,
            command.columns * command.first_width.nbytes,
            (command.planes, command.first_plane_stride),
            (command.rows, command.first_row_stride),
            (command.taps_y, command.tap_y_stride),
            (command.taps_x, command.tap_x_stride),
        )
        accesses.append(first)
    if command.has_second:
        second = _parameters(
            command.second,
            command.columns * command.second_width.nbytes,
            (command.planes, command.second_plane_stride),
            (command.rows, command.second_row_stride),
        )
        accesses.append(second)
    return accesses


def _float_vector(command: FloatVector, config: Config) -> list[Access]:
    accesses = []
    length = command.columns * command.result.nbytes
    if command.to_memory:
        accesses.append(_in_buffer(command, length))
    elif length:
        space = _MEMORIES[command.target]
        accesses.append(Access(space, True, command.offset, _rows(command, length)))
    if command.reduction:
        loops = (command.planes * command.rows, command.reduced_stride), (WORD_BYTES, 1)
        accesses.append(Access(Chip.PARAMETER, True, command.reduced, loops))
    for operand in command.operands:
        source, (start, stride, plane_stride) = operand.source, operand.numbers
        planes = command.planes, plane_stride
        if source.in_accumulators:
            tiles = ceil_div(command.columns, config.cols), stride
            accesses.append(
                Access(Chip.ACCUMULATOR, False, start, (planes, tiles, (command.rows, 1)))
            )
        elif source.in_parameters:
            length = 1 if source is Source.ROW else command.columns
            length *= 1 if source is Source.INT8 else WORD_BYTES
            accesses.append(_parameters(start, length, planes, (command.rows, stride)))
    return accesses
