"""Parts of a tile on the chip: views that cost no command, to read from or to write to.

A part is a `Tile` with its whole's number and with `strides`, as NumPy's views have. Those count
the whole's elements in row-major order, so they do not depend on how it comes to lie in memory.
"""

import math

import numpy as np

from ...errors import CompileError
from .builder import Kernel, expect_view
from .immediates import expect_zero_points
from .ir import Dot, Empty, Fill, Load, Map, Tile, Type, View
from .types import expect_shape, shape_text
from .windows import POINT, Window, positions

ALL = slice(None)
#: Planes, rows and columns.
Shape = tuple[int, int, int]


def shape_of(tile: Tile | View) -> Shape:
    """Its planes, rows and columns."""
    return tile.planes, tile.rows, tile.columns


def strides_of(tile: Tile) -> tuple[int, int, int]:
    """The offset, the pitch and the plane pitch, in elements of the whole."""
    return tile.strides or (0, tile.columns, tile.rows * tile.columns)


def strided(tile: Tile, shape: Shape, offset: int, pitch: int, plane_pitch: int) -> Tile:
    """Any part of the whole that `tile` belongs to. A pitch of 0 repeats."""
    planes, rows, columns = shape
    if min(shape) < 1 or min(offset, pitch, plane_pitch) < 0:
        raise CompileError(f"a part of %{tile.number} cannot be empty or run backwards")
    # A pitch that leads nowhere gets one value, so that equal parts compare equal.
    pitch = pitch if rows > 1 else columns
    strides = offset, pitch, plane_pitch if planes > 1 else rows * pitch
    part = Tile(tile.number, rows, columns, tile.type, planes, strides)
    return tile if (shape, strides) == (shape_of(tile), strides_of(tile)) else part


def part(tile: Tile, rows: slice = ALL, columns: slice = ALL, planes: slice = ALL) -> Tile:
    """Some rows, columns and planes. Rows and planes may have a step."""
    deep, down, along = range(tile.planes)[planes], range(tile.rows)[rows], range(tile.columns)
    if (along := along[columns]).step != 1:
        raise CompileError(f"the columns of a part of {tile} must be next to each other")
    offset, pitch, plane_pitch = strides_of(tile)
    offset += deep.start * plane_pitch + down.start * pitch + along.start
    shape = len(deep), len(down), len(along)
    return strided(tile, shape, offset, pitch * down.step, plane_pitch * deep.step)


def reshape(tile: Tile, planes: int, rows: int, columns: int) -> Tile:
    """The same elements in the same order, such as groups of columns as rows."""
    if math.prod(shape := (planes, rows, columns)) == math.prod(shape_of(tile)):
        after = (before := _as_array(tile)).reshape(shape)
        deep, down, along = after.strides
        if np.may_share_memory(before, after) and 1 in (along, columns):
            return strided(tile, shape, strides_of(tile)[0], down, deep)
    raise CompileError(f"{tile}, of {shape_text(tile)}, cannot be seen as {shape} without a copy")


def swap_planes(tile: Tile) -> Tile:
    """Its planes as rows, and its rows as planes."""
    offset, pitch, plane_pitch = strides_of(tile)
    return strided(tile, (tile.rows, tile.planes, tile.columns), offset, plane_pitch, pitch)


def extent(tile: Tile) -> range:
    """From its first element to its last, in the whole."""
    offset, pitch, plane_pitch = strides_of(tile)
    last_row = offset + (tile.planes - 1) * plane_pitch + (tile.rows - 1) * pitch
    return range(offset, last_row + tile.columns)


def overlap(first: Tile, second: Tile) -> bool:
    """Whether two tiles have an element in common."""
    if first.number != second.number:
        return False
    one, other = extent(first), extent(second)
    if one.stop <= other.start or other.stop <= one.start:
        return False
    elements = np.empty(max(one.stop, other.stop), np.int8)
    return np.shares_memory(_as_array(first, elements), _as_array(second, elements))


def expect_writable(kernel: Kernel, tile: Tile) -> None:
    """Refuse what only a dot can write, or nothing can."""
    if kernel.is_sums(tile):
        raise CompileError(f"only a dot can write {tile}, which is in the accumulators")
    _, pitch, plane_pitch = strides_of(tile)
    reach = tile.columns
    for stride, count in sorted([(pitch, tile.rows), (plane_pitch, tile.planes)]):
        if count > 1 and stride < reach:
            raise CompileError(f"the rows of {tile} overlap, so it cannot be written")
        reach += (count - 1) * stride


def empty(
    kernel: Kernel, rows: int, columns: int, type: Type, planes: int = 1, *, sums: bool = False
) -> Tile:
    """Room for later operations to write. With `sums` it is in the accumulators, for dots."""
    tile = Tile(len(kernel.ops), rows, columns, type, planes)
    if min(shape_of(tile)) < 1:
        raise CompileError(f"a tile cannot be empty, as {shape_text(tile)} is")
    if sums and type not in (Type.INT32, Type.FLOAT32):
        raise CompileError(f"sums are i32 or f32, not {type}")
    kernel.ops.append(Empty(tile, sums))
    return tile


def load(
    kernel: Kernel, source: View, into: Tile | None = None, *, transpose: bool = False
) -> Tile:
    """A load that may write `into` an earlier tile, and may transpose each plane."""
    expect_view(source)
    if not (source.type.is_plain or source.type in (Type.FLOAT32, Type.BFLOAT16)):
        raise CompileError(f"packed weights of {source.type} can only be loaded as they are")
    rows, columns = (source.columns, source.rows) if transpose else (source.rows, source.columns)
    if into:
        expect_writable(kernel, into)
        expect_shape(into, source.planes, rows, columns, source.type)
    tile = into or Tile(len(kernel.ops), rows, columns, source.type, source.planes)
    kernel.ops.append(Load(tile, source, transpose=transpose, in_place=into is not None))
    return tile


def fill(kernel: Kernel, into: Tile, value: int) -> None:
    """Set an earlier tile to one value."""
    expect_writable(kernel, into)
    kernel.fill(into.rows, into.columns, into.type, value, into.planes)
    kernel.ops[-1] = Fill(into, value, in_place=True)


def redirect(kernel: Kernel, into: Tile) -> None:
    """Make the map that was appended last write an earlier tile."""
    op = kernel.ops[-1]
    assert isinstance(op, Map)
    expect_writable(kernel, into)
    expect_shape(into, *shape_of(op.tile), op.tile.type)
    if op.transpose or any(overlap(into, tile) for tile in op.operands().values()):
        raise CompileError(f"a map into {into} can neither read it nor transpose")
    op.tile, op.in_place = into, True


def depthwise_dot(
    kernel: Kernel,
    a: Tile,
    b: Tile,
    into: Tile | None = None,
    *,
    window: Window = POINT,
    a_zero: int = 0,
    b_zero: int = 0,
    accumulate: bool = True,
) -> Tile:
    """As `Kernel.dot`, but each column of `b` filters that of `a`: see `ir.Dot`."""
    if {a.type, b.type} - {Type.INT8, Type.UINT8} or window != Window(window.taps):
        raise CompileError("a depthwise dot takes 8-bit tiles, and no stride or dilation")
    expect_zero_points(a, a_zero, b, b_zero)
    (planes, rows), (height, width) = positions(a, window), window.taps
    expect_shape(b, 1, (height - 1) * a.rows + width, a.columns, b.type)
    tile = into or Tile(len(kernel.ops), rows, a.columns, Type.INT32, planes)
    if into and not kernel.is_sums(into):
        raise CompileError(f"{into} must be in the accumulators")
    expect_shape(tile, planes, rows, a.columns, Type.INT32)
    given = into is not None
    kernel.ops.append(Dot(tile, a, b, accumulate and given, window, a_zero, b_zero, given, True))
    kernel.macs += planes * rows * window.size * a.columns
    return tile


def _as_array(tile: Tile, elements: np.ndarray | None = None) -> np.ndarray:
    offset, pitch, plane_pitch = strides_of(tile)
    elements = np.empty(extent(tile).stop, np.int8) if elements is None else elements
    return np.ndarray(shape_of(tile), np.int8, elements, offset, (plane_pitch, pitch, 1))
