"""Exact arithmetic, to judge the device's results by."""

from fractions import Fraction

import ml_dtypes
import numpy as np

#: Every finite float64 is a whole number of these.
UNIT = 2**1074


def random_integers(rng, shape, dtype=np.int8):
    """Values from the whole range of an integer dtype, or bools."""
    if np.dtype(dtype) == bool:
        return rng.integers(0, 2, shape).astype(bool)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def assert_exact(result, a, b, dtype=np.int32, bias=0):
    """`result` is NumPy's product of the operands cast to int64, and has this dtype."""
    expected = np.matmul(np.asarray(a).astype(np.int64), np.asarray(b).astype(np.int64)) + bias
    assert result.dtype == dtype
    assert result.shape == expected.shape
    np.testing.assert_array_equal(np.asarray(result), expected)


def whole(values):
    """Finite floats as Python integers, in units of 1 / UNIT."""
    values = np.asarray(values).astype(np.float64)
    numbers = [int(Fraction(value) * UNIT) for value in values.ravel().tolist()]
    return np.array(numbers, object).reshape(values.shape)


def assert_within_bound(result, a, b, eps=None, bias=0):
    """Each element is within 4 x eps x (|a| @ |b| + |bias|) of the true value.

    Underflow may add the dtype's smallest step. An infinity must be a true overflow.
    """
    result = np.asarray(result)
    limits = ml_dtypes.finfo(result.dtype)
    eps = Fraction(float(eps or limits.eps))
    a, b, bias = whole(a), whole(b), whole(bias) * UNIT
    true = np.array(np.matmul(a, b) + bias, object)
    size = np.array(np.matmul(abs(a), abs(b)) + abs(bias), object)
    assert result.shape == true.shape
    step, largest = (int(whole(x)) * UNIT for x in (limits.smallest_subnormal, limits.max))
    for index in np.ndindex(result.shape):
        value = float(result[index])
        if np.isinf(value):
            assert (true[index] if value > 0 else -true[index]) > largest, f"{value} at {index}"
        else:
            error = abs(int(Fraction(value) * UNIT) * UNIT - true[index])
            assert error <= 4 * eps * size[index] + step, (
                f"{value} at {index} is off by {float(error / (eps * size[index] or 1)):.3g} eps"
            )
