"""The 8-bit softmax, in the 32-bit fixed point that LiteRT's reference kernel uses.

Qn is a format with n integer bits and 31 - n after the point. Each constant is computed here.
"""

import math

import numpy as np

from tilemac_spec.vector import INT32_MAX, INT32_MIN

from .scaling import fixed_point, rescale, shift_away, shift_up

#: The integer bits of the exponential's argument, and of the sum of its results.
_ARGUMENT_BITS, _SUM_BITS = 5, 12
_POINT = 31 - _ARGUMENT_BITS


def exponentials(scale: float) -> np.ndarray:
    """exp(-scale x n) in Q0, for each n below 256."""
    multiplier, shift = fixed_point(scale) if scale < 32 else (INT32_MAX, _POINT)
    below = -np.arange(256)
    # An argument that Q5 could not hold has an exponential of nothing.
    counts = -below <= (2**_ARGUMENT_BITS - 1) << shift >> 31
    return (_exp(rescale(below * counts, multiplier, shift - _POINT)) * counts).astype(np.int32)


def softmax(x: np.ndarray, scale: float, dtype: str) -> np.ndarray:
    """Over the last axis of `scale` x the integers. The results span their type, from 0 to 1."""
    powers = exponentials(scale).astype(np.int64)[x.max(axis=-1, keepdims=True) - x.astype(int)]
    total = shift_away(powers, _SUM_BITS).sum(axis=-1, keepdims=True)
    length = np.frexp(total)[1].astype(np.int64)
    shares = _times(powers, _inverse((total << (32 - length)) - 2**31))
    limits = np.iinfo(dtype)
    steps = shift_away(shares, length + _SUM_BITS - 1 - limits.bits)
    return np.minimum(steps + limits.min, limits.max).astype(dtype)


def _q(value: float, integer_bits: int = 0) -> int:
    return round(value * 2 ** (31 - integer_bits))


def _times(a: np.ndarray, b: np.ndarray | int) -> np.ndarray:
    """Qm times Qn is Q(m + n)."""
    return shift_up(a * b, 31)


def _exp(x: np.ndarray) -> np.ndarray:
    """From Q5 at or below 0, to Q0: a series within a quarter, and a factor for each higher bit."""
    quarter = 1 << (_POINT - 2)
    within = (x & (quarter - 1)) - quarter
    # Taylor's series to the fourth power, about -1/8.
    d = (within << _ARGUMENT_BITS) + _q(1 / 8)
    square = _times(d, d)
    higher = shift_away(_times(square, square), 2) + _times(square, d)
    series = d + shift_away(_times(higher, _q(1 / 3)) + square, 1)
    result = _q(math.exp(-1 / 8)) + _times(series, _q(math.exp(-1 / 8)))
    for power in range(-2, _ARGUMENT_BITS):
        has_bit = (within - x) >> (_POINT + power) & 1
        result = np.where(has_bit, _times(result, _q(math.exp(-(2**power)))), result)
    return np.where(x == 0, INT32_MAX, result)


def _inverse(x: np.ndarray) -> np.ndarray:
    """1 / (1 + x) in Q0, for x from 0 to 1: three steps of Newton's method, in Q2."""
    half = shift_up(x + INT32_MAX, 1)
    guess = _q(48 / 17, 2) + _times(half, _q(-32 / 17, 2))
    for _ in range(3):
        guess = guess + (_times(guess, _q(1, 2) - _times(half, guess)) << 2)
    return np.clip(guess << 1, INT32_MIN, INT32_MAX)
