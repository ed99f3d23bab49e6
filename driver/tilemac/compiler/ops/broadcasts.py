"""An element-wise node with a broadcast operand, on all the lanes whatever its last axis is.

The vector unit repeats only whole rows. So neighbouring rows are joined into one that fills the
lanes, and the operand is first repeated to match: a row or a scalar by its load, a column of bytes
by the array, and a wider column by a transposing load.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from tilemac_spec.config import Config
from tilemac_spec.memory import round_up
from tilemac_spec.vector import TABLE_BYTES

from ..graph.builder import Builder, Fragment
from ..graph.nodes import Elementwise, Tensor
from ..graph.region import Axis, merge_axes
from ..tile import parts
from ..tile.ir import MemorySpace, Tile, Type, View
from ..tile.layout import LONGEST_SIDE, capacity, ceil_div
from ..vector.bounds import Bounds
from ..vector.fusion import Chain, Term
from .cuts import spans
from .epilogue import store_steps

#: What a block costs besides its elements, in cycles.
_BLOCK_CYCLES = 100


def broadcast(node: Elementwise, scratch: Builder, config: Config) -> Iterator[Fragment] | None:
    """The blocks, or None if tiles of the node's own rows would be as quick."""
    tensors = (*node.inputs, node.output)
    regions = [scratch.region(tensor).broadcast(node.output.shape) for tensor in tensors]
    strides = zip(*(region.strides for region in regions), strict=True)
    axes = merge_axes(list(zip(node.output.shape, strides, strict=True)))
    if len(axes) == 1:
        axes.append((1, tuple(tensor.type.nbytes for tensor in tensors)))
    if not (axes and config.lanes and 0 in (*axes[-2][1], *axes[-1][1])):
        return None
    lowering = _Lowering(node, axes, config)
    return lowering.blocks() if lowering.pays else None


class _Lowering:
    """Each index of the outer axes has a matrix, of which each `count` rows are joined."""

    def __init__(self, node: Elementwise, axes: list[Axis], config: Config) -> None:
        self._node, self._tensors = node, (*node.inputs, node.output)
        *self._outer, (self._height, self._down), (self._width, self._along) = axes
        width, lanes = self._width, config.vector_lanes
        columns = [t for t, stride in zip(self._tensors, self._along, strict=True) if not stride]
        by_array = any(tensor.type.nbytes == 1 for tensor in columns)
        transposes = bool(columns) and not by_array

        # Two blocks are on the chip at once.
        room = capacity(MemorySpace.PARAMETER, config) // 2 - TABLE_BYTES
        room //= sum(tensor.type.nbytes for tensor in self._tensors)
        widest = max(min(room, lanes), min(room // config.rows, LONGEST_SIDE))
        if by_array:
            widest = min(widest, config.accumulator_rows // 2 // config.rows * config.cols or 1)
        most = min(self._height, widest // width) * (not transposes)
        weights = capacity(MemorySpace.WEIGHT, config) // 3
        counts = [n for n in range(2, most + 1) if not by_array or n * n * width <= weights]
        # A row to memory takes two steps or more, and should be a burst of a few beats.
        shortest = max(2 * lanes, 2 * config.bus_bytes)
        self._count = count = min(
            [1, *counts], key=lambda n: max(shortest, round_up(n * width, lanes)) / n
        )
        self._columns = min(count * width, widest, weights)
        self._rows = min(room // (self._columns + transposes * config.bus_bytes), LONGEST_SIDE)
        if by_array:
            sums = config.accumulator_rows // 2 // ceil_div(self._columns, config.cols)
            operands = capacity(MemorySpace.ACTIVATION, config) // 3 // round_up(count, config.rows)
            self._rows = min(self._rows, sums, operands)

        plain = self._height * (3 * width if columns else 1 + 2 * ceil_div(width, lanes))
        joined = ceil_div(self._height, count) * (
            1 + (2 + by_array) * ceil_div(count * width, lanes)
        )
        possible = self._rows > 0 and (config.transpose or not transposes)
        self.pays = possible and joined + 2 * count + _BLOCK_CYCLES < plain

    def blocks(self) -> Iterator[Fragment]:
        """Rows that are left over are joined into a shorter one."""
        count, width = self._count, self._width
        whole = self._height // count * count
        bands = [(rows, count) for rows in spans(whole, self._rows * count, count)]
        bands += [(range(whole, self._height), self._height - whole)] * (whole < self._height)
        pieces = [range(width)] if count > 1 else spans(width, self._columns)
        indices = itertools.product(*(range(size) for size, _ in self._outer))
        for index, (rows, joined), columns in itertools.product(indices, bands, pieces):
            yield functools.partial(self._block, index, rows, joined, columns)

    def _block(
        self, index: tuple[int, ...], rows: range, count: int, columns: range, builder: Builder
    ) -> None:
        height, width = len(rows) // count, count * len(columns)
        views: dict[Tensor, View] = {}
        made: dict[Tensor, Chain] = {}
        for place, tensor in enumerate(self._tensors):
            down, along, region = self._down[place], self._along[place], builder.region(tensor)
            offset = region.offset + rows.start * down + columns.start * along
            offset += sum(at * it[place] for at, (_, it) in zip(index, self._outer, strict=True))
            views[tensor] = view = View(
                region.slot, offset, height, width, count * down, tensor.type
            )
            if not (down and along):
                tile = _repeat(builder, view, count) if along else _spread(builder, view, count)
                made[tensor] = Chain(Term(tile), Bounds(*tensor.type.limits))
        store_steps(builder, [self._node], made, self._node.output, views.__getitem__)


def _repeat(builder: Builder, view: View, count: int) -> Tile:
    """One row that is `count` copies of the operand's."""
    tile = builder.kernel.load(view._replace(rows=count, columns=view.columns // count))
    return parts.reshape(tile, 1, 1, view.columns)


def _spread(builder: Builder, view: View, count: int) -> Tile:
    """A tile of the view's shape, in each of whose rows `count` values share the columns."""
    kernel = builder.kernel
    if view.type.nbytes > 1:
        source = view._replace(rows=view.columns, columns=view.rows, pitch=0)
        return parts.load(kernel, source, transpose=True)
    ones = builder.constant(
        ("spread", count, view.columns),
        lambda: np.eye(count).repeat(view.columns // count, axis=1)[None],
        Type.INT8,
    )
    return kernel.dot(kernel.load(view._replace(columns=count)), kernel.load(ones.view()))
