"""The 8-bit softmax, in the 32-bit fixed point that LiteRT's reference kernel uses."""

import numpy as np

from tilemac_spec.vector import INT32_MAX

from .gemmlowp import WORDS
from .scaling import fixed_point, rescale, shift_away

#: The integer bits of the exponential's argument, and of the sum of its results.
_ARGUMENT_BITS, _SUM_BITS = 5, 12
_POINT = 31 - _ARGUMENT_BITS


def exponentials(scale: float) -> np.ndarray:
    """exp(-scale x n) over 2**31, for each n below 256."""
    multiplier, shift = fixed_point(scale) if scale < 32 else (INT32_MAX, _POINT)
    below = -np.arange(256)
    # An argument that its format could not hold has an exponential of nothing.
    counts = -below <= (2**_ARGUMENT_BITS - 1) << shift >> 31
    arguments = rescale(below * counts, multiplier, shift - _POINT)
    return (WORDS.exp(arguments, _ARGUMENT_BITS) * counts).astype(np.int32)


def softmax(x: np.ndarray, scale: float, dtype: str) -> np.ndarray:
    """Over the last axis of `scale` x the integers. The results span their type, from 0 to 1."""
    powers = exponentials(scale).astype(np.int64)[x.max(axis=-1, keepdims=True) - x.astype(int)]
    total = shift_away(powers, _SUM_BITS).sum(axis=-1, keepdims=True)
    length = np.frexp(total)[1].astype(np.int64)
    shares = WORDS.times(powers, WORDS.inverse((total << (32 - length)) - 2**31))
    limits = np.iinfo(dtype)
    steps = shift_away(shares, length + _SUM_BITS - 1 - limits.bits)
    return np.minimum(steps + limits.min, limits.max).astype(dtype)
