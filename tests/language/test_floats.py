"""Float32 blocks: accuracy against float64, what they compile to, and what they refuse."""

import math

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tests.language.kernels import anything, whole
from tilemac.compiler.passes.lower import place
from tilemac.compiler.tile.ir import FloatMap, Load, Map
from tilemac_spec.config import PRESETS, Config

RNG = np.random.default_rng(0)
SIGNED = RNG.uniform(-12, 12, (9, 40)).astype(np.float32)
POSITIVE = np.exp(5 * SIGNED)
ENDS = np.array([0, np.inf, -np.inf, np.nan, -1], np.float32)
#: Each function's definition, its inputs, and its (relative, absolute) error.
FUNCTIONS = {
    tl.exp: (np.exp, SIGNED, (1.2e-6, 0)),
    tl.exp2: (np.exp2, SIGNED, (1.5e-7, 0)),
    tl.log: (np.log, POSITIVE, (3e-7, 1e-7)),
    tl.log2: (np.log2, POSITIVE, (1.5e-7, 1e-7)),
    tl.sqrt: (np.sqrt, POSITIVE, (3e-7, 0)),
    tl.rsqrt: (lambda x: 1 / np.sqrt(x), POSITIVE, (1.5e-7, 0)),
    tl.sigmoid: (lambda x: 1 / (1 + np.exp(-x)), SIGNED, (1.4e-6, 0)),
    tl.tanh: (np.tanh, SIGNED, (0, 5e-7)),
    tl.erf: (np.vectorize(math.erf), SIGNED / 4, (0, 6e-7)),
}


@pytest.fixture(scope="module")
def lanes():
    with tm.open("model", config="transformer") as device:
        yield device


@pytest.fixture
def compute(lanes, both_ways):
    def compute(function, shape, *arrays, dtype=np.float32):
        whole[1](function, out := np.zeros(shape, dtype), *arrays, device=lanes)
        return out

    return compute


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_functions(function, compute):
    exact, x, errors = FUNCTIONS[function]
    for values in x, ENDS, np.arange(1, 9, dtype=np.uint8):
        with np.errstate(all="ignore"):
            expected = exact(values.astype(float))
        np.testing.assert_allclose(compute(function, values.shape, values), expected, *errors)
    assert function(2) == pytest.approx(exact(2.0))


def test_division(compute):
    x, y, ints = SIGNED, POSITIVE, np.arange(1, 41, dtype=np.int8)
    for function in (lambda x, y, i: x / y), (lambda x, y, i: 3 / i - x / 7), lambda x, y, i: i / y:
        expected = function(x.astype(float), y.astype(float), ints)
        np.testing.assert_allclose(compute(function, x.shape, x, y, ints), expected, 2e-7, 3e-7)
    assert (compute(lambda y: y / 0, y.shape, y) == np.inf).all()


def test_floats_round_to_even_and_saturate(compute):
    x = np.array([0.5, 1.5, -2.5, 2.6, 300, -1e20, np.nan], np.float32)
    for dtype, top, bottom in (np.int8, 127, -128), (np.int16, 300, -32768):
        found = compute(lambda x, dtype=dtype: x.to(dtype), 7, x, dtype=dtype)
        assert found.tolist() == [0, 2, -2, 3, top, bottom, 0]


def test_the_first_largest_wins_across_an_arrays_edge(lanes, both_ways):
    @tm.jit
    def kernel(x, out):
        tl.store(out, 0, tl.argmax(tl.load(x, (0, -2), (4, 8), other=5), 1))

    x = np.array([[1, 2, 3], [1, 7, 7], [5, 5, 5], [9, np.nan, np.nan]], np.float32)
    kernel[1](x, out := np.zeros(4, np.uint8), device=lanes)
    assert out.tolist() == [0, 3, 0, 3]


def placed(function, out, *arrays, config=PRESETS["transformer"]):
    return place(whole.trace(1, function, out, *arrays).kernel(), config)


def softmax(x):
    powers = tl.exp(x - tl.max(x, 1)[:, None])
    return powers / tl.sum(powers, 1)[:, None]


def masked(x):
    return tl.where((tl.arange(0, 40) <= tl.arange(0, 9)[:, None]) & (x > 0), x, 0)


@pytest.mark.parametrize(
    ("function", "maps"),
    [
        (softmax, 3),
        (lambda x: tl.rsqrt((x - 1) * 3) * x + 2, 1),
        (lambda x: 1 - x * x, 1),
        (masked, 5),
    ],
)
def test_steps_are_fused_and_stay_on_the_float_lanes(function, maps):
    kinds = [type(op) for op in placed(function, SIGNED.copy(), SIGNED)]
    assert kinds == [Load] + [FloatMap] * maps


def test_sums_go_through_the_lanes_straight_to_the_next_dot():
    a = anything(RNG, (16, 16))
    ops = placed(
        lambda a: tl.dot((tl.dot(a, a) * 1e-3).to(tl.int8), a), np.zeros((16, 16), "i4"), a
    )
    (op,) = (op for op in ops if isinstance(op, FloatMap | Map))
    assert (op.values[0].space.name, op.tile.space.name) == ("ACCUMULATOR", "ACTIVATION")


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_load_transposes_where_the_device_can(dtype, transpose):
    x, config = anything(RNG, (21, 35)).astype(dtype), Config(transpose=transpose)
    out = np.zeros_like(x.T, order="C")
    load, copy, *_ = placed(tl.trans, out, x, config=config)
    assert (load.transpose, copy.transpose) == (transpose, not transpose)
    with tm.open("model", config=config) as device:
        whole[1](tl.trans, out, x, device=device)
    assert (out == x.T).all()


def test_a_transpose_sees_what_was_loaded_and_not_what_was_stored_since(device):
    @tm.jit
    def kernel(x, out):
        block = tl.load(x, (0, 0), x.shape)
        tl.store(x, (0, 0), tl.zeros(x.shape, x.dtype))
        tl.store(out, (0, 0), block.T)

    x = anything(RNG, (5, 7))
    kernel[1](x.copy(), out := np.zeros((7, 5), np.int8), device=device)
    assert (out == x.T).all()


def test_a_transpose_whose_padded_rows_would_not_fit(device):
    x = anything(RNG, (2, 4000))
    whole[1](tl.trans, out := np.zeros((4000, 2), np.int8), x, device=device)
    assert (out == x.T).all()


def test_a_device_without_the_lanes_shows_the_line(device):
    with pytest.raises(tm.CompileError, match=r"(?s)test_floats.py.*float_lanes=True.*x \* 0\.5"):
        whole[1](lambda x: x * 0.5, SIGNED.copy(), SIGNED, device=device)

    with pytest.raises(tm.CompileError, match=r"float_lanes=True.*so do tl.arange"):
        whole[1](lambda _: tl.arange(0, 5), np.zeros(5, np.int32), ENDS, device=device)


@tm.jit
def rows_of_softmax(x, y, ROWS: tl.constexpr):
    corner = tl.program_id(0) * ROWS, 0
    tl.store(y, corner, softmax(tl.load(x, corner, (ROWS, x.shape[1]))))


def test_blocks_that_are_too_large_get_advice_and_autotune_passes_them_over(lanes):
    x, y = RNG.normal(size=(2, 128, 100)).astype(np.float32)
    with pytest.raises(tm.CompileError, match=r"(?s)block of float32.*fit with ROWS=64"):
        rows_of_softmax[1](x, y, ROWS=128, device=lanes)
    tuned = tm.autotune({"ROWS": [1, 16, 128]})(rows_of_softmax)
    tuned[lambda args: tm.cdiv(128, args["ROWS"])](x, y, device=lanes)
    assert tuned.best_config == {"ROWS": 16} and tuned.trials[-1].cycles is None
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=2e-6)
