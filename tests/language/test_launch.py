"""When a kernel is compiled again, threads, large grids, and the interpreter's conveniences."""

import dataclasses
import inspect
import re
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tests.language.kernels import add, anything
from tilemac.language import compiled
from tilemac.language.fingerprint import fingerprint

NUMBER = 1
TAPS = np.array([1])
settings = types.ModuleType("settings")


@dataclasses.dataclass(slots=True)
class Options:
    number: int
    FACTOR = 1

    @property
    def scaled(self):
        return self.number * self.FACTOR


@tm.jit
def helper():
    return NUMBER


@pytest.fixture
def lowered(monkeypatch):
    """Each kernel that is compiled."""
    kernels, lower = [], compiled.lower
    monkeypatch.setattr(compiled, "lower", lambda k, *rest: kernels.append(k) or lower(k, *rest))
    return kernels


def test_a_change_to_anything_that_a_kernel_sees_takes_effect(device, monkeypatch, lowered):
    closed_over, options, table = 0, Options(0), {"key": [0]}
    settings.number = 0

    @tm.jit
    def kernel(out, scalar):
        parts = helper(), TAPS[0], closed_over, options.scaled, table["key"][0], settings.number
        tl.store(out, 0, tl.full(1, sum(parts) + scalar))

    def result(scalar=0):
        out, before = np.zeros(1, np.int32), len(lowered)
        kernel[1](out, scalar, device=device)
        kernel[1](out, scalar, device=device)
        assert len(lowered) == before + 1
        return out[0]

    assert result() == 2
    assert result(np.int8(127)) == 129
    monkeypatch.setitem(globals(), "NUMBER", 2)
    assert result() == 3
    monkeypatch.setitem(globals(), "TAPS", TAPS.copy())
    TAPS[0] = 2
    assert result() == 4
    closed_over = 1
    assert result() == 5
    options.number = 1
    assert result() == 6
    monkeypatch.setattr(Options, "FACTOR", 2)
    assert result() == 7
    table["key"][0] = 1
    assert result() == 8
    settings.number = 1
    assert result() == 9
    monkeypatch.setitem(globals(), "helper", lambda: 3)
    assert result() == 10


def test_what_cannot_be_watched_is_never_cached(device):
    def imports():
        import math

        return math.pi

    lock = threading.Lock()
    for function in imports, lambda: time.time(), lambda: lock.locked():
        assert fingerprint(function) is None

    kernel, out = tm.jit(lambda out: tl.store(out, 0, tl.full(1, lock.locked()))), np.ones(1, "i1")
    kernel[1](out, device=device)
    assert out == 0
    with lock:
        kernel[1](out, device=device)
    assert out == 1


def test_equal_constants_of_other_types_differ():
    assert len({fingerprint(x) for x in (1, 1.0, True, "1", (1,), [1], np.int8(1))}) == 7


def test_a_constexpr_array_is_a_constant(both_ways):
    @tm.jit
    def kernel(x, out, TAPS: "tl.constexpr"):
        tl.store(out, 0, sum(tl.load(x, at, 4) * tap for at, tap in enumerate(TAPS)))

    x, out = np.arange(6, dtype=np.int8), np.zeros(4, np.int16)
    for taps in np.array([1, 2, 3]), np.array([1, 2, -3]):
        kernel[1](x, out, taps)
        assert np.array_equal(out, np.correlate(x, taps))


def test_the_grid(both_ways):
    @tm.jit
    def kernel(out):
        place = [tl.program_id(axis) for axis in range(3)]
        number = np.ravel_multi_index(place, [tl.num_programs(axis) for axis in range(3)])
        tl.store(out, place, tl.full(1, number))

    for grid in (2, 3, 2), [2, np.int64(3)], 2, (0, 5):
        out = np.zeros((*np.atleast_1d(grid), 1, 1)[:3], np.int8)
        kernel[grid](out)
        assert np.array_equal(out.ravel(), np.arange(out.size))


def test_a_large_grid_is_several_submissions_that_share_commands(device, rng, lowered, monkeypatch):
    monkeypatch.setattr(compiled, "SUBMISSION_OPS", 30)
    x, out = anything(rng, 795), np.empty(795, np.int16)
    add[100](x, out, 3, device=device)
    assert np.array_equal(out, x.astype(int) + 3)
    assert [len(kernel.ops) for kernel in lowered] == [30, 30]


def test_old_plans_are_dropped(device, lowered, monkeypatch):
    monkeypatch.setattr("tilemac.language.jit.CACHED_OPS", 8)
    kernel, x = tm.jit(add.function), np.zeros(4, np.int8)
    for number in 1, 2, 1, 3, 1, 2:
        kernel[1](x, x, number, device=device)
    assert len(lowered) == 4 and (x == 10).all()


def test_threads_share_a_kernel_and_a_device(device, both_ways):
    barrier = threading.Barrier(4, timeout=60)

    @tm.jit
    def kernel(out, number):
        x = tl.full(4, number)
        barrier.wait()  # All four are inside the kernel at once.
        tl.store(out, 0, x + tl.program_id(0))

    outs = np.zeros((4, 4), np.int32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: kernel[2](outs[at], 10 * at, device=device), range(4)))
    assert (outs.T == [1, 11, 21, 31]).all()


def test_the_interpreter_prints_blocks_and_opens_no_device(monkeypatch, capsys):
    @tm.jit
    def kernel(x):
        block = tl.load(x, tl.program_id(0) * 2, 2)
        print(block, np.asarray(block + 1).sum())

    monkeypatch.setenv("TILEMAC_DEVICE", "no such device")
    monkeypatch.setenv("TILEMAC_INTERPRET", " True ")
    kernel[2](np.array([5, 6, 7], np.uint8))
    assert capsys.readouterr().out == "Block([5 6], uint8) 13\nBlock([7 0], uint8) 9\n"
    monkeypatch.setenv("TILEMAC_INTERPRET", "maybe")
    with pytest.raises(ValueError, match="TILEMAC_INTERPRET must be 1 or 0, not 'maybe'"):
        kernel[2](np.zeros(1))


def test_the_page_lists_the_language():
    def describe(name):
        if not inspect.isfunction(member := getattr(tl, name)):
            return name
        parameters = inspect.signature(member).parameters.values()
        bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        return name + re.sub(r"dtype\('(\w+)'\)", r"\1", str(bare))

    page = (Path(__file__).parents[2] / "docs" / "kernels.md").read_text(encoding="utf-8")
    table = page.partition("## The language")[2].partition("Operands broadcast")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?`) \|", table, re.MULTILINE))
    assert sorted(re.findall(r"`tl\.([^`]+)`", first_cells)) == sorted(map(describe, tl.__all__))
