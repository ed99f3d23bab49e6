"""The values of the tile IR: element types, tiles, and views of memory.

A tile is rows of columns, and for an image planes of those: its height, width and channels.
"""

import enum
from typing import NamedTuple

from tilemac_spec.formats import Format

from ...errors import CompileError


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


class MemorySpace(enum.Enum):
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

    space: int | MemorySpace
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

    def __str__(self) -> str:
        space = self.space.value if isinstance(self.space, MemorySpace) else f"slot{self.space}"
        planes = f", plane pitch {self.plane_pitch}" * (self.planes > 1 or self.plane_pitch > 0)
        return f"{space}[{self.offset}, {shape_text(self)}, pitch {self.pitch}{planes}]"


class Tile(NamedTuple):
    """A value on the chip that has no address yet. `number` is that of the operation making it."""

    number: int
    rows: int
    columns: int
    type: Type
    planes: int = 1
    #: Those of a part of that tile: see `parts`.
    strides: tuple[int, int, int] | None = None

    def __str__(self) -> str:
        part = "[{1}, {0}, pitch {2}, plane pitch {3}]" * bool(self.strides)
        return f"%{self.number}" + part.format(shape_text(self), *self.strides or ())


def shape_text(tile: Tile | View) -> str:
    """Such as 8x20xi8, with the planes in front if there are several."""
    return f"{tile.planes}x" * (tile.planes > 1) + f"{tile.rows}x{tile.columns}x{tile.type}"


def expect_shape(tile: Tile, planes: int, rows: int, columns: int, type: Type) -> None:
    """Refuse a tile of any other shape or type."""
    if tile != (wanted := Tile(tile.number, rows, columns, type, planes, tile.strides)):
        raise CompileError(f"{tile} is {shape_text(tile)} where {shape_text(wanted)} is needed")


def expect_plain(what: str, *types: Type) -> None:
    """Refuse floats and packed weights."""
    for type in types:
        if not type.is_plain:
            raise CompileError(f"{what} takes plain integers, not {type}")
