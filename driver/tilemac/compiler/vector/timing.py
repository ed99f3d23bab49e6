"""What the cost models and the cycle estimate assume about the vector unit."""

from collections.abc import Sequence

from tilemac_spec.config import Config
from tilemac_spec.floats import FloatVector, Operation, Result, Source

from ..tile.layout import ceil_div

#: Cycles of a Vector besides its rows.
VECTOR_CYCLES = 29
#: Cycles of a FloatVector besides its rows, and what each part that it uses adds to them.
FLOAT_VECTOR_CYCLES = 14
FLOAT_STEP_CYCLES = {
    "convert": 4,
    "add": 6,
    "multiply": 5,
    "function": 11,
    "round": 3,
    "reduce": 12,
}
#: Steps of a FloatVector that can wait for memory while later commands run.
FLOAT_QUEUE_STEPS = 128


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


def float_start_cycles(command: FloatVector) -> int:
    """Cycles of a FloatVector besides its rows: the length of the pipeline that it uses."""
    selects = command.operation is Operation.SELECT
    used = {
        "convert": command.a.source in (Source.COLUMN, Source.INT8, Source.INT32, Source.SUMS),
        "add": bool(command.b) + bool(command.e),
        "multiply": bool(command.c and not selects) + bool(command.d),
        "function": bool(command.function),
        "round": command.result in (Result.INT32, Result.INT8) and not command.reduction,
        "reduce": bool(command.reduction),
    }
    return FLOAT_VECTOR_CYCLES + sum(FLOAT_STEP_CYCLES[part] * n for part, n in used.items())


def float_row_cycles(command: FloatVector, config: Config) -> int:
    """Cycles for which each row of a FloatVector holds the lanes."""
    lanes = max(1, config.vector_lanes)
    sources = [operand.source for operand in command.operands]
    first = sum(source.in_parameters for source in sources)
    later = first - sources.count(Source.ROW)
    first, later = (max(1, ceil_div(reads, min(2, lanes))) for reads in (first, later))
    # A reduction takes its turn at the scratchpad's write port.
    shares = bool(command.reduction) and command.to_scratchpad and command.result is not Result.NONE
    return first + later * (ceil_div(command.columns, lanes) - 1) + shares
