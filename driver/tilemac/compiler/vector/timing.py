"""What the cost models and the cycle estimate assume about the vector unit."""

from collections.abc import Sequence

from tilemac_spec.config import Config
from tilemac_spec.floats import FloatVector, Function, Operation, Result, Source

from ..tile.layout import ceil_div

#: Cycles of a Vector besides its rows.
VECTOR_CYCLES = 29
#: Cycles of a FloatVector besides its rows, if it only copies.
FLOAT_VECTOR_CYCLES = 21
#: Steps, and rows, of FloatVectors that can wait for memory while later commands run.
FLOAT_QUEUE_STEPS, FLOAT_QUEUE_ROWS = 128, 64
_FUNCTION_CYCLES = {Function.NONE: 0, Function.ABS: 0, Function.REMAINDER: 5}


def configure_cycles(*words: int) -> int:
    """Cycles of a Configure that copies lists of so many words."""
    return 6 + sum(count + 5 for count in words if count)


def vector_row_cycles(columns: int, terms: Sequence[int], result: int, config: Config) -> int:
    """Cycles for one row, given the bytes in an element of each term and of the result.

    A term from the accumulators counts as one byte.
    """
    lanes = max(1, config.vector_lanes)
    *reading, writing = (ceil_div(lanes * nbytes, config.bus_bytes) for nbytes in (*terms, result))
    return ceil_div(columns, lanes) * max(sum(reading), writing)


def float_start_cycles(command: FloatVector, config: Config) -> int:
    """Cycles of a FloatVector besides its rows: the length of the pipeline that it uses."""
    source, operation = command.a.source, command.operation
    cycles = FLOAT_VECTOR_CYCLES + _FUNCTION_CYCLES.get(command.function, 11)
    cycles += 3 * (source in (Source.COLUMN, Source.INT8, Source.INT32, Source.SUMS))
    cycles += bool(command.b) * (6 if operation <= Operation.SUBTRACT else 2)
    cycles += 5 * bool(command.c and operation is not Operation.SELECT)
    cycles += 5 * bool(command.d) + 6 * bool(command.e)
    if command.reduction:
        # The reducer's tree has a level for each doubling of the lanes.
        return cycles + 8 + config.vector_lanes.bit_length() - _rests(command)
    return cycles + 2 * (command.result in (Result.INT32, Result.INT8))


def float_row_cycles(command: FloatVector, config: Config) -> int:
    """Cycles for which each row of a FloatVector holds the lanes."""
    lanes = max(1, config.vector_lanes)
    sources = [operand.source for operand in command.operands]
    first = sum(source.in_parameters for source in sources)
    later = first - sources.count(Source.ROW)
    first, later = (max(1, ceil_div(reads, min(2, lanes))) for reads in (first, later))
    return first + later * (ceil_div(command.columns, lanes) - 1) + _rests(command)


def _rests(command: FloatVector) -> bool:
    """Whether a cycle is left between rows, for a reduction's turn at the write port."""
    return bool(command.reduction) and command.to_scratchpad and command.result is not Result.NONE
