"""What crosses the link, and what stays on the device."""

import gc
import tracemalloc

import numpy as np
import pytest

import tilemac as tm
from tests.conformance.oracle import assert_exact, assert_within_bound, random_integers
from tilemac.runtime.matmul import jobs
from tilemac.runtime.residency import Matrix
from tilemac.tools.recording import Recorder


def steps(recorder, kind):
    return [step for step in recorder.recording.steps if step["kind"] == kind]


@pytest.fixture
def recorder():
    recorder = Recorder("model?memory=64KiB", None)
    with recorder.device:
        yield recorder


@pytest.mark.parametrize("bias", [None, np.arange(21)])
def test_an_int8_product_that_fits_is_one_submission(recorder, rng, bias):
    a, b = random_integers(rng, (3, 30, 50)), random_integers(rng, (3, 50, 21))
    recorder.device.matmul(a, b, bias=bias)
    assert len(steps(recorder, "submit")) == len(steps(recorder, "read")) == 1


def test_slices_are_stacked_and_read_back_together(recorder, rng):
    a, b = rng.normal(size=(2, 8, 8)).astype(np.float32)
    with recorder.device.profile() as profile:
        recorder.device.matmul(a, b)
    assert len(steps(recorder, "submit")) < profile.passes / 2
    assert len(steps(recorder, "read")) == 1


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.float32])
def test_a_device_array_crosses_the_link_once(recorder, rng, dtype):
    x, weights = (rng.uniform(-100, 100, shape).astype(dtype) for shape in [(1, 96), (96, 96)])
    w = recorder.device.asarray(weights)
    first = np.asarray(x @ w)
    recorder.restart()
    np.testing.assert_array_equal(x @ w, first)
    assert len(recorder.recording.data) < weights.size


def test_float_slices_give_way_and_come_back(recorder, rng):
    device = recorder.device
    x, weights = (rng.normal(size=shape).astype(np.float32) for shape in [(1, 96), (96, 96)])
    w = device.asarray(weights)
    assert_within_bound(x @ w, x, weights)
    assert device.info()["free_bytes"] < 40_000
    hog = device.asarray(np.zeros(50_000, np.int8))
    assert_within_bound(x @ w, x, weights)
    del hog
    assert_within_bound(x @ w, x, weights)


def test_results_move_to_the_host_when_memory_is_short(recorder, rng):
    operands = random_integers(rng, (12, 48, 48))
    w = recorder.device.asarray(operands[0])
    products = [a @ w for a in operands]
    for product, a in zip(products, operands, strict=True):
        np.asarray(product)[...] = 0
        assert_exact(product, a, operands[0])


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float32])
def test_memory_comes_back_at_once_without_the_cycle_collector(device, dtype):
    free = device.info()["free_bytes"]
    gc.disable()
    try:
        w = device.asarray(np.full((20, 20), 100, dtype))
        products = [w @ w, device.matmul(w, w, precision="int8")]
        assert device.info()["free_bytes"] < free
        del w, products
        assert device.info()["free_bytes"] == free
    finally:
        gc.enable()


def test_a_device_full_of_arrays_says_so_and_recovers(recorder, rng):
    device, a = recorder.device, random_integers(rng, (20, 20))
    hog = device.asarray(np.zeros(device.info()["free_bytes"] - 128, np.int8))
    with pytest.raises(tm.OutOfDeviceMemory, match=r"only 128 bytes.*delete some device arrays"):
        device.matmul(a, a)
    del hog
    assert_exact(device.matmul(a, a), a, a)


def test_streaming_sends_the_right_operand_once(recorder, rng):
    a, b = random_integers(rng, (16, 512)), random_integers(rng, (512, 512))
    assert_exact(recorder.device.matmul(a, b), a, b)
    assert len(recorder.recording.data) < 1.4 * b.size


def test_streaming_splits_a_sum_that_would_wrap():
    a = np.full((2, 140_000), -128, np.int8)
    with tm.open("model?memory=1MiB") as device:
        assert_exact(device.matmul(a, a.T), a, a.T, np.int64)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32])
@pytest.mark.parametrize("shapes", [[(10**6, 10**6)] * 2, [(1, 10**13), (10**13, 1)]], ids=str)
def test_a_job_too_large_for_the_host_is_refused_before_anything_is_made(device, dtype, shapes):
    a, b = (np.broadcast_to(dtype(1), shape) for shape in shapes)
    tracemalloc.start()
    try:
        with pytest.raises(MemoryError, match=r"shapes \(1.*GiB of host memory"):
            device.matmul(a, b)
        with pytest.raises(tm.TilemacError, match=r"no room|GiB of host memory"):
            device.asarray(a)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_an_interrupted_upload_is_made_again(device, rng, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    a = random_integers(rng, (9, 9), np.int16)
    w = device.asarray(a)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Matrix, "upload", interrupt)
        w @ w
    assert_exact(w @ w, a, a, np.int64)


def test_a_long_batch_is_a_few_submissions_of_one_program(rng):
    a, b = random_integers(rng, (2, 2 * jobs._BATCH + 1, 2, 2))
    recorder = Recorder("model", None)
    with recorder.device as device:
        assert_exact(device.matmul(a, b), a, b)
    first, second, _ = steps(recorder, "submit")
    assert first["commands"] == second["commands"]
