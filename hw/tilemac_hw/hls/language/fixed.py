"""Fixed-point numbers in plain Python. Sums and products are exact: only a type rounds or wraps."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any


class FixedValue:
    """The number `raw` / 2**`fraction`. It mixes with integers, and compares with floats too."""

    __slots__ = ("_fraction", "_raw")
    __array_ufunc__ = None  # A NumPy scalar on the left must not turn this into a float.

    def __init__(self, raw: int, fraction: int) -> None:
        self._raw, self._fraction = raw, fraction

    @property
    def raw(self) -> int:
        """Its bits, as an integer."""
        return self._raw

    @property
    def fraction(self) -> int:
        """How many of those bits are after the point."""
        return self._fraction

    def exact(self) -> Fraction:
        """Its value."""
        return self._raw / Fraction(2) ** self._fraction

    def __add__(self, other: Any) -> "FixedValue":
        other = _operand(other)
        fraction = max(self._fraction, other._fraction)
        raws = (value.raw << (fraction - value.fraction) for value in (self, other))
        return FixedValue(sum(raws), fraction)

    def __mul__(self, other: Any) -> "FixedValue":
        other = _operand(other)
        return FixedValue(self._raw * other._raw, self._fraction + other._fraction)

    def __truediv__(self, other: Any) -> "FixedValue":
        """The quotient, cut towards zero to the dividend's fraction bits."""
        return FixedValue(int(self._raw / _operand(other).exact()), self._fraction)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> "FixedValue":
        return self + -_operand(other)

    def __rsub__(self, other: Any) -> "FixedValue":
        return -self + other

    def __rtruediv__(self, other: Any) -> "FixedValue":
        return _operand(other) / self

    def __neg__(self) -> "FixedValue":
        return FixedValue(-self._raw, self._fraction)

    def __pos__(self) -> "FixedValue":
        return self

    def __abs__(self) -> "FixedValue":
        return FixedValue(abs(self._raw), self._fraction)

    def __lshift__(self, places: int) -> "FixedValue":
        return FixedValue(self._raw << operator.index(places), self._fraction)

    def __rshift__(self, places: int) -> "FixedValue":
        """The point stays where it is, so the low bits are lost."""
        return FixedValue(self._raw >> operator.index(places), self._fraction)

    def _compare(self, other: Any, relation: Callable[[Any, Any], bool]) -> Any:
        return relation(self.exact(), other.exact() if isinstance(other, FixedValue) else other)

    def __eq__(self, other: Any) -> Any:
        return self._compare(other, operator.eq)

    def __lt__(self, other: Any) -> Any:
        return self._compare(other, operator.lt)

    def __le__(self, other: Any) -> Any:
        return self._compare(other, operator.le)

    def __gt__(self, other: Any) -> Any:
        return self._compare(other, operator.gt)

    def __ge__(self, other: Any) -> Any:
        return self._compare(other, operator.ge)

    def __hash__(self) -> int:
        return hash(self.exact())

    def __bool__(self) -> bool:
        return self._raw != 0

    def __int__(self) -> int:
        return int(self.exact())

    def __floor__(self) -> int:
        return self.exact().__floor__()

    def __ceil__(self) -> int:
        return self.exact().__ceil__()

    def __round__(self) -> int:
        return round(self.exact())

    def __float__(self) -> float:
        return float(self.exact())

    def __repr__(self) -> str:
        return repr(float(self)) if float(self) == self else f"{self._raw} * 2**{-self._fraction}"


def _operand(value: Any) -> FixedValue:
    if isinstance(value, FixedValue):
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(
            f"a fixed-point number mixes with integers and other fixed-point numbers, not with "
            f"{value!r}; convert that first, as in Fixed(16, 8)(0.1)"
        )
    return FixedValue(operator.index(value), 0)
