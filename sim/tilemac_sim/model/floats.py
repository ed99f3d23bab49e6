"""What a FloatVector does to the bytes, once it is known to be in range."""

import numpy as np

from tilemac_spec.commands import Scratchpad
from tilemac_spec.floats import SAME, WORD_BYTES, FloatVector, Operand, Operation, Result, Source

from . import accesses
from .datapath import Datapath
from .float_arithmetic import FUNCTIONS, converted, flushed, join, reduce
from .grid import Grid
from .vector import Piece, pieces, write_results


def run(datapath: Datapath, command: FloatVector, target: Grid) -> None:
    """Compute the results and the reductions, and write them."""
    parameters = datapath.scratchpads[Scratchpad.PARAMETER].view(np.uint8)
    with np.errstate(all="ignore"):
        for piece in pieces(command, command.columns):
            x = _evaluate(datapath, command, piece)
            if command.result is not Result.NONE:
                data = converted(x, command.result).view(np.uint8)
                write_results(datapath, command, target, piece, data)
            if command.reduction:
                values = converted(reduce(command.reduction, x), Result.FLOAT32).reshape(-1)
                first = piece[0].start * command.rows + piece[1].start
                start = command.reduced + first * command.reduced_stride
                values = values if command.reduced_stride else values[-1:]
                places = Grid(start, WORD_BYTES, (len(values), command.reduced_stride))
                places.view(parameters).view("<f4")[:, 0] = values


def _evaluate(datapath: Datapath, command: FloatVector, piece: Piece) -> np.ndarray:
    """Every x of the piece, by plane, row and column."""

    def value(operand: Operand) -> np.ndarray:
        return x if operand == SAME else _read(datapath, command, operand, piece)

    x = value(command.a)
    if command.operation is Operation.SELECT:
        x = np.where(value(command.b) != 0, x, value(command.c))
    else:
        if command.b:
            x = join(command.operation, x, value(command.b))
        if command.c:
            x = flushed(x * value(command.c))
    x = FUNCTIONS[command.function](x)
    if command.d:
        x = flushed(x * value(command.d))
    if command.e:
        x = flushed(x + value(command.e))
    planes, rows = range(command.planes)[piece[0]], range(command.rows)[piece[1]]
    shape = len(planes), len(rows), command.columns
    return x if x.shape == shape else np.broadcast_to(x, shape)


def _read(datapath: Datapath, command: FloatVector, operand: Operand, piece: Piece) -> np.ndarray:
    """An operand's float32 values, in a shape that broadcasts to the piece's."""
    source = operand.source
    if source is Source.CONSTANT:
        return flushed(np.array([operand.value], np.float32))
    if source is Source.COLUMN:
        return np.arange(command.columns, dtype=np.float32)
    space, grid, *_ = accesses.float_source(command, operand, datapath.config)
    if space is accesses.Space.ACCUMULATORS:
        tiles = grid.view(datapath.accumulators)[piece]
        values = tiles.reshape(*tiles.shape[:2], -1)[..., : command.columns]
    else:
        values = grid.view(datapath.scratchpads[Scratchpad.PARAMETER])[piece]
        values = values if source is Source.INT8 else values.view("<i4")
    if source in (Source.INT8, Source.INT32, Source.SUMS):
        return values.astype(np.float32)
    return flushed(values.view("<f4"))
