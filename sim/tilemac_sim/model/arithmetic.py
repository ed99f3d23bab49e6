"""The vector unit's arithmetic, on int64 arrays. A product of two int32 always fits one."""

import numpy as np

from tilemac_spec.vector import INT32_MAX, INT32_MIN, Rounding

#: One value for all columns, or an array that broadcasts against them.
Values = np.ndarray | int


def low_bits(values: np.ndarray, bits: int = 32, *, signed: bool = True) -> np.ndarray:
    """What a register of this many bits would hold."""
    spare = 64 - bits
    return values << spare >> spare if signed else values & (1 << bits) - 1


def scale(
    values: np.ndarray, multiplier: Values, shift: Values, rounding: Rounding, early: int
) -> np.ndarray:
    """The `scale` that `Configure` defines."""
    if isinstance(multiplier, int) and isinstance(shift, int) and (multiplier, shift) == (1, 0):
        return values
    first = np.minimum(early, shift)
    product = _divide(values * multiplier, first, Rounding.HALF_UP)
    return clamp(_divide(product, shift - first, rounding), INT32_MIN, INT32_MAX)


def clamp(values: np.ndarray, low: int, high: int) -> np.ndarray:
    """Where the limits cross, `high` wins."""
    return np.minimum(np.maximum(values, low), high)


def _divide(values: np.ndarray, shift: Values, rounding: Rounding) -> np.ndarray:
    """Round values / 2**shift. Adding a half first could overflow, so look at what is dropped."""
    if not np.any(shift):
        return values
    floor = values >> shift
    if rounding is Rounding.FLOOR:
        return floor
    dropped, half = values - (floor << shift), np.int64(1) << np.maximum(shift - 1, 0)
    if rounding is Rounding.HALF_UP:
        return floor + (dropped >= half)
    tie_goes_up = floor & 1 if rounding is Rounding.HALF_EVEN else values >= 0
    return floor + (dropped > half - tie_goes_up)
