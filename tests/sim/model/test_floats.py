"""The float lanes of the model, against exact arithmetic and float64."""

import math
from fractions import Fraction

import numpy as np
import pytest

import tilemac as tm
from tilemac_sim.model.engine import Engine
from tilemac_sim.model.float_arithmetic import FUNCTIONS, flushed, reduce
from tilemac_sim.model.memory import Memory
from tilemac_spec.commands import Load, Scratchpad
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import encode, encode_bindings
from tilemac_spec.faults import Cause, Fault
from tilemac_spec.floats import COLUMN, SAME, FloatVector, Function, Operand, Reduction
from tilemac_spec.memory import Window

INF, NAN, TINY = np.inf, np.nan, 2.0**-126


def normal_cdf(x):
    return np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def apply(function, values):
    with np.errstate(all="ignore"):
        return FUNCTIONS[function](np.array(values, np.float32))


def same_bits(found, wanted):
    found, wanted = (np.where(np.isnan(v), NAN, v).astype(np.float32) for v in (found, wanted))
    return found.tobytes() == wanted.tobytes()


@pytest.fixture(scope="module")
def device():
    with tm.open("model", config="transformer") as opened:
        yield opened


#: Each function's exact value, its inputs, the size that its error is measured against, and the
#: bound that docs/numerics.md gives.
ERRORS = {
    Function.EXP2: (np.exp2, (-126, 127.9), np.abs, 1.4e-7),
    Function.LOG2: (np.log2, (0.25, 16), lambda y: np.maximum(abs(y), 1), 1e-7),
    Function.RECIPROCAL: (np.reciprocal, (-4, -1), np.abs, 1.3e-7),
    Function.RSQRT: (lambda x: x**-0.5, (1, 4), np.abs, 1.4e-7),
    Function.NORMAL_CDF: (normal_cdf, (-9, 9), np.ones_like, 2.5e-7),
}


@pytest.mark.parametrize("function", ERRORS, ids=lambda function: function.name)
def test_a_function_keeps_its_bound(function):
    exact, span, size, bound = ERRORS[function]
    x = np.random.default_rng(0).uniform(*span, 200_000).astype(np.float32)
    wanted = exact(x.astype(np.float64))
    assert bound / 2 < np.max(abs(apply(function, x) - wanted) / size(wanted)) < bound


SPECIAL = [0.0, -0.0, INF, -INF, NAN, 4, -0.25, 2.0**126]
EXACT = {
    Function.EXP2: [1, 1, INF, 0, NAN, 16, 2**-0.25, INF],
    Function.LOG2: [-INF, -INF, INF, NAN, NAN, 2, NAN, 126],
    Function.RECIPROCAL: [INF, -INF, 0, -0.0, NAN, 0.25, -4, TINY],
    Function.RSQRT: [INF, -INF, 0, NAN, NAN, 0.5, NAN, 2.0**-63],
    Function.REMAINDER: [0, 0, NAN, NAN, NAN, 0, -0.25, 0],
}


@pytest.mark.parametrize("function", EXACT, ids=lambda function: function.name)
def test_special_values_and_powers_of_two_are_exact(function):
    assert same_bits(apply(function, SPECIAL), EXACT[function])


def test_the_ends_of_the_normal_distribution():
    assert same_bits(apply(Function.NORMAL_CDF, [-INF, -8, 0, 8, NAN]), [0, 0, 0.5, 1, NAN])


def spec_sum(row):
    exponent = max(int(bits) >> 23 & 255 for bits in row.view(np.uint32))
    unit = Fraction(2) ** (32 * (exponent // 32) - 159)
    total = sum(math.trunc(Fraction(float(x)) / unit) for x in row)
    last_place = 2 ** max(0, abs(total).bit_length() - 24)
    return float(round(Fraction(total, last_place)) * last_place * unit)


def test_a_sum_is_the_specs():
    rng = np.random.default_rng(0)
    spread = rng.integers(0, 40, (400, 1)) * rng.uniform(-1, 0, (400, 9))
    rows = rng.normal(size=(400, 9)) * 2 ** (spread + rng.integers(-120, 120, (400, 1)))
    rows = flushed(rows.astype(np.float32))
    rows[::2, 1] = -rows[::2, 0]
    # Just above a tie, by less than float64 can hold.
    rows[0] = [2.0**32, 2.0**8, 2.0**-31, *[0] * 6]
    with np.errstate(all="ignore"):
        found = reduce(Reduction.SUM, rows)
    assert same_bits(found, flushed(np.array([spec_sum(row) for row in rows], np.float32)))
    assert found[0] > 2.0**32


def run(device, commands, x, dtype=np.float32, shape=None):
    """Rows of `x` are at X. T and U have room for as much, and R and S for a value for each row."""
    x = np.array(x, np.float32, ndmin=2)
    y = np.zeros(shape or x.shape, dtype)
    lines = [
        f"floatvector {'wait=load' * (not place)} rows={len(x)} columns={x.shape[1]} {command}"
        for place, command in enumerate(commands)
    ]
    head = f""".buffer x, y
        .const P={4 * x.shape[1]}, X=0, T=8192, U=16384, R=24576, S=25000
        load slot=x target=parameter local=X length={x.nbytes} signal=store\n"""
    device.execute(head + "\n".join(lines) + f" slot=y row_stride={y.strides[0]}", x=x, y=y)
    return y


X, T = "each(X,P)", "each(T,P)"
TO_T = "to_scratchpad=true offset=T row_stride=P"
TO_R, TO_S = (f"result=none reduced={at} reduced_stride=4" for at in "RS")
#: The commands that the programmer's guide gives, and what they should come to.
RECIPES = {
    "layer norm": (
        [
            f"a={X} c=0.02 reduction=sum {TO_R}",
            f"a={X} operation=subtract b=row(R,4) c=same d=0.02 reduction=sum {TO_S}",
            f"a=row(S,4) b=1e-5 function=rsqrt {TO_T}",
            f"a={X} operation=subtract b=row(R,4) c=row(T,P) d=2 e=1",
        ],
        lambda x: (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5) * 2 + 1,
    ),
    "gelu": ([f"a={X} function=normal_cdf d={X}"], lambda x: x * normal_cdf(x)),
    "erf": ([f"a={X} c=1.4142135 function=normal_cdf d=2 e=-1"], np.vectorize(math.erf)),
    "silu": (
        [f"a={X} c=-1.442695 function=exp2 e=1 {TO_T}", f"a={T} function=reciprocal d={X}"],
        lambda x: x / (1 + np.exp(-x)),
    ),
    "tanh": (
        [f"a={X} c=2.88539 function=exp2 e=1 {TO_T}", f"a={T} function=reciprocal d=-2 e=1"],
        np.tanh,
    ),
    "gelu by tanh": (
        [
            f"a={X} c=same d=-0.10294324 e=-2.3022082 {TO_T}",
            f"a={T} c={X} function=exp2 e=1 {TO_T}",
            f"a={T} function=reciprocal d={X}",
        ],
        lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    ),
    "round": ([f"a={X} function=remainder d=-1 e={X}"], np.rint),
    "mask": ([f"a=column operation=greater b=7 c=-1e30 e={X}"], lambda x: x - 1e30 * (COLUMNS > 7)),
    "where": (
        [f"a={X} operation=less b=0 {TO_T}", f"a={X} operation=select b={T} c=5"],
        lambda x: np.where(x < 0, x, 5),
    ),
    "arg-max": (
        [f"a={X} reduction=arg_max {TO_R}", "a=row(R,4)"],
        lambda x: x.argmax(1)[:, None] + 0 * x,
    ),
}
COLUMNS = np.arange(50)


@pytest.mark.parametrize("name", RECIPES)
def test_the_guides_recipes(device, name):
    commands, exact = RECIPES[name]
    x = np.random.default_rng(0).normal(0, 3, (6, len(COLUMNS))).astype(np.float32)
    assert np.allclose(run(device, commands, x), exact(x.astype(float)), rtol=1e-6, atol=2e-6)


def test_two_slices_hold_16_bits(device):
    x = np.random.default_rng(0).normal(size=(3, 64)).astype(np.float32)
    scale = [f"a={X} reduction=abs_max {TO_R}", f"a=row(R,4) function=reciprocal d=127 {TO_T}"]
    high = run(device, [*scale, f"a={X} c={T} result=int8"], x, np.int8)
    low = run(device, [*scale, f"a={X} c={T} function=remainder d=254 result=int8"], x, np.int8)
    assert abs(x / abs(x).max(1)[:, None] * 127 - (high + low / 254)).max() < 0.51 / 254


def test_integers_round_to_even_and_saturate(device):
    x = [0.5, 1.5, -2.5, 127.5, -128.6, 2.0**31, -INF, NAN]
    assert run(device, [f"a={X} result=int8"], x, np.int8).tolist() == [
        [0, 2, -2, 127, -128, 127, -128, 0]
    ]
    assert run(device, [f"a={X} result=int32"], x, np.int32).tolist() == [
        [0, 2, -2, 128, -129, 2**31 - 1, -(2**31), 0]
    ]


def test_subnormals_are_zeros_and_there_is_one_nan(device):
    y = run(device, [f"a={X} c=0.5"], [TINY / 2, -TINY, 2 * TINY, -NAN], np.uint32)
    assert y.tolist() == [[0, 0x80000000, 0x00800000, 0x7FC00000]]


@pytest.mark.parametrize(
    "command",
    [
        "to_scratchpad=true offset=4 row_stride=P",
        "to_scratchpad=true offset=X row_stride=P result=int8",
        f"{TO_T} reduction=sum reduced=T",
        "result=none reduction=max reduced=X",
    ],
)
def test_only_the_same_words_may_be_written_in_place(device, command):
    with pytest.raises(tm.DeviceFault, match="races with itself"):
        run(device, [f"a={X} {command}", f"a={X}"], np.ones((2, 4)))


def test_a_device_without_float_lanes_does_not_know_the_command():
    with tm.open("model", config="tiny") as plain, pytest.raises(tm.DeviceFault) as caught:
        run(plain, [f"a={X}"], [1])
    assert caught.value.cause == Cause.UNKNOWN_OPCODE


def transposed(device, x, stride):
    y, size = np.zeros(x.T.shape, x.dtype), x.itemsize
    width = {1: "byte", 2: "half", 4: "word"}[size]
    device.execute(
        f""".buffer x, y
        load slot=x target=parameter local=3 rows={len(x)} length={x.strides[0]} signal=store
             row_stride={x.strides[0]} local_row_stride={size}
             element_width={width} local_element_stride={stride}
        configure wait=load
        vector slot=y rows={len(y)} columns={len(x)} row_stride={y.strides[0]} width={width}
               first=3 first_width={width} first_row_stride={stride}""",
        x=x,
        y=y,
    )
    return y


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_a_load_transposes(device, dtype):
    x = np.random.default_rng(0).integers(-128, 128, (19, 23)).astype(dtype)
    stride = PRESETS["transformer"].transposed_stride(len(x), x.itemsize)
    assert np.array_equal(transposed(device, x, stride), x.T)
    with pytest.raises(tm.DeviceFault) as caught:
        transposed(device, x, stride + 1)
    assert caught.value.cause == Cause.BAD_FIELD


def test_a_buffer_that_ran_well_is_checked_again_in_memory():
    engine = Engine(PRESETS["transformer"], Memory(0x2000))
    commands = [
        FloatVector(a=COLUMN, columns=4, to_scratchpad=True),
        FloatVector(a=Operand.each(0), c=SAME, columns=4, slot=0),
        Load(slot=1, target=Scratchpad.WEIGHT, local=0, length=16),
    ]

    def run_with(*bases):
        engine.scratchpads[Scratchpad.PARAMETER][:] = 0
        engine.memory.write(0, encode_bindings(bases) + encode(commands))
        return engine.run(64, len(commands), 0, [Window(0, 1, readable=True, writable=True)])

    assert run_with(0x400, 0x800) == run_with(0x500, 0x800)
    assert np.frombuffer(engine.memory.read(0x500, 16), "<f4").tolist() == [0, 1, 4, 9]
    assert [race.address for race in run_with(0x800, 0x804).races] == [0x804]
    assert run_with(0x2000, 0x800).faults == [Fault(Cause.WRITE_OUTSIDE_WINDOW, 1, 0x2000)]
