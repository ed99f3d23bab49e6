import dataclasses
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import tilemac as tm
from tests.formats.conftest import SMALL
from tilemac.runtime.numerics.packing import bfloat16_bits

BF16 = ml_dtypes.bfloat16
INF, NAN, TINY = np.inf, np.nan, 2.0**-126
STEP = SMALL.rows // 2


def bits(values):
    return np.asarray(values, np.float32).view(np.uint32)


def multiply(device, a, b, **options):
    return device.matmul(a, b, precision="bf16", **options)


def exponent(x):
    return math.frexp(x)[1] - 1


def to_float32(exact):
    if abs(exact) < TINY:
        return 0.0
    last_place = Fraction(2) ** (exponent(exact) - 23)
    nearest = float(round(exact / last_place) * last_place)
    return nearest if abs(nearest) < 2.0**128 else math.copysign(INF, nearest)


def literal(row, column, step):
    """One element of finite operands, by the words of docs/formats.md, in exact fractions."""
    pairs, total = list(zip(row.tolist(), column.tolist(), strict=True)), 0.0
    for start in range(0, len(pairs), step):
        if terms := [(a, w) for a, w in pairs[start : start + step] if min(abs(a), abs(w)) >= TINY]:
            unit = Fraction(2) ** (max(exponent(a) + exponent(w) for a, w in terms) - 24)
            dot = to_float32(unit * sum(int(Fraction(a) * Fraction(w) / unit) for a, w in terms))
            finite = math.isfinite(total + dot)
            total = to_float32(Fraction(total) + Fraction(dot)) if finite else total + dot
    return total


def floats(rng, shape, middle, spread, fraction_bits):
    """With few bits of fraction, sums often tie and cancel."""
    fractions = 1 + rng.integers(0, 2**fraction_bits, shape) / 2**fraction_bits
    signs = rng.choice([-1, 0, 1], shape, p=[0.45, 0.1, 0.45])
    powers = rng.integers(middle - spread, middle + spread + 1, shape)
    return np.ldexp(signs * fractions, powers).astype(BF16).astype(np.float64)


FAMILIES = pytest.mark.parametrize(
    "family",
    [(0, 0, 1), (0, 3, 7), (0, 9, 0), (0, 9, 7), (0, 30, 3), (-63, 3, 7), (62, 1, 7), (-3, 130, 7)],
    ids=str,
)


@FAMILIES
def test_the_model_does_what_the_docs_say(model, rng, family):
    a, b = floats(rng, (8, 18), *family), floats(rng, (18, 8), *family)
    expected = [[literal(row, column, STEP) for column in b.T] for row in a]
    np.testing.assert_array_equal(multiply(model, a, b), np.float32(expected))


@FAMILIES
def test_the_rtl_has_the_bits_of_the_model(sim, model, rng, family):
    for m, n, k in (60, 30, 2 * STEP), (1, 7, 41), (9, 4, 3), (8, 5, 19):
        a, b = floats(rng, (m, k), *family), floats(rng, (k, n), *family)
        np.testing.assert_array_equal(bits(multiply(sim, a, b)), bits(multiply(model, a, b)))


def steps(*terms):
    """A row with each of these values, or lists of values, in a step of its own."""
    return np.concatenate([np.pad(np.ravel(t), (0, STEP - np.size(t))) for t in terms])


@pytest.mark.parametrize(
    ("row", "weight", "expected"),
    [
        (steps([1, 2**-24]), 1, 1),
        (steps([1, 2**-24, 2**-23]), 1, 1 + 2**-22),
        (steps([1, -1, 2**-24]), 1, 2**-24),
        (steps([1, -1, -(2**-25)]), 1, 0),
        (steps(1, 2**-24), 1, 1),
        (steps(1, [2**-24, 2**-47]), 1, 1 + 2**-23),
        (steps(1, [-(2**-25), -(2**-48)]), 1, 1 - 2**-24),
        (steps([2, -(2**-23)], 2**-24), 1, 2),
        (steps(-0.0), 1, 0),
        (steps(-3, 3), 1, 0),
        (steps(TINY / 2), 2.0**100, 0),
        (steps(-TINY), 0.5, 0),
        (steps([TINY, TINY]), 0.5, TINY),
        (steps(TINY, -1.5 * TINY), 1, 0),
        (steps(2.0**127), -2, -INF),
        (steps(2.0**127, 2.0**127), 1, INF),
        (steps([2.0**127, -(2.0**126)]), 2, 2.0**127),
        (steps([2.0**127, -(2.0**102)]), 2, INF),
        (steps([INF, 1]), -1, -INF),
        (steps(-INF, 5), 1, -INF),
        (steps([INF, -INF]), 1, NAN),
        (steps(INF, -INF), 1, NAN),
        (steps(INF), 0, NAN),
        (steps(INF), TINY / 2, NAN),
        (steps(-NAN, 1), 1, NAN),
        (np.ones(1), NAN, NAN),
    ],
)
def test_edges(device, row, weight, expected):
    product = multiply(device, row, np.full(len(row), weight))
    assert hex(bits(product)) == hex(0x7FC00000 if np.isnan(expected) else bits(expected))


def test_a_nan_beyond_the_depth_does_not_leak(device):
    multiply(device, np.full((60, 16), NAN), np.full((16, 30), NAN))
    for k in range(1, 2 * STEP):
        assert (multiply(device, np.ones((5, k)), np.ones((k, 4))) == k).all()


def test_the_error_is_that_of_a_float32_sum(model, rng):
    a, b = floats(rng, (20, 300), 0, 6, 7), floats(rng, (300, 20), 0, 6, 7)
    bound = (STEP + 300 / STEP) * 2.0**-24 * (np.abs(a) @ np.abs(b))
    assert (np.abs(multiply(model, a, b) - a @ b) <= bound).all()


def test_the_bits_do_not_depend_on_tiling_batching_or_memory(model, cramped, rng):
    a, b = floats(rng, (2, 13, 301), 0, 6, 7), floats(rng, (2, 301, 7), 0, 6, 7)
    expected = bits(multiply(model, a, b))
    roomy = dataclasses.replace(SMALL, cols=16, bus_bits=128, activation_kib=64, weight_kib=64)
    with tm.open("model", config=roomy) as other:
        np.testing.assert_array_equal(bits(multiply(other, a, b)), expected)
    np.testing.assert_array_equal(bits(multiply(cramped, a, b)), expected)
    assert bits(multiply(model, a[1, 12], b[1, :, 6])) == expected[1, 12, 6]


@pytest.mark.parametrize("m", [1, 3])
def test_a_stack_of_small_products_has_the_bits_of_each(device, model, rng, m):
    a, b = floats(rng, (24, m, 5), 0, 6, 7), floats(rng, (24, 5, 4), 0, 6, 7)
    each = [multiply(model, *pair) for pair in zip(a, b, strict=True)]
    np.testing.assert_array_equal(bits(multiply(device, a, b)), bits(each))


def test_a_depth_that_cannot_stay_whole_is_refused(cramped):
    with pytest.raises(tm.OutOfDeviceMemory, match="a row and a column of bfloat16"):
        multiply(cramped, np.ones(5000), np.ones(5000))


def test_operands_are_rounded_as_ml_dtypes_does(rng):
    highs = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16
    values = (highs | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view(np.float32)
    with np.errstate(invalid="ignore"):
        expected = np.where(np.isnan(values), 0x7FC0, values.astype(BF16).view(np.uint16))
    np.testing.assert_array_equal(bfloat16_bits(values), expected)


@pytest.mark.parametrize("dtype", [BF16, np.float16, ">f4", np.float64, np.int16])
def test_any_float_pair_gives_float32(model, dtype):
    a, b = np.arange(6).reshape(2, 3).astype(dtype), np.arange(12).reshape(4, 3).astype(BF16).T
    product = model.matmul(a, model.asarray(b), precision="bf16", bias=[0.5, 0, 0, 0])
    assert product.dtype == np.float32
    np.testing.assert_array_equal(product, np.float32(a) @ np.float32(b) + [0.5, 0, 0, 0])


def test_integers_stay_exact_and_an_empty_depth_is_zero(model):
    assert multiply(model, [257], [257]) == 257 * 257
    assert bits(multiply(model, np.ones(0), np.ones(0))) == 0


def test_a_plain_device_says_what_it_lacks():
    with pytest.raises(ValueError, match=r"without bf16.*Config\(bf16=True\)"):
        tm.matmul([1.0], [1.0], precision="bf16", device="model")
