"""The pass that lets the load unit do a transposition, on a Config that has the option.

A map transposes one element at a time, on any device. So that is what a portable kernel says.
"""

from tilemac_spec.config import Config

from ...errors import CompileError
from ..tile.ir import FloatMap, Load, Map, Op, PlacedOp, Store, Tile
from ..tile.windows import NO_PADDING
from ..vector.arithmetic import IDENTITY
from .allocate import allocate


def allocate_transposing(ops: list[Op], config: Config) -> list[PlacedOp]:
    """Allocate with transposing loads, unless their padded rows do not fit."""
    try:
        return allocate([_as_load(ops, now) or op for now, op in enumerate(ops)], config)
    except CompileError:
        return allocate(ops, config)


def _as_load(ops: list[Op], now: int) -> Load[Tile] | None:
    """The load that gives what a map does, if that only transposes bytes still in memory."""
    op = ops[now]
    if not (isinstance(op, Map) and op.transpose and op.arithmetic == IDENTITY):
        return None
    load = ops[op.first.number]
    if not isinstance(load, Load) or load.transpose or load.padding != NO_PADDING:
        return None
    if op.first != load.tile or op.tile.type is not load.tile.type:
        return None
    if any(_changes(between, load) for between in ops[op.first.number + 1 : now]):
        return None
    return Load(op.tile, load.source, transpose=True)


def _changes(op: Op, load: Load[Tile]) -> bool:
    if isinstance(op, Store):
        read, written = load.source.span, op.target.span
        overlaps = read.start < written.stop and written.start < read.stop
        return overlaps and op.target.space == load.source.space
    if not isinstance(op, Load | FloatMap):
        return False
    tiles = op.tile, op.reduced if isinstance(op, FloatMap) else None
    return any(tile and tile.number == load.tile.number for tile in tiles)
