"""Layers with 16-bit activations and 8-bit weights: their sums, rounded as each kernel rounds."""

from fractions import Fraction
from typing import Any

import numpy as np

from tilemac_spec.vector import INT32_MAX, Rounding

from ...compiler.compose import GraphBuilder, convolutions
from ...compiler.compose.integers import elementwise, times
from ...compiler.graph.nodes import Tensor
from ...compiler.tile.ir import Type
from . import scaling
from .model import Operator, supported

#: The output's steps either side of zero.
_STEPS = 1 << 15
#: The bits of a reciprocal's fraction, in two words. The first leaves room for 17-bit factors.
_HIGH_BITS, _LOW_BITS = 14, 31
_FLOOR: dict[str, Any] = {"rounding": Rounding.FLOOR}


def sums(
    operator: Operator,
    g: GraphBuilder,
    x: Tensor,
    weights: np.ndarray,
    scales: np.ndarray,
    bias: np.ndarray | None,
    **geometry: Any,
) -> Tensor:
    """In 32 bits, where the kernels have 64: so a sum may saturate only if its output does."""
    supported(not operator.data.zero and not operator.output.zero, "it has a zero point")
    bias = np.zeros(len(scales), np.int32) if bias is None else bias
    reach = convolutions.wide_sums_limits(weights, bias) * scales
    supported(reach.min() > 1.001 * _STEPS, "its sums need more than 32 bits")
    return convolutions.wide_sums(g, x, weights, bias, **geometry)


def in_fixed_point(
    operator: Operator, g: GraphBuilder, total: Tensor, scales: np.ndarray, *, twice: bool
) -> Tensor:
    """A convolution's result. It rounds `twice` as with 8 bits, or once by 15-bit multipliers."""
    multipliers, shifts = np.array(list(map(scaling.fixed_point, scales))).T
    if twice:
        first, early, late = scaling.EARLY, Rounding.HALF_UP, Rounding.HALF_AWAY
        supported(shifts.min() >= first, "its output is finer than its sums")
    else:
        multipliers, shifts = np.minimum(scaling.shift_up(multipliers, 16), 0x7FFF), shifts - 16
        first, early, late = min(15, int(shifts.min()) - 1), Rounding.FLOOR, Rounding.HALF_UP
        fits = first == 15 or (first >= 0 and shifts.max() - first < 16)
        supported(fits, "its channels' scales are too far apart")
    # The rest of each channel's shift is a product with a power of two.
    part, powers = times(g, total, multipliers, first, rounding=early), 1 << 30 >> shifts - first
    return times(g, part, powers, 30, Type.INT16, rounding=late, **scaling.fused_clamp(operator))


def as_doubles(
    operator: Operator, g: GraphBuilder, total: Tensor, scales: np.ndarray
) -> Tensor | None:
    """A dense layer's result, which is a rounded product of doubles, if the device can match it.

    A 31-bit multiplier finds the step below. The sum is then compared with the middle of that step,
    which is the product of an odd number and a reciprocal with 45 bits of fraction.
    """
    if not 2**-30 < scales.min() <= scales.max() < 1 / 4:
        return None
    found = {scale: _reciprocal(scale) for scale in set(scales.tolist())}
    if not all(found.values()):
        return None
    whole, high, low = np.array([found[scale] for scale in scales.tolist()]).T
    rough, word = np.rint(scales * 2**32), Type.INT32
    below = times(g, total, rough, 32, low=-_STEPS - 1, high=_STEPS, **_FLOOR)
    odd = elementwise(g, [below], word, multiplier=2, output_offset=1)
    terms = [times(g, odd, high, 0), times(g, odd, low, _LOW_BITS, **_FLOOR)]
    fraction = elementwise(g, terms, word, output_shift=_HIGH_BITS, output_rounding=Rounding.FLOOR)
    # The difference is small unless the output saturates, and then either answer will do.
    rest = elementwise(g, [total, times(g, odd, whole, 0)], word, second_multiplier=-1)
    up = elementwise(g, [rest, fraction], word, second_multiplier=-1, low=0, high=1)
    return elementwise(g, [below, up], Type.INT16, **scaling.fused_clamp(operator))


def _reciprocal(scale: float) -> tuple[int, int, int] | None:
    """Just under 1 / (2 scale), so that ties go away from zero, if that ends every step rightly."""
    bits = _HIGH_BITS + _LOW_BITS
    whole, fraction = divmod(-int(-Fraction(2**bits) // Fraction(2 * scale)) - 1, 1 << bits)
    high, low = divmod(fraction, 1 << _LOW_BITS)
    steps = np.arange(-_STEPS, _STEPS)
    odd = 2 * steps + 1
    last = odd * whole + (odd * high + (odd * low >> _LOW_BITS) >> _HIGH_BITS)
    right = all((scaling.round_away((last + n) * scale) == steps + n).all() for n in (0, 1))
    return (whole, high, low) if right and whole < INT32_MAX else None
