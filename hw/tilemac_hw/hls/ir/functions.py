"""Counting bits, the square root and the exponential, out of the IR's few operations."""

import math

from ..language.operations import TABLE_BITS, exp_plan
from ..language.scalars import Scalar
from . import arithmetic
from .builder import Builder
from .graph import Op, width

#: The inputs of a LUT.
_DIGIT = 4


def low_bits(b: Builder, a: Op, count: int) -> Op:
    return b.wrap(a, (0, (1 << count) - 1))


def bit_count(b: Builder, a: Op) -> Op:
    """The ones of a natural number: a table for each four bits, and a sum."""
    ones, total = tuple(digit.bit_count() for digit in range(1 << _DIGIT)), b.const(0)
    for position in range(0, width(*a.range), _DIGIT):
        total = b.add(total, b.lookup(low_bits(b, b.shr(a, position), _DIGIT), ones))
    return total


def bit_length(b: Builder, a: Op) -> Op:
    """The length of a natural number: that of its upper half, unless that is 0."""
    bits = width(*a.range)
    if bits <= _DIGIT:
        return b.lookup(a, tuple(digit.bit_length() for digit in range(1 << _DIGIT)))
    half = 1 << (bits - 1).bit_length() - 1
    upper = b.shr(a, half)
    longer = b.add(bit_length(b, upper), b.const(half))
    found = b.select(b.truth(upper), longer, bit_length(b, low_bits(b, a, half)))
    return b.narrow(found, (a.low.bit_length(), bits))


def isqrt(b: Builder, a: Op) -> tuple[Op, Op]:
    """The root of a natural number, and what is left. One subtraction gives each digit."""
    root = rest = b.const(0)
    for position in reversed(range(0, width(*a.range), 2)):
        rest = b.either(b.shl(rest, 2), low_bits(b, b.shr(a, position), 2))
        less = b.sub(rest, b.either(b.shl(root, 2), b.const(1)))
        short = b.lt(less, b.const(0))
        root = b.either(b.shl(root, 1), b.invert(short))
        rest = b.narrow(b.select(short, rest, less), (0, 2 * root.high))
    return b.narrow(root, (math.isqrt(a.low), math.isqrt(a.high))), rest


def exp(b: Builder, a: Op, fraction: int, type: Scalar) -> Op:
    """The bits that `hls.exp` gives for `a` / 2**`fraction`."""
    plan = exp_plan(type)
    point = plan.precision
    # The zeros that a shift to the plan's precision would bring in are kept out of the multiplier.
    zeros = max(point - fraction, 0)
    a = b.shr(a, max(fraction - point, 0))
    low, high = -(-plan.low >> zeros), plan.high >> zeros
    under, over = b.lt(a, b.const(low)), b.lt(b.const(high), a)
    scaled = b.mul(b.narrow(a, (low, high)), b.const(plan.log2_e))
    power = arithmetic.drop_bits(b, scaled, plan.log2_e_fraction - zeros, "trn")
    rest, series = low_bits(b, power, point - TABLE_BITS), b.const(0)
    for coefficient in plan.coefficients:
        series = b.shr(b.mul(b.add(series, b.const(coefficient)), rest), point)
    entry = b.lookup(low_bits(b, b.shr(power, point - TABLE_BITS), TABLE_BITS), plan.table)
    mantissa = b.add(entry, b.shr(b.mul(entry, series), point))
    places = b.sub(b.const(point - type.fraction - 1), b.shr(power, point))
    places = b.narrow(places, (0, max(places.high, 0)))
    found = b.shr(b.add(arithmetic.shift(b, mantissa, places, left=False), b.const(1)), 1)
    top = b.const(type.limits[1])
    found = b.select(b.either(over, b.lt(top, found)), top, b.narrow(found, (0, top.low)))
    return b.select(under, b.const(0), found)
