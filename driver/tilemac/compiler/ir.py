"""The tile IR: a straight line of loads, dots and stores on two-dimensional tiles.

A `Kernel` names no property of the array, so one kernel lowers to any Config whose memories can
hold its tiles. Its operations refer to `Tile`s. Allocation replaces each tile with a `View` of an
on-chip memory, and the later passes work on the same three operations.
"""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from ..errors import CompileError


class Type(enum.StrEnum):
    """The type of a tile's elements."""

    INT8 = "i8"
    UINT8 = "u8"
    INT32 = "i32"

    @property
    def nbytes(self) -> int:
        """Bytes in one element."""
        return 4 if self is Type.INT32 else 1


class Chip(enum.Enum):
    """The on-chip memories."""

    ACTIVATION = "activations"
    WEIGHT = "weights"
    PARAMETER = "parameters"
    ACCUMULATOR = "accumulators"


class View(NamedTuple):
    """A rectangle of elements in the buffer bound to a slot, or in an on-chip memory.

    `offset` and `pitch` are in bytes, and `pitch` leads from one row to the next. The accumulators
    are the exception: they count in rows, and `pitch` leads from one array's width of columns to
    the next.
    """

    space: int | Chip
    offset: int
    rows: int
    columns: int
    pitch: int
    type: Type

    def part(self, row: int, rows: int, column: int, columns: int) -> "View":
        """The rectangle at (row, column) of a view that counts in bytes."""
        offset = self.offset + row * self.pitch + column * self.type.nbytes
        return View(self.space, offset, rows, columns, self.pitch, self.type)

    def __str__(self) -> str:
        space = self.space.value if isinstance(self.space, Chip) else f"slot{self.space}"
        shape = f"{self.rows}x{self.columns}x{self.type}"
        return f"{space}[{self.offset}, {shape}, pitch {self.pitch}]"


class Tile(NamedTuple):
    """A value on the chip that has no address yet."""

    number: int
    rows: int
    columns: int
    type: Type

    def __str__(self) -> str:
        return f"%{self.number}"


Operand = TypeVar("Operand", Tile, View)


@dataclass(slots=True)
class Load(Generic[Operand]):
    """Bring a view of a buffer onto the chip."""

    tile: Operand
    source: View

    def __str__(self) -> str:
        return f"{self.tile} = load {self.source}"


@dataclass(slots=True)
class Dot(Generic[Operand]):
    """Set an int32 tile to `a @ b`, or add that product to it."""

    tile: Operand
    a: Operand
    b: Operand
    accumulate: bool

    def __str__(self) -> str:
        return f"{self.tile} {'+=' if self.accumulate else '='} dot {self.a}, {self.b}"


@dataclass(slots=True)
class Store(Generic[Operand]):
    """Write a tile of sums to a view of a buffer, adding one row of bias to each of its rows."""

    target: View
    tile: Operand
    bias: Operand | None

    def __str__(self) -> str:
        return f"store {self.target}, {self.tile}" + (f" + {self.bias}" if self.bias else "")


Op = Load[Tile] | Dot[Tile] | Store[Tile]
PlacedOp = Load[View] | Dot[View] | Store[View]


def listing(ops: Iterable[Op | PlacedOp]) -> str:
    """Operations as text, one to a line."""
    return "\n".join(map(str, ops))


@dataclass
class Kernel:
    """A list of operations, and the methods that append well-typed ones to it."""

    ops: list[Op] = field(default_factory=list)
    #: Useful multiply-accumulates.
    macs: int = 0

    def load(self, source: View) -> Tile:
        """A tile with the view's present contents."""
        tile = Tile(len(self.ops), source.rows, source.columns, source.type)
        self.ops.append(Load(tile, source))
        return tile

    def dot(self, a: Tile, b: Tile, into: Tile | None = None) -> Tile:
        """A new tile that holds `a @ b`, or `into` with that product added in place."""
        if Type.INT32 in (a.type, b.type):
            raise CompileError(f"a dot takes 8-bit tiles, not {a.type} and {b.type}")
        if a.columns != b.rows:
            raise CompileError(f"a dot cannot multiply a {_shape(a)} tile by a {_shape(b)} tile")
        tile = into or Tile(len(self.ops), a.rows, b.columns, Type.INT32)
        self._expect_sums(tile, a.rows, b.columns)
        self.ops.append(Dot(tile, a, b, accumulate=into is not None))
        self.macs += a.rows * a.columns * b.columns
        return tile

    def store(self, target: View, tile: Tile, bias: Tile | None = None) -> None:
        """Write the result of a dot to a view of int32."""
        self._expect_sums(tile, target.rows, target.columns)
        if target.type is not Type.INT32:
            raise CompileError(f"a store writes i32, not {target.type}")
        if bias and (bias.rows, bias.columns, bias.type) != (1, tile.columns, Type.INT32):
            raise CompileError(f"the bias must be 1x{tile.columns}xi32, not {_shape(bias)}")
        self.ops.append(Store(target, tile, bias))

    def _expect_sums(self, tile: Tile, rows: int, columns: int) -> None:
        if tile.number < len(self.ops) and not isinstance(self.ops[tile.number], Dot):
            raise CompileError(f"{tile} must be the result of a dot, not of a load")
        if (tile.rows, tile.columns) != (rows, columns):
            raise CompileError(f"{tile} is {_shape(tile)} where {rows}x{columns}xi32 is needed")

    def __str__(self) -> str:
        return listing(self.ops)


def _shape(tile: Tile) -> str:
    return f"{tile.rows}x{tile.columns}x{tile.type}"
