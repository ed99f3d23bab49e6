"""Cycle counts are deterministic, so any change in them is either a gain to record or a loss."""

import pytest

from benchmarks import baseline
from tilemac.tools.bench.shapes import Shape
from tilemac_spec.config import PRESETS

#: Floors that hold whatever the baseline file says.
UTILIZATION = {Shape(64, 64, 64): 0.66, Shape(256, 256, 256): 0.98, Shape(35, 700, 512): 0.9}


@pytest.mark.parametrize("case", baseline.CASES, ids=lambda case: baseline.name(*case))
def test_cycles(case):
    preset, uri, shape = case
    measured = baseline.run(*case)
    assert measured.utilization >= UTILIZATION.get(shape, 0)
    if shape.padded(PRESETS[preset]).bound(PRESETS[preset]) >= 50_000:
        assert measured.share_of_padded_bound >= 0.9
    if uri == "sim":
        assert measured.estimated_cycles == pytest.approx(measured.cycles, rel=0.05)
    assert measured.cycles == baseline.recorded()[baseline.name(*case)], (
        "if the change is meant, run `make baseline`"
    )


@pytest.mark.parametrize("shape", baseline.STREAMS, ids=str)
def test_a_stream_of_small_products_has_little_overhead(shape):
    overhead = baseline.run_stream(shape)
    assert 0 < overhead <= 250
    assert overhead == baseline.recorded()[baseline.stream_name(shape)]
