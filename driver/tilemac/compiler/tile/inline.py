"""One kernel's operations, copied to the end of another."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .builder import Kernel
from .ir import Dot, Empty, Fill, FloatMap, Load, Op, Store, Tile, View


def inline_kernel(into: Kernel, kernel: Kernel, move: Callable[[View], View]) -> None:
    """Append `kernel`, with its tiles renumbered and each view passed through `move`."""
    before = len(into.ops)

    def later(tile: Tile) -> Tile:
        return Tile(tile.number + before, *tile[1:])

    def moved(op: Op) -> Op:
        if isinstance(op, Load):
            return replace(op, tile=later(op.tile), source=move(op.source))
        if isinstance(op, Store):
            return Store(move(op.target), later(op.tile), op.bias and later(op.bias))
        if isinstance(op, Fill | Empty):
            return replace(op, tile=later(op.tile))
        if isinstance(op, FloatMap):
            return op.with_tiles(later)
        if isinstance(op, Dot):
            return replace(op, tile=later(op.tile), a=later(op.a), b=later(op.b))
        operands: dict[str, Any] = {name: later(tile) for name, tile in op.operands().items()}
        return replace(op, tile=later(op.tile), **operands)

    into.ops += map(moved, kernel.ops)
    into.macs += kernel.macs
