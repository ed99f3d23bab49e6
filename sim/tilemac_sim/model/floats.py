"""What a FloatVector does to the bytes, once it is known to be in range."""

from collections.abc import Callable

import numpy as np

from tilemac_spec.commands import Scratchpad
from tilemac_spec.floats import SAME, WORD_BYTES, FloatVector, Operand, Operation, Result, Source

from . import accesses
from .datapath import Action, Datapath
from .float_arithmetic import FUNCTIONS, converted, flushed, join, reduce
from .grid import Grid
from .vector import Piece, pieces, write_results

#: Gives an operand's float32 values, in a shape that broadcasts to the piece's.
Reader = Callable[[Piece], np.ndarray]


def prepare(datapath: Datapath, command: FloatVector, target: Grid) -> Action:
    """What computes the results and the reductions, and writes them."""
    parameters = datapath.scratchpads[Scratchpad.PARAMETER].view(np.uint8)
    readers = {it: _reader(datapath, command, it) for it in command.operands if it and it != SAME}

    @np.errstate(all="ignore")
    def run() -> None:
        for piece in pieces(command, command.columns):
            x = _evaluate(command, readers, piece)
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

    return run


def _evaluate(command: FloatVector, readers: dict[Operand, Reader], piece: Piece) -> np.ndarray:
    """Every x of the piece, by plane, row and column."""

    def value(operand: Operand) -> np.ndarray:
        return x if operand == SAME else readers[operand](piece)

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


def _reader(datapath: Datapath, command: FloatVector, operand: Operand) -> Reader:
    source, columns = operand.source, command.columns
    if source is Source.CONSTANT:
        with np.errstate(invalid="ignore"):
            constant = flushed(np.array([operand.value], np.float32))
        return lambda _: constant
    if source is Source.COLUMN:
        return lambda _: np.arange(columns, dtype=np.float32)
    space, grid, *_ = accesses.float_source(command, operand, datapath.config)
    integers = source in (Source.INT8, Source.INT32, Source.SUMS)
    if space is accesses.Space.ACCUMULATORS:
        tiles = grid.view(datapath.accumulators)

        def read_sums(piece: Piece) -> np.ndarray:
            part = tiles[piece]
            part = part.astype(np.float32, order="C") if integers else flushed(part.view("<f4"))
            return part.reshape(*part.shape[:2], -1)[..., :columns]

        return read_sums
    stored = grid.view(datapath.scratchpads[Scratchpad.PARAMETER])
    if source is not Source.INT8:
        stored = stored.view("<i4" if integers else "<f4")
    if integers:
        return lambda piece: stored[piece].astype(np.float32)
    if not grid.loops[0][1] and not grid.loops[1][1]:
        return lambda _: flushed(stored[:1, :1])
    return lambda piece: flushed(stored[piece])
