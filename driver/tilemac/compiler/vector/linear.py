"""An add of two 8-bit tensors as one scale of a * x + b * y, with the very same results.

A quantised add scales each operand by 31 bits, which takes a lane two terms. But it has only 65,536
pairs of operands, and small integers a and b often put those in the same order. The array can then
make the sum, and leave the lane one term. Each answer is checked on every pair.
"""

import bisect
import functools
import math
from typing import NamedTuple

import numpy as np

from tilemac_spec.vector import Combine, Rounding

from ..tile.ir import Type
from .arithmetic import Arithmetic, fixed_point
from .fusion import Scale, scales_of

#: The most that one pass of the array multiplies by.
LARGEST_WEIGHT = 255
#: The pairs on each side of a step of the result that the search looks at.
_NEAREST = 6
#: A shift of the results by up to this many steps moves the sums' steps by a fraction.
_OFFSETS = np.arange(-2048, 2048)
_ROUNDS = 48


class LinearForm(NamedTuple):
    """`arithmetic` on the one operand weights[0] * x + weights[1] * y."""

    weights: tuple[int, int]
    arithmetic: Arithmetic

    @property
    def passes(self) -> int:
        """Those of the array that it takes."""
        return sum(-(-abs(weight) // LARGEST_WEIGHT) for weight in self.weights)


@functools.lru_cache(maxsize=256)
def linear_form(how: Arithmetic, types: tuple[Type, Type, Type], passes: int) -> LinearForm | None:
    """That of the fewest passes, up to so many, for operands and a result of these 8-bit types."""
    *scales, output_scale = scales_of(how)
    slopes = [math.ldexp(it.multiplier, -it.shift) for it in scales]
    if how.combine is not Combine.ADD or not all(slopes) or output_scale.multiplier <= 0:
        return None
    values = [np.arange(type.limits[0], type.limits[1] + 1) for type in types[:2]]
    terms = [
        np.array([scale.of(value + offset) for value in own.tolist()])
        for scale, own, offset in zip(scales, values, (how.first_offset, how.second_offset))  # noqa: B905
    ]
    totals = np.add.outer(*terms).ravel()
    if max(abs(totals).max(), abs(how.first_offset) + 256) >= 1 << 31:
        return None
    order = np.argsort(totals, kind="stable")
    pairs = np.stack(np.meshgrid(*values, indexing="ij")).reshape(2, -1)[:, order]
    results = _results(totals[order].tolist(), how, output_scale, types[2])
    levels = np.arange(results[0] + 1, results[-1] + 1)
    if len(levels) < 2:
        return None
    # Between these pairs the result steps up to each level.
    steps = np.searchsorted(results, levels)[:, None]
    below = pairs[:, np.maximum(steps - 1 - np.arange(_NEAREST), 0)]
    above = pairs[:, np.minimum(steps + np.arange(_NEAREST), len(results) - 1)]
    weights = _candidates(slopes, passes)
    highest, lowest = (
        np.tensordot(weights, below, 1).max(-1),
        np.tensordot(weights, above, 1).min(-1),
    )
    apart = (highest < lowest).all(1)
    weights, highest, lowest = weights[apart], highest[apart], lowest[apart]
    for own, *gap, step in zip(weights, highest, lowest, _best_steps(highest, lowest), strict=True):
        found = _arithmetic(levels, gap, step)
        if found and np.array_equal(_apply(found, own @ pairs), results):
            return LinearForm((int(own[0]), int(own[1])), found)
    return None


def _results(totals: list[int], how: Arithmetic, scale: Scale, type: Type) -> np.ndarray:
    """For totals that are in order, as the results then are too."""

    def result(total: int) -> int:
        value = min(max(scale.of(total) + how.output_offset, how.low), how.high)
        return min(max(value, type.limits[0]), type.limits[1])

    levels = range(result(totals[0]), result(totals[-1]) + 1)
    ends = [bisect.bisect(totals, level, key=result) for level in levels]
    return np.repeat(levels, np.diff(ends, prepend=0))


def _candidates(slopes: list[float], passes: int) -> np.ndarray:
    """Pairs of weights whose ratio is near that of the slopes, the smallest first."""
    sizes = np.arange(1, passes * LARGEST_WEIGHT)[:, None]
    exact = sizes * np.divide(slopes, max(map(abs, slopes)))
    weights = np.rint(exact).astype(np.int64)
    near = abs(weights - exact).max(1) < 1 / 8
    return weights[near & weights.all(1) & ((-(-abs(weights) // LARGEST_WEIGHT)).sum(1) <= passes)]


def _best_steps(highest: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """For each row, the slope of the line that passes most clearly above `highest` and below
    `lowest`. The room that it has is concave in the slope, so a ternary search finds it."""
    along = np.arange(highest.shape[1])

    def room(slopes: np.ndarray) -> np.ndarray:
        line = slopes[:, None] * along
        return (lowest - line).min(1) - (highest - line).max(1)

    least = (highest[:, -1] - lowest[:, 0]) / along[-1]
    most = (lowest[:, -1] - highest[:, 0]) / along[-1]
    for _ in range(_ROUNDS):
        one, other = (2 * least + most) / 3, (least + 2 * most) / 3
        rises = room(one) < room(other)
        least, most = np.where(rises, one, least), np.where(rises, most, other)
    return (least + most) / 2


def _arithmetic(levels: np.ndarray, gap: list[np.ndarray], step: float) -> Arithmetic | None:
    """One that reaches each level within its gap between sums, if a `step` of the sums allows."""
    if step < 2**-8:
        return None
    multiplier, shift = fixed_point(1 / step)
    step = 2**shift / multiplier
    highest, lowest = (it - step * levels for it in gap)
    # The level is reached when sum + first_offset >= step * (level - output_offset).
    firsts = np.ceil(-step * _OFFSETS - lowest.min())
    [suitable] = np.nonzero((firsts < -step * _OFFSETS - highest.max()) & (abs(firsts) < 1 << 30))
    if not len(suitable):
        return None
    chosen = suitable[abs(_OFFSETS[suitable]).argmin()]
    return Arithmetic(
        first_offset=int(firsts[chosen]),
        multiplier=multiplier,
        shift=shift,
        rounding=Rounding.FLOOR,
        output_offset=int(_OFFSETS[chosen]),
        low=int(levels[0]) - 1,
        high=int(levels[-1]),
    )


def _apply(how: Arithmetic, sums: np.ndarray) -> np.ndarray:
    scaled = (sums + how.first_offset) * how.multiplier >> how.shift
    return np.clip(scaled + how.output_offset, how.low, how.high)
