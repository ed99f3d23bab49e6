"""The tile IR: a straight line of loads, dots, maps and stores on tiles.

It names no property of the array, so one kernel lowers to any Config whose memories can hold its
tiles. Operations refer to `Tile`s. Allocation replaces each tile with a `View` of an on-chip
memory, and the later passes work on the same operations. `builder.Kernel` builds well-typed ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from tilemac_spec import floats
from tilemac_spec.custom import UnitSpec

from ..vector.arithmetic import IDENTITY, Arithmetic
from .types import MemorySpace, Tile, Type, View
from .windows import NO_PADDING, POINT, Padding, Window

__all__ = [
    "Dot",
    "Empty",
    "Fill",
    "FloatMap",
    "Load",
    "Map",
    "MemorySpace",
    "Op",
    "PlacedOp",
    "Store",
    "Tile",
    "Type",
    "View",
]


Operand = TypeVar("Operand", Tile, View)


@dataclass(slots=True)
class Load(Generic[Operand]):
    """Bring a view of a buffer onto the chip, with planes and rows of `value` around it.

    With `transpose`, each of the view's rows gives a column. `in_place`, it writes an earlier tile.
    """

    tile: Operand
    source: View
    padding: Padding = NO_PADDING
    value: int = 0
    transpose: bool = False
    in_place: bool = False


@dataclass(slots=True)
class Empty:
    """Room for a tile that later operations write, in the accumulators if it is for `sums`."""

    tile: Tile
    sums: bool = False


@dataclass(slots=True)
class Fill(Generic[Operand]):
    """An 8-bit tile of one value. `in_place`, it is an earlier tile."""

    tile: Operand
    value: int
    in_place: bool = False


@dataclass(slots=True)
class Dot(Generic[Operand]):
    """Set a tile of sums to `(a - a_zero) @ (b - b_zero)`, or add that product to it.

    The sums are int32 for 8-bit operands, of which `b` may be packed, and float32 for bfloat16.

    With a window it is a convolution: each row of the left operand is what the window sees of `a`
    at one output position, by kernel row, kernel column and channel. `in_place`, the tile is an
    earlier one. If `b` has planes, each multiplies the same plane of `a`, or its only one.

    With `depthwise`, each column of `a` is filtered by the same column of `b`, and the window has
    only taps. `a` is read row by row, and row n of `b` multiplies what was read n rows ago.
    """

    tile: Operand
    a: Operand
    b: Operand
    accumulate: bool
    window: Window = POINT
    a_zero: int = 0
    b_zero: int = 0
    in_place: bool = False
    depthwise: bool = False


@dataclass(slots=True)
class Map(Generic[Operand]):
    """Compute a tile on the vector unit, from the window's taps of `first` and from `second`.

    An operand with one row or one plane is repeated. `bias`, `multipliers` and `shifts` are rows of
    int32 for `first`. The results pass through `table`, and then through `unit`. With `transpose`,
    `first` is the only operand, and each of its rows gives a column.

    `in_place`, `tile` is an earlier one. Once placed, it may be a view of a buffer.
    """

    tile: Operand
    first: Operand
    second: Operand | None = None
    arithmetic: Arithmetic = IDENTITY
    window: Window = POINT
    bias: Operand | None = None
    multipliers: Operand | None = None
    shifts: Operand | None = None
    table: Operand | None = None
    unit: UnitSpec | None = None
    transpose: bool = False
    in_place: bool = False

    def operands(self) -> dict[str, Operand]:
        """The tiles that it reads, by field."""
        names = "first", "second", "bias", "multipliers", "shifts", "table"
        return {name: tile for name in names if (tile := getattr(self, name))}


@dataclass(slots=True)
class FloatMap(Generic[Operand]):
    """Compute `function((a operation b) * c) * d + e` on the float lanes, as a FloatVector does.

    `values` are those five operands. A tile among them is repeated along any side of 1, up to
    `shape`. The results go to a new tile, `in_place` to an earlier one, or nowhere. Each row's
    `reduction` goes to the earlier tile `reduced`.

    Once placed, `tile` may be a view of a buffer.
    """

    tile: Operand | None
    shape: tuple[int, int, int]
    values: tuple[Operand | floats.Operand, ...]
    operation: floats.Operation = floats.Operation.ADD
    function: floats.Function = floats.Function.NONE
    reduction: floats.Reduction = floats.Reduction.NONE
    reduced: Operand | None = None
    in_place: bool = False

    def tiles(self) -> list[Operand]:
        """The tiles that it reads."""
        return [value for value in self.values if not isinstance(value, floats.Operand)]

    def with_tiles(self, change: Callable[[Operand], Operand]) -> "FloatMap[Operand]":
        """A copy with each tile, read or written, passed through `change`."""
        values: Any = tuple(v if isinstance(v, floats.Operand) else change(v) for v in self.values)
        tile, reduced = (each and change(each) for each in (self.tile, self.reduced))
        return replace(self, tile=tile, values=values, reduced=reduced)


@dataclass(slots=True)
class Store(Generic[Operand]):
    """Write a tile to a view of a buffer. Sums may have one row of bias added to each row."""

    target: View
    tile: Operand
    bias: Operand | None


Op = Load[Tile] | Fill[Tile] | Dot[Tile] | Map[Tile] | FloatMap[Tile] | Store[Tile] | Empty
PlacedOp = Load[View] | Fill[View] | Dot[View] | Map[View] | FloatMap[View] | Store[View]
