"""Packed float maps give the bits of their steps taken one by one."""

import math
import random

import numpy as np
import pytest

from tilemac.compiler.tile import floats, parts
from tilemac.compiler.tile.builder import Kernel
from tilemac.compiler.tile.ir import Type
from tilemac.compiler.vector import float_functions
from tilemac.compiler.vector.float_fusion import Instruction, pack
from tilemac_spec.floats import Reduction

from .test_floats import F32, normal, run, view

UNARY = ["exp2", "log2", "reciprocal", "rsqrt", "normal_cdf", "remainder", "abs"]
BINARY = ["max", "min", "less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
BINARY += ["add", "subtract", "multiply"] * 6
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 2e-38, 3e38, 1.0, -1.0]


class Program(list):
    def apply(self, step, *inputs):
        inputs = tuple(x if isinstance(x, str) else float(x) for x in inputs)
        self.append(Instruction(f"v{len(self)}", step, inputs))
        return self[-1].output


def results(maps, kept, arrays):
    k, shape = Kernel(), (1, *arrays["x"].shape)
    tiles = {name: k.load(view(slot, x)) for slot, (name, x) in enumerate(arrays.items())}
    for formula, result, type, reduction, reduced in maps:
        steps = {n: tiles[x] if isinstance(x, str) else x for n, x in formula._asdict().items()}
        if reduced:
            steps["reduced"] = tiles[reduced] = parts.empty(k, shape[1], 1, F32)
        op = floats.append(k, result and type, shape=shape, reduction=reduction, **steps)
        tiles[result] = op.tile
    outputs = [normal(*shape[1:]) for _ in kept]
    for slot, (name, y) in enumerate(zip(kept, outputs, strict=True), len(arrays)):
        floats.float_store(k, view(slot, y), tiles[name])
    run(k, *arrays.values(), *outputs)
    return np.stack(outputs).view(np.uint32)


@pytest.mark.parametrize("seed", range(150))
def test_packing_keeps_every_bit(seed):
    rng, program, values = random.Random(seed), Program(), ["x", "y"]
    arrays = {name: normal(12, 10) for name in values}
    arrays["x"][:10], arrays["y"][:10] = np.meshgrid(SPECIAL, SPECIAL)
    for _ in range(rng.randint(2, 8)):
        others = [rng.choice([*values, values[-1], -1.0, -1.0, 0.0, 0.3]) for _ in range(2)]
        step, count = rng.choice(
            [(rng.choice(BINARY), 2)] * 8
            + [(rng.choice(UNARY), 1), ("select", 3), (rng.choice(list(Reduction)[1:]), 1)]
            + [(rng.choice([F32, Type.INT8, Type.INT32]), 1)]
        )
        values.append(program.apply(step, *rng.sample([values[-1], *others[: count - 1]], count)))
    kept = [values[-1], rng.choice(values)]
    separate = pack(program, kept, lambda value, output: False)
    assert len(separate) == len(program)
    assert (results(pack(program, kept), kept, arrays) == results(separate, kept, arrays)).all()


@pytest.mark.parametrize(
    ("name", "maps"),
    {"exp": 1, "log": 1, "rint": 1, "erf": 1, "gelu": 1, "sqrt": 2, "tanh": 2, "silu": 2}.items(),
)
def test_functions_take_few_maps(name, maps):
    program = Program()
    assert len(pack(program, [getattr(float_functions, name)(program, "x")])) == maps


def test_a_softmax_takes_three_maps():
    g = Program()
    powers = float_functions.exp(g, g.apply("subtract", "x", g.apply(Reduction.MAX, "x")))
    y = float_functions.divide(g, powers, g.apply(Reduction.SUM, powers))
    assert [each.result for each in pack(g, [y])] == [None, powers, y]


def logistic(x):
    return 1 / (1 + np.exp(-x))


erf = np.vectorize(math.erf)
#: Each function's definition, and the bound that docs/numerics.md gives for y at x.
ERRORS = {
    "sqrt": (np.sqrt, lambda x, y: 1.8e-7 * y),
    "exp": (np.exp, lambda x, y: (1.4e-7 + 8e-8 * abs(x)) * y),
    "log": (np.log, lambda x, y: 1.3e-7 * np.maximum(abs(y), 1)),
    "sigmoid": (logistic, lambda x, y: 1.5e-7),
    "tanh": (np.tanh, lambda x, y: 3e-7),
    "erf": (erf, lambda x, y: 5e-7),
    "silu": (lambda x: x * logistic(x), lambda x, y: 2.5e-7 * abs(x)),
    "gelu": (lambda x: x * (1 + erf(x / 2**0.5)) / 2, lambda x, y: 2.5e-7 * abs(x)),
    "gelu_tanh": (
        lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
        lambda x, y: 2.5e-7 * abs(x),
    ),
    "divide": (np.divide, lambda x, y: 1.9e-7 * abs(y)),
}


@pytest.mark.parametrize("name", ERRORS)
def test_a_function_keeps_its_bound(name):
    rng, program, (exact, bound) = np.random.default_rng(0), Program(), ERRORS[name]
    signs = 1 if name in ("sqrt", "log") else rng.choice([-1, 1], (20, 100))
    x, y = (signs * 2 ** rng.uniform(-8, 6.4, (2, 20, 100))).astype(np.float32)
    arrays = {"x": x, "y": y} if name == "divide" else {"x": x}
    kept = [getattr(float_functions, name)(program, *arrays)]
    (found,) = results(pack(program, kept), kept, arrays).view(np.float32)
    wanted = exact(*(each.astype(float) for each in arrays.values()))
    assert 0.3 < np.max(abs(found - wanted) / bound(x, wanted)) < 1
