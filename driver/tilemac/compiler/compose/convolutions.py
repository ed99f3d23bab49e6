"""Quantised convolutions that take several `Conv` nodes: transposed ones, and those of 16 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilemac_spec.vector import INT32_MAX, Rounding

from ..graph.nodes import Conv, Tensor
from ..tile.ir import Type
from ..tile.windows import NO_PADDING, POINT, Padding, Pair, Window
from ..vector.arithmetic import Arithmetic
from .builder import GraphBuilder
from .integers import elementwise


def conv(g: GraphBuilder, x: Tensor, type: Type, weights: np.ndarray, **fields: Any) -> Tensor:
    """The output of a `Conv` with these fields."""
    window, padding = fields.get("window", POINT), fields.get("padding", NO_PADDING)
    shape = x.shape[:-1]
    if (window, padding) != (POINT, NO_PADDING):
        shape = (x.shape[0], *window.output_size(x.shape[1:3], padding))
    return g.add_node(Conv, [x], (*shape, weights.shape[3]), type, weights=weights, **fields)


def transposed(
    g: GraphBuilder,
    weights: np.ndarray,
    sizes: tuple[Pair, Pair],
    stride: Pair,
    before: Pair,
    convolve: Callable[[np.ndarray, Window, Padding], Tensor],
) -> Tensor:
    """Input i adds to output `i * stride + tap - before`. `sizes` are the input's and the output's.

    Outputs that lie a stride apart use the same taps, so each such phase is an ordinary convolution
    of the input, which `convolve` makes. Nothing multiplies an inserted zero.
    """
    lengths = [-(-size // step) for size, step in zip(sizes[1], stride, strict=True)]

    def phase(axis: int, number: int) -> tuple[list[int], Pair, slice]:
        """Its taps, its padding, and which of its outputs are wanted."""
        base, first = divmod(number + before[axis], stride[axis])
        taps = list(range(first, weights.shape[axis], stride[axis]))[::-1]
        start, end = max(len(taps), 1) - 1 - base, lengths[axis] + base - sizes[0][axis]
        skipped = max(-start, 0)
        return taps, (max(start, 0), max(end, 0)), slice(skipped, skipped + lengths[axis])

    rows = []
    for down, top, kept_rows in (phase(0, n) for n in range(stride[0])):
        row = []
        for across, left, kept_columns in (phase(1, n) for n in range(stride[1])):
            # A kernel smaller than its stride leaves some outputs with only their bias.
            part = np.zeros((len(down) or 1, len(across) or 1, *weights.shape[2:]), weights.dtype)
            if down and across:
                part[:] = weights[np.ix_(down, across)]
            y = convolve(part, Window(part.shape[:2]), (top, left))
            y = g.slice(y, [slice(None), kept_rows, kept_columns])
            row.append(g.reshape(y, (*y.shape[:2], 1, y.shape[2], 1, y.shape[3])))
        rows.append(g.concatenate(row, 4))
    whole = g.concatenate(rows, 2)
    whole = g.reshape(whole, (whole.shape[0], lengths[0] * stride[0], -1, whole.shape[-1]))
    return g.slice(whole, [slice(None), *map(slice, sizes[1])])


def wide_sums_limits(weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """For each channel, the magnitude up to which `wide_sums` is exact. Larger sums stay larger."""
    norms = np.abs(weights.astype(np.float64)).sum(axis=(0, 1, 2))
    margin = _margin(weights, bias)
    if margin > INT32_MAX // 2:
        return np.zeros(len(norms))
    return np.where(norms * 2**15 <= INT32_MAX - margin, np.inf, INT32_MAX - 2 * margin)


def wide_sums(
    g: GraphBuilder, x: Tensor, weights: np.ndarray, bias: np.ndarray, **geometry: Any
) -> Tensor:
    """The int32 sums of a convolution of int16: one pass for each of its two bytes."""
    high = elementwise(g, [x], Type.INT8, shift=8, rounding=Rounding.FLOOR)
    low = elementwise(g, [x, high], Type.UINT8, second_multiplier=-256)
    most = INT32_MAX - int(_margin(weights, bias))
    scaled = Arithmetic(multiplier=256, low=-most, high=most)
    sums = [
        conv(g, high, Type.INT32, weights, arithmetic=scaled, **geometry),
        conv(g, low, Type.INT32, weights, bias=bias.astype(np.int32), **geometry),
    ]
    return elementwise(g, sums, Type.INT32)


def _margin(weights: np.ndarray, bias: np.ndarray) -> float:
    """The most that the low bytes and the bias can add."""
    norms = np.abs(weights.astype(np.float64)).sum(axis=(0, 1, 2))
    return float((255 * norms + np.abs(bias.astype(np.float64))).max())
