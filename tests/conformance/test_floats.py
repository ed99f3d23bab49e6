"""Floats keep their bound, judged by exact arithmetic."""

import ml_dtypes
import numpy as np
import pytest

from .oracle import assert_within_bound, random_integers

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
every_float = pytest.mark.parametrize("dtype", FLOATS, ids=lambda dtype: dtype.__name__)


def zero_lines(a, b, limits):
    a[1], b[:, 2], a[:, 5] = 0, 0, 0


def outliers(a, b, limits):
    big = float(limits.max) ** 0.4
    a[0, 3], b[7, 1] = big, -big


def outliers_that_meet_zeros(a, b, limits):
    """The largest values add nothing, so the bound rests on the smallest alone."""
    big = float(limits.max) ** 0.9
    a[:, 0], b[0], a[:, 1], b[1] = big, 0, 0, big


def subnormal_operands(a, b, limits):
    a *= 40 * float(limits.smallest_subnormal)
    b *= float(limits.max) / 8


def subnormal_results(a, b, limits):
    a *= float(limits.smallest_normal)
    b /= 64


def near_overflow(a, b, limits):
    a[...] = np.clip(a, -1, 1) * float(limits.max)
    b /= 32


def overflow_that_cancels(a, b, limits):
    a[:, :2], b[0], b[1] = float(limits.max), 4, -4


def cancellation(a, b, limits):
    a[:, 10:], b[10:] = -a[:, :10], b[:10]


def triangles(a, b, limits):
    a[...], b[...] = np.triu(a, 8), np.triu(b, -8)


def positive(a, b, limits):
    """No error cancels another."""
    a[...], b[...] = abs(a), abs(b)


HARD_CASES = [
    zero_lines,
    outliers,
    outliers_that_meet_zeros,
    subnormal_operands,
    subnormal_results,
    near_overflow,
    overflow_that_cancels,
    cancellation,
    triangles,
    positive,
]


@every_float
@pytest.mark.parametrize("spoil", HARD_CASES)
def test_the_bound_holds(device, rng, dtype, spoil):
    a, b = rng.normal(size=(4, 20)), rng.normal(size=(20, 5))
    spoil(a, b, ml_dtypes.finfo(dtype))
    a, b = a.astype(dtype), b.astype(dtype)
    result = device.matmul(a, b)
    assert result.dtype == dtype
    assert_within_bound(result, a, b)


@every_float
def test_the_largest_float_stays_finite_and_overflow_is_infinite(device, dtype):
    largest = ml_dtypes.finfo(dtype).max
    result = device.matmul(np.array([[largest]], dtype), np.array([[1, -1, 2, -2]], dtype))
    assert result.tolist() == [[largest, -largest, np.inf, -np.inf]]


@every_float
@pytest.mark.parametrize("precision", [None, "int8"])
def test_nan_and_infinity_land_where_numpy_puts_them(device, rng, dtype, precision):
    values = [0, 1, -1, np.inf, -np.inf, np.nan]
    odds = [0.1, 0.37, 0.37, 0.07, 0.07, 0.02]
    a, b = rng.choice(values, (2, 12, 4), p=odds), rng.choice(values, (2, 4, 12), p=odds)
    with np.errstate(invalid="ignore"):
        expected = (a[..., None] * b[:, None]).sum(axis=2)
    assert all(kind(expected).any() for kind in (np.isnan, np.isposinf, np.isneginf, np.isfinite))
    result = device.matmul(a.astype(dtype), b.astype(dtype), precision=precision)
    np.testing.assert_array_equal(result.astype(np.float64), expected)


@pytest.mark.parametrize(
    ("dtype", "precision", "passes"),
    [
        (np.float16, None, 4),
        (ml_dtypes.bfloat16, None, 3),
        (np.float32, None, 10),
        (np.float64, "float32", 10),
        (np.float64, None, 36),
    ],
)
def test_ordinary_data_take_few_passes(device, rng, dtype, precision, passes):
    a, b = rng.normal(size=(4, 96)).astype(dtype), rng.normal(size=(96, 6)).astype(dtype)
    with device.profile() as profile:
        result = device.matmul(a, b, precision=precision)
    assert result.dtype == dtype
    assert_within_bound(result, a, b, precision and np.finfo(precision).eps)
    assert 1 < profile.passes <= passes
    assert profile.macs == profile.passes * 4 * 96 * 6


def test_small_whole_numbers_take_one_pass_and_zeros_none(device, rng):
    a = rng.integers(-127, 128, (5, 30)).astype(np.float64)
    for b, passes in (a.T, 1), (np.zeros((30, 2)), 0):
        with device.profile() as profile:
            np.testing.assert_array_equal(device.matmul(a, b), a @ b)
        assert profile.passes == passes


@pytest.mark.parametrize("size", [1, 1e-160, 1e150])
def test_int8_precision_is_one_pass_with_a_scale_for_each_line(device, rng, size):
    a_steps, b_steps = rng.integers(-127, 128, (6, 30)), rng.integers(-127, 128, (30, 5))
    a_steps[:, 0], b_steps[1], a_steps[2] = 127, -127, 0
    a_scale, b_scale = size * rng.uniform(1, 99, (6, 1)), rng.uniform(0.01, 1, 5)
    # Noise of under half a step, which leaves the largest magnitudes as they are, rounds away.
    noise = rng.uniform(-0.4, 0.4, a_steps.shape) * (abs(a_steps) < 127) * (a_steps != 0)
    with device.profile() as profile:
        result = device.matmul((a_steps + noise) * a_scale, b_steps * b_scale, precision="int8")
    assert profile.passes == 1
    np.testing.assert_allclose(result, a_steps @ b_steps * a_scale * b_scale, rtol=1e-14)


@pytest.mark.parametrize(
    ("left", "right"), [("i1", "f2"), ("f4", "i4"), ("?", ">f4"), ("f2", "f8"), ("f4", "u1")]
)
def test_mixed_dtypes_promote_as_in_numpy(device, rng, left, right):
    a, b = rng.uniform(0, 9, (3, 10)).astype(left), rng.uniform(0, 9, (10, 4)).astype(right)
    for result in device.matmul(a, b), device.asarray(a) @ device.asarray(b):
        assert result.dtype == (a @ b).dtype
        assert_within_bound(result, a, b)


@every_float
def test_bias_and_batches(device, rng, dtype):
    a, b, bias = (rng.normal(size=shape).astype(dtype) for shape in [(2, 1, 3, 9), (3, 9, 4), 4])
    assert_within_bound(device.matmul(a, b, bias=bias), a, b, bias=bias)


def test_streamed(cramped, rng):
    a, b = rng.normal(size=(12, 90)).astype(np.float32), random_integers(rng, (90, 24)) / 7
    weights = cramped.asarray(b.astype(np.float32))
    for rows in a, a[:1]:
        assert_within_bound(rows @ weights, rows, np.asarray(weights))
