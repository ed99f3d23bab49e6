"""The tile IR: a straight line of loads, dots, maps and stores on tiles.

A tile is rows of columns, and for an image planes of those: its lines, points and channels. The IR
names no property of the array, so one kernel lowers to any Config whose memories can hold its
tiles. Operations refer to `Tile`s. Allocation replaces each tile with a `View` of an on-chip
memory, and the later passes work on the same operations. `kernel.Kernel` builds well-typed ones.
"""

import enum
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from tilemac_spec.custom import UnitSpec
from tilemac_spec.formats import Format

from ..vector.arithmetic import IDENTITY, Arithmetic
from .windows import NO_PADDING, POINT, Padding, Window


class Type(enum.StrEnum):
    """The type of a tile's elements."""

    INT8 = "i8"
    UINT8 = "u8"
    INT16 = "i16"
    INT32 = "i32"
    # The rest are for an array with options. The packed ones lie as their `Format` says, and the
    # weights of the last are stored less 128.
    BFLOAT16 = "bf16"
    FLOAT32 = "f32"
    INT4 = "i4"
    SPARSE_INT8 = "sparse_i8"
    SPARSE_UINT8 = "sparse_u8"

    @property
    def nbytes(self) -> int:
        """Bytes in one element, or for packed weights in one column of a stored row."""
        return _BYTES.get(self, 1)

    @property
    def array_format(self) -> Format:
        """That of a dot whose right operand has this type."""
        return _FORMATS.get(self, Format.INT8)

    @property
    def is_plain(self) -> bool:
        """Whether it is an ordinary integer, which every operation takes."""
        return self not in _FORMATS

    @property
    def limits(self) -> tuple[int, int]:
        """The least value and the largest, of a plain type."""
        half = 1 << 8 * self.nbytes - 1
        return (0, 255) if self is Type.UINT8 else (-half, half - 1)


_BYTES = {Type.INT16: 2, Type.INT32: 4, Type.BFLOAT16: 2, Type.FLOAT32: 4}
_FORMATS = {
    Type.BFLOAT16: Format.BF16,
    Type.FLOAT32: Format.BF16,
    Type.INT4: Format.INT4,
    Type.SPARSE_INT8: Format.SPARSE,
    Type.SPARSE_UINT8: Format.SPARSE,
}


class Chip(enum.Enum):
    """The on-chip memories."""

    ACTIVATION = "activations"
    WEIGHT = "weights"
    PARAMETER = "parameters"
    ACCUMULATOR = "accumulators"


class View(NamedTuple):
    """Planes of rows of elements in the buffer bound to a slot, or in an on-chip memory.

    `offset` and `pitch` are in bytes, and `pitch` leads from one row to the next. The accumulators
    are the exception: they count in rows, and `pitch` leads from one array's width of columns to
    the next. For packed weights it leads from one stored row to the next. The pitches of a
    load's source may be negative.
    """

    space: int | Chip
    offset: int
    rows: int
    columns: int
    pitch: int
    type: Type
    planes: int = 1
    plane_pitch: int = 0

    @property
    def stored_rows(self) -> int:
        """The rows of bytes in a plane."""
        return self.type.array_format.stored_rows(self.rows)

    @property
    def slot(self) -> int:
        """The slot of a view that is in device memory."""
        assert isinstance(self.space, int)
        return self.space

    @property
    def span(self) -> range:
        """From the lowest byte to the highest, of a view that counts in bytes."""
        down, along = (self.planes - 1) * self.plane_pitch, (self.stored_rows - 1) * self.pitch
        stop = self.offset + max(down, 0) + max(along, 0) + self.columns * self.type.nbytes
        return range(self.offset + min(down, 0) + min(along, 0), stop)

    def part(self, row: int, rows: int, column: int, columns: int) -> "View":
        """The rectangle at (row, column) of each plane of a view that counts in bytes."""
        format = self.type.array_format
        assert row % format.block_depth == 0, "packed weights can only be cut between blocks"
        offset = self.offset + format.stored_rows(row) * self.pitch + column * self.type.nbytes
        return View(self.space, offset, rows, columns, *self[4:])

    def some_planes(self, plane: int, planes: int) -> "View":
        """So many planes, from `plane` on."""
        return self._replace(offset=self.offset + plane * self.plane_pitch, planes=planes)

    def __str__(self) -> str:
        space = self.space.value if isinstance(self.space, Chip) else f"slot{self.space}"
        planes = f", plane pitch {self.plane_pitch}" * (self.planes > 1 or self.plane_pitch > 0)
        return f"{space}[{self.offset}, {shape_text(self)}, pitch {self.pitch}{planes}]"


class Tile(NamedTuple):
    """A value on the chip that has no address yet. `number` is that of the operation making it."""

    number: int
    rows: int
    columns: int
    type: Type
    planes: int = 1

    def __str__(self) -> str:
        return f"%{self.number}"


def shape_text(tile: Tile | View) -> str:
    """Such as 8x20xi8, with the planes in front if there are several."""
    return f"{tile.planes}x" * (tile.planes > 1) + f"{tile.rows}x{tile.columns}x{tile.type}"


Operand = TypeVar("Operand", Tile, View)


@dataclass(slots=True)
class Load(Generic[Operand]):
    """Bring a view of a buffer onto the chip, with planes and rows of `value` round it."""

    tile: Operand
    source: View
    padding: Padding = NO_PADDING
    value: int = 0


@dataclass(slots=True)
class Fill(Generic[Operand]):
    """An 8-bit tile of one value."""

    tile: Operand
    value: int


@dataclass(slots=True)
class Dot(Generic[Operand]):
    """Set a tile of sums to `(a - a_zero) @ (b - b_zero)`, or add that product to it.

    The sums are int32 for 8-bit operands, of which `b` may be packed, and float32 for bfloat16.

    With a window it is a convolution: each row of the left operand is what the window sees of `a`
    at one place, by tap down, tap across and column.
    """

    tile: Operand
    a: Operand
    b: Operand
    accumulate: bool
    window: Window = POINT
    a_zero: int = 0
    b_zero: int = 0


@dataclass(slots=True)
class Map(Generic[Operand]):
    """Compute a tile on the vector unit, from the window's taps of `first` and from `second`.

    An operand with one row or one plane is repeated. `bias`, `multipliers` and `shifts` are rows of
    int32 for `first`. The results pass through `table`, and then through `unit`. With `transpose`,
    `first` is the only operand, and each of its rows gives a column.

    Once placed, `tile` may be a view of a buffer.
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

    def operands(self) -> dict[str, Operand]:
        """The tiles that it reads, by field."""
        names = "first", "second", "bias", "multipliers", "shifts", "table"
        return {name: tile for name in names if (tile := getattr(self, name))}


@dataclass(slots=True)
class Store(Generic[Operand]):
    """Write a tile to a view of a buffer. Sums may have one row of bias added to each row."""

    target: View
    tile: Operand
    bias: Operand | None


Op = Load[Tile] | Fill[Tile] | Dot[Tile] | Map[Tile] | Store[Tile]
PlacedOp = Load[View] | Fill[View] | Dot[View] | Map[View] | Store[View]
