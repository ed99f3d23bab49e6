"""The Verilog equals the Python, and has the II and the latency that the report gives."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest

from benchmarks.dot_by_hand import DotByHand
from tests.hls import campaign, corners
from tilemac.tools.hls.cosim import Mismatch, cosimulate_many
from tilemac_hw.hls.language.function import Function

FOLDER = Path(__file__).parents[2] / "examples" / "hls"
SOURCES = ("dot_product", "fir", "matrix_product", "cordic", "histogram", "gelu")


def functions(names):
    return {name: value for name, value in names.items() if isinstance(value, Function)}


EXAMPLES = {}
for source in SOURCES:
    EXAMPLES |= functions(runpy.run_path(str(FOLDER / f"{source}.py")))
del EXAMPLES["dot"]


def assert_all_pass(designs, calls):
    found = cosimulate_many(designs, calls=calls)
    assert [str(result) for result in found if isinstance(result, Mismatch)] == []
    return found


def test_the_examples():
    designs = {name: function.compile() for name, function in EXAMPLES.items()}
    found = dict(zip(designs, assert_all_pass(list(designs.values()), 3), strict=True))
    for ii in (1, 8, 64):
        assert (found[f"dot_ii{ii}"]["ii"], designs[f"dot_ii{ii}"].multipliers) == (ii, 64 // ii)


def test_the_corners():
    assert_all_pass([function.compile() for function in functions(vars(corners)).values()], 30)


def test_a_few_random_programs(tmp_path):
    failures, tally = campaign.run(range(5), tmp_path)
    assert (failures, tally["passed"]) == ([], 5)


def test_a_wrong_value_a_wrong_latency_and_the_baseline():
    wrong_value, wrong_latency = EXAMPLES["gelu"].compile(), EXAMPLES["dot_ii64"].compile()
    wrong_value.function = EXAMPLES["gelu"].with_directives()
    wrong_value.function.python = lambda x: EXAMPLES["gelu"](x) ^ 1
    wrong_latency.component = lambda: DotByHand(64)
    wrong_latency.schedule.ii += 1
    value, timing = cosimulate_many([wrong_value, wrong_latency], calls=2)
    assert "Python gives" in str(value)
    # Timing is judged last, so the hand-written design has given the right sums.
    assert "intervals of [64], and the report says" in str(timing)


def test_the_examples_compute_what_they_say():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (4, 8)), rng.integers(-128, 128, (8, 4))
    assert np.array_equal(EXAMPLES["matrix_product"](a, b), a @ b)
    u, v = rng.integers(-(2**15), 2**15, (2, 64)) / 256
    assert EXAMPLES["dot_ii8"](u, v) == u @ v
    samples = rng.integers(0, 256, 64)
    assert np.array_equal(EXAMPLES["histogram"](samples), np.bincount(samples >> 4, minlength=16))
    taps = np.array(EXAMPLES["fir"].python.__globals__["TAPS"])
    x = rng.uniform(-1, 1, 32)
    assert np.array(EXAMPLES["fir"](x)) == pytest.approx(np.convolve(x, taps)[:32], abs=1e-4)
    for angle in np.linspace(-1.7, 1.7, 35):
        found = [float(part) for part in EXAMPLES["cordic"](angle)]
        assert found == pytest.approx([math.cos(angle), math.sin(angle)], abs=2e-4)
    for x in range(-2048, 2048, 7):
        exact = x / 2 * (1 + math.erf(x / 256 / math.sqrt(2)))
        assert abs(EXAMPLES["gelu"](x) - exact) < 0.022 * 256
