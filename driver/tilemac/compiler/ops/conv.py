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
from ..graph.fuse import Fusion
from ..graph.nodes import Conv
from ..tile.ir import Tile, Type
from ..tile.layout import ceil_div
from ..tile.windows import NO_PADDING, POINT, Window
from .conv_tiling import ConvProblem, choose_conv_tiling
from .cuts import spans
from .epilogue import Epilogue, store_sums


class BlockDiagonalGroup(NamedTuple):
    """Groups that run as one dense convolution, with zeros for weights between the groups."""

    inputs: range
    outputs: range
    #: Arrays of int8, each with its zero point, whose sum is the weights.
    parts: list[tuple[np.ndarray, int]]


def conv(layer: Fusion, config: Config, weight_room: int | None) -> Iterator[Fragment]:
    """With `weight_room`, the weights are used once each, in blocks of no more than that."""
    lowering = _Lowering(layer, config, weight_room)
    batch, height, width, _ = lowering.output_shape
    tiling = lowering.tiling
    boxes = list(
        itertools.product(spans(batch, 1), spans(height, tiling.height), spans(width, tiling.width))
    )
    columns = [
        (group, part)
        for group in lowering.groups
        for part in spans(group.outputs, tiling.columns, config.cols)
    ]
    if tiling.positions_outermost:
        blocks = [(box, column) for box in boxes for column in columns]
    else:
        blocks = [(box, column) for column in columns for box in boxes]
    return (functools.partial(lowering.block, box, *column) for box, column in blocks)


class _Lowering:
    def __init__(self, layer: Fusion, config: Config, weight_room: int | None) -> None:
        assert isinstance(layer.head, Conv)
        self._layer, self._node, self._config = layer, layer.head, config
        node, source = self._node, self._node.inputs[0]
        self._input_shape, self.output_shape = source.shape, node.output.shape
        if node.window == POINT and node.padding == NO_PADDING:
            positions = source.nbytes // source.shape[-1]
            self._input_shape = (1, 1, positions, source.shape[-1])
            self.output_shape = (1, 1, positions, node.output.shape[-1])
        self.groups = _block_diagonal_groups(node, config)
        problem = ConvProblem(
            batch=self.output_shape[0],
            height=self.output_shape[1],
            width=self.output_shape[2],
            groups=len(self.groups),
            channels=len(self.groups[0].inputs),
            columns=len(self.groups[0].outputs),
            pitch=source.shape[-1],
            window=node.window,
            epilogue=Epilogue.of(layer),
            weight_room=weight_room and weight_room // len(self.groups[0].parts),
        )
        self.tiling = choose_conv_tiling(problem, config)

    def block(
        self, box: tuple[range, ...], group: BlockDiagonalGroup, columns: range, builder: Builder
    ) -> None:
        sums = self._sums(box, group, columns, builder)
        builder.macs += sums.planes * sums.rows * sums.columns * self._node.weights[..., 0].size
        store_sums(builder, self._layer, sums, self.output_shape, (*box, columns))

    def _sums(
        self, box: tuple[range, ...], group: BlockDiagonalGroup, columns: range, builder: Builder
    ) -> Tile:
        node, kernel, tiling = self._node, builder.kernel, self.tiling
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
        seen, inside, padding, strides = [], [], [], []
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
            strides.append(stride // step)
        if all(inside):
            view = builder.region(source, self._input_shape).cut(box[0], *inside, channels).view()
            tile = builder.kernel.load(view, (padding[0], padding[1]), node.input_zero)
        else:
            height, width = map(len, seen)
            tile = builder.kernel.fill(width, len(channels), source.type, node.input_zero, height)
        return tile, window._replace(stride=(strides[0], strides[1]))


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
