"""The builder of the tile IR, which refuses what is ill-typed."""

from dataclasses import dataclass, field
from typing import Any

from ...errors import CompileError
from ..vector.checks import check_map, scratchpad_operands
from .immediates import expect_byte, expect_zero_points
from .ir import Dot, Empty, Fill, Load, Map, Op, Store, Tile, Type, View
from .printer import listing
from .types import expect_plain, expect_shape, shape_text
from .windows import NO_PADDING, POINT, Padding, Window, expect_padding, positions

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
        expect_view(source)
        if value or padding != NO_PADDING:
            expect_padding(source, padding, value)
        (top, bottom), (left, right) = padding
        rows, planes = left + source.rows + right, top + source.planes + bottom
        tile = Tile(len(self.ops), rows, source.columns, source.type, planes)
        self.ops.append(Load(tile, source, padding, value))
        return tile

    def fill(self, rows: int, columns: int, type: Type, value: int, planes: int = 1) -> Tile:
        """A tile of one value. Only 8-bit tiles take another than 0."""
        expect_plain("a fill", type)
        expect_byte(value, type, "a fill's value")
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
        accumulate: bool = True,
    ) -> Tile:
        """A new tile that holds `a @ b`, or `into` with that product added, or else put there."""
        if not (sums := _SUMS.get((a.type, b.type))):
            raise CompileError(
                f"a dot takes 8-bit tiles, not {a.type} and {b.type}; "
                "or else packed weights on the right, or two tiles of bf16"
            )
        if window != POINT or b_zero:
            expect_plain("a dot with a window or a zero point", b.type)
        taps = 1 if window == POINT else window.size
        paired = window == POINT and (a.planes == b.planes or 1 in (a.planes, b.planes))
        if a.columns * taps != b.rows or (b.planes > 1 and not paired):
            raise CompileError(
                f"a dot cannot multiply a {shape_text(a)} tile by a {shape_text(b)} tile"
                + f" through {taps} taps" * (taps > 1)
            )
        if a_zero or b_zero:
            expect_zero_points(a, a_zero, b, b_zero)
        planes, rows = (max(a.planes, b.planes), a.rows) if paired else positions(a, window)
        tile = into or Tile(len(self.ops), rows, b.columns, sums, planes)
        if into and not self.is_sums(into):
            maker = type(self.ops[into.number]).__name__.lower()
            raise CompileError(f"{into} must be the result of a dot, not of a {maker}")
        expect_shape(tile, planes, rows, b.columns, sums)
        given = into is not None
        self.ops.append(Dot(tile, a, b, accumulate and given, window, a_zero, b_zero, given))
        self.macs += planes * rows * b.rows * b.columns
        return tile

    def map(self, first: Tile, second: Tile | None = None, *, type: Type, **options: Any) -> Tile:
        """A new tile from the vector unit. The options are the fields of `ir.Map`."""
        op = Map(first, first, second, **options)
        shape = check_map(op, type)
        for name in scratchpad_operands(op):
            setattr(op, name, self._in_scratchpad(getattr(op, name)))
        op.tile = shape._replace(number=len(self.ops))
        self.ops.append(op)
        return op.tile

    def store(self, target: View, tile: Tile, bias: Tile | None = None) -> None:
        """Write a tile to a view of its shape and type. Only the result of a dot takes a bias."""
        expect_view(target, written=True)
        if target.type is not tile.type:
            raise CompileError(f"a store of {tile} writes {tile.type}, not {target.type}")
        expect_shape(tile, target.planes, target.rows, target.columns, target.type)
        if bias or tile.type is not Type.FLOAT32:
            expect_plain("a store with a bias, or of anything but f32,", tile.type)
        if bias:
            if not self.is_sums(tile):
                raise CompileError(f"{tile} must be the result of a dot to take a bias")
            if (bias.planes, bias.rows, bias.columns, bias.type) != (1, 1, tile.columns, tile.type):
                raise CompileError(f"the bias must be 1x{tile.columns}xi32, not {shape_text(bias)}")
            bias = self._in_scratchpad(bias)
        self.ops.append(Store(target, tile, bias))

    def is_sums(self, tile: Tile) -> bool:
        """Whether a tile is the result of a dot, and so lives in the accumulators."""
        return isinstance(op := self.ops[tile.number], Dot) or (isinstance(op, Empty) and op.sums)

    def _in_scratchpad(self, tile: Tile) -> Tile:
        return self.map(tile, type=Type.INT32) if self.is_sums(tile) else tile

    def __str__(self) -> str:
        return listing(self.ops)


def _expect_elements(tile: Tile | View) -> None:
    if min(tile.planes, tile.rows, tile.columns) < 1:
        raise CompileError(f"a tile cannot be empty, as {shape_text(tile)} is")


def expect_view(view: View, *, written: bool = False) -> None:
    """Refuse a view of a buffer that no command can address."""
    _expect_elements(view)
    if view.span.start < 0:
        raise CompileError(f"an address cannot be negative, as in {view}")
    if written and min(view.pitch, view.plane_pitch) < 0:
        raise CompileError(f"the pitches of a store cannot be negative, as in {view}")
