"""tm.conv2d equals a direct sum over the taps."""

import numpy as np
import pytest

import tilemac as tm
from tests.compiler.graph.oracle import convolve
from tilemac.compiler.tile.windows import Window

from .oracle import random_integers

NONE = (0, 0), (0, 0)


def direct(x, w, padding=NONE, stride=(1, 1), dilation=(1, 1), groups=1, dtype=np.int64):
    window = Window(w.shape[:2], stride, dilation)
    return convolve(np.asarray(x, dtype), np.asarray(w, dtype), window, padding, groups)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "options"),
    [
        ((1, 9, 8, 3), (3, 3, 3, 5), {"padding": ((1, 1), (1, 1))}),
        ((2, 9, 8, 5), (2, 3, 5, 18), {"padding": ((0, 3), (2, 1)), "stride": (2, 3)}),
        ((1, 9, 11, 4), (3, 2, 4, 3), {"dilation": (2, 5)}),
        ((1, 7, 7, 20), (1, 1, 20, 6), {"padding": ((1, 1), (3, 0)), "stride": (2, 2)}),
        ((1, 5, 6, 12), (3, 3, 4, 6), {"groups": 3}),
        ((1, 5, 6, 19), (3, 3, 1, 19), {"groups": 19, "padding": ((1, 1), (1, 1))}),
        ((1, 5, 6, 3), (2, 2, 1, 6), {"groups": 3}),
        ((1, 1, 1, 2), (1, 1, 2, 2), {"padding": ((9, 9), (0, 0))}),
    ],
)
def test_geometry(shared_device, rng, x_shape, w_shape, options):
    x, w = random_integers(rng, x_shape, np.uint8), random_integers(rng, w_shape, np.int8)
    bias = rng.integers(-(10**6), 10**6, w_shape[3])
    with shared_device.profile() as profile:
        y = tm.conv2d(x, w, bias=bias, device=shared_device, **options)
    np.testing.assert_array_equal(y, direct(x, w, **options) + bias)
    assert (y.dtype, profile.passes, profile.macs) == (np.int32, 1, y[..., 0].size * w.size)
    assert profile.bytes_written == y.nbytes


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [("i1", "u1", "i4"), ("u1", "u1", "i4"), ("?", "i1", "i4"), (">i2", "i1", "i8")],
)
def test_integer_dtypes(shared_device, rng, left, right, result):
    x = random_integers(rng, (1, 4, 10, 4), np.dtype(left).newbyteorder("=")).astype(left)[
        :, :, ::2
    ]
    w = random_integers(rng, (3, 3, 2, 4), np.dtype(right))
    y = tm.conv2d(x, w, bias=7, padding=1, groups=2, device=shared_device)
    expected = direct(x, w, ((1, 1), (1, 1)), groups=2) + 7
    np.testing.assert_array_equal(y, expected.astype(result), strict=True)


@pytest.mark.parametrize("groups", [1, 2])
def test_floats_keep_the_bound_of_a_product(shared_device, rng, groups):
    x, w = rng.normal(size=(1, 5, 4, 2)).astype("f4"), rng.normal(size=(3, 2, 2 // groups, 2))
    w, bias = w.astype("f4"), np.float32([0.5, -2])
    options = {"padding": ((1, 0), (0, 1)), "stride": (2, 1), "dilation": (1, 2), "groups": groups}
    y = tm.conv2d(x, w, bias=bias, device=shared_device, **options)
    size = direct(abs(x), abs(w), dtype="f8", **options) + abs(bias)
    assert y.dtype == np.float32
    assert (abs(y - direct(x, w, dtype="f8", **options) - bias) <= 4 * 2.0**-23 * size).all()


def test_an_image_beyond_the_memory_goes_in_parts(cramped, rng):
    x, w = (
        random_integers(rng, (2, 21, 18, 3), np.int8),
        random_integers(rng, (3, 3, 3, 4), np.int8),
    )
    options = {"padding": ((2, 1), (1, 3)), "stride": (1, 1)}
    y = tm.conv2d(x, w, device=cramped, **options)
    np.testing.assert_array_equal(y, direct(x, w, **options))
