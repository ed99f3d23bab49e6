"""The arithmetic of a vector operation, and real scales as its integers."""

import math
from dataclasses import dataclass

from tilemac_spec.vector import INT32_MAX, INT32_MIN, Combine, Rounding

LARGEST_SHIFT = 63


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """The fields mean what those of `tilemac_spec.vector.Configure` do, on the elements' values.

    The defaults change nothing. A result is also clamped to its type, unless it goes on to a table,
    which takes its low byte, or to a custom unit.
    """

    combine: Combine = Combine.ADD
    first_offset: int = 0
    multiplier: int = 1
    shift: int = 0
    second_offset: int = 0
    second_multiplier: int = 1
    second_shift: int = 0
    rounding: Rounding = Rounding.HALF_UP
    early: int = 0
    output_multiplier: int = 1
    output_shift: int = 0
    output_rounding: Rounding = Rounding.HALF_UP
    output_early: int = 0
    output_offset: int = 0
    low: int = INT32_MIN
    high: int = INT32_MAX


IDENTITY = Arithmetic()


def fixed_point(scale: float) -> tuple[int, int]:
    """The (multiplier, shift) for which multiplier / 2**shift is nearest to `scale`.

    The multiplier has 31 significant bits, so a float32 is held exactly.
    """
    if not abs(scale) < INT32_MAX:
        raise ValueError(f"a scale must be finite and below 2**31, not {scale}")
    shift = min(31 - math.frexp(scale)[1], LARGEST_SHIFT)
    magnitude = math.floor(math.ldexp(abs(scale), shift) + 0.5)
    if magnitude > INT32_MAX:
        magnitude, shift = magnitude // 2, shift - 1
    return int(math.copysign(magnitude, scale)), shift
