"""Integer and fixed-point types. Calling one converts a number, as assigning to `ap_fixed` does."""

import math
import operator
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Any, ClassVar

from .fixed import FixedValue

#: No number in a design is wider than this.
MOST_BITS = 1024
ROUNDINGS = ("trn", "trn_zero", "rnd", "rnd_zero", "rnd_min_inf", "rnd_inf", "rnd_conv")
OVERFLOWS = ("wrap", "wrap_sm", "sat", "sat_zero", "sat_sym")


def whole_number(value: Any, what: str, low: int, high: int) -> int:
    """`value`, which must be an integer in that range."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, not {value!r}")
    if not low <= value <= high:
        raise ValueError(f"{what} must be from {low:,} to {high:,}, not {value}")
    return operator.index(value)


class Scalar:
    """A type of `bits` bits, of which `fraction` are after the point."""

    signed: ClassVar[bool]
    bits: int
    rounding: str
    overflow: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "bits", whole_number(self.bits, "a type's bits", 1, MOST_BITS))
        for name, modes in (("rounding", ROUNDINGS), ("overflow", OVERFLOWS)):
            given = getattr(self, name)
            mode = str(given).strip().lower().removeprefix("ap_")
            if mode not in modes:
                raise ValueError(f"{name} must be one of {', '.join(modes)}, not {given!r}")
            object.__setattr__(self, name, mode)
        if self.overflow == "wrap_sm" and not self.signed:
            raise ValueError("overflow='wrap_sm' needs a signed type")

    @property
    def fraction(self) -> int:
        """The bits after the point."""
        return 0

    @property
    def span(self) -> tuple[int, int]:
        """The least and the greatest integer that its bits can hold."""
        half = 1 << (self.bits - 1)
        return (-half, half - 1) if self.signed else (0, 2 * half - 1)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest that a conversion can give."""
        low, high = self.span
        return (-high if self.signed and self.overflow == "sat_sym" else low), high

    @property
    def min(self) -> Any:
        """Its least value."""
        return self.from_raw(self.limits[0])

    @property
    def max(self) -> Any:
        """Its greatest value."""
        return self.from_raw(self.limits[1])

    def __call__(self, value: Any = 0) -> Any:
        """`value`, rounded and then brought into range."""
        return self.from_raw(self.to_raw(value))

    def from_raw(self, raw: int) -> Any:
        """The value whose bits are the integer `raw`."""
        return raw

    def to_raw(self, value: Any) -> int:
        """The bits of `value` in this type, as an integer."""
        if isinstance(value, FixedValue):
            raw, fraction = value.raw, value.fraction
        elif hasattr(value, "__index__"):
            raw, fraction = operator.index(value), 0
        elif hasattr(value, "as_integer_ratio") and math.isfinite(value):
            return self._fit(self._round(Fraction(*value.as_integer_ratio()) * self._scale))
        elif hasattr(value, "as_integer_ratio"):
            raise ValueError(f"{self} cannot hold {value}")
        else:
            raise TypeError(f"{self} converts a number, not {value!r}")
        if fraction <= self.fraction:
            return self._fit(raw << (self.fraction - fraction))
        return self._fit(self._round(Fraction(raw, 1 << (fraction - self.fraction))))

    @property
    def _scale(self) -> Fraction:
        return Fraction(2) ** self.fraction

    def _round(self, value: Fraction) -> int:
        below = math.floor(value)
        if self.rounding.startswith("trn"):
            return int(value) if self.rounding == "trn_zero" else below
        if 2 * (value - below) != 1:
            return round(value)
        tie_goes_up = {
            "rnd": True,
            "rnd_zero": value < 0,
            "rnd_min_inf": False,
            "rnd_inf": value > 0,
            "rnd_conv": below % 2 == 1,
        }
        return below + tie_goes_up[self.rounding]

    def _fit(self, raw: int) -> int:
        low, high = self.limits
        if low <= raw <= high:
            return raw
        if self.overflow.startswith("sat"):
            return 0 if self.overflow == "sat_zero" else low if raw < low else high
        turns, rest = divmod(raw - low, 1 << self.bits)
        # Sign-magnitude wrapping folds back at each end, where plain wrapping jumps to the other.
        return high - rest if self.overflow == "wrap_sm" and turns % 2 else low + rest

    def _describe(self, *sizes: int) -> str:
        modes = [
            f"{name}={getattr(self, name)!r}"
            for name in ("rounding", "overflow")
            if getattr(self, name) != getattr(type(self), name)
        ]
        return f"{type(self).__name__}({', '.join([*map(str, sizes), *modes])})"


@dataclass(frozen=True)
class Int(Scalar):
    """A signed integer type. Its values are Python's own integers."""

    signed = True
    bits: int
    _: KW_ONLY
    rounding: str = "trn_zero"
    overflow: str = "wrap"

    def __repr__(self) -> str:
        return self._describe(self.bits)


class UInt(Int):
    """An unsigned integer type."""

    signed = False


@dataclass(frozen=True)
class Fixed(Scalar):
    """`ap_fixed<bits, integer, rounding, overflow>`. The sign is one of the `integer` bits."""

    signed = True
    bits: int
    integer: int
    _: KW_ONLY
    rounding: str = "trn"
    overflow: str = "wrap"

    def __post_init__(self) -> None:
        super().__post_init__()
        integer = whole_number(self.integer, "a type's integer bits", -MOST_BITS, MOST_BITS)
        object.__setattr__(self, "integer", integer)

    @property
    def fraction(self) -> int:
        return self.bits - self.integer

    def from_raw(self, raw: int) -> FixedValue:
        return FixedValue(raw, self.fraction)

    def __repr__(self) -> str:
        return self._describe(self.bits, self.integer)


class UFixed(Fixed):
    """`ap_ufixed<bits, integer, rounding, overflow>`."""

    signed = False
