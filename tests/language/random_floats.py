"""Seeded random kernels that mix float32 with all that `random_kernels` does.

Only what must have the interpreter's very bits is here, so no function that the lanes approximate.

python -m tests.language.random_floats 0 5000      # a longer run: the first seed, and how many
"""

import dataclasses
import operator
import sys

import numpy as np

import tilemac as tm
import tilemac.language as tl
from tests.language import random_kernels
from tests.language.random_kernels import DTYPES, Writer
from tilemac.language.interpreter import Memory, interpret

CONFIG = dataclasses.replace(random_kernels.ROOMY, float_lanes=True)
EDGES = [0.0, -0.0, np.inf, -np.inf, np.nan, 3e38, 2e-38, 1e-40, 0.5, 2.5, -1.0, 2.0**31]


class FloatWriter(Writer):
    """`block` gives integers, which now may come from floats, and `real` gives float32."""

    def __init__(self, seed, arrays, vectors, tables):
        super().__init__(seed, arrays, vectors, tables, has_units=False)
        self.steps += [self.rounded, self.comparison, self.ramp, self.place] * 3
        self.reals = []

    def constant(self):
        return self.pick(self.pick(*EDGES), -1.0, self.random.uniform(-9, 9), 0.3, 2)

    def real(self, shape, depth):
        steps = [self.arithmetic] * 8 + [self.converted, self.real_again, self.choice] * 2
        steps += [self.real_reduction, self.real_reduction, self.real_view, self.real_view]
        x = self.pick(*steps)(shape, depth - 1) if depth > 0 else self.real_leaf(shape)
        assert (x.shape, x.dtype) == (shape, tl.float32)
        self.reals.append(x)
        return x

    def real_leaf(self, shape):
        if self.random.random() < 0.1:
            return tl.full(shape, self.constant(), tl.float32)
        array = self.pick(self.arrays, self.vectors if len(shape) == 1 else self.arrays)[tl.float32]
        return tl.load(array, self.start(array), shape, other=self.pick(0, self.constant()))

    def any_partner(self, shape, depth):
        shape = self.pick(shape, shape, shape[-1:], (1,) * len(shape), (*shape[:-1], 1))
        make = self.pick(self.real, self.real, self.real_again, self.block, None, None)
        return make(shape, self.random.randint(0, max(depth, 0))) if make else self.constant()

    def real_again(self, shape, depth):
        alike = [x for x in self.reals if x.shape == shape]
        return self.pick(*alike[-3:]) if alike else self.real(shape, depth)

    def converted(self, shape, depth):
        x = self.pick(self.block, self.dot)(shape, depth)
        return self.pick(x.to(tl.float32), x * 0.25)

    def arithmetic(self, shape, depth):
        x = self.real(shape, depth)
        if self.random.random() < 0.2:
            return self.pick(operator.neg, abs, lambda x: x / 8, lambda x: x * x)(x)
        add, sub, mul = operator.add, operator.sub, operator.mul
        function = self.pick(add, add, sub, sub, mul, mul, tl.maximum, tl.minimum)
        y = self.any_partner(shape, depth)
        return function(*self.pick((x, y), (y, x)))

    def choice(self, shape, depth):
        condition = self.pick(self.comparison, self.block, self.real)(shape, depth)
        x, y = self.real(shape, depth - 1), self.any_partner(shape, depth - 1)
        return tl.where(condition, *self.pick((x, y), (y, x)))

    def real_reduction(self, shape, depth):
        if len(shape) == 2 and 1 not in shape:
            return self.real(shape, depth) - self.real_reduction((shape[0], 1), depth - 1)
        x, axis = self.to_reduce(shape, depth)
        # A block that crosses an edge is summed in pieces, which only small integers survive.
        total = lambda x, *rest: tl.sum(x.to(tl.int8) * 0.5, *rest)  # noqa: E731
        return self.pick(tl.max, tl.min, total)(x, axis, len(shape) == 2)

    def to_reduce(self, shape, depth):
        axis, size = shape.index(1) if len(shape) == 2 else self.pick(0, 1), self.size()
        return self.real((max(shape), size) if axis else (size, max(shape)), depth), axis

    def real_view(self, shape, depth):
        if len(shape) == 1:
            return self.real((shape[0], 2), depth)[:, 1]
        return self.pick(
            lambda: self.real(shape[::-1], depth).T,
            lambda: self.real((shape[0] + 1, shape[1] + 2), depth)[1:, 2:],
        )()

    def rounded(self, shape, depth):
        return self.real(shape, depth).to(self.pick(*DTYPES, bool))

    def comparison(self, shape, depth):
        x, y = self.real(shape, depth), self.any_partner(shape, depth)
        return self.compare(*self.pick((x, y), (y, x)))

    def ramp(self, shape, depth):
        start = self.pick(0, 0, 5, -7, 2**24 - 30)
        along = tl.arange(start, start + shape[-1])
        return along if len(shape) == 1 else along - tl.arange(0, shape[0])[:, None] * 3

    def place(self, shape, depth):
        if len(shape) == 2 and 1 not in shape:
            return self.ramp(shape, depth) == self.place((shape[0], 1), depth)
        return self.pick(tl.argmax, tl.argmin)(*self.to_reduce(shape, depth), len(shape) == 2)

    def store_real(self, out):
        shape = (self.size(), self.size())[self.pick(0, 0, 0, 1) :]
        array = self.pick(out, out, self.arrays[tl.float32])
        tl.store(array, self.start(array), self.real(shape, self.random.randint(1, 5)))


@tm.jit
def kernel(i8, u8, i16, i32, f32, v8, vu8, v16, v32, vf32, signed, unsigned, out, reals, seed):
    arrays = dict(zip([*DTYPES, tl.float32], (i8, u8, i16, i32, f32), strict=True))
    vectors = dict(zip([*DTYPES, tl.float32], (v8, vu8, v16, v32, vf32), strict=True))
    writer = FloatWriter(seed, arrays, vectors, (signed, unsigned))
    for _ in range(writer.pick(1, 2, 3)):
        writer.store_real(reals) if writer.pick(True, True, False) else writer.store(out)


def values(rng, shape, dtype):
    if dtype != tl.float32:
        return random_kernels.values(rng, shape, dtype)
    kinds = [rng.normal(0, 20, shape), rng.integers(-4, 5, shape) / 2, rng.choice(EDGES, shape)]
    return np.choose(rng.choice(3, shape, p=[0.6, 0.33, 0.07]), kinds).astype(dtype)


def bits(array):
    """All NaNs are alike, and a subnormal that is only moved may or may not become zero."""
    if array.dtype != tl.float32:
        return array
    flushed = np.where(np.abs(array) < 2.0**-126, np.copysign(0, array), array)
    return np.where(np.isnan(array), np.float32("nan"), flushed).view(np.uint32)


def check(device, seed):
    """Every array must end the same on the device as in the interpreter."""
    rng, dtypes = np.random.default_rng(seed), [*DTYPES, tl.float32]
    arrays = [values(rng, (2, *rng.integers(3, 24, 2))[rng.integers(2) :], each) for each in dtypes]
    arrays += [values(rng, rng.integers(3, 24), dtype) for dtype in dtypes]
    arrays += [values(rng, 256, dtype) for dtype in DTYPES[:2]]
    arrays += [values(rng, rng.integers(5, 24, 2), dtype) for dtype in dtypes[-2:]]
    grid = tuple(rng.choice([1, 1, 2], 2))

    memory = Memory([array.copy() for array in arrays])
    arguments = kernel.bind(grid, (*arrays, seed), {})
    interpret(kernel.function, arguments.seen, arguments.grid, memory)
    kernel[grid](*arrays, seed, device=device)
    for array, found, expected in zip(arguments.arrays, arrays, memory.arrays, strict=True):
        assert np.array_equal(bits(found), bits(expected)), f"seed {seed}: {array.name} differs"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tm.open("model", config=CONFIG) as device:
        for seed in range(first, first + count):
            check(device, seed)
    print(f"{count} kernels agree with the interpreter")
