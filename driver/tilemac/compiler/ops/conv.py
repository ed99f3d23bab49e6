"""A convolution, and the nodes fused after it, as blocks of sums.

Each block is some lines, points and channels of the output. It stays in the accumulators while
the window's taps and the input's channels pass by in chunks, as a matrix product's depth does.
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


class _Bundle(NamedTuple):
    """Groups that run as one dense convolution, with zeros for weights between the groups."""

    inputs: range
    outputs: range
    #: Arrays of int8, each with its zero point, whose sum is the weights.
    parts: list[tuple[np.ndarray, int]]


def conv(layer: Fusion, config: Config, weight_room: int | None) -> Iterator[Fragment]:
    """With `weight_room`, the weights are used once each, in blocks of no more than that."""
    lowering = _Lowering(layer, config, weight_room)
    batch, lines, points, _ = lowering.output_shape
    tiling = lowering.tiling
    places = list(
        itertools.product(spans(batch, 1), spans(lines, tiling.lines), spans(points, tiling.points))
    )
    columns = [
        (bundle, part)
        for bundle in lowering.bundles
        for part in spans(bundle.outputs, tiling.columns, config.cols)
    ]
    if tiling.places_outermost:
        blocks = [(place, column) for place in places for column in columns]
    else:
        blocks = [(place, column) for column in columns for place in places]
    return (functools.partial(lowering.block, place, *column) for place, column in blocks)


class _Lowering:
    def __init__(self, layer: Fusion, config: Config, weight_room: int | None) -> None:
        assert isinstance(layer.head, Conv)
        self._layer, self._node, self._config = layer, layer.head, config
        node, source = self._node, self._node.inputs[0]
        self._input_shape, self.output_shape = source.shape, node.output.shape
        if node.window == POINT and node.padding == NO_PADDING:
            places = source.nbytes // source.shape[-1]
            self._input_shape = (1, 1, places, source.shape[-1])
            self.output_shape = (1, 1, places, node.output.shape[-1])
        self.bundles = _bundles(node, config)
        problem = ConvProblem(
            batch=self.output_shape[0],
            lines=self.output_shape[1],
            points=self.output_shape[2],
            bundles=len(self.bundles),
            channels=len(self.bundles[0].inputs),
            columns=len(self.bundles[0].outputs),
            pitch=source.shape[-1],
            window=node.window,
            epilogue=Epilogue.of(layer),
            weight_room=weight_room and weight_room // len(self.bundles[0].parts),
        )
        self.tiling = choose_conv_tiling(problem, config)

    def block(
        self, place: tuple[range, ...], bundle: _Bundle, columns: range, builder: Builder
    ) -> None:
        sums = self._sums(place, bundle, columns, builder)
        builder.macs += sums.planes * sums.rows * sums.columns * self._node.weights[..., 0].size
        store_sums(builder, self._layer, sums, self.output_shape, (*place, columns))

    def _sums(
        self, place: tuple[range, ...], bundle: _Bundle, columns: range, builder: Builder
    ) -> Tile:
        node, kernel, tiling = self._node, builder.kernel, self.tiling
        taps_y, taps_x = map(spans, node.window.taps, tiling.taps)
        chunks = spans(bundle.inputs, tiling.channels, self._config.rows)
        sums = None
        for channels, down, across, (values, zero) in itertools.product(
            chunks, taps_y, taps_x, bundle.parts
        ):
            ranges = (
                down,
                across,
                _within(channels, bundle.inputs),
                _within(columns, bundle.outputs),
            )
            part = values[tuple(slice(r.start, r.stop) for r in ranges)]
            # Each chunk is stored whole, so it loads as one row. It goes ahead of the input, which
            # may have to wait for the layer before.
            packed = functools.partial(part.reshape, 1, -1, len(columns))
            weights = builder.constant((self, id(values), ranges), packed, Type.INT8)
            b = kernel.load(weights.view())
            a, window = self._input(place, (down, across), channels, builder)
            sums = kernel.dot(a, b, sums, window=window, a_zero=node.input_zero, b_zero=zero)
        assert sums is not None
        return sums

    def _input(
        self, place: tuple[range, ...], taps: tuple[range, range], channels: range, builder: Builder
    ) -> tuple[Tile, Window]:
        """What these taps see from these places, and the window that is left to slide over it."""
        node, source = self._node, self._node.inputs[0]
        window = node.window._replace(taps=(len(taps[0]), len(taps[1])))
        seen, inside, padding, strides = [], [], [], []
        for axis, places in enumerate(place[1:]):
            stride = window.stride[axis]
            start = places.start * stride + taps[axis].start * window.dilation[axis]
            start -= node.padding[axis][0]
            # With one tap, the load itself can skip what the stride does.
            step = stride if len(taps[axis]) == 1 else 1
            wanted = range(start, start + window.span(axis, len(places)), step)
            first = max(0, ceil_div(-start, step))
            found = wanted[first : max(0, ceil_div(self._input_shape[1 + axis] - start, step))]
            seen.append(wanted)
            inside.append(found)
            padding.append((first, len(wanted) - first - len(found)))
            strides.append(stride // step)
        if all(inside):
            view = builder.region(source, self._input_shape).cut(place[0], *inside, channels).view()
            tile = builder.kernel.load(view, (padding[0], padding[1]), node.input_zero)
        else:
            lines, points = map(len, seen)
            tile = builder.kernel.fill(points, len(channels), source.type, node.input_zero, lines)
        return tile, window._replace(stride=(strides[0], strides[1]))


def _within(part: range, whole: range) -> range:
    return range(part.start - whole.start, part.stop - whole.start)


def _bundles(node: Conv, config: Config) -> list[_Bundle]:
    """Small groups go together until they fill the array's columns, as in a depthwise layer."""
    *taps, inputs, outputs = node.weights.shape
    outputs //= node.groups
    bundles = []
    for groups in spans(node.groups, step := max(1, config.cols // outputs), step):
        made = range(groups.start * outputs, groups.stop * outputs)
        weights = node.weights[..., made.start : made.stop]
        if len(groups) > 1:
            by_group = weights.reshape(*taps, inputs, len(groups), outputs).astype(np.int16)
            apart = np.einsum("yxigo,gh->yxgiho", by_group, np.eye(len(groups), dtype=np.int16))
            weights = apart.reshape(*taps, len(groups) * inputs, len(groups) * outputs)
        taken = range(groups.start * inputs, groups.stop * inputs)
        bundles.append(_Bundle(taken, made, _as_bytes(weights)))
    return bundles


def _as_bytes(weights: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """One zero point serves unless the weights span over 255, as with one for each channel."""
    low, high = min(0, int(weights.min())), max(0, int(weights.max()))
    if high - low > 255:
        near = np.clip(weights, -128, 127)
        return _as_bytes(near) + _as_bytes(weights - near)
    zero = min(max(0, -128 - low), 127 - high)
    shifted = weights.astype(np.int16) + zero if zero else weights
    return [(shifted.astype(np.int8, copy=False), zero)]
