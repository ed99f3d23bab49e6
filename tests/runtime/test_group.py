"""A group gives what one device would, with all its devices at work at once."""

import signal
import threading

import numpy as np
import pytest

import tilemac as tm
from tests.transport.serial import lines
from tilemac.runtime.group.shares import share_out
from tilemac.runtime.matmul.shapes import Geometry

SPLITS = ["rows", "columns", "k", None]


@pytest.fixture(scope="module")
def mixed():
    odd = tm.Config(rows=6, cols=3, bus_bits=64)
    with (
        tm.open("model", config=odd) as own,
        tm.DeviceGroup([own, "model", "model"], config="tiny") as group,
    ):
        yield group


def draw(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((37, 41), (41, 29)),
        ((41,), (41, 29)),
        ((37, 41), (41,)),
        ((41,), (41,)),
        ((3, 9, 20), (20, 11)),
        ((9, 20), (1, 20, 11)),
        ((2, 1, 19, 20), (3, 20, 11)),
        ((20,), (2, 20, 11)),
        ((5, 0), (0, 4)),
        ((0, 5), (5, 4)),
    ],
)
def test_every_shape_and_cut_equals_one_device(mixed, rng, left, right, split):
    for dtypes in [(np.int8, np.uint8), (np.int16, np.int8)]:
        a, b = draw(rng, left, dtypes[0]), draw(rng, right, dtypes[1])
        bias = rng.integers(-999, 999, right[-1] if len(right) > 1 else 1)
        found, alone = (
            mixed.matmul(a, b, bias=bias, split=split),
            mixed.devices[0].matmul(a, b, bias=bias),
        )
        assert type(found) is type(alone)
        np.testing.assert_array_equal(found, alone, strict=True)


@pytest.mark.parametrize("split", SPLITS)
def test_each_product_is_made_once_and_every_device_helps(mixed, rng, split):
    a, b = draw(rng, (96, 120), np.int8), draw(rng, (120, 72), np.int8)
    out = np.zeros((96, 72), np.int64)
    with mixed.profile() as profiles:
        assert mixed.matmul(mixed.devices[1].asarray(a), b, out=out, split=split) is out
    np.testing.assert_array_equal(out, a.astype(int) @ b)
    assert sum(p.macs for p in profiles) == 96 * 120 * 72
    assert min(p.macs for p in profiles) > 96 * 120 * 72 / 5


def test_parts_that_fit_int32_may_add_up_to_more():
    a = np.full(40_000, 255, np.uint8)
    with tm.DeviceGroup(["model", "model"]) as group:
        found = group.matmul(a, a, split="k")
    assert (found, found.dtype) == (40_000 * 255**2, np.int64)


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_floats_keep_their_bound(mixed, rng, dtype, split):
    a, b = draw(rng, (14, 30), dtype), draw(rng, (30, 13), dtype)
    found = mixed.matmul(a, b, split=split)
    exact, sizes = a.astype(float) @ b.astype(float), abs(a.astype(float)) @ abs(b.astype(float))
    assert found.dtype == dtype
    assert np.all(abs(found - exact) <= (5.5 if split == "k" else 4) * np.finfo(dtype).eps * sizes)


def test_a_partial_sum_does_not_overflow_a_narrow_float(mixed):
    a = np.repeat(np.float16([200, -200]), 24)
    assert mixed.matmul(a, abs(a), split="k") == 0


def test_shares_follow_size_and_speed():
    small, large = tm.Config(rows=8, cols=8), tm.Config()
    square, flat = Geometry.of((1000, 512), (512, 512)), Geometry.of((1, 512), (512, 96))

    def sizes(geometry, split, configs, speeds):
        return [len(taken) for taken in share_out(geometry, split, configs, speeds).ranges]

    assert sizes(square, "rows", [small, large], [1, 1]) == [200, 800]
    assert sizes(square, "rows", [small, large], [4, 1]) == [500, 500]
    assert sizes(flat, "columns", [large, large], [1, 1]) == [48, 48]
    assert sizes(flat, "rows", [small, large], [1, 1]) == [0, 1]


def test_two_simulators_halve_the_cycles(rng):
    a, b = draw(rng, (256, 256), np.int8), draw(rng, (256, 256), np.int8)
    with tm.DeviceGroup(["sim", "sim"]) as group:
        with group.devices[0].profile() as alone:
            expected = group.devices[0].matmul(a, b)
        with group.profile() as profiles:
            np.testing.assert_array_equal(group.matmul(a, b), expected)
    assert max(p.cycles for p in profiles) <= 0.55 * alone.cycles


def test_the_devices_work_at_the_same_time(mixed, rng, monkeypatch):
    meeting, matmul = threading.Barrier(3, timeout=30), tm.Device.matmul

    def meet_first(*arguments, **options):
        meeting.wait()
        return matmul(*arguments, **options)

    monkeypatch.setattr(tm.Device, "matmul", meet_first)
    a = draw(rng, (64, 64), np.int8)
    np.testing.assert_array_equal(mixed.matmul(a, a), a.astype(int) @ a)


def test_a_board_that_is_unplugged_is_named(rng):
    a, out = draw(rng, (32, 32), np.int8), np.zeros((32, 32), np.int32)
    with lines.served() as uri:
        group = tm.DeviceGroup(["sim", uri], speeds=[1, 16])
        np.testing.assert_array_equal(group.matmul(a, a, split="rows"), a.astype(int) @ a)
    with group:
        named = rf"device 1 of the group, {uri}, failed at rows \d+ to 31 of the product: .+"
        with pytest.raises(tm.DeviceNotFound, match=named):
            group.matmul(a, a, out=out, split="rows")
        assert not out.any()
        rest = tm.DeviceGroup(group.devices[:1])
        np.testing.assert_array_equal(rest.matmul(a, a), a.astype(int) @ a)


def test_a_simulator_that_is_lost_in_mid_product_is_named(rng, monkeypatch):
    a = draw(rng, (64, 64), np.int8)
    with tm.DeviceGroup(["sim", "sim"], config="tiny") as group:
        transport = group.devices[0]._driver.transport
        monkeypatch.setattr(transport, "wait", transport.close)
        with pytest.raises(tm.DeviceNotFound, match=r"device 0 of the group, sim:.* rows 0 to 31"):
            group.matmul(a, a)


def test_ctrl_c_reaches_every_device(monkeypatch, request):
    # A shell's background job starts with the signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    started, stopped = threading.Barrier(2, timeout=30), threading.Semaphore(0)

    def endless(*_, **__):
        try:
            if started.wait() == 0:
                signal.raise_signal(signal.SIGINT)
            for _ in range(3000):
                threading.Event().wait(0.01)
        except KeyboardInterrupt:
            stopped.release()

    monkeypatch.setattr(tm.Device, "matmul", endless)
    with tm.DeviceGroup(["model", "model"]) as group, pytest.raises(KeyboardInterrupt):
        group.matmul(*np.ones((2, 64, 64), np.int8))
    assert stopped.acquire(timeout=20) and stopped.acquire(timeout=20)


def test_it_closes_only_what_it_opened():
    with tm.open("model") as own:
        with tm.DeviceGroup([own, "model"]) as group:
            pass
        assert ["closed" in repr(device) for device in group.devices] == [False, True]
        with pytest.raises(ValueError, match="group is closed"):
            group.matmul([1], [1])


def test_misuse_is_refused(mixed):
    first = mixed.devices[0]
    with first.context("64KiB") as context:
        for error, message, call in [
            (TypeError, "takes a list", lambda: tm.DeviceGroup("model")),
            (TypeError, "a Device or a URI, not 2", lambda: tm.DeviceGroup([2])),
            (ValueError, "at least one", lambda: tm.DeviceGroup([])),
            (ValueError, "one device twice", lambda: tm.DeviceGroup([first, context])),
            (ValueError, "for each of 1", lambda: tm.DeviceGroup([first], speeds=[1, 2])),
            (ValueError, "positive", lambda: tm.DeviceGroup([first], speeds=[float("nan")])),
            (ValueError, "not 'cols'", lambda: mixed.matmul([1], [1], split="cols")),
            (ValueError, "2 and 1, do not match", lambda: mixed.matmul([1, 2], [1])),
        ]:
            with pytest.raises(error, match=message):
                call()
