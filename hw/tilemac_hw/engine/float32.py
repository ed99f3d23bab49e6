"""Pipelined float32 arithmetic: to nearest with ties to even, and with no subnormals.

Each function's last stage is left for the caller to register, and counts in its latency.
"""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data

from tilemac_spec.formats import NAN_BITS

from ..pipeline import delay

FLOAT32 = data.StructLayout({"fraction": 23, "exponent": 8, "negative": 1})
BIAS = 127
ROUND_LATENCY = 3
ADD_LATENCY = 3 + ROUND_LATENCY
#: Bits below a significand that an addition keeps. The lowest stands for all that fall past it.
_GUARD_BITS = 3


class Unrounded(NamedTuple):
    """A number on its way to being a float32."""

    magnitude: Any
    #: The biased exponent that the top bit of `magnitude` stands for.
    exponent: Any
    negative: Any
    #: Whether a term was plus infinity, and whether one was minus. With both, the number is NaN.
    infinities: Any

    def registered(self, m: Module, name: str) -> "Unrounded":
        """The same, a cycle later."""
        parts = self._asdict().items()
        return Unrounded(*(delay(m, value, 1, name=f"{name}_{part}") for part, value in parts))


def _normalised(number: Unrounded, steps: list[int]) -> Unrounded:
    """Shift left by each of these falling powers of two, if that drops only zeros."""
    magnitude, taken = number.magnitude, []
    for step in steps:
        taken.append(magnitude[-step:] == 0)
        magnitude = Mux(taken[-1], magnitude.shift_left(step)[: len(magnitude)], magnitude)
    exponent = number.exponent - Cat(reversed(taken)) * steps[-1]
    return number._replace(magnitude=magnitude, exponent=exponent[:11].as_signed())


def rounded(m: Module, number: Unrounded, *, name: str) -> Any:
    """The float32 nearest to a magnitude of 26 to 32 bits, or plus zero if it is below 2**-126."""
    exponent = Signal(signed(11), name=f"{name}_exponent")
    m.d.comb += exponent.eq(number.exponent)
    number = _normalised(number._replace(exponent=exponent), [16, 8]).registered(m, f"{name}_near")
    magnitude, exponent, negative, infinities = _normalised(number, [4, 2, 1]).registered(m, name)

    fraction, half, rest = magnitude[-24:-1], magnitude[-25], magnitude[:-25]
    # A carry out of the fraction raises the exponent, as far as infinity's.
    nearest = (Cat(fraction, exponent[:8]) + (half & (fraction[0] | rest.any())))[:31]
    infinity = Const(0xFF << 23, 31)
    finite = Cat(Mux(exponent >= 0xFF, infinity, nearest), negative)
    finite = Mux(magnitude[-1] & (exponent > 0), finite, 0)
    infinite = Mux(infinities.all(), NAN_BITS, Cat(infinity, infinities[1]))
    return Mux(infinities.any(), infinite, finite)


def _significand(value: Any) -> Any:
    return Mux(value.exponent == 0, 0, Cat(Const(0, _GUARD_BITS), value.fraction, 1))


def _infinities(value: Any) -> Any:
    nan = value.fraction.any()
    return Mux(value.exponent.all(), Cat(nan | ~value.negative, nan | value.negative), 0)


def _shifted_right(value: Any, distance: Any) -> Any:
    """The lowest bit of the result is also set if any bit that fell off was."""
    width = len(value)
    for weight, bit in enumerate(distance[:5]):
        kept = (1 << weight) + 1
        value = Mux(bit, Cat(value[:kept].any(), value[kept:]), value)
    return Mux(distance[5:].any(), value.any(), value)[:width]


def add(m: Module, a: Any, b: Any, *, name: str) -> Any:
    """a + b: order the two by magnitude, align the smaller, add, and round."""

    def registered(value: Any, what: str, cycles: int = 1) -> Any:
        return delay(m, value, cycles, name=f"{name}_{what}")

    in_order = a[:31] >= b[:31]
    large = FLOAT32(registered(Mux(in_order, a, b), "large"))
    small = FLOAT32(registered(Mux(in_order, b, a), "small"))

    distance = (large.exponent - small.exponent)[:8]
    aligned = registered(_shifted_right(_significand(small), distance), "aligned")
    subtract = registered(large.negative ^ small.negative, "subtract")
    base = registered(_significand(large), "base")

    width = len(base) + 1
    total = Unrounded(
        magnitude=(base + (aligned ^ subtract.replicate(width)) + subtract)[:width],
        exponent=registered(large.exponent, "exponent") + 1,
        negative=registered(large.negative, "negative"),
        infinities=registered(_infinities(large) | _infinities(small), "infinities"),
    )
    return rounded(m, total.registered(m, f"{name}_total"), name=name)
