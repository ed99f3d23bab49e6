"""The Verilog equals the Python, and has the II and the latency that the report gives."""

import math
import zlib
from collections import Counter

import numpy as np
import pytest

from benchmarks.dot_by_hand import DotByHand
from tests.hls import campaign, corners, examples
from tests.hls.examples import functions
from tilemac.tools.hls.cosim import Mismatch, cosimulate_many
from tilemac_hw import hls

#: A frame of the large Sobel filter takes minutes here.
EXAMPLES = {name: function for name, function in examples.EXAMPLES.items() if name != "sobel"}
CORNERS = functions(vars(corners))
SEEDS = range(5)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Each design and its outcome, by name. They share one run of the tools."""
    designs = {name: function.compile() for name, function in (EXAMPLES | CORNERS).items()}
    folder = tmp_path_factory.mktemp("programs")
    designs |= {seed: campaign.compile_seed(seed, folder, Counter()) for seed in SEEDS}

    designs["wrong value"] = design = corners.bits.compile()
    design.function = corners.bits.with_directives()
    design.function.python = lambda x: (corners.bits(x)[0], 1)
    designs["wrong II"] = design = corners.conversions.with_directives(ii=2, clock_mhz=1).compile()
    design.component = corners.conversions.with_directives(clock_mhz=1).compile().component
    designs["by hand"] = design = EXAMPLES["dot_ii64"].compile()
    design.component = lambda: DotByHand(64)

    found = cosimulate_many(list(designs.values()), cycles=40)
    return dict(zip(designs, zip(designs.values(), found, strict=True), strict=True))


@pytest.mark.parametrize("name", [*EXAMPLES, *CORNERS, *SEEDS])
def test_it_equals_its_python(simulated, name):
    design, found = simulated[name]
    assert not isinstance(found, Mismatch), found
    if design.is_exact:
        assert (found["ii"], found["latency"]) == (design.ii, design.latency)
    else:
        assert found["latency"] is None or found["latency"] <= design.latency


def test_the_streaming_examples_take_a_sample_a_cycle(simulated):
    assert simulated["fir_stream"][1]["ii"] == 1
    assert simulated["crc32"][1]["ii"] == 16
    # One cycle passes between frames of 8 x 16, and a stage by itself takes as long.
    pipeline = simulated["image_pipeline"][1]
    assert (pipeline["ii"], pipeline["shallow_fifos"]) == (8 * 16 + 1, [])
    assert pipeline["latency"] < 8 * 16 + 16


@pytest.mark.parametrize("ii", [1, 8, 64])
def test_the_dot_product(simulated, ii):
    design, found = simulated[f"dot_ii{ii}"]
    assert (found["ii"], design.multipliers) == (ii, 64 // ii)


def test_a_wrong_value_is_seen(simulated):
    assert "beat 0 of result1 should be 01, and it is 00" in str(simulated["wrong value"][1])


def test_a_wrong_ii_is_seen(simulated):
    assert "intervals of [1], and the report says 1 and 2" in str(simulated["wrong II"][1])


def test_the_baseline_is_a_dot_product_with_the_same_timing(simulated):
    assert simulated["by hand"][1] == simulated["dot_ii64"][1]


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


def test_the_later_examples_compute_what_they_say():
    rng = np.random.default_rng(0)
    data = rng.bytes(16)
    assert EXAMPLES["crc32"](data) == zlib.crc32(data)

    image = rng.integers(0, 64, (6, 10))
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    kernel = np.outer([1, 2, 1], [-1, 0, 1])
    size = sum(np.abs((windows * each).sum(axis=(2, 3))) for each in (kernel, kernel.T))
    assert np.array_equal(EXAMPLES["sobel_small"](image), size.clip(max=255))

    fir = EXAMPLES["fir_stream"].with_directives()
    x = rng.uniform(-1, 1, 40)
    source, sink = fir.parameters["x"](x), fir.parameters["y"]()
    while len(source):
        fir(source, sink)
    weights = np.array(fir.python.__globals__["WEIGHTS"])
    assert list(map(float, sink)) == pytest.approx(np.convolve(x, weights)[:40], abs=1e-4)

    image = rng.integers(0, 128, (8, 16))
    marks = hls.Stream(hls.UInt(1))
    EXAMPLES["image_pipeline"](hls.Stream(hls.UInt(8))(image.flat), marks)
    smooth = np.array([np.convolve(row, [1, 2, 1])[:16] for row in image]) >> 2
    slopes = np.abs(np.diff(smooth, axis=0))[:, 1:] + np.abs(np.diff(smooth, axis=1))[1:]
    assert np.array_equal(np.reshape(list(marks), (8, 16)), np.pad(slopes > 40, ((1, 0), (1, 0))))

    assert list(map(float, EXAMPLES["normalise"](3, -4))) == pytest.approx([0.6, -0.8], abs=0.02)
