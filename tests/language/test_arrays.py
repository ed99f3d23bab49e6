"""Edges, views, aliases, device arrays, and arrays that do not fit the device."""

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tests.language.kernels import add, anything, matmul, matmul_grid, product, whole


@pytest.mark.parametrize("start", [(0, 0), (-2, 3), (4, -1), (9, 0), (-20, -20)])
def test_what_is_outside_is_a_number_like_any_other(start, rng, both_ways):
    @tm.jit
    def kernel(a, b, sums, products):
        x, y = tl.load(a, start, (6, 6)), tl.load(b, (0, 0), (6, 6), other=9)
        tl.store(sums, (0, 0), x + y + 1)
        tl.store(products, (0, 0), tl.dot(x + 0, y, a_zero=3, b_zero=5))

    a, b = anything(rng, (5, 7)), anything(rng, (4, 5), np.uint8)
    sums, products = np.empty((2, 6, 6), np.int32)
    kernel[1](a, b, sums, products)
    x = np.pad(a.astype(int), 20)[20 + start[0] :, 20 + start[1] :][:6, :6]
    y = np.pad(b.astype(int), ((0, 2), (0, 1)), constant_values=9)
    assert np.array_equal(sums, x + y + 1)
    assert np.array_equal(products, (x - 3) @ (y - 5))


def test_leading_axes_are_masked_too(rng, both_ways):
    @tm.jit
    def kernel(x, out):
        item = tl.program_id(0)
        tl.store(out, (item, 1, 0, 0), tl.load(x, (item - 1, 0, 0), (9, 9)))

    x, out = anything(rng, (2, 3, 4)), np.full((4, 2, 3, 4), 7, np.int8)
    kernel[5](x, out)
    assert np.array_equal(out[:, 1], np.pad(x, ((1, 1), (0, 0), (0, 0))))
    assert (out[:, 0] == 7).all()


def test_an_output_that_is_a_view_changes_only_where_it_is_stored_to(both_ways):
    memory = np.full(60, -1, ">i4")
    add[2](np.arange(40, dtype=">i2")[::2], memory[::-3], 100)
    expected = np.full(60, -1)
    expected[::-3][:16] = np.arange(100, 132, 2)
    assert np.array_equal(memory, expected)


def test_bool_arrays(rng, both_ways):
    x, mask, out = anything(rng, 50), rng.random(50) < 0.5, np.empty(50, bool)
    whole[1](lambda x, mask: (x > 0) & mask, out, x, mask)
    assert np.array_equal(out, (x > 0) & mask)


def test_a_load_sees_the_stores_before_it_and_no_others(both_ways):
    @tm.jit
    def kernel(x, same):
        at = tl.program_id(0)
        old = tl.load(x, at + 1, 1)
        tl.store(same, at + 1, tl.load(x, at, 1) * 2)
        tl.store(x, at + 1, tl.load(x, at + 1, 1) + old)

    x = np.ones(6, np.int32)
    kernel[5](x, x[:])
    assert x.tolist() == [1, 3, 7, 15, 31, 63]


def test_an_input_that_overlaps_the_output_is_read_as_it_was(both_ways):
    x = np.arange(30, dtype=np.int8)
    add[4](x[:-1], x[1:], 0)
    assert x.tolist() == [0, *range(29)]


def test_outputs_that_cannot_be_written(both_ways):
    @tm.jit
    def kernel(first, second):
        tl.store(first, 0, tl.full(4, 1))
        tl.store(second, 0, tl.full(4, 2))

    class Copies:
        ndim = 1

        def __array__(self, dtype=None, copy=None):
            return np.zeros(4, np.int32)

    x = np.zeros(6, np.int32)
    with pytest.raises(ValueError, match="both first and second, which overlap"):
        kernel[1](x[:4], x[2:])
    for other in np.broadcast_to(np.int32(0), 4), Copies():
        with pytest.raises(ValueError, match="stores to second, which is read-only"):
            kernel[1](x, other)
    assert not x.any()
    kernel[1](x[::2], x[1::2])
    assert x.tolist() == [1, 2] * 3


def test_an_error_in_a_later_program_changes_nothing(both_ways):
    @tm.jit
    def kernel(out):
        tl.store(out, 0, tl.full(1, 1 // (1 - tl.program_id(0))))

    with pytest.raises(ZeroDivisionError):
        kernel[2](out := np.zeros(1, np.int32))
    assert not out.any()


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_a_device_array_changes_and_later_products_see_that(dtype, device, both_ways):
    values, ones = np.arange(20, dtype=dtype), np.ones(20, np.int16)
    x = device.asarray(values)
    assert np.asarray(x @ ones) == 190  # That leaves its slices on the device.
    before = np.asarray(x)
    add[1](x, x, 5)
    add[1](x, x, 5)
    assert np.array_equal(np.asarray(x), values + 10 * (values < 8))
    assert np.asarray(x @ ones) == 270
    assert np.array_equal(before, np.arange(20)) and np.array_equal(values, before)


def test_a_product_that_is_a_vector_can_be_an_argument(device, rng, both_ways):
    a, v = anything(rng, (11, 5)), anything(rng, 5)
    y = device.asarray(a) @ v
    add[2](y, y, 1)
    assert np.array_equal(np.asarray(y), product(a, v) + 1)


def test_device_arrays_stay_on_the_device(device, monkeypatch):
    x = device.asarray(np.zeros(4000, np.int32))
    add[4](x, x, 1, 1000)
    monkeypatch.setattr("tilemac.runtime.residency.Matrix.upload", None)
    monkeypatch.setattr("tilemac.runtime.residency.Matrix.read", None)
    add[4](x, x, 1, 1000)
    monkeypatch.undo()
    assert (np.asarray(x) == 2).all()


def test_an_array_of_another_device_is_refused(device):
    with tm.open("model") as other, pytest.raises(ValueError, match="x belongs to another device"):
        add[1](other.asarray(np.zeros(3, np.int8)), np.zeros(3, np.int8), 1, device=device)


@pytest.fixture
def small(device):
    with device.context("32KiB") as context:
        yield context


def test_arrays_larger_than_the_memory_are_streamed(small, rng):
    a, b = anything(rng, (150, 100)), anything(rng, (100, 170))
    free = small.info()["free_bytes"]
    c = np.empty((150, 170), np.int32)
    matmul[matmul_grid](a, b, c, 32, 48, 64, device=small)
    assert np.array_equal(c, product(a, b))
    assert small.info()["free_bytes"] == free

    # One stays in the device's memory, and one can only belong to it.
    pinned, c = small.asarray(a), small.asarray(np.full((150, 170), 3, np.int32))
    matmul[2, 4](pinned, b, c, 32, 48, 64)
    assert np.array_equal(np.asarray(c), np.vstack([product(a[:64], b), np.full((86, 170), 3)]))


def test_streamed_programs_see_what_earlier_ones_stored(small):
    @tm.jit
    def running_total(x):
        row = tl.program_id(0)
        tl.store(x, (row, 0), tl.load(x, (row, 0), 500) + tl.load(x, (row - 1, 0), 500))

    x = np.ones((40, 600), np.int32)
    running_total[40](x, device=small)
    assert (np.arange(1, 41) == x[:, :500].T).all() and (x[:, 500:] == 1).all()


def test_one_program_that_does_not_fit_the_memory(small):
    a, c = np.ones((16, 3000), np.int8), np.zeros((16, 16), np.int32)
    with pytest.raises(tm.OutOfDeviceMemory, match="give each program less"):
        matmul[1, 1](a, a.T, c, 16, 16, 1024, device=small)
    assert not c.any()
