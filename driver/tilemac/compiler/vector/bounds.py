"""Value ranges: the least and the largest value that a tile can hold, known when compiling."""

from typing import NamedTuple

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import INT32_MAX, INT32_MIN, Rounding


def wrapped(value: int) -> int:
    """The int32 with the same low bits."""
    return (value - INT32_MIN) % 2**32 + INT32_MIN


def saturated(value: int) -> int:
    """The nearest int32."""
    return min(max(value, INT32_MIN), INT32_MAX)


def shifted(value: int, shift: int, rounding: Rounding) -> int:
    """value / 2**shift, rounded and saturated."""
    if shift and rounding is not Rounding.FLOOR:
        tie_goes_down = {
            Rounding.HALF_UP: False,
            Rounding.HALF_EVEN: not value >> shift & 1,
            Rounding.HALF_AWAY: value < 0,
        }[rounding]
        value += (1 << shift - 1) - tie_goes_down
    return saturated(value >> shift)


class Bounds(NamedTuple):
    """The integers from `low` to `high`."""

    low: int
    high: int

    def within(self, other: tuple[int, int]) -> bool:
        """Whether `other` has all of these."""
        return other[0] <= self.low and self.high <= other[1]

    def join(self, other: "Bounds") -> "Bounds":
        """The bounds of a value from either."""
        return Bounds(min(self.low, other.low), max(self.high, other.high))

    def plus(self, other: "Bounds") -> "Bounds":
        """Of an exact sum."""
        return Bounds(self.low + other.low, self.high + other.high)

    def minus(self, other: "Bounds") -> "Bounds":
        """Of an exact difference."""
        return Bounds(self.low - other.high, self.high - other.low)

    def times(self, other: "Bounds") -> "Bounds":
        """Of an exact product."""
        corners = [x * y for x in self for y in other]
        return Bounds(min(corners), max(corners))

    def maximum(self, other: "Bounds") -> "Bounds":
        """Of the larger of two values."""
        return Bounds(max(self.low, other.low), max(self.high, other.high))

    def minimum(self, other: "Bounds") -> "Bounds":
        """Of the lesser of two values."""
        return Bounds(min(self.low, other.low), min(self.high, other.high))

    def clamp(self, low: int, high: int) -> "Bounds":
        """After a clamp."""
        return Bounds(min(max(self.low, low), high), min(max(self.high, low), high))

    def shift(self, shift: int | None, rounding: Rounding = Rounding.FLOOR) -> "Bounds":
        """After `shifted`. None stands for any shift."""
        if shift is None:
            return self.join(exactly(0)).clamp(*WORD)
        return Bounds(shifted(self.low, shift, rounding), shifted(self.high, shift, rounding))

    def wrap(self) -> "Bounds":
        """After wrapping at 32 bits."""
        return self if self.within(WORD) else WORD

    def __str__(self) -> str:
        return f"from {self.low} to {self.high}"


def exactly(value: int) -> Bounds:
    """The bounds of a constant."""
    return Bounds(value, value)


def unit_bounds(unit: UnitSpec) -> tuple[Bounds, Bounds]:
    """The values that a custom unit takes, and those that it gives."""

    def of(bits: int, signed: bool) -> Bounds:
        return Bounds(0, (1 << bits) - 1).minus(exactly(signed << bits - 1))

    return of(unit.input_bits, unit.input_signed), of(unit.output_bits, unit.output_signed).wrap()


WORD = Bounds(INT32_MIN, INT32_MAX)
FLAG = Bounds(0, 1)
