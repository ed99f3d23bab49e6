"""Contexts, streams, threads, forks and faults."""

import dataclasses
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilemac as tm
from tests.conformance.oracle import assert_exact, random_integers
from tilemac.runtime.matmul import jobs

from .soak import soak

A = np.arange(-8, 8, dtype=np.int8).reshape(4, 4)


@pytest.mark.parametrize(("uri", "products"), [("model", 800), ("sim", 200)])
def test_threads_share_a_device_and_lose_no_memory(uri, products):
    with tm.open(uri) as device:
        soak(device, products)


def test_contexts_work_at_once_and_give_their_memory_back(device, rng):
    free = device.info()["free_bytes"]
    contexts = [device, device.context("64KiB"), device.context(memory=1 << 20)]
    assert 1 << 20 <= contexts[2].info()["free_bytes"] < (1 << 20) + 4096
    operands = random_integers(rng, (3, 20, 9, 9))

    def work(context, matrices):
        for a in matrices:
            assert_exact(a @ context.asarray(a), a, a)

    with device.profile() as profile, ThreadPoolExecutor(3) as pool:
        list(pool.map(work, contexts, operands, timeout=60))
    assert profile.passes == 60
    for context in contexts[1:]:
        context.close()
    assert device.info()["free_bytes"] == free


def test_an_array_belongs_to_one_context(device):
    with device.context(4096) as context:
        theirs = context.asarray(A)
        with pytest.raises(ValueError, match="right operand belongs to another device or context"):
            device.matmul(A, theirs)
        ours = device.asarray(theirs)
    assert_exact(A @ ours, A, A)


@pytest.mark.parametrize(
    ("memory", "error", "message"),
    [
        (0, ValueError, "positive size.*not 0"),
        ("lots", ValueError, "not lots"),
        (1.5, TypeError, "not 1.5"),
        ("2GiB", tm.OutOfDeviceMemory, "no room for a context"),
    ],
)
def test_a_context_that_cannot_be(device, memory, error, message):
    with pytest.raises(error, match=message):
        device.context(memory)


def test_operands_changed_or_freed_after_submission_do_not_reach_it(device):
    a, w = A.copy(), device.asarray(A)
    with device.stream() as stream:
        product = stream.matmul(a, w)
        a[...] = 0
        del w
        device.asarray(np.ones((4, 4), np.int8))
    assert_exact(product, A, A)


@pytest.fixture
def faulty_product(device, monkeypatch):
    """A product, not yet waited for, whose commands have an unknown opcode."""

    def compile_badly(problem, config, compile_well=jobs.compile_matmul):
        return dataclasses.replace(compile_well(problem, config), commands=b"\x7f" + bytes(63))

    with monkeypatch.context() as patch:
        patch.setattr(jobs, "compile_matmul", compile_badly)
        return device.stream().matmul(A, A)


@pytest.mark.parametrize(
    "notice",
    [
        lambda device, product: np.asarray(product),
        lambda device, product: product @ A,
        lambda device, product: device.synchronize(),
        lambda device, product: device.stream().record().wait(),
    ],
    ids=["read", "operand", "synchronize", "event"],
)
def test_a_fault_is_raised_once_and_spoils_only_its_result(device, faulty_product, notice):
    with pytest.raises(tm.DeviceFault, match="unknown opcode"):
        notice(device, faulty_product)
    device.synchronize()
    assert_exact(device.matmul(A, A), A, A)
    assert device._launcher.memory.evict()
    with pytest.raises(tm.DeviceFault, match="unknown opcode"):
        np.asarray(faulty_product)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_told_to_open_its_own_device(device):
    w = device.asarray(A)
    tm.matmul(A, A, device="model")

    def child():
        for use in device.info, w.__array__, lambda: A @ w:
            with pytest.raises(tm.TilemacError, match="after a fork"):
                use()
        device.close()
        assert_exact(tm.matmul(A, A, device="model"), A, A)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(timeout=60)
    assert process.exitcode == 0
    assert_exact(A @ w, A, A)


def test_devices_and_their_arrays_cannot_be_sent_to_other_processes(device):
    for thing in device, device.asarray(A):
        with pytest.raises(TypeError, match="cannot be pickled"):
            pickle.dumps(thing)


def test_a_profile_has_no_figures_until_it_ends(device):
    with device.profile() as profile, pytest.raises(ValueError, match="block has ended"):
        print(profile.macs)
    assert profile.macs == 0
