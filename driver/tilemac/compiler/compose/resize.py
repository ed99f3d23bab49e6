"""Resizing quantised tensors, one axis at a time, by slices that are weighted and joined."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tilemac_spec.vector import Rounding

from ..graph.nodes import Elementwise, Tensor
from ..tile.ir import Type
from ..vector.arithmetic import Arithmetic
from .builder import GraphBuilder

#: An axis may take a few nodes for each of its outputs, so it can have only so many.
LONGEST_AXIS = 4096
_LONGEST_PERIOD = 64


class Taps(NamedTuple):
    """Along one axis, output i is `x[low[i]] * (1 - w) + x[high[i]] * w`.

    There w is `weight[i] / 2**bits`.
    """

    axis: int
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray
    bits: int


def take(g: GraphBuilder, x: Tensor, indices: np.ndarray, axis: int) -> Tensor:
    """As np.take, of a list of indices that are not negative."""
    taps = Taps(axis, indices, indices, np.zeros_like(indices), 0)
    return _resample(g, x, taps, lambda low, high, weight: low)


def bilinear(g: GraphBuilder, x: Tensor, first: Taps, second: Taps, rounding: Rounding) -> Tensor:
    """Interpolate bytes along two axes, and round once. The weights may have 23 bits in all."""
    if not first.weight[first.low != first.high].any():
        x, first = take(g, x, first.low, first.axis), first._replace(bits=0)
        if not second.weight[second.low != second.high].any():
            return take(g, x, second.low, second.axis)
        return _interpolate(g, x, second, x.type, second.bits, rounding)
    sums = _interpolate(g, x, first, Type.INT32, 0, rounding)
    return _interpolate(g, sums, second, x.type, first.bits + second.bits, rounding)


def _interpolate(
    g: GraphBuilder, x: Tensor, taps: Taps, type: Type, shift: int, rounding: Rounding
) -> Tensor:
    def blend(low: Tensor, high: Tensor, weight: int) -> Tensor:
        how = Arithmetic(
            multiplier=(1 << taps.bits) - weight,
            second_multiplier=weight,
            output_shift=shift,
            output_rounding=rounding,
        )
        return g.add_node(
            Elementwise, [low, high][: 1 + bool(weight)], low.shape, type, arithmetic=how
        )

    return _resample(g, x, taps, blend)


def _resample(
    g: GraphBuilder, x: Tensor, taps: Taps, blend: Callable[[Tensor, Tensor, int], Tensor]
) -> Tensor:
    """Outputs of one phase have one weight, and evenly spaced sources: so two strided slices."""
    axis, before, after = taps.axis, x.shape[: taps.axis], x.shape[taps.axis + 1 :]
    weights = np.where(taps.low == taps.high, 0, taps.weight)
    table = np.stack([taps.low, np.where(weights, taps.high, taps.low), weights], axis=1)
    pieces = []
    for phases, step, count in _periods(table):
        distinct, parts = count if step else 1, []
        for low, high, weight in phases.tolist():
            cuts = (slice(at, at + (distinct - 1) * step + 1, step or 1) for at in (low, high))
            a, b = (g.slice(x, [*[slice(None)] * axis, cut]) for cut in cuts)
            parts.append(g.reshape(blend(a, b, weight), (*before, distinct, 1, *after)))
        # A period whose phases are all alike only repeats its sources.
        whole = g.concatenate(parts if len(set(parts)) > 1 else parts[:1], axis + 1)
        whole = g.broadcast_to(whole, (*before, count, len(parts), *after))
        pieces.append(g.reshape(whole, (*before, -1, *after)))
    return g.concatenate(pieces, axis)


def _periods(table: np.ndarray) -> Iterator[tuple[np.ndarray, int, int]]:
    """The rows as runs: a period, how far its sources move each time, and how often it comes."""
    while len(table):
        period, step, count = 1, 0, 1
        for length in range(1, min(_LONGEST_PERIOD, len(table) // 2) + 1):
            move = int(table[length, 0] - table[0, 0])
            same = (table[length:] - table[:-length] == (move, move, 0)).all(axis=1)
            times = 1 + int(np.append(same, False).argmin()) // length
            if move >= 0 and times > 1 and length * times > period * count:
                period, step, count = length, move, times
        yield table[:period], step, count
        table = table[period * count :]
