"""Bit slices, concatenation and the fixed-point functions, in plain Python."""

import decimal
import functools
import math
import operator
from fractions import Fraction
from typing import Any, NamedTuple

from .fixed import FixedValue
from .scalars import MOST_BITS, Fixed, Scalar, UFixed, whole_number

#: The integer bits of `exp`'s result, unless it is given a type.
_EXP_INTEGER_BITS = 16
_MOST_EXP_BITS = 64
#: A table holds 2**x for so many leading bits of the exponent's fraction.
TABLE_BITS = 6
_GUARD_BITS = 6


def bits(x: Any, high: int, low: int | None = None) -> int:
    """Bits `high` down to `low` of a number, as `x.range(high, low)` gives; or bit `high` alone."""
    low = whole_number(high if low is None else low, "a slice's low bit", 0, 4 * MOST_BITS)
    high = whole_number(high, "a slice's high bit", low, low + MOST_BITS - 1)
    return _number(x).raw >> low & (1 << high - low + 1) - 1


def concat(*fields: tuple[Any, int]) -> int:
    """The low bits of each (number, width), side by side. The first is the most significant."""
    total = 0
    for field in fields:
        value, width = field_of(field)
        total = total << width | bits(value, width - 1, 0)
    return total


def field_of(field: Any) -> tuple[Any, int]:
    """One argument of `concat`."""
    if type(field) is not tuple or len(field) != 2:
        raise TypeError("a number has no width of its own, so write concat((a, 4), (b, 12))")
    return field[0], whole_number(field[1], "a field's width", 1, MOST_BITS)


def sqrt(x: Any, type: Scalar | None = None) -> Any:
    """The exact square root, converted to `type`. With none, it is cut to x's fraction bits."""
    x = _number(x)
    if x.raw < 0:
        raise ValueError(f"{x} has no square root")
    type = result_type(sqrt, x.fraction, type)
    fraction = max(type.fraction + 1, -(-x.fraction // 2))
    square = x.raw << 2 * fraction - x.fraction
    root = math.isqrt(square)
    # One more bit says whether any was lost, which is all that a rounding needs to know.
    return type(FixedValue(2 * root + (root * root != square), fraction + 1))


def reciprocal(x: Any, type: Scalar | None = None) -> Any:
    """The exact 1 / x, converted to `type`. With none, it is cut to x's fraction bits."""
    x = _number(x)
    if not x.raw:
        raise ZeroDivisionError("0 has no reciprocal")
    return result_type(reciprocal, x.fraction, type)(1 / x.exact())


def exp(x: Any, type: Scalar | None = None) -> Any:
    """e**x, within one step of `type`, at whose largest value it saturates.

    With no type, it has x's fraction bits and 16 integer bits.
    """
    x = _number(x)
    type = result_type(exp, x.fraction, type)
    plan = exp_plan(type)
    point = plan.precision
    shift = point - x.fraction
    argument = x.raw << shift if shift >= 0 else x.raw >> -shift
    power = min(max(argument, plan.low), plan.high) * plan.log2_e >> plan.log2_e_fraction
    rest, series = power % (1 << point - TABLE_BITS), 0
    for coefficient in plan.coefficients:
        series = (series + coefficient) * rest >> point
    entry = plan.table[(power >> point - TABLE_BITS) % len(plan.table)]
    doubled = entry + (entry * series >> point) >> point - type.fraction - 1 - (power >> point)
    return type.from_raw(min(doubled + 1 >> 1, type.limits[1]))


class ExpPlan(NamedTuple):
    """e**x is 2**(x log2 e): a shift for the exponent's whole part, then a table and a series."""

    #: The fraction bits of all but `log2_e`.
    precision: int
    #: Outside these, the result is 0 or the type's largest.
    low: int
    high: int
    log2_e: int
    log2_e_fraction: int
    table: tuple[int, ...]
    #: Of the series for 2**x - 1, the highest power first.
    coefficients: tuple[int, ...]


@functools.lru_cache(maxsize=64)
def exp_plan(type: Scalar) -> ExpPlan:
    """The constants for results of that type. Decimal makes them the same on every machine."""
    point = whole_number(type.bits, "the bits of exp's result", 1, _MOST_EXP_BITS) + _GUARD_BITS
    with decimal.localcontext(decimal.Context(prec=60)):
        two = decimal.Decimal(2)
        ln2, steps = Fraction(two.ln()), 1 << TABLE_BITS
        table = [Fraction(two ** (decimal.Decimal(n) / steps)) for n in range(steps)]
    one = 1 << point
    least, most = -type.fraction - 2, type.bits - type.fraction
    log2_e_fraction = point + max(abs(least), abs(most)).bit_length()
    terms = [ln2]
    while (term := terms[-1] * ln2 / (len(terms) + 1)) * one > steps ** (len(terms) + 1):
        terms.append(term)
    return ExpPlan(
        point,
        math.floor(least * ln2 * one),
        math.ceil(most * ln2 * one),
        round((1 << log2_e_fraction) / ln2),
        log2_e_fraction,
        tuple(round(entry * one) for entry in table),
        tuple(round(term * one) for term in reversed(terms)),
    )


def result_type(function: Any, fraction: int, given: Any) -> Scalar:
    """The type that one of the three functions converts to, for an argument of that fraction."""
    if given is not None:
        if not isinstance(given, Scalar):
            raise TypeError(f"{function.__name__} needs a type such as Fixed(16, 8), not {given!r}")
        return given
    if function is exp:
        return UFixed(max(fraction, 0) + _EXP_INTEGER_BITS, _EXP_INTEGER_BITS)
    return Fixed(MOST_BITS, MOST_BITS - fraction, rounding="trn_zero")


def _number(value: Any) -> FixedValue:
    if isinstance(value, FixedValue):
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(
            f"an integer or a fixed-point number is needed, not {value!r}; convert that first, "
            "as in Fixed(16, 8)(0.1)"
        )
    return FixedValue(operator.index(value), 0)
