"""A convolution, and the nodes fused after it, as blocks of sums.

Each block is a box of the NHWC output. It stays in the accumulators while the kernel's
elements and the input's channels pass by in chunks, as a matrix product's depth does.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilemac_spec.config import Config

from ..graph.builder import Builder, Fragment
from ..graph.cascades import image_shape
from ..graph.fuse import Fusion
from ..graph.line_buffers import OnChip
from ..graph.nodes import Conv
from ..passes.images import has_depthwise_mode
from ..tile import parts
from ..tile.ir import MemorySpace, Tile, Type
from ..tile.layout import ceil_div
from ..tile.windows import NO_PADDING, POINT, Window
from .array_add import ArrayAdd
from .conv_tiling import ConvProblem, choose_conv_tiling
from .cuts import spans
from .depthwise import Filter
from .epilogue import Epilogue, store_sums
from .unfold import unfold


class BlockDiagonalGroup(NamedTuple):
    """Groups that run as one dense convolution, with zeros for weights between the groups."""

    inputs: range
    outputs: range
    #: Arrays of int8, each with its zero point, whose sum is the weights.
    parts: list[tuple[np.ndarray, int]]


class ConvLowering:
    """With `weight_room`, the weights are used once each, in blocks of no more than that.

    `chip` has the images that are on the chip. A layer of a cascade runs in several `steps`.
    """

    def __init__(
        self,
        layer: Fusion,
        config: Config,
        weight_room: int | None = None,
        chip: OnChip | None = None,
        steps: int = 1,
    ) -> None:
        assert isinstance(layer.head, Conv)
        self._layer, self._node, self._config, self._chip = layer, layer.head, config, chip
        node, source = self._node, self._node.inputs[0]
        self._buffer = chip and chip.buffers.get((source, MemorySpace.ACTIVATION))
        self._input_shape, self._output_shape = source.shape, node.output.shape
        if node.window == POINT and node.padding == NO_PADDING:
            height, width, _ = image_shape(source)
            size = (1, height, width) if chip else (1, 1, height * width)
            self._input_shape = (*size, source.shape[-1])
            self._output_shape = (*size, node.output.shape[-1])
        batch, height, width, columns = self._output_shape
        problem = ConvProblem(
            batch=batch * steps,
            height=ceil_div(height, steps),
            width=width,
            groups=1,
            channels=1,
            columns=columns,
            pitch=source.shape[-1],
            window=node.window,
            epilogue=Epilogue.of(layer, chip),
            weight_room=weight_room,
            resident=bool(self._buffer),
            banded=steps > 1,
            depthwise=True,
        )
        is_depthwise = 1 < node.groups == columns == problem.pitch and has_depthwise_mode(config)
        tiling = choose_conv_tiling(problem, config) if is_depthwise else None
        self._make_sums = self._filtered if tiling else self._sums
        if tiling:
            self._groups = [
                BlockDiagonalGroup(range(columns), range(columns), _as_bytes(node.weights))
            ]
        else:
            self._groups = first, *_ = _block_diagonal_groups(node, config)
            problem = problem._replace(
                groups=len(self._groups),
                channels=len(first.inputs),
                columns=len(first.outputs),
                weight_room=weight_room and weight_room // len(first.parts),
                depthwise=False,
            )
            tiling = choose_conv_tiling(problem, config)
        assert tiling is not None
        self._tiling = tiling
        self._add = chip and layer.linear and ArrayAdd(layer, self._output_shape, chip, config)
        if tiling.unfolded:
            self._make_sums = self._unfolded_sums

    def blocks(self, rows: range | None = None) -> Iterator[Fragment]:
        """Those of a band of the output's rows, by default all."""
        batch, height, width, _ = self._output_shape
        tiling = self._tiling
        bands = spans(rows or height, tiling.height)
        boxes = list(itertools.product(spans(batch, 1), bands, spans(width, tiling.width)))
        columns = [
            (group, part)
            for group in self._groups
            for part in spans(group.outputs, tiling.columns, self._config.cols)
        ]
        if tiling.positions_outermost:
            blocks = [(box, column) for box in boxes for column in columns]
        else:
            blocks = [(box, column) for column in columns for box in boxes]
        yield from (functools.partial(self._block, box, *column) for box, column in blocks)
        if self._add:
            yield self._add.finish

    def _block(
        self, box: tuple[range, ...], group: BlockDiagonalGroup, columns: range, builder: Builder
    ) -> None:
        sums = self._make_sums(box, group, columns, builder)
        builder.macs += sums.planes * sums.rows * sums.columns * self._node.weights[..., 0].size
        if self._add:
            self._add.start(builder, sums, (*box, columns))
        else:
            store_sums(builder, self._layer, sums, self._output_shape, (*box, columns), self._chip)

    def _filtered(
        self, box: tuple[range, ...], group: BlockDiagonalGroup, columns: range, builder: Builder
    ) -> Tile:
        """A block of sums from the array's depthwise mode."""
        node, kernel, (height, width) = self._node, builder.kernel, map(len, box[1:])
        taps = range(node.window.taps[0]), range(node.window.taps[1])
        plan = Filter(_as_loaded(node.window), height, width, self._config.rows)
        sums = parts.empty(kernel, width, len(columns), Type.INT32, height, sums=True)
        for number, (values, zero) in enumerate(group.parts):
            own = values[:, :, 0, columns.start : columns.stop]
            laid = builder.constant(
                (self, number, plan.form, columns),
                lambda: plan.lay_out(own, zero)[None],  # noqa: B023
                Type.INT8,
            )
            weights, (image, _) = kernel.load(laid.view()), self._input(box, taps, columns, builder)
            plan.apply(kernel, image, weights, sums, (node.input_zero, zero), add=number > 0)
        return sums

    def _unfolded_sums(
        self, box: tuple[range, ...], group: BlockDiagonalGroup, columns: range, builder: Builder
    ) -> Tile:
        """A block of sums from windows that are each one run of bytes."""
        node, kernel, sums = self._node, builder.kernel, None
        image = builder.region(node.inputs[0]).cut(box[0], *map(range, self._input_shape[1:]))
        for values, zero in group.parts:
            part = values[..., columns.start : columns.stop]
            packed = functools.partial(part.reshape, 1, -1, len(columns))
            b = kernel.load(builder.constant((self, id(values), columns), packed, Type.INT8).view())
            a = unfold(kernel, node, image, box[1], box[2])
            sums = kernel.dot(a, b, sums, a_zero=node.input_zero, b_zero=zero)
        assert sums is not None
        return sums

    def _sums(
        self, box: tuple[range, ...], group: BlockDiagonalGroup, columns: range, builder: Builder
    ) -> Tile:
        node, kernel, tiling = self._node, builder.kernel, self._tiling
        kernel_rows, kernel_columns = map(spans, node.window.taps, tiling.taps)
        chunks = spans(group.inputs, tiling.channels, self._config.rows)
        sums = None
        for channels, along_h, along_w, (values, zero) in itertools.product(
            chunks, kernel_rows, kernel_columns, group.parts
        ):
            ranges = (
                along_h,
                along_w,
                _within(channels, group.inputs),
                _within(columns, group.outputs),
            )
            part = values[tuple(slice(r.start, r.stop) for r in ranges)]
            # Each chunk is stored whole, so it loads as one row. It goes ahead of the input, which
            # may have to wait for the layer before.
            packed = functools.partial(part.reshape, 1, -1, len(columns))
            weights = builder.constant((self, id(values), ranges), packed, Type.INT8)
            b = kernel.load(weights.view())
            a, window = self._input(box, (along_h, along_w), channels, builder)
            sums = kernel.dot(a, b, sums, window=window, a_zero=node.input_zero, b_zero=zero)
        assert sums is not None
        return sums

    def _input(
        self, box: tuple[range, ...], taps: tuple[range, range], channels: range, builder: Builder
    ) -> tuple[Tile, Window]:
        """The input under this part of the kernel at these output positions, and its window."""
        node, source = self._node, self._node.inputs[0]
        window = node.window._replace(taps=(len(taps[0]), len(taps[1])))
        seen, inside, padding = [], [], []
        for axis, positions in enumerate(box[1:]):
            stride = window.stride[axis]
            start = positions.start * stride + taps[axis].start * window.dilation[axis]
            start -= node.padding[axis][0]
            # With one tap, the load itself can skip what the stride does.
            step = stride if len(taps[axis]) == 1 else 1
            wanted = range(start, start + window.span(axis, len(positions)), step)
            first = max(0, ceil_div(-start, step))
            found = wanted[first : max(0, ceil_div(self._input_shape[1 + axis] - start, step))]
            seen.append(wanted)
            inside.append(found)
            padding.append((first, len(wanted) - first - len(found)))
        if self._buffer:
            tile = self._buffer.read((seen[0], seen[1], channels))
        elif all(inside):
            view = builder.region(source, self._input_shape).cut(box[0], *inside, channels).view()
            tile = builder.kernel.load(view, (padding[0], padding[1]), node.input_zero)
        else:
            height, width = map(len, seen)
            tile = builder.kernel.fill(width, len(channels), source.type, node.input_zero, height)
        return tile, _as_loaded(window)


def _as_loaded(window: Window) -> Window:
    """The window over a tile, which has skipped the stride on an axis with one tap."""
    (height, width), (down, across), _ = window
    return window._replace(stride=(down if height > 1 else 1, across if width > 1 else 1))


def _within(part: range, whole: range) -> range:
    return range(part.start - whole.start, part.stop - whole.start)


def _block_diagonal_groups(node: Conv, config: Config) -> list[BlockDiagonalGroup]:
    """Small groups go together until they fill the array's columns, as in a depthwise layer."""
    *taps, inputs, outputs = node.weights.shape
    outputs //= node.groups
    merged = []
    for groups in spans(node.groups, step := max(1, config.cols // outputs), step):
        made = range(groups.start * outputs, groups.stop * outputs)
        weights = node.weights[..., made.start : made.stop]
        if len(groups) > 1:
            by_group = weights.reshape(*taps, inputs, len(groups), outputs).astype(np.int16)
            apart = np.einsum("yxigo,gh->yxgiho", by_group, np.eye(len(groups), dtype=np.int16))
            weights = apart.reshape(*taps, len(groups) * inputs, len(groups) * outputs)
        taken = range(groups.start * inputs, groups.stop * inputs)
        merged.append(BlockDiagonalGroup(taken, made, _as_bytes(weights)))
    return merged


def _as_bytes(weights: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """One zero point serves unless the weights span over 255, as with one for each channel."""
    low, high = min(0, int(weights.min())), max(0, int(weights.max()))
    if high - low > 255:
        near = np.clip(weights, -128, 127)
        return _as_bytes(near) + _as_bytes(weights - near)
    zero = min(max(0, -128 - low), 127 - high)
    shifted = weights.astype(np.int16) + zero if zero else weights
    return [(shifted.astype(np.int8, copy=False), zero)]
