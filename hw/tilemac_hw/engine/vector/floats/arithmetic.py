"""One lane's float32 arithmetic, as the spec rounds it. No operand may be subnormal.

Each function leaves its last stage for the caller to register, and that counts in its latency.
Unlike the accumulators' adder, these keep the sign of a zero and stand still between operands.
"""

from typing import Any, NamedTuple, Self

from amaranth import Cat, Const, Module, Mux, Signal, Value

from tilemac_spec.floats import Operation
from tilemac_spec.formats import NAN_BITS

from ....pipeline import delay
from ...float32 import BIAS
from ..scalers import PRODUCT_LATENCY, register

ROUND_LATENCY = 3
FROM_INTEGER_LATENCY = 1 + ROUND_LATENCY
ADD_LATENCY = 3 + ROUND_LATENCY
COMPARE_LATENCY = 2
MULTIPLY_LATENCY = PRODUCT_LATENCY + 2
TO_INTEGER_LATENCY = 3
#: An exponent on its way is two's complement of this many bits.
EXPONENT_BITS = 10
_INFINITY, _ONE = 0xFF << 23, BIAS << 23
#: Bits below a significand that an addition keeps, besides one for all that fall past them.
_GUARD_BITS = 2


class Stages:
    """A pipeline that never stalls. `valid[n]` says that something entered it n cycles ago."""

    def __init__(self, m: Module, valid: list[Any], name: str) -> None:
        self._m, self.valid, self._name = m, valid, name

    @classmethod
    def following(cls, m: Module, valid: Any, count: int, name: str) -> Self:
        """So many stages, which take something in each cycle with `valid`."""
        flags = [valid]
        for n in range(1, count):
            flags.append(delay(m, flags[-1], 1, name=f"{name}_{n}_valid", reset=True))
        return cls(m, flags, name)

    def after(self, count: int) -> "Stages":
        """The stages that follow the first `count`."""
        return Stages(self._m, self.valid[count:], self._name)

    def __call__(self, stage: int, name: str, value: Any, bits: int | None = None) -> Signal:
        """A register that takes `value`, or its low `bits`, at the end of this stage."""
        return register(self._m, self.valid[stage], f"{self._name}_{name}", Value.cast(value), bits)

    def carried(self, stages: range, name: str, value: Any) -> Any:
        """`value` after a register in each of these stages."""
        for stage in stages:
            value = self(stage, name, value)
        return value


class Flags(NamedTuple):
    """What a result is, apart from its magnitude."""

    negative: Any
    infinite: Any = Const(0)
    nan: Any = Const(0)

    def bits(self) -> Any:
        """The three as one value, which `packed` takes."""
        return Cat(*self)


def exponent(x: Any) -> Any:
    return x[23:31]


def is_zero(x: Any) -> Any:
    return exponent(x) == 0


def is_nan(x: Any) -> Any:
    return exponent(x).all() & x[:23].any()


def significand(x: Any) -> Any:
    return Cat(x[:23], exponent(x).any())


def flushed(x: Any) -> Any:
    """A subnormal becomes a zero of the same sign."""
    return Cat(Mux(is_zero(x), 0, x[:23]), x[23:])


def _leading_zeros(value: Any, above: int = 0) -> Any:
    """As a tree of choices. Of zero it gives that of 1."""
    if len(value) == 1:
        return Const(above)
    upper = 1 << (len(value) - 1).bit_length() - 1
    rest = _leading_zeros(value[:-upper], above + upper)
    return Mux(value[-upper:].any(), _leading_zeros(value[-upper:], above), rest)


def packed(magnitude: Any, top: Any, flags: Any) -> Any:
    """Round a magnitude that is zero or has its top bit set, whose biased exponent is `top`."""
    negative, infinite, nan = flags
    fraction, half, rest = magnitude[-24:-1], magnitude[-25], magnitude[:-25]
    # IEEE 754 rounds a subnormal one place sooner, which makes the very largest of them normal.
    up = half & (fraction[0] | rest.any()) | (top == 0)
    vanishes = ~magnitude[-1] | top[-1] | (top == 0) & ~fraction.all()
    # A carry out of the fraction raises the exponent, as far as infinity's.
    finite = Mux(top >= 0xFF, _INFINITY, (Cat(fraction, top[:8]) + up)[:31])
    return Mux(nan, NAN_BITS, Cat(Mux(infinite, _INFINITY, Mux(vanishes, 0, finite)), negative))


def rounded(at: Stages, magnitude: Signal, top: Signal, flags: Signal) -> Any:
    """As `packed`, for any magnitude: count its leading zeros, and shift them out."""
    zeros = at(0, "zeros", _leading_zeros(magnitude))
    normal = at(1, "normal", at(0, "magnitude", magnitude) << zeros, len(magnitude))
    top = at(1, "top", at(0, "top", top) - zeros, EXPONENT_BITS)
    return packed(normal, top, at.carried(range(2), "flags", flags))


def from_integer(at: Stages, x: Any) -> Any:
    """The float32 nearest to an int32."""
    magnitude = at(0, "absolute", Mux(x[31], ~x + 1, x), 32)
    flags = at(0, "flags", Flags(x[31]).bits())
    return rounded(at.after(1), magnitude, Const(BIAS + 31, EXPONENT_BITS), flags)


def add(at: Stages, x: Any, y: Any) -> Any:
    """x + y: order the two by magnitude, align the smaller, add, and round."""
    large = at(0, "large", Mux(x[:31] >= y[:31], x, y))
    small = at(0, "small", Mux(x[:31] < y[:31], x, y))

    # What is shifted further than this leaves the larger as it is, whatever its own bits.
    below = 24 + _GUARD_BITS
    shifted = Cat(Const(0, below), significand(small)) >> (exponent(large) - exponent(small))[:8]
    aligned = at(1, "aligned", shifted)
    subtracts = at(1, "subtracts", large[31] ^ small[31])
    base = at(1, "base", significand(large))
    top = at(1, "top", exponent(large))
    cancels = (large[31] != small[31]) & (large[:31] == small[:31])
    infinite = exponent(large).all()
    flags = Flags(large[31] & ~cancels, infinite, infinite & (large[:23].any() | cancels))

    width = 1 + _GUARD_BITS + 24 + 1
    addend = Cat(aligned[:24].any(), aligned[24:], 0) ^ subtracts.replicate(width)
    total = at(2, "total", Cat(Const(0, 1 + _GUARD_BITS), base) + addend + subtracts, width)
    top = at(2, "top", top + 1, EXPONENT_BITS)
    return rounded(at.after(3), total, top, at.carried(range(1, 3), "flags", flags.bits()))


def multiply(at: Stages, x: Any, y: Any, product: Any) -> Any:
    """x * y, given the `product` of their significands, which comes PRODUCT_LATENCY later."""
    infinite = exponent(x).all() | exponent(y).all()
    nan = is_nan(x) | is_nan(y) | infinite & (is_zero(x) | is_zero(y))
    last = PRODUCT_LATENCY
    flags = at.carried(range(last + 1), "flags", Flags(x[31] ^ y[31], infinite, nan).bits())
    exponents = at.carried(range(last), "exponents", exponent(x) + exponent(y))
    top = at(last, "top", exponents + product[47] + (2**EXPONENT_BITS - BIAS), EXPONENT_BITS)
    kept = Mux(product[47], product[23:48], product[22:47])
    sticky = product[:22].any() | product[47] & product[22]
    return packed(at(last, "normal", Cat(sticky, kept)), top, flags)


def ordered(x: Any) -> Any:
    """An unsigned number that sorts as `x` does. Both zeros give the same."""
    return Mux(x[31] & ~is_zero(x), ~x, Cat(x[:31], 1))


def compare(at: Stages, operation: Any, x: Any, y: Any, otherwise: Any) -> Any:
    """Every Operation but ADD and SUBTRACT. `otherwise` is what SELECT gives for a zero `y`."""
    nan = at(0, "unordered", is_nan(x) | is_nan(y))
    below = at(0, "below", ordered(x) < ordered(y))
    level = at(0, "level", (x[:31] == y[:31]) & ((x[31] == y[31]) | is_zero(x)))
    selects = operation == Operation.SELECT
    x, y = at(0, "x", Mux(selects & is_zero(y), otherwise, x)), at(0, "y", y)

    relations = {
        Operation.LESS: below,
        Operation.LESS_EQUAL: below | level,
        Operation.GREATER: ~below & ~level,
        Operation.GREATER_EQUAL: ~below,
        Operation.EQUAL: level,
    }
    holds = Cat((operation == name) & met for name, met in relations.items()).any() & ~nan
    holds |= (operation == Operation.NOT_EQUAL) & (nan | ~level)
    x_wins = below ^ (operation == Operation.MAX)
    extreme = Mux(nan, NAN_BITS, Mux(x_wins, Mux(is_zero(x), 0, x), Mux(is_zero(y), 0, y)))
    return Mux(selects, x, Mux(operation < Operation.LESS, extreme, Mux(holds, _ONE, 0)))


def to_integer(at: Stages, x: Any, narrow: Any) -> Any:
    """The nearest int32, or if `narrow` the nearest int8 in the low byte."""
    point = 25
    distance = (BIAS + 31 - exponent(x))[:8]
    fixed = at(0, "fixed", Cat(Const(0, point + 8), significand(x)) >> distance)
    flags = at.carried(range(2), "flags", Flags(x[31], exponent(x) >= BIAS + 31, is_nan(x)).bits())
    up = fixed[point - 1] & (fixed[point] | fixed[: point - 1].any())
    whole = at(1, "whole", fixed[point:] + up, 32)

    negative, huge, nan = flags
    limit = Mux(narrow, Mux(negative, 0x80, 0x7F), Mux(negative, 2**31, 2**31 - 1))
    beyond = huge | narrow & whole[7:].any()
    return Mux(nan, 0, Mux(beyond, limit, Mux(negative, ~whole + 1, whole)))[:32]
