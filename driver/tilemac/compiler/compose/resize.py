"""Resizing quantised tensors, one axis at a time, by slices that are weighted and joined."""

from collections.abc import Callable, Iterator, Sequence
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
    return _by_phases(g, x, taps, lambda low, high, weight: low)


def resample(
    g: GraphBuilder, x: Tensor, axes: Sequence[Taps], rounding: Rounding, fraction: int = 0
) -> Tensor:
    """Interpolate bytes along each axis, and round once. The weights may have 23 bits in all.

    With up to 7 bits of `fraction` the result is int16. Some weight must then be other than 0.
    """
    blended = []
    for taps in axes:
        if taps.weight[taps.low != taps.high].any():
            blended.append(taps)
        else:
            x = take(g, x, taps.low, taps.axis)
    type, bits = Type.INT16 if fraction else x.type, sum(taps.bits for taps in blended) - fraction
    for taps in blended[:-1]:
        x = _interpolate(g, x, taps, Type.INT32, 0, rounding)
    return _interpolate(g, x, blended[-1], type, bits, rounding) if blended else x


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

    return _by_phases(g, x, taps, blend)


def _by_phases(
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
