"""Wider integers equal NumPy's int64 product, in no more passes than their values need."""

import numpy as np
import pytest

from .oracle import assert_exact, random_integers


@pytest.mark.parametrize(
    ("left", "right", "passes"),
    [
        ("i2", "i2", 4),
        ("u2", "i1", 2),
        (">i4", "u1", 4),
        ("?", "u4", 4),
        ("i4", "i4", 16),
        ("i8", "i8", 36),
        ("u8", "i8", 36),
    ],
)
def test_whole_ranges(device, rng, left, right, passes):
    a, b = (
        random_integers(rng, shape, np.dtype(dtype).newbyteorder("=")).astype(dtype)
        for shape, dtype in [((2, 3, 18), left), ((2, 18, 5), right)]
    )
    with device.profile() as profile:
        assert_exact(device.matmul(a, b), a, b, np.int64)
    assert profile.passes == passes


@pytest.mark.parametrize(
    ("values", "slices"),
    [
        ([0, 0], 0),
        ([0, 255], 1),
        ([-128, 127], 1),
        ([-1, 128], 2),
        ([-129, 0], 2),
        ([-32768, 32767], 2),
        ([1 << 40, 3 << 40], 1),
        ([1, 1 << 56], 2),
        ([-(2**63), 2**63 - 1], 8),
    ],
    ids=str,
)
def test_only_the_slices_that_the_values_need(device, values, slices):
    b = np.array([[3, -128], [-7, 127]], np.int8)
    with device.profile() as profile:
        assert_exact(device.matmul([values], b), [values], b, np.int64)
    assert profile.passes == slices


def test_out_may_be_an_operand(device, rng):
    a = random_integers(rng, (9, 9), np.int16).astype(np.int64)
    before = a.copy()
    device.matmul(a, a, out=a)
    assert_exact(a, before, before, np.int64)


def test_streamed(cramped, rng):
    a, b = random_integers(rng, (30, 70), np.int16), random_integers(rng, (70, 20), np.int16)
    assert_exact(a @ cramped.asarray(b), a, b, np.int64)
