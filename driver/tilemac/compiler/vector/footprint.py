"""Which addresses the vector unit's commands read and write."""

from tilemac_spec.commands import Command
from tilemac_spec.config import Config
from tilemac_spec.floats import WORD_BYTES, FloatVector, Source
from tilemac_spec.vector import TABLE_BYTES, Configure, Custom, Vector

from ..passes.footprint import SPACES, Access, in_accumulators, in_buffer, in_parameters, row_loops
from ..tile.ir import MemorySpace
from ..tile.layout import ceil_div

VECTOR_COMMANDS = Vector, Configure, FloatVector


def vector_footprint(command: Command, config: Config) -> list[Access]:
    """Everything that one of the vector unit's commands touches."""
    if isinstance(command, Vector):
        return _vector(command, config)
    if isinstance(command, FloatVector):
        return _float_vector(command, config)
    assert isinstance(command, Configure)
    return _configure(command)


def result_bytes(command: Vector, config: Config) -> int:
    """The length of each row that a Vector writes."""
    columns = command.columns
    # Hand-written commands may name a unit that is not there.
    if isinstance(command, Custom) and command.unit < len(config.units):
        unit = config.units[command.unit]
        columns = columns if unit.elementwise else unit.outputs
    return columns * command.width.nbytes


def _results(command: Vector | FloatVector, length: int) -> Access:
    if not command.to_scratchpad:
        return in_buffer(command, length)
    return Access(SPACES[command.target], True, command.offset, row_loops(command, length))


def _configure(command: Configure) -> list[Access]:
    rows = [command.biases] * command.add_bias
    rows += [command.multipliers, command.shifts] * command.scale_by_column
    accesses = [in_parameters(start, 4 * command.columns) for start in rows if command.columns]
    return accesses + [in_parameters(command.table, TABLE_BYTES)] * command.copy_table


def _vector(command: Vector, config: Config) -> list[Access]:
    accesses = [_results(command, result_bytes(command, config))]
    if command.from_accumulators:
        accesses.append(in_accumulators(command, config))
    else:
        first = in_parameters(
            command.first,
            command.columns * command.first_width.nbytes,
            (command.planes, command.first_plane_stride),
            (command.rows, command.first_row_stride),
            (command.taps_y, command.tap_y_stride),
            (command.taps_x, command.tap_x_stride),
        )
        accesses.append(first)
    if command.has_second:
        second = in_parameters(
            command.second,
            command.columns * command.second_width.nbytes,
            (command.planes, command.second_plane_stride),
            (command.rows, command.second_row_stride),
        )
        accesses.append(second)
    return accesses


def _float_vector(command: FloatVector, config: Config) -> list[Access]:
    length = command.columns * command.result.nbytes
    accesses = [_results(command, length)] if length else []
    if command.reduction:
        loops = (command.planes * command.rows, command.reduced_stride), (WORD_BYTES, 1)
        accesses.append(Access(MemorySpace.PARAMETER, True, command.reduced, loops))
    for operand in command.operands:
        source, (start, stride, plane_stride) = operand.source, operand.numbers
        planes = command.planes, plane_stride
        if source.in_accumulators:
            tiles = ceil_div(command.columns, config.cols), stride
            accesses.append(
                Access(MemorySpace.ACCUMULATOR, False, start, (planes, tiles, (command.rows, 1)))
            )
        elif source.in_parameters:
            length = 1 if source is Source.ROW else command.columns
            length *= 1 if source is Source.INT8 else WORD_BYTES
            accesses.append(in_parameters(start, length, planes, (command.rows, stride)))
    return accesses
