"""Which submissions the Launcher lets overlap."""

import dataclasses

import numpy as np
import pytest

import tilemac as tm
from tilemac.compiler import MatmulProblem
from tilemac.driver import Context
from tilemac.runtime.device import launcher_of
from tilemac.runtime.matmul.jobs import INT32, launch
from tilemac.runtime.residency import Matrix
from tilemac_spec.config import PRESETS


@pytest.fixture(params=["model", "sim:verilator"])
def device(request):
    with tm.open(request.param, config="tiny") as device:
        yield device


@pytest.fixture
def overlapped(monkeypatch):
    """Whether each submission so far had the bit."""
    seen, submit = [], Context.submit

    def watched(context, commands, buffers=(), flags=0):
        seen.append(bool(flags))
        return submit(context, commands, buffers, flags)

    monkeypatch.setattr(Context, "submit", watched)
    return seen


def stream_of(device, rng, shapes, between=lambda stream: None):
    operands = [
        (
            *(rng.integers(-128, 128, s, np.int8) for s in ((m, k), (k, n))),
            rng.integers(99, size=n, dtype=np.int32),
        )
        for m, n, k in shapes
    ]
    products = []
    with device.stream() as stream:
        for a, b, bias in operands:
            products.append(stream.matmul(a, b, bias=bias))
            between(stream)
    for (a, b, bias), product in zip(operands, products, strict=True):
        np.testing.assert_array_equal(np.asarray(product), a.astype(np.int32) @ b + bias)


def test_small_independent_products_overlap(device, overlapped, rng):
    stream_of(device, rng, rng.integers(8, 33, (12, 3)).tolist())
    assert overlapped == [False] + [True] * 11


def test_one_that_needs_over_half_of_a_scratchpad_overlaps_neither_neighbour(
    device, overlapped, rng
):
    small, large = (9, 9, 9), (60, 8, 60)
    stream_of(device, rng, [small, small, large, small, small])
    assert overlapped == [False, True, False, False, True]


def test_a_product_that_ends_where_a_half_does_stays_in_its_scratchpad(device, rng):
    stream_of(device, rng, [(m, 4, k) for k in (1, 2, 7) for m in [2048 // k] * 3])


def test_nothing_overlaps_across_an_event_or_where_the_device_cannot(device, overlapped, rng):
    stream_of(device, rng, [(9, 9, 9)] * 3, between=lambda stream: stream.record())
    launcher_of(device).driver.core.overlaps = False
    stream_of(device, rng, [(9, 9, 9)] * 3)
    assert overlapped == [False] * 6


def test_nothing_overlaps_on_a_memory_with_one_bus(overlapped, rng):
    with tm.open("model", config=dataclasses.replace(PRESETS["tiny"], memory_bits=16)) as device:
        stream_of(device, rng, [(9, 9, 9)] * 3)
    assert overlapped == [False] * 3


def test_a_product_waits_for_a_bias_that_the_one_before_makes(device, overlapped, rng):
    # `matmul` would take the bias through the host, and so wait for it there.
    a, launcher = rng.integers(-128, 128, (16, 16), np.int8), launcher_of(device)
    operand, bias, product = Matrix.of(a), Matrix(a.shape, INT32), Matrix(a.shape, INT32)
    problem = MatmulProblem(m=16, n=16, k=16, a_pitch=16, b_pitch=16, c_pitch=64)
    with launcher.using():
        launch(launcher, problem, [operand, operand, bias])
        launch(launcher, dataclasses.replace(problem, bias=True), [operand, operand, product, bias])
        wide = a.astype(np.int32) @ a
        np.testing.assert_array_equal(product.read(), wide + wide[0])
    assert overlapped == [False, False]
