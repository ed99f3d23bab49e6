"""The builder of the tile IR, which refuses what is ill-typed."""

from dataclasses import dataclass, field

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import TABLE_BYTES

from ...errors import CompileError
from ..vector.arithmetic import IDENTITY, Arithmetic
from .ir import Dot, Fill, Load, Map, Op, Store, Tile, Type, View, shape_text
from .printer import listing
from .windows import NO_PADDING, POINT, Padding, Window

_BYTES = (Type.INT8, Type.UINT8)
_WEIGHTS = (*_BYTES, Type.INT4, Type.SPARSE_INT8, Type.SPARSE_UINT8)
#: The type of the sums, for each pair of operands that a dot takes.
_SUMS = {(a, b): Type.INT32 for a in _BYTES for b in _WEIGHTS}
_SUMS[Type.BFLOAT16, Type.BFLOAT16] = Type.FLOAT32


@dataclass
class Kernel:
    """A list of operations, and the methods that append well-typed ones to it."""

    ops: list[Op] = field(default_factory=list)
    #: Useful multiply-accumulates.
    macs: int = 0

    def load(self, source: View, padding: Padding = NO_PADDING, value: int = 0) -> Tile:
        """A tile with the view's present contents. Only 8-bit tiles take padding other than 0."""
        _expect_view(source)
        if value:
            _expect_byte(value, source.type, "padding")
        if padding != NO_PADDING or source.planes > 1:
            _expect_plain("a load with padding or planes", source.type)
        (top, bottom), (left, right) = padding
        if min(top, bottom, left, right) < 0:
            raise CompileError(f"padding cannot be negative, as {padding} is")
        rows, planes = left + source.rows + right, top + source.planes + bottom
        tile = Tile(len(self.ops), rows, source.columns, source.type, planes)
        self.ops.append(Load(tile, source, padding, value))
        return tile

    def fill(self, rows: int, columns: int, type: Type, value: int, planes: int = 1) -> Tile:
        """A tile of one value. Only 8-bit tiles take another than 0."""
        _expect_plain("a fill", type)
        if value:
            _expect_byte(value, type, "a fill's value")
        tile = Tile(len(self.ops), rows, columns, type, planes)
        _expect_elements(tile)
        self.ops.append(Fill(tile, value))
        return tile

    def dot(
        self,
        a: Tile,
        b: Tile,
        into: Tile | None = None,
        *,
        window: Window = POINT,
        a_zero: int = 0,
        b_zero: int = 0,
    ) -> Tile:
        """A new tile that holds `a @ b`, or `into` with that product added in place."""
        if not (sums := _SUMS.get((a.type, b.type))):
            raise CompileError(
                f"a dot takes 8-bit tiles, not {a.type} and {b.type}; "
                "or else packed weights on the right, or two tiles of bf16"
            )
        if window != POINT or b_zero:
            _expect_plain("a dot with a window or a zero point", b.type)
        if a.columns * window.size != b.rows or b.planes > 1:
            raise CompileError(
                f"a dot cannot multiply a {shape_text(a)} tile by a {shape_text(b)} tile"
                + f" through {window.size} taps" * (window.size > 1)
            )
        if a_zero or b_zero:
            _expect_byte(a_zero, a.type, "a zero point")
            _expect_byte(b_zero, b.type, "a zero point")
        planes, rows = _places(a, window)
        tile = into or Tile(len(self.ops), rows, b.columns, sums, planes)
        if into and not self.is_sums(into):
            maker = type(self.ops[into.number]).__name__.lower()
            raise CompileError(f"{into} must be the result of a dot, not of a {maker}")
        _expect_shape(tile, planes, rows, b.columns, sums)
        self.ops.append(Dot(tile, a, b, into is not None, window, a_zero, b_zero))
        self.macs += planes * rows * b.rows * b.columns
        return tile

    def map(
        self,
        first: Tile,
        second: Tile | None = None,
        *,
        type: Type,
        arithmetic: Arithmetic = IDENTITY,
        window: Window = POINT,
        bias: Tile | None = None,
        multipliers: Tile | None = None,
        shifts: Tile | None = None,
        table: Tile | None = None,
        unit: UnitSpec | None = None,
        transpose: bool = False,
    ) -> Tile:
        """A new tile from the vector unit: see `ir.Map`."""
        _expect_plain("a map", type, first.type, (second or first).type)
        own = planes, rows = _places(first, window)
        columns = first.columns
        if second:
            planes, rows = max(planes, second.planes), max(rows, second.rows)
            repeats = all(p in (1, planes) and r in (1, rows) for p, r in (own, _places(second)))
            if second.columns != columns or not repeats:
                raise CompileError(
                    f"a map cannot combine a {shape_text(first)} tile with a "
                    f"{shape_text(second)} tile"
                )
        for row in filter(None, (bias, multipliers, shifts)):
            _expect_shape(row, 1, 1, columns, Type.INT32)
        if (multipliers is None) != (shifts is None):
            raise CompileError("a map takes the columns' multipliers and shifts together")
        if table:
            wanted = Type.UINT8 if type is Type.UINT8 and not unit else Type.INT8
            _expect_shape(table, 1, 1, TABLE_BYTES, wanted)
        if unit and not unit.elementwise:
            if columns != unit.inputs:
                raise CompileError(f"{unit.name} takes rows of {unit.inputs}, not of {columns}")
            columns = unit.outputs
        if transpose:
            if second or bias or multipliers or table or unit or window != POINT or planes > 1:
                raise CompileError("a map that transposes takes one flat tile, and arithmetic")
            rows, columns = columns, rows

        # The accumulators can only be the first operand, read once and in order.
        if window != POINT or transpose or own != (planes, rows):
            first = self._in_scratchpad(first)
        second, bias, multipliers, shifts = (
            operand and self._in_scratchpad(operand)
            for operand in (second, bias, multipliers, shifts)
        )
        tile = Tile(len(self.ops), rows, columns, type, planes)
        rest = bias, multipliers, shifts, table, unit, transpose
        self.ops.append(Map(tile, first, second, arithmetic, window, *rest))
        return tile

    def store(self, target: View, tile: Tile, bias: Tile | None = None) -> None:
        """Write a tile to a view of its shape and type. Only the result of a dot takes a bias."""
        _expect_view(target)
        if min(target.pitch, target.plane_pitch) < 0:
            raise CompileError(f"the pitches of a store cannot be negative, as in {target}")
        if target.type is not tile.type:
            raise CompileError(f"a store of {tile} writes {tile.type}, not {target.type}")
        _expect_shape(tile, target.planes, target.rows, target.columns, target.type)
        if bias or not self.is_sums(tile):
            _expect_plain("a store with a bias, or of anything but sums,", tile.type)
        if bias:
            if not self.is_sums(tile):
                raise CompileError(f"{tile} must be the result of a dot to take a bias")
            if (bias.planes, bias.rows, bias.columns, bias.type) != (1, 1, tile.columns, tile.type):
                raise CompileError(f"the bias must be 1x{tile.columns}xi32, not {shape_text(bias)}")
            bias = self._in_scratchpad(bias)
        self.ops.append(Store(target, tile, bias))

    def is_sums(self, tile: Tile) -> bool:
        """Whether a tile is the result of a dot, and so lives in the accumulators."""
        return isinstance(self.ops[tile.number], Dot)

    def _in_scratchpad(self, tile: Tile) -> Tile:
        return self.map(tile, type=Type.INT32) if self.is_sums(tile) else tile

    def __str__(self) -> str:
        return listing(self.ops)


def _places(tile: Tile, window: Window = POINT) -> tuple[int, int]:
    if window == POINT:
        return tile.planes, tile.rows
    if min(map(min, window)) < 1 or 0 in (places := window.places((tile.planes, tile.rows))):
        raise CompileError(f"{window} does not fit a {shape_text(tile)} tile")
    return places


def _expect_plain(what: str, *types: Type) -> None:
    for type in types:
        if not type.is_plain:
            raise CompileError(f"{what} takes plain integers, not {type}")


def _expect_elements(tile: Tile | View) -> None:
    if min(tile.planes, tile.rows, tile.columns) < 1:
        raise CompileError(f"a tile cannot be empty, as {shape_text(tile)} is")


def _expect_view(view: View) -> None:
    _expect_elements(view)
    if view.span.start < 0:
        raise CompileError(f"an address cannot be negative, as in {view}")


def _expect_shape(tile: Tile, planes: int, rows: int, columns: int, type: Type) -> None:
    if tile != (wanted := Tile(tile.number, rows, columns, type, planes)):
        raise CompileError(f"{tile} is {shape_text(tile)} where {shape_text(wanted)} is needed")


def _expect_byte(value: int, type: Type, what: str) -> None:
    low, high = type.limits if type in _BYTES else (0, 0)
    if not low <= value <= high:
        raise CompileError(f"{what} for a tile of {type} must be from {low} to {high}, not {value}")
