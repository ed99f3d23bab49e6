"""DeviceArrays stay on the device, through copies, convolutions, assembly and kernels."""

from collections import deque

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tests.conformance.oracle import random_integers

INDICES = [
    np.s_[1:3], np.s_[-1], np.s_[..., 2], np.s_[:, ::-1], np.s_[::2, None, ..., 4:0:-3],
    np.s_[np.int64(1), :], np.s_[...], np.s_[3:99],
]  # fmt: skip


def resident(device, rng, shape, dtype):
    """Values of that dtype that only the device has."""
    values = random_integers(rng, shape, dtype)
    array = device.asarray(values)
    if values.itemsize > 1:
        add[1](array, 0)
    return array, values


@tm.jit
def add(x, amount):
    first = (0,) * len(x.shape)
    tl.store(x, first, tl.load(x, first, x.shape) + amount)


def made_there(device, make):
    with device.profile() as profile:
        result = make()
    assert isinstance(result, tm.DeviceArray)
    assert (profile.submissions, profile.bytes_from_device) == (1, 0)
    return result


def same(array, expected):
    np.testing.assert_array_equal(np.asarray(array), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32])
@pytest.mark.parametrize("shape", [(5, 7), (4, 32), (6, 19)])
def test_copies_are_made_on_the_device(device, rng, shape, dtype):
    array, values = resident(device, rng, shape, dtype)
    same(made_there(device, lambda: array.T), values.T)
    same(made_there(device, lambda: array.reshape(1, -1, 1)), values.reshape(1, -1, 1))
    for index in INDICES:
        same(made_there(device, lambda: array[index]), values[index])  # noqa: B023
    for other in "i1", "u1", "i2", "u2", "i4", "u4":
        same(made_there(device, lambda: array.astype(other)), values.astype(other))  # noqa: B023
    assert (len(array), array.nbytes) == (len(values), values.nbytes)


@pytest.mark.parametrize("config", [None, tm.Config(lanes=0)])
@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f4"])
def test_any_array_follows_numpy(rng, dtype, config):
    values = rng.integers(0, 3, (4, 3, 5)).astype(dtype)
    with tm.open("model", config=config) as device:
        array = device.asarray(values)
        for index in [*INDICES, np.s_[[0, 2]], values > 0, np.s_[2:2], np.s_[1, 2, 3], True]:
            same(array[index], values[index])
        same(array[device.asarray(np.int8([3, 0]))], values[[3, 0]])
        same(array.T.reshape((5, 12)).astype("f2"), values.T.reshape(5, 12).astype("f2"))
        same(array.astype("i2"), values.astype("i2"))
        same([np.asarray(row) for row in array], values)
        assert type(array[1, 2, 3]) is values.dtype.type


def test_a_copy_is_an_operand(device, rng):
    array, values = resident(device, rng, (9, 21), np.int8)
    wide = values.astype(np.int32)
    same(array[2:7] @ array.T, wide[2:7] @ wide.T)
    same(array[3] @ array.T, wide[3] @ wide.T)
    same(array @ array[3], wide @ wide[3])
    same((array @ array[3])[::-2], (wide @ wide[3])[::-2])


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda x: x[5], IndexError, "index 5 is out of bounds"),
        (lambda x: x[0, 0, 0], IndexError, "too many indices"),
        (lambda x: x[::0], ValueError, "cannot be zero"),
        (lambda x: x.reshape(4, 4), ValueError, "cannot reshape array of size 35"),
        (lambda x: x.astype("c8"), TypeError, "has dtype complex64"),
        (lambda x: len(x.device.asarray(1)), TypeError, "unsized"),
        (lambda x: add[1](x[1:], 0), ValueError, "the original would not change"),
        (lambda x: np.copyto(x, 0), TypeError, "cannot be changed"),
        (lambda x: np.clip(x, 0, 1, x), TypeError, "cannot be changed"),
    ],
)
def test_misuse(device, rng, misuse, error, message):
    with pytest.raises(error, match=message):
        misuse(resident(device, rng, (5, 7), np.int8)[0])


def test_a_transpose_is_made_once_until_the_array_changes(device, rng):
    array, values = resident(device, rng, (5, 7), np.int32)
    before = array.T
    assert array.T is before
    add[1](array, 1)
    same(before, values.T)
    same(array.T, values.T + 1)


def test_a_kernel_takes_a_dense_array(device, rng):
    array, values = resident(device, rng, (5, 7), np.int16)
    add[1](dense := array.astype(np.int32), 3)
    same(dense, values.astype(np.int32) + 3)


def test_numpy_functions_still_give_numpy_arrays(device, rng):
    array, values = resident(device, rng, (5, 7), np.int8)
    for result in np.reshape(array, -1), np.transpose(array), np.split(array, 5)[0]:
        assert type(result) is np.ndarray and result.flags.writeable
    with device.profile() as profile:
        assert np.shape(array) == values.shape
    assert profile.bytes_from_device == 0


@pytest.mark.parametrize("power", [0, 1, 2, 3, 6])
def test_a_matrix_power_runs_on_the_device(device, power):
    values = np.full((4, 4), 100, np.int8)
    with device.profile() as profile:
        found = np.linalg.matrix_power(device.asarray(values), power)
    np.testing.assert_array_equal(found, np.linalg.matrix_power(values.astype(np.int64), power))
    assert bool(profile.macs) == (power > 1)


@pytest.mark.parametrize("function", [np.outer, np.kron, np.convolve, np.correlate, np.cov])
def test_a_product_on_the_host_says_so(device, function):
    values = np.float32([1, 2, 4])
    with pytest.warns(UserWarning, match="multiplies a copy on the host"):
        same(function(device.asarray(values), values), function(values, values))


@pytest.mark.parametrize("function", [np.dot, np.tensordot, np.linalg.tensordot, np.inner])
def test_packed_weights_are_not_multiplied_on_the_host(device, function):
    weights = tm.quantize(np.eye(4), bits=8)
    for operand in weights, device.asarray(weights):
        with pytest.raises(TypeError, match="on the host"):
            function(np.eye(4), operand)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8])
def test_a_warm_convolution_is_one_submission_and_no_copy(device, rng, dtype):
    images = rng.integers(0, 100, (2, 1, 9, 11, 3)).astype(dtype)
    weights = random_integers(rng, (3, 3, 3, 5))
    w, first, second = map(device.asarray, (weights, *images))
    tm.conv2d(first, w, bias=7, padding=1)
    with device.profile() as profile:
        result = tm.conv2d(second, w, bias=7, padding=1)
    assert (profile.submissions, profile.bytes_to_device, profile.bytes_from_device) == (1, 64, 0)
    same(result, tm.conv2d(images[1], weights, bias=7, padding=1, device=device))


COPY = """
.buffer x, y
load slot=x target=parameter local=0 length=35 signal=store
configure wait=load
vector columns=35 first=0 slot=y
"""


def test_assembly_takes_device_arrays(device, rng):
    x, values = resident(device, rng, (5, 7), np.int8)
    y = device.asarray(np.ones((6, 6), np.int8))
    with device.profile() as profile:
        device.execute(COPY, x=x, y=y)
    assert profile.bytes_from_device == 0
    same(y, np.append(values, np.int8(1)).reshape(6, 6))


def test_assembly_that_faults_leaves_a_device_array_as_it_was(device, rng):
    x, y = (resident(device, rng, (5, 7), np.int8) for _ in range(2))
    with pytest.raises(tm.DeviceFault):
        device.execute(COPY + "load slot=x target=parameter local=0x7ffff length=8", x=x[0], y=y[0])
    same(*y)


@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_wide_padding_takes_no_memory(device, dtype):
    x, w = np.ones((1, 4, 4, 1), dtype), np.ones((1, 1, 1, 1), dtype)
    y = tm.conv2d(x, w, padding=100_000, stride=100_000, device=device)
    assert y[0, :, :, 0].tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 0]]


def test_another_contexts_array_is_not_written(device, rng):
    with device.context("16KiB") as other:
        x, y = device.asarray(np.ones(35, np.int8)), other.asarray(np.full(35, -1, np.int8))
        with pytest.raises(ValueError, match="y belongs to another device or context"):
            device.execute(COPY, x=x, y=y)
        device.execute(COPY, x=y, y=x)
    same(x, np.full(35, -1, np.int8))


@pytest.mark.parametrize("values", [np.ones((2, 2), bool), np.eye(2, dtype=np.uint64) * 3**6])
@pytest.mark.parametrize("power", [3, 65])
def test_a_matrix_power_keeps_bool_and_uint64(device, values, power):
    same(
        np.linalg.matrix_power(device.asarray(values), power), np.linalg.matrix_power(values, power)
    )


def test_numpy_takes_any_sequence_of_arrays_and_may_use_its_copy_as_scratch(device, rng):
    array, values = resident(device, rng, (5, 7), np.int8)
    same(np.stack(deque([array, array])), np.stack([values, values]))
    assert np.median(array, overwrite_input=True) == np.median(values)
    same(array, values)


def test_a_copy_with_no_room_waits_on_the_host(rng):
    with tm.open("model?memory=16KiB") as device:
        array, values = resident(device, rng, (100, 96), np.int8)
        for copy, expected in (array.T, values.T), (array[1:], values[1:]):
            same(copy, expected)


def test_results_that_could_leave_do_not_keep_a_convolution_off_its_slots(rng):
    with tm.open("model?memory=32KiB") as device:
        x, w = (device.asarray(random_integers(rng, s)) for s in [(1, 8, 8, 3), (3, 3, 3, 8)])
        row = device.asarray(np.ones((1, 16), np.int8))
        results = [np.ones((16, 1), np.int8) @ row for _ in range(40)]
        tm.conv2d(x, w)
        del results
        with device.profile() as profile:
            tm.conv2d(x, w)
    assert (profile.bytes_to_device, profile.bytes_from_device) == (64, 0)
