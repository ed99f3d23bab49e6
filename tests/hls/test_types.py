"""The types in plain Python."""

import numpy as np
import pytest
from apytypes import APyFixed, OverflowMode, QuantizationMode

from tilemac_hw import hls
from tilemac_hw.hls.language.scalars import ROUNDINGS


@pytest.mark.parametrize("overflow", ["wrap", "sat"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_conversion_agrees_with_apytypes(rounding, overflow):
    modes = getattr(QuantizationMode, rounding.upper()), getattr(OverflowMode, overflow.upper())
    for bits, integer in [(4, 2), (3, 4), (5, 0), (9, 3)]:
        target = hls.Fixed(bits, integer, rounding=rounding, overflow=overflow)
        for raw in range(-128, 128):
            theirs = APyFixed(raw % 256, int_bits=4, frac_bits=4).cast(
                int_bits=integer, frac_bits=bits - integer, quantization=modes[0], overflow=modes[1]
            )
            assert target(hls.Fixed(8, 4).from_raw(raw)) == float(theirs) == target(raw / 16)


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        (hls.Int(3, overflow="sat_zero"), [0, 0, -4, 3, 0, 0, 0]),
        (hls.Int(3, overflow="sat_sym"), [-3, -3, -3, 3, 3, 3, 3]),
        (hls.Int(3, overflow="AP_WRAP_SM"), [-3, -4, -4, 3, 3, 2, -4]),
        (hls.UInt(3, overflow="sat_sym"), [0, 0, 0, 3, 4, 5, 7]),
        (hls.UInt(3), [2, 3, 4, 3, 4, 5, 4]),
    ],
    ids=str,
)
def test_the_overflow_modes_that_apytypes_lacks(type, expected):
    assert [type(x) for x in (-6, -5, -4, 3, 4, 5, 12)] == expected


def test_arithmetic_is_exact_until_a_type_converts():
    q = hls.Fixed(8, 4)
    a, b = q(7.9375), q(-0.0625)
    assert (a * a, a + a, a - b, 3 - a) == (7.9375**2, 15.875, 8, -4.9375)
    assert (b >> 1, a >> 1, a << 2) == (-0.0625, 3.9375, 31.75)
    assert (q(1) / 3, q(-1) / 3, int(q(-1.5)), hls.Int(8)(q(-1.5))) == (0.3125, -0.3125, -1, -1)
    assert np.int8(100) * a == 793.75
    with pytest.raises(TypeError, match="convert that first"):
        a * 0.5


def test_a_function_converts_its_arguments_and_result():
    @hls.function
    def f(x: hls.Array(hls.Int(8), 2, 2)) -> hls.UInt(4):
        x[0, 0] = x[0][1] + x[1, 0]
        return x[0, 0] + (x[0, 0] < 0)

    given = np.array([[0, 100], [100, 0]], np.int8)
    assert f(given) == (200 - 256 + 1) % 16
    assert given[0, 0] == 0
    with pytest.raises(ValueError, match="needs 2 items, and was given 3"):
        f([1, 2, 3])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hls.Int(0), "bits must be from 1"),
        (lambda: hls.Fixed(8, 2.0), "must be an integer"),
        (lambda: hls.Fixed(8, 4, rounding="nearest"), "rounding must be one of"),
        (lambda: hls.UInt(8, overflow="wrap_sm"), "needs a signed type"),
        (lambda: hls.Int(8)(float("nan")), "cannot hold nan"),
        (lambda: hls.Array(int, 4), "need a type"),
        (lambda: hls.table(hls.Int(8), [1, 2]).__setitem__(0, 1), "constant"),
        (lambda: hls.function(pipeline=1), "give ii"),
        (lambda: hls.function(unrol={}), "no directive 'unrol'"),
        (lambda: hls.function(partition={"a": "cyclic"}), "must be hls.cyclic"),
        (lambda: hls.function(clock_mhz=0), "clock_mhz must be"),
    ],
)
def test_misuse(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
