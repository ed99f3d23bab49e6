"""Seeded random kernels, run on a device and in the interpreter.

python -m tests.language.random_kernels 0 5000      # a longer run: the first seed, and how many
"""

import dataclasses
import operator
import random
import sys

import numpy as np

import tilemac as tm
import tilemac.language as tl
from tilemac.language.interpreter import Memory, interpret
from tilemac.transport import units
from tilemac_spec.config import PRESETS
from tilemac_spec.custom import UnitSpec

MIN, MAX = -(2**31), 2**31 - 1
DTYPES = [tl.int8, tl.uint8, tl.int16, tl.int32]
ROUNDINGS = ["half_even", "half_up", "half_away", "floor"]
EDGES = [MIN, MIN + 1, MAX, MAX - 100, 32767, -32768, 32700, -32700, 40000, 255, 128, -128, 127]

_BYTE = {"input_bits": 8, "input_signed": True, "hash": 1}
SQUARE = UnitSpec(name="square", inputs=1, outputs=1, output_bits=8, output_signed=False, **_BYTE)
PAIRS = UnitSpec(name="pairs", inputs=3, outputs=2, output_bits=12, output_signed=True, **_BYTE)
units.provide(SQUARE, lambda x: x * x + 3)
units.provide(PAIRS, lambda x: x[:, :2] * x[:, 1:] - 5)

#: A small array, so that small blocks span several of its tiles, and room for any of these kernels.
ROOMY = dataclasses.replace(PRESETS["tiny"], parameter_kib=64, accumulator_rows=4096, weight_kib=16)
WITH_UNITS = dataclasses.replace(ROOMY, units=(SQUARE, PAIRS))


class Writer:
    """Makes random calls. They depend on the seed and on shapes, and never on values."""

    def __init__(self, seed, arrays, vectors, tables, has_units):
        self.random = random.Random(seed)
        self.arrays, self.vectors, self.tables = arrays, vectors, tables
        self.made = []
        self.steps = [self.unary] * 5 + [self.binary] * 5 + [self.requantize, self.dot] * 2
        self.steps += [self.where, self.lookup, self.reduce, self.slice, self.turn, self.reuse]
        self.steps += [self.unit] * has_units

    def pick(self, *options):
        return self.random.choice(options)

    def size(self):
        return self.pick(1, 2, 3, 5, 9, 19)

    def number(self):
        return self.pick(*EDGES) if self.random.random() < 0.15 else self.random.randint(-9, 40)

    def start(self, array):
        near = self.pick(0, 0, 0, 0, 0, 1, 1, 2, -1, -2, 12, 40)
        starts = [self.pick(0, near) + 3 * tl.program_id(axis) for axis in range(2)]
        return [self.pick(0, 1, 1, 2), *starts][-array.ndim :]

    def leaf(self, shape, dtypes=DTYPES):
        dtype = self.pick(*dtypes)
        if self.random.random() < 0.06:
            limits = np.iinfo(dtype)
            return tl.full(shape, min(max(self.number(), limits.min), limits.max), dtype)
        array = self.pick(self.arrays, self.vectors if len(shape) == 1 else self.arrays)[dtype]
        return tl.load(array, self.start(array), shape, other=self.pick(0, 0, 0, 7))

    def block(self, shape, depth):
        if not shape:
            return self.block((1,), depth)[0]
        x = self.pick(*self.steps)(shape, depth - 1) if depth > 0 else self.leaf(shape)
        assert x.shape == shape
        if isinstance(x.value, np.ndarray):
            assert x.bounds.low <= x.value.min() and x.value.max() <= x.bounds.high
            assert np.array_equal(np.asarray(x), x.value)
        self.made.append(x)
        return x

    def partner(self, shape, depth):
        """Something that broadcasts to this shape."""
        shapes = [shape, shape, shape, shape[-1:], (1,) * len(shape), (*shape[:-1], 1)]
        return self.block(self.pick(*shapes), self.random.randint(0, max(depth, 0)))

    def bytes(self, shape, depth):
        if depth <= 0 or self.random.random() < 0.6:
            return self.leaf(shape, DTYPES[:2])
        return self.block(shape, depth).to(self.pick(*DTYPES[:2]))

    def reuse(self, shape, depth):
        alike = [x for x in self.made if x.shape == shape]
        return self.pick(*alike) if alike else self.block(shape, depth)

    def unary(self, shape, depth):
        x, n, small = self.block(shape, depth), self.number(), self.random.randint(1, 12)
        return self.pick(
            lambda: x + n,
            lambda: x - n,
            lambda: n - x,
            lambda: x * n,
            lambda: x >> small,
            lambda: x << small,
            lambda: tl.maximum(x, n),
            lambda: tl.minimum(n, x),
            lambda: tl.clamp(x, n - 100 if n > 0 else n, self.number()),
            lambda: x.to(self.pick(*DTYPES)),
            lambda: self.pick(operator.neg, operator.invert, abs)(x),
            lambda: self.compare(*self.pick((x, n), (n, x))),
            lambda: self.pick(operator.floordiv, operator.mod)(x, 1 << small),
            lambda: self.pick(operator.floordiv, operator.mod)(x >> 3, self.pick(small, MAX >> 3)),
        )()

    def compare(self, x, y):
        return getattr(operator, self.pick("lt", "le", "eq", "ne", "ge", "gt"))(x, y)

    def binary(self, shape, depth):
        x = self.block(shape, depth)
        y = self.reuse(shape, 0) if self.random.random() < 0.15 else self.partner(shape, depth)
        add, sub, mul = operator.add, operator.sub, operator.mul
        function = self.pick(add, add, add, sub, mul, tl.maximum, tl.minimum, self.compare)
        return function(*self.pick((x, y), (y, x)))

    def where(self, shape, depth):
        options = (self.pick(self.number(), self.partner(shape, depth - 1)) for _ in range(2))
        condition = self.block(shape, depth)
        return tl.where(self.pick(condition, condition > 3), *options)

    def requantize(self, shape, depth):
        x, row = self.block(shape, depth), shape[-1:]
        scale, shift = self.pick(
            lambda: (self.pick(0.5, -0.25, 1e-7, self.random.uniform(0, 0.1)), 0),
            lambda: (self.number(), self.pick(0, 1, 2, 7, 31, 63)),
            lambda: (self.partner(shape, 0), self.pick(1, 6, 33)),
            lambda: (self.pick(self.number(), self.leaf(row)), self.leaf(row) % 16),
            lambda: (self.leaf(row), self.leaf(row)),
        )()
        options = {"shift": shift, "rounding": self.pick(*ROUNDINGS)}
        return tl.requantize(x, scale, self.pick(0, 5, 127), self.pick(*DTYPES), **options)

    def dot(self, shape, depth):
        if len(shape) == 1:
            return self.dot((shape[0], 1), depth)[:, 0]
        acc = self.pick(lambda: tl.zeros(shape), lambda: self.partner(shape, depth))()
        for _ in range(self.pick(1, 2, 3)):
            k = self.size()
            a, b = self.bytes((shape[0], k), depth - 1), self.bytes((k, shape[1]), depth - 1)
            acc = tl.dot(a, b, acc, a_zero=self.pick(0, 0, 7), b_zero=self.pick(0, 0, 0, 100))
            self.made.append(acc)
        return acc

    def lookup(self, shape, depth):
        table = tl.load(self.pick(*self.tables), 0, 256)
        table = self.pick(table, table, table >> 1, table > 0)
        return tl.lookup(table, tl.clamp(self.block(shape, depth), -256, 255))

    def unit(self, shape, depth):
        return tl.apply(SQUARE, self.block(shape, depth).to(tl.int8))

    def store_rows_of_unit(self, out):
        """A row unit's columns must not cross an edge, and every array has at least three."""
        array, bias = self.arrays[tl.int16], tl.load(self.vectors[tl.int8], 0, PAIRS.inputs)
        rows = tl.load(array, [*self.start(array)[:-1], 0], (self.size(), PAIRS.inputs))
        x = tl.apply(PAIRS, (rows + self.pick(0, bias)).to(tl.int8))
        tl.store(out, (self.start(out)[0], 1), x * self.pick(1, 3))

    def reduce(self, shape, depth):
        function, size = self.pick(tl.sum, tl.max, tl.min), self.size()
        if len(shape) == 2 and 1 not in shape:
            return self.block(shape, depth) - self.reduce((shape[0], 1), depth - 1)
        if shape == (1,) and self.random.random() < 0.5:
            return function(self.block((size,), depth), keep_dims=True)
        axis, length = shape.index(1) if len(shape) == 2 else self.pick(0, 1), max(shape)
        x = self.block((length, size) if axis else (size, length), depth)
        return function(x, axis, keep_dims=len(shape) == 2)

    def slice(self, shape, depth):
        before = [self.pick(0, 1, 2) for _ in shape]
        x = self.block(tuple(map(operator.add, shape, before)), depth)
        return x[tuple(slice(start, None) for start in before)]

    def turn(self, shape, depth):
        if len(shape) == 1:
            return self.block((shape[0], 2), depth)[:, 1]
        if shape[1] == 1:
            return self.block(shape[:1], depth)[:, None]
        return tl.trans(self.block(shape[::-1], depth))

    def store(self, out):
        shape = (self.size(), self.size())[self.pick(0, 0, 0, 1) :]
        x = self.block(shape, self.random.randint(1, 5))
        array = self.pick(out, out, self.arrays[self.pick(*DTYPES)])
        tl.store(array, self.start(array), x.to(array.dtype))


@tm.jit
def kernel(i8, u8, i16, i32, v8, vu8, v16, v32, signed, unsigned, out, seed, has_units):
    arrays = dict(zip(DTYPES, (i8, u8, i16, i32), strict=True))
    vectors = dict(zip(DTYPES, (v8, vu8, v16, v32), strict=True))
    writer = Writer(seed, arrays, vectors, (signed, unsigned), has_units)
    for _ in range(writer.pick(1, 2, 3)):
        writer.store(out)
    if has_units and writer.random.random() < 0.1:
        writer.store_rows_of_unit(out)


def values(rng, shape, dtype):
    """A mixture of small values, any values, and the ends of the range."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    kinds = [
        rng.integers(max(low, -8), 40, shape),
        rng.integers(low, high, shape, endpoint=True),
        rng.choice([low, high, 0, 1], shape),
    ]
    return np.choose(rng.choice(3, shape, p=[0.5, 0.4, 0.1]), kinds).astype(dtype)


def check(device, seed):
    """Every array must end the same on the device as in the interpreter."""
    rng = np.random.default_rng(seed)
    shapes = [(2, *rng.integers(3, 24, 2))[rng.integers(2) :] for _ in DTYPES]
    arrays = [values(rng, shape, dtype) for shape, dtype in zip(shapes, DTYPES, strict=True)]
    arrays += [values(rng, rng.integers(3, 24), dtype) for dtype in DTYPES]
    arrays += [values(rng, 256, dtype) for dtype in DTYPES[:2]]
    arrays.append(values(rng, rng.integers(5, 24, 2), tl.int32))
    grid = tuple(rng.choice([1, 1, 2], 2))
    given = *arrays, seed, bool(device.config.units)

    memory, arguments = Memory([array.copy() for array in arrays]), kernel.bind(grid, given, {})
    interpret(kernel.function, arguments.seen, arguments.grid, memory)
    kernel[grid](*given, device=device)
    for array, found, expected in zip(arguments.arrays, arrays, memory.arrays, strict=True):
        assert np.array_equal(found, expected), f"seed {seed}: {array.name} differs"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tm.open("model", config=WITH_UNITS) as device:
        for seed in range(first, first + count):
            check(device, seed)
    print(f"{count} kernels agree with the interpreter")
