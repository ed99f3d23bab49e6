"""Ctrl-C loses no memory and no result, and leaves no unwanted work running."""

import gc
import itertools
import linecache
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tests.conformance.oracle import assert_exact
from tilemac_sim.model import engine

A = np.arange(-8, 8, dtype=np.int8).reshape(4, 4)
LARGE = np.ones((256, 256), np.int8)
FOLDERS = tuple(str(Path(tm.__file__).parent / name) for name in ("driver", "runtime"))


def interrupt_at(step, action):
    """Run `action`, with Ctrl-C at its `step`th line. False if it has fewer lines."""
    steps, raised = itertools.count(), []

    def trace(frame, event, argument):
        name = frame.f_code.co_filename
        if not name.startswith(FOLDERS):
            return None
        # Python never takes a signal between the end of a `with` block and the lock's release.
        on_with = linecache.getline(name, frame.f_lineno).lstrip().startswith("with ")
        if event == "line" and not on_with and next(steps) == step:
            raised.append(step)
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    assert not raised, "the interrupt was swallowed"
    return False


def test_ctrl_c_at_any_line_of_a_product_loses_nothing():
    with tm.open("model?memory=64KiB", config="tiny") as device:
        kept = device.asarray(A) @ A
        free = device.info()["free_bytes"]
        for step in itertools.count():
            interrupted = interrupt_at(step, lambda: device.matmul(A, A))
            assert_exact(device.matmul(A, A), A, A)
            if device.info()["free_bytes"] != free:
                gc.collect()
            assert device.info()["free_bytes"] == free, step
            if not interrupted:
                break
        assert step > 500
        assert_exact(kept, A, A)


@pytest.fixture
def sim():
    with tm.open("sim", config="tiny") as device:
        yield device


def interrupt_a_wait(device, action, after=1):
    transport, calls = device._driver.transport, itertools.count()
    wait = transport.wait

    def interrupted():
        if next(calls) == after:
            raise KeyboardInterrupt
        wait()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(transport, "wait", interrupted)
        action()


@pytest.mark.parametrize(
    "action",
    [
        lambda device: device.matmul(LARGE, LARGE),
        lambda device: np.asarray(LARGE @ device.asarray(LARGE)),
        lambda device: device.matmul(LARGE.astype(np.int16) * 300, LARGE.astype(np.int16) * 300),
        lambda device: tm.conv2d(LARGE[None, None], LARGE[None, None], device=device),
    ],
    ids=["product", "dropped result", "passes", "convolution"],
)
def test_the_next_product_does_not_wait_for_an_interrupted_one(sim, action):
    interrupt_a_wait(sim, lambda: action(sim), after=0)
    gc.collect()
    before = sim._driver.transport.now()
    assert_exact(sim.matmul(A, A), A, A)
    sim.synchronize()
    assert sim._driver.transport.now() - before < LARGE.size * len(LARGE) / 16 / 10


def test_work_whose_results_are_kept_goes_on(sim):
    small = LARGE[:64, :64]
    earlier = sim.asarray(small) @ small
    interrupt_a_wait(sim, lambda: sim.matmul(small, small), after=0)
    interrupt_a_wait(sim, lambda: np.asarray(earlier), after=0)
    assert_exact(sim.matmul(A, A), A, A)
    assert_exact(earlier, small, small)
    sim.synchronize()


@tm.jit
def increment(x):
    at = tl.program_id(0), 0
    tl.store(x, at, tl.load(x, at, (1, 64)) + 1)


def test_a_change_in_place_is_finished(sim):
    x = sim.asarray(np.zeros((64, 64), np.int32))
    interrupt_a_wait(sim, lambda: increment[64](x), after=0)
    assert (np.asarray(x) == 1).all()


def test_the_model_goes_on_where_ctrl_c_stopped_it(device, monkeypatch):
    def step(submission, steps=itertools.count(), step=engine.Submission.__next__):  # noqa: B008
        if next(steps) == 100:
            signal.raise_signal(signal.SIGINT)
        return step(submission)

    x = device.asarray(np.zeros((64, 64), np.int32))
    monkeypatch.setattr(engine.Submission, "__next__", step)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            increment[64](x)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (np.asarray(x) == 1).all()
