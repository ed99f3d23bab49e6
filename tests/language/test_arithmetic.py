"""Each operation against Python's own integers, on the device and in the interpreter."""

import math
from fractions import Fraction

import numpy as np
import pytest

import tilemac as tm
import tilemac.language as tl
from tests.language.kernels import anything, whole
from tests.language.random_kernels import MAX, MIN, PAIRS, SQUARE, WITH_UNITS

pytestmark = pytest.mark.usefixtures("both_ways")

NUMBERS = [MIN, MIN + 1, -70_000, -129, -7, -6, -2, -1, 0, 1, 2, 5, 6, 10, 128, 2**30, MAX]


def wrap(x):
    return (x - MIN) % 2**32 + MIN


def saturate(x, low=MIN, high=MAX):
    return min(max(x, low), high)


def run(function, *arrays, shape=None, device=None):
    out = np.empty(shape or arrays[0].shape, np.int32)
    whole[1](function, out, *arrays, device=device)
    return out


OF_PAIRS = {
    "add": (lambda x, y: x + y, lambda x, y: wrap(x + y)),
    "subtract": (lambda x, y: x - y, lambda x, y: wrap(x - y)),
    "multiply": (lambda x, y: x * y, lambda x, y: saturate(x * y)),
    "negate": (lambda x, y: -x, lambda x, y: wrap(-x)),
    "abs": (lambda x, y: tl.abs(x), lambda x, y: saturate(abs(x))),
    "left": (lambda x, y: x << 3, lambda x, y: saturate(x * 8)),
    "saturate, then shift": (lambda x, y: x * 3 >> 2, lambda x, y: saturate(x * 3) >> 2),
    "maximum": (tl.maximum, max),
    "minimum": (tl.minimum, min),
    "to": (lambda x, y: x.to(tl.uint8), lambda x, y: saturate(x, 0, 255)),
    "to bool": (lambda x, y: x.to(bool), lambda x, y: x != 0),
    "where": (lambda x, y: tl.where(x, y, 3), lambda x, y: y if x else 3),
    "not": (lambda x, y: ~(x > y), lambda x, y: x <= y),
    "thirds": (
        lambda x, y: tl.clamp(x, -(2**29) + 2, 2**29) // 3,
        lambda x, y: saturate(x, -(2**29) + 2, 2**29) // 3,
    ),
    "sevenths": (lambda x, y: x.to(tl.int16) % 7, lambda x, y: saturate(x, -32768, 32767) % 7),
}
#: These mean in a kernel just what they mean in Python.
ALIKE = [
    "x < y",
    "x <= y",
    "x == y",
    "x != y",
    "x >= y",
    "5 > x",
    "x >> 2",
    "x // 8",
    "x % 8",
    "~x",
]
ALIKE += ["x & 15", "(x > 0) & (y < 0)", "(x > 0) | (y < 0)", "np.int16(3) - (x >> 1)"]
OF_PAIRS |= {
    text: (eval(f"lambda x, y: {text}"), eval(f"lambda x, y: {text.replace('np.int16', '')}"))
    for text in ALIKE
}


@pytest.mark.parametrize("name", OF_PAIRS)
def test_every_pair_of_awkward_numbers(name):
    function, exact = OF_PAIRS[name]
    x, y = np.array(np.meshgrid(NUMBERS, NUMBERS, indexing="ij"), np.int32)
    assert run(function, x, y).tolist() == [[exact(p, q) for q in NUMBERS] for p in NUMBERS]


ROUND = {
    "half_even": round,
    "half_up": lambda x: math.floor(x + Fraction(1, 2)),
    "half_away": lambda x: math.floor(abs(x) + Fraction(1, 2)) * (1 if x > 0 else -1),
    "floor": math.floor,
}


@pytest.mark.parametrize("rounding", ROUND)
def test_requantize(rounding):
    x = np.array([NUMBERS] * 5, np.int32).T
    scales = np.array([0.25, -0.5, 0.3, 2.0**-32, 3], np.float32)
    exact = [[ROUND[rounding](n * Fraction(float(s))) for s in scales] for n in NUMBERS]

    def by_column(x, multipliers, shifts):
        return tl.requantize(x, multipliers, -3, tl.int32, shift=shifts, rounding=rounding)

    expected = [[saturate(saturate(value) - 3) for value in row] for row in exact]
    assert run(by_column, x, *tl.fixed_point(scales)).tolist() == expected
    for at, scale in enumerate(scales):
        found = run(lambda x, s=scale: tl.requantize(x, s, 100, tl.uint8, rounding=rounding), x)
        assert found[:, 0].tolist() == [saturate(row[at] + 100, 0, 255) for row in exact]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_lookup(dtype, rng):
    table, index = anything(rng, 256, dtype), np.arange(-256, 256, dtype=np.int16)
    found = run(lambda index, table: tl.lookup(table, tl.clamp(index, -256, 255)), index, table)
    assert np.array_equal(found, table[index])


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
@pytest.mark.parametrize("name", ["sum", "max", "min"])
def test_reductions_longer_than_a_window(name, dtype, rng):
    x = anything(rng, (300, 3), dtype)
    expected = getattr(x, name)(0).astype(np.int32)
    for axis, array in (0, x), (-1, x.T):
        found = run(lambda x, axis=axis: getattr(tl, name)(x, axis), array, shape=3)
        assert np.array_equal(found, expected)
    assert run(getattr(tl, name), x, shape=1) == getattr(x, name)().astype(np.int32)


def test_rows_and_columns_broadcast(rng):
    x, row, column = anything(rng, (6, 9)), anything(rng, 9), anything(rng, 6, np.int16)
    found = run(lambda x, row, column: x * column[:, None] + row, x, row, column)
    assert np.array_equal(found, x.astype(int) * column[:, None] + row)
    assert np.array_equal(run(lambda x: x.T[1:, :-2], x, shape=(8, 4)), x.T[1:, :-2])


def test_zero_points(rng):
    a, b = anything(rng, (5, 7), np.uint8), anything(rng, (7, 3))
    found = run(lambda a, b: tl.dot(a, b, a_zero=200, b_zero=-9), a, b, shape=(5, 3))
    assert np.array_equal(found, (a.astype(int) - 200) @ (b.astype(int) + 9))


def test_custom_units(rng):
    x = anything(rng, (4, 3))
    wide = x.astype(int)
    with tm.open("model", config=WITH_UNITS) as device:
        squares = run(lambda x: tl.apply(SQUARE, x), x, device=device)
        pairs = run(lambda x: tl.apply(PAIRS, x), x, shape=(4, 2), device=device)
    assert np.array_equal(squares, (wide * wide + 3) % 256)
    assert np.array_equal(pairs, (wide[:, :2] * wide[:, 1:] - 5 + 2048) % 4096 - 2048)
