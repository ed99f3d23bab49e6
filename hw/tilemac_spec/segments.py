"""The table behind the float lanes' functions: a quadratic for each short piece of each curve.

A curve is read at a position of POSITION_BITS below the point. Its top bits pick a segment, and
its low PLACE_BITS are `t`, the place within that. In units of 2**-VALUE_BITS the value is

    c0 + ((c1 + (c2 * t >> PLACE_BITS)) * t >> PLACE_BITS)

Each quadratic meets its curve at both ends and in the middle, so a power of two comes out exact.
"""

import enum
import functools
import math
from collections.abc import Callable

PLACE_BITS, POSITION_BITS, VALUE_BITS = 17, 24, 26
#: The widths of c0, which is unsigned, and of c1 and c2, which are signed.
COEFFICIENT_BITS = (27, 21, 15)
_SEGMENTS_IN_ONE = 1 << POSITION_BITS - PLACE_BITS


class Curve(enum.IntEnum):
    """The curves, each as its place in the table: positions from this number to the next."""

    #: Two places, for the normal distribution's lower tail from 0 to -8.
    TAIL = 0
    #: For an even exponent, and for an odd one.
    RSQRT = 2
    HALF_RSQRT = 3
    EXP2 = 4
    LOG2 = 5
    RECIPROCAL = 6


_SHAPES: tuple[Callable[[float], float], ...] = (
    lambda p: math.erfc(4 * p / math.sqrt(2)) / 2,
    lambda p: math.erfc(4 * (1 + p) / math.sqrt(2)) / 2,
    lambda p: (1 + p) ** -0.5,
    lambda p: (2 + 2 * p) ** -0.5,
    lambda p: 2**p,
    lambda p: math.log2(1 + p),
    lambda p: 1 / (1 + p),
)


@functools.cache
def segments() -> tuple[tuple[int, int, int], ...]:
    """c0, c1 and c2 of every segment."""
    table = []
    for shape in _SHAPES:
        for segment in range(_SEGMENTS_IN_ONE):
            start, middle, end = (
                round(shape((segment + t) / _SEGMENTS_IN_ONE) * 2**VALUE_BITS) for t in (0, 0.5, 1)
            )
            bend = 2 * (start + end) - 4 * middle
            table.append((start, end - start - bend, bend))
    return tuple(table)
