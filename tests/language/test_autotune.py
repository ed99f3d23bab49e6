"""Choosing a config, and remembering the choice."""

import subprocess
import sys

import numpy as np
import pytest

import tilemac as tm
from tests.language.kernels import add, anything, matmul, matmul_grid, product
from tilemac.language.autotune import FILE, Tuned, read_cycles
from tilemac_build import cache

SAMPLE = b'{"version": 1, "cycles": [812, null, 640]}'


@pytest.fixture(autouse=True)
def own_cache(device, tmp_path, monkeypatch):
    """The device is open by now, so nothing but choices goes into it."""
    monkeypatch.setenv("TILEMAC_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def tunings(monkeypatch):
    calls, try_all = [], Tuned._try_all
    monkeypatch.setattr(Tuned, "_try_all", lambda *args: calls.append(1) or try_all(*args))
    return calls


def increment(device, size=5000, **options):
    tuned = tm.autotune({"BLOCK": [50, 1000, 400]}, **options)(add)
    x = np.zeros(size, np.int32)
    for _ in range(2):
        tuned[lambda args: tm.cdiv(size, args["BLOCK"])](x, x, 1, device=device)
    assert (x == 2).all()
    return tuned


def test_the_fewest_cycles_win_and_what_does_not_fit_is_passed_over(device, rng):
    tuned = tm.autotune({"BM": [2, 64, 300], "BN": [64], "BK": [64]})(matmul)
    a, b, c = anything(rng, (300, 64)), anything(rng, (64, 64)), np.empty((300, 64), np.int32)
    with device.profile() as profile:
        tuned[matmul_grid](a, b, c, device=device)
    assert np.array_equal(c, product(a, b))
    assert tuned.best_config == {"BM": 64, "BN": 64, "BK": 64}
    slow, best, too_big = (trial.cycles for trial in tuned.trials)
    assert slow > best == profile.estimated_cycles and too_big is None


def test_measuring_reads_the_counter_and_changes_the_output_once(device, monkeypatch, tmp_path):
    with pytest.raises(ValueError, match="model has no clock"):
        increment(device, measure=True)
    monkeypatch.undo()
    with tm.open("sim") as sim:
        monkeypatch.setenv("TILEMAC_CACHE", str(tmp_path))
        tuned, x = increment(sim, measure=True), np.zeros(5000, np.int32)
        for config, cycles in tuned.trials:
            with sim.profile() as profile:
                add[tm.cdiv(5000, config["BLOCK"])](x, x, 1, **config, device=sim)
            assert cycles == pytest.approx(profile.cycles, rel=0.01)
            assert cycles != profile.estimated_cycles
    assert tuned.best_config == min(tuned.trials, key=lambda trial: trial.cycles).config


def test_a_choice_is_kept_for_its_shapes_and_config(device, tunings):
    first = increment(device)
    assert increment(device).trials == first.trials and len(tunings) == 1
    increment(device, size=300)
    with device.context("1MiB") as context:
        increment(context)
    assert len(tunings) == 2
    assert [entry.label for entry in cache.entries()] == ["the tuning of add"] * 2


def test_another_process_has_the_same_key():
    script = (
        "from tests.language.kernels import *; print(matmul.fingerprint(matmul.bind(1, A, {})))"
    )
    arguments = (*np.ones((3, 2, 2), np.int8), 1, 2, 3)
    setup = "import numpy as np; A = (*np.ones((3, 2, 2), np.int8), 1, 2, 3); "
    printed = subprocess.check_output(
        [sys.executable, "-c", setup + script], cwd=__file__.rpartition("tests")[0], timeout=120
    )
    assert printed.decode().strip() == matmul.fingerprint(matmul.bind(1, arguments, {}))


def test_a_damaged_or_unwritable_cache_costs_only_time(device, tunings, tmp_path, monkeypatch):
    trials = increment(device).trials
    [entry] = cache.entries()
    assert read_cycles((entry.path / FILE).read_bytes(), 3) == [t.cycles for t in trials]
    (entry.path / FILE).write_text("{")
    assert increment(device).trials == trials
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILEMAC_CACHE", str(tmp_path / "file"))
    assert increment(device).trials == trials
    assert len(tunings) == 3


def test_the_stored_format():
    assert read_cycles(SAMPLE, 3) == [812, None, 640]
    assert read_cycles(SAMPLE, 2) is None
    changes = (b": 1", b": 2"), (b"812", b'"812"'), (b"cycles", b"other"), (SAMPLE, b"[]")
    for change in (*changes, (b"812, null, 640", b"null, null, null"), (b"{", b"\xff")):
        assert read_cycles(SAMPLE.replace(*change), 3) is None


def test_the_interpreter_takes_the_first_config(monkeypatch, tunings):
    monkeypatch.setenv("TILEMAC_INTERPRET", "1")
    assert increment(None).best_config is None and not tunings


def test_mistakes(device):
    x = np.zeros(50_000, np.int8)
    tuned = tm.autotune([{"BLOCK": 8}, {"BLOCK": 16}])(add)
    with pytest.raises(ValueError, match="make its grid a function"):
        tuned[2](x, x, 1, device=device)
    with pytest.raises(TypeError, match="autotune chooses BLOCK"):
        tuned[2](x, x, 1, 8, device=device)
    with pytest.raises(tm.CompileError, match=r"(?s)no config compiles.*fit with BLOCK=25000"):
        tm.autotune({"BLOCK": [50_000]})(add)[1](x, x, 1, device=device)
    with pytest.raises(TypeError, match="add has no parameter SIZE"):
        tm.autotune({"SIZE": [1]})(add)
    with pytest.raises(TypeError, match=r"directly above @tm\.jit"):
        tm.autotune({"BLOCK": [1]})(add.function)
    for configs in {"BLOCK": 8}, [8, 16], [tm.Config()], add:
        with pytest.raises(TypeError, match="autotune takes dicts"):
            tm.autotune(configs)
    with pytest.raises(ValueError, match="at least one"):
        tm.autotune([])
    assert not x.any()
