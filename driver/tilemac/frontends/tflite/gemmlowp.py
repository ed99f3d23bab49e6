"""The exponential and its kin, in the fixed point of gemmlowp, which LiteRT's kernels use.

Qn is a format with n integer bits, a sign, and the rest after the point. Each constant is computed
here. Arrays are int64, whatever the width that they stand for.
"""

import math
from dataclasses import dataclass

import numpy as np

from .scaling import shift_away, shift_up


@dataclass(frozen=True)
class FixedPoint:
    """The arithmetic of one width: `point` is 31 or 15."""

    point: int

    @property
    def one(self) -> int:
        """As near as Q0 comes."""
        return (1 << self.point) - 1

    def times(self, a: np.ndarray, b: np.ndarray | int) -> np.ndarray:
        """Qm times Qn is Q(m + n)."""
        return shift_up(a * b, self.point)

    def exp(self, x: np.ndarray, integer_bits: int) -> np.ndarray:
        """Of x <= 0, in Q0: a series within a quarter, and a factor for each higher bit."""
        point, times, q = self.point - integer_bits, self.times, self._constant
        quarter = 1 << (point - 2)
        within = (x & (quarter - 1)) - quarter
        # Taylor's series to the fourth power, about -1/8.
        d = (within << integer_bits) + q(1 / 8)
        square = times(d, d)
        higher = shift_away(times(square, square), 2) + times(square, d)
        series = d + shift_away(times(higher, q(1 / 3)) + square, 1)
        result = self._saturated(q(math.exp(-1 / 8)) + times(series, q(math.exp(-1 / 8))))
        for power in range(-2, min(integer_bits, 5)):
            has_bit = (within - x) >> (point + power) & 1
            result = np.where(has_bit, times(result, q(math.exp(-(2**power)))), result)
        return np.where(x == 0, self.one, result * (x >= -32 << point))

    def inverse(self, x: np.ndarray) -> np.ndarray:
        """1 / (1 + x) in Q0, for x from 0 to 1."""
        return self._saturated(self._twice_inverse(x) << 1)

    def logistic(self, x: np.ndarray, integer_bits: int) -> np.ndarray:
        """In Q0."""
        above = self.inverse(self.exp(-np.abs(x), integer_bits))
        return np.select([x > 0, x < 0], [above, self.one - above], self._constant(1 / 2))

    def tanh(self, x: np.ndarray, integer_bits: int) -> np.ndarray:
        """In Q0."""
        twice = self._twice_inverse(self.exp(-np.abs(x), integer_bits + 1))
        return np.sign(x) * self._saturated((twice - self._constant(1, 2)) << 2)

    def _twice_inverse(self, x: np.ndarray) -> np.ndarray:
        """2 / (1 + x) in Q2, by three steps of Newton's method."""
        half, times, q = shift_up(x + self.one, 1), self.times, self._constant
        guess = q(48 / 17, 2) + times(half, q(-32 / 17, 2))
        for _ in range(3):
            guess = guess + (times(guess, q(1, 2) - times(half, guess)) << 2)
        return guess

    def _constant(self, value: float, integer_bits: int = 0) -> int:
        return int(shift_away(round(value * 2 ** (31 - integer_bits)), 31 - self.point))

    def _saturated(self, x: np.ndarray) -> np.ndarray:
        return np.clip(x, -self.one - 1, self.one)


WORDS, HALVES = FixedPoint(31), FixedPoint(15)
