"""The head of a nest's block: a product whose groups pass through the array and then the lanes."""

from tilemac_spec.config import Config

from ...graph.nest import Access, Form, Kind
from ...graph.region import Region
from ...tile import parts
from ...tile.ir import Tile, Type, View
from ...vector.float_fusion import Formula
from ..cuts import spans
from .block import BlockKernel
from .program import COLUMN_SCALES, ROW_SCALES, SUMS, TOTAL, product_values
from .tiling import Block, Depths, is_transposed, sides


def sum_groups(
    block: BlockKernel, form: Form, sizes: Block, depths: Depths, config: Config
) -> None:
    """Add all groups but the last to the total. That one's sums and scales are left on the chip."""
    product, values, kernel = form.product, product_values(form), block.kernel
    assert product is not None
    a, a_scales, b, b_scales = form.statements[0].operands
    assert isinstance(a, Access)
    assert isinstance(b, Access)
    (rows, columns), group = sides(form, sizes), product.group
    if group < product.depth:
        block.on_chip[values[TOTAL]] = block.empty(sizes, Type.FLOAT32)
    left = block.in_memory(a, tuple(kind is Kind.ROW for kind in form.kinds))
    left = left._replace(shape=(*left.shape, product.depth), strides=(*left.strides, 1))
    row_scales = _Scales(block, values[ROW_SCALES], a_scales, product.strides[1], group)
    column_scales = _Scales(block, values[COLUMN_SCALES], b_scales, product.strides[3], group)
    sums: Tile | None = None
    for wide in _chunks(range(product.depth), depths.a, group, config):
        activations = None
        for chunk in _chunks(wide, depths.b, group, config):
            # The weights go first, since the activations may have to wait for the layer before.
            weights = _load_right(block, form, b, chunk, columns)
            if not activations:
                loaded = block.load(left.cut(*map(range, left.shape[:-1]), wide), [len(sizes)])
                activations = block.tile(
                    loaded._replace(shape=(1, rows, len(wide)), strides=(0, len(wide), 1))
                )
                row_scales.load(wide)
            column_scales.load(chunk)
            for start in range(chunk.start // group * group, chunk.stop, group):
                piece = range(max(start, chunk.start), min(start + group, chunk.stop))
                x = parts.part(activations, columns=_within(piece, wide))
                y = parts.part(weights, rows=_within(piece, chunk))
                into = sums if piece.start > start else None
                sums = kernel.dot(x, y, into, a_zero=product.a_zero, b_zero=product.b_zero)
                block.on_chip[values[SUMS]] = Region.dense(sums.number, 0, sizes, Type.INT32)
                factors = row_scales.of(start), column_scales.of(start)
                if piece.stop == start + group < product.depth:
                    total = values[TOTAL]
                    formula = Formula(
                        values[SUMS], c=factors[0], d=factors[1], e=total if start else None
                    )
                    block.compute(sizes, formula, form.loops_of(Kind.COLUMN), block.on_chip[total])


def _chunks(depth: range, longest: int, group: int, config: Config) -> list[range]:
    """Each is whole groups, or part of one."""
    if longest >= len(depth):
        return [depth]
    if longest >= group:
        return spans(depth, longest, group)
    unit = next(it for it in (config.rows, 2, 1) if longest % it == 0)
    groups = (depth[start : start + group] for start in range(0, len(depth), group))
    return [chunk for each in groups for chunk in spans(each, longest, unit)]


def _within(part: range, whole: range) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _load_right(block: BlockKernel, form: Form, b: Access, chunk: range, columns: int) -> Tile:
    assert form.product is not None
    slot, depth = block.in_memory(b).slot, form.product.depth
    if is_transposed(form):
        view = View(slot, b.offset + chunk.start, columns, len(chunk), b.strides[-1], b.type)
        return parts.load(block.kernel, view, transpose=True)
    view = View(slot, b.offset, depth, columns, form.product.strides[2], b.type)
    return block.kernel.load(view.part(chunk.start, len(chunk), 0, columns))


class _Scales:
    """One operand's scales, which are loaded for a chunk's groups at a time."""

    def __init__(
        self,
        block: BlockKernel,
        value: Access | float,
        given: Access | bytes,
        stride: int,
        group: int,
    ) -> None:
        self._block, self._value, self._given = block, value, given
        self._stride, self._group = stride, group
        self._groups = range(0)
        # The groups are the first axis, or the last if they lie side by side.
        self._axis = -(stride == Type.FLOAT32.nbytes)

    def load(self, chunk: range) -> None:
        groups = range(chunk.start // self._group, chunk[-1] // self._group + 1)
        groups = groups if self._stride else range(1)
        if isinstance(self._given, Access) and groups != self._groups:
            self._groups, source = groups, self._block.in_memory(self._given)
            at = len(source.shape) * -self._axis
            self._loaded = self._block.load(
                source._replace(
                    offset=source.offset + groups.start * self._stride,
                    shape=(*source.shape[:at], len(groups), *source.shape[at:]),
                    strides=(*source.strides[:at], self._stride, *source.strides[at:]),
                )
            )

    def of(self, start: int) -> Access | float | None:
        """The factor of the group that starts at this depth."""
        if isinstance(self._value, Access):
            slot, offset, shape, strides, type = self._loaded
            index = start // self._group - self._groups.start if self._stride else 0
            rest = slice(-1) if self._axis else slice(1, None)
            offset += index * strides[self._axis]
            self._block.on_chip[self._value] = Region(
                slot, offset, shape[rest], strides[rest], type
            )
        return None if self._value == 1 else self._value
