"""Bit slices and the fixed-point functions, against exact arithmetic; and their IR against them."""

import decimal
import itertools
from fractions import Fraction

import pytest

from tilemac_hw import hls
from tilemac_hw.hls.errors import Place
from tilemac_hw.hls.ir import functions
from tilemac_hw.hls.ir.builder import Builder
from tilemac_hw.hls.ir.graph import Kind, Region
from tilemac_hw.hls.ir.iterations import Iterations
from tilemac_hw.hls.language.scalars import ROUNDINGS

ARGUMENTS = [hls.Fixed(8, 4), hls.Fixed(7, -3), hls.Fixed(6, 9), hls.Int(6), hls.Fixed(9, -20)]
RESULTS = [hls.Fixed(12, 4), hls.UFixed(16, 1), hls.UInt(9), hls.UFixed(5, -2), hls.Fixed(4, 7)]


def values(type):
    return [type.from_raw(raw) for raw in range(type.span[0], type.span[1] + 1)]


def exactly(name, x):
    with decimal.localcontext(decimal.Context(prec=60)):
        return Fraction(getattr(decimal.Decimal(float(x)), name)())


def test_slices_and_concatenation():
    assert (hls.bits(0xABCD, 11, 4), hls.bits(-2, 70), hls.bits(-2, 0)) == (0xBC, 1, 0)
    assert hls.bits(hls.Fixed(8, 4)(-1.5), 7, 0) == 0xE8
    assert hls.concat((0xA, 4), (-1, 3), (2, 1)) == 0b1010_111_0
    with pytest.raises(TypeError, match="no width of its own"):
        hls.concat(1, 2)
    with pytest.raises(ValueError, match="high bit must be from 7"):
        hls.bits(1, 0, 7)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_the_root_and_the_reciprocal_are_rounded_once(rounding):
    result = hls.Fixed(9, 6, rounding=rounding, overflow="sat")
    for x in filter(None, itertools.chain(*map(values, ARGUMENTS[:4]))):
        assert hls.reciprocal(x, result) == result(1 / Fraction(float(x)))
        assert hls.sqrt(abs(x), result) == result(exactly("sqrt", abs(x)))


def test_with_no_type_they_keep_the_fraction_bits():
    q = hls.Fixed(8, 4)
    assert (hls.sqrt(q(2)), hls.reciprocal(q(-3)), hls.exp(q(1))) == (1.375, -0.3125, 2.6875)


@pytest.mark.parametrize("result", [*RESULTS, hls.UFixed(32, 8), hls.Fixed(64, 12)], ids=str)
def test_exp_is_within_a_step(result):
    for x in itertools.chain(*map(values, ARGUMENTS)):
        wanted = min(exactly("exp", x) * Fraction(2) ** result.fraction, result.limits[1])
        assert abs(result.to_raw(hls.exp(x, result)) - wanted) < 0.75


def assert_everywhere(span, build, python):
    """The IR that `build` makes of a loop's counter gives what Python does, for each value."""
    b = Builder(body := Region("f", Place("", 0)))
    loop = Region("for", body.place, body, span[1] - span[0] + 1)
    found = Iterations(loop).of(build(b, b.add(b.source(Kind.COUNTER, loop), b.const(span[0]))))
    assert found.valid.all()
    assert (found.numbers == [python(raw) for raw in range(span[0], span[1] + 1)]).all()


@pytest.mark.parametrize("high", [1, 5, 16, 255, 3000])
def test_the_counts_and_the_root_in_the_ir(high):
    assert_everywhere((0, high), functions.bit_count, int.bit_count)
    assert_everywhere((0, high), functions.bit_length, int.bit_length)
    assert_everywhere((0, high), lambda b, x: functions.isqrt(b, x)[0], lambda x: int(x**0.5))


@pytest.mark.parametrize(
    ("argument", "result"), list(itertools.product(ARGUMENTS, RESULTS)), ids=str
)
def test_exp_in_the_ir(argument, result):
    assert_everywhere(
        argument.span,
        lambda b, x: functions.exp(b, x, argument.fraction, result),
        lambda raw: result.to_raw(hls.exp(argument.from_raw(raw), result)),
    )


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("math.isqrt(x)", "can be negative"),
        ("hls.sqrt(x)", "can be negative"),
        ("hls.reciprocal(x)", "can be 0"),
        ("hls.bits(x, x & 7, 0)", "must be known at compile time"),
        ("hls.bits(x, x)", "from bit -128"),
        ("hls.concat(x, x)", "no width of its own"),
        ("hls.exp(x, hls.Int(65))", "from 1 to 64"),
        ("hls.exp(x, 8)", "needs a type"),
        ("hls.Fixed(8, 4)(x).bit_count()", "must be an integer"),
        ("math.sqrt(x)", "hls.sqrt"),
    ],
)
def test_refusals(define, value, reason):
    with pytest.raises(hls.HlsError, match=reason):
        define(f"@hls.function\ndef f(x: I8) -> I8: return {value}").compile()
