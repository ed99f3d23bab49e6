"""Seeded random float graphs, and a transformer block, all written with `compose`."""

import itertools
import math

import numpy as np

from tilemac.compiler import compose
from tilemac.compiler.compose import GraphBuilder, Policy, Step, Weights, functions
from tilemac.compiler.tile.ir import Type

SIZES = (1, 1, 2, 3, 4, 6, 8, 12, 17, 32, 40)


class RandomGraph:
    """Each method adds a layer on an earlier tensor, most often the last.

    With `blocks`, the layers come so many times, each time with other constants and states.
    """

    def __init__(self, seed, layers=8, blocks=0):
        self.rng = rng = np.random.default_rng(seed)
        self.values = np.random.default_rng([seed, 1])
        group = self.pick(None, 4, 16, 64)
        self.g = GraphBuilder(Policy(group, *rng.choice([1, 1, 2], 3).tolist()))
        self.inputs, self.tensors = {}, {}
        self.numbers, self.state_names = itertools.count(), map("s{}".format, itertools.count())
        x = self.input([self.pick(*SIZES) for _ in range(rng.integers(1, 3 if blocks else 5))])
        outputs = {}
        for _ in range(blocks):
            self.rng, self.numbers = np.random.default_rng([seed, 2]), itertools.count(1)
            x = compose.linear(self.g, x, Weights.from_float(self.normal((x.shape[-1],) * 2)))
            y = self.g.reshape(self.add_layers(x, layers), [-1])
            x = functions.tanh(self.g, self.g.apply("add", x, self.g.reduce("min", y)))
        if not blocks:
            x = self.add_layers(x, layers)
            outputs = {f"y{n}": y for n, y in enumerate(self.made[1:-1]) if rng.random() < 0.2}
        self.graph = self.g.finish({**outputs, "y": x})

    def add_layers(self, first, layers):
        self.made = [first]
        kinds = [self.step] * 4 + [self.view] * 4 + [self.reduce, self.norm, self.concatenate]
        kinds += [self.linear] * 2 + [self.matmul] * 2 + [self.static, self.convert]
        kinds += [self.state, self.cache, self.shuffle]
        for _ in range(layers):
            x = self.made[-1] if self.rng.random() < 0.8 else self.pick(*self.made)
            if math.prod((y := self.pick(*kinds)(x)).shape) <= 6000:
                self.made.append(y)
        return self.made[-1]

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def normal(self, shape):
        return np.asarray(self.values.normal(size=shape), np.float32)

    def input(self, shape):
        while math.prod(shape) > 3000 and len(shape) > 2:
            shape = shape[1:]
        if (name := f"x{next(self.numbers)}") not in self.inputs:
            self.inputs[name], self.tensors[name] = self.normal(shape), self.g.input(name, shape)
        return self.tensors[name]

    def like(self, x):
        """An operand that broadcasts to x."""
        shape = [self.pick(1, size, size) for size in x.shape][self.rng.integers(2) :]
        earlier = [y for y in self.made if y.shape in (x.shape, (*x.shape[:-1], 1))]
        make = self.pick(self.normal, self.input, lambda _: 0.75, lambda _: self.pick(*earlier, 2))
        return make(shape)

    def step(self, x):
        step = self.pick(*list(Step)[1:], *[Step.ADD, Step.MULTIPLY] * 4)
        operands = [self.like(x) for _ in range(step.arity - 1)]
        if step in (Step.LOG2, Step.RSQRT):
            x = self.g.apply("abs", x)
        operands.insert(self.rng.integers(step.arity), x)
        return self.g.apply(step, *operands)

    def view(self, x):
        g, rank = self.g, len(x.shape)
        match self.rng.integers(5):
            case 0:
                return g.transpose(x, self.rng.permutation(rank).tolist())
            case 1 if rank:
                return g.transpose(x, [*self.rng.permutation(rank - 1).tolist(), -1])
            case 2:
                cuts = slice(None), slice(None, None, -1), slice(None, None, 2), slice(-3, None)
                return g.slice(x, [self.pick(slice(None), *cuts) for _ in x.shape])
            case 3:
                return g.broadcast_to(
                    x, [2, *(3 if size == 1 else size for size in x.shape)][-4 - rank :]
                )
        size, shape = math.prod(x.shape), []
        for _ in range(self.rng.integers(4)):
            shape.append(self.pick(*(n for n in range(1, 41) if size % n == 0)))
            size //= shape[-1]
        return g.reshape(x, [*shape, size])

    def reduce(self, x):
        how = self.pick("sum", "max", "min", "abs_max", "arg_max")
        x = x if x.shape else self.g.reshape(x, [1])
        if how == "sum" and max(x.shape) > 100:
            how = "max"
        axis = self.pick(-1, -1, int(self.rng.integers(len(x.shape))))
        return self.g.reduce(how, x, axis, keepdims=self.pick(True, False))

    def norm(self, x):
        if not x.shape or x.shape[-1] > 100:
            return self.pick(functions.silu, functions.gelu_tanh)(self.g, x)
        if self.pick(True, False):
            return functions.softmax(self.g, x)
        return functions.layer_norm(self.g, x, *self.normal((2, x.shape[-1])), 1e-5)

    def concatenate(self, x):
        if not x.shape:
            return x
        parts = [self.pick(x, self.step(x), self.normal(x.shape)) for _ in range(2)]
        return self.g.concatenate([x, *parts], int(self.rng.integers(len(x.shape))))

    def shuffle(self, x):
        """Pieces of each row in another order. Some are negated, and some may come twice."""
        if not x.shape:
            return x
        length, rows = x.shape[-1], [slice(None)] * (len(x.shape) - 1)
        parts = []
        for size in np.diff(np.unique([0, *self.rng.integers(length, size=2), length])).tolist():
            start = int(self.rng.integers(length - size + 1))
            part = self.g.slice(x, [*rows, slice(start, start + size)])
            parts.append(self.pick(part, functions.negative(self.g, part)))
        return self.g.concatenate(parts, -1)

    def convert(self, x):
        whole = self.g.convert(self.g.apply("multiply", x, 40), self.pick(*list(Type)[:4]))
        return self.g.convert(self.pick(whole, self.view(whole)), Type.FLOAT32)

    def static(self, x):
        type, zero = self.pick((Type.INT8, 0), (Type.INT8, -3), (Type.UINT8, 120))
        return compose.dequantize(self.g, compose.quantize(self.g, x, 0.03, zero, type), 0.03, zero)

    def state(self, x):
        old = self.g.state(next(self.state_names), x.shape)
        before = self.g.apply("abs", self.pick(old, self.view(old)))
        value = self.pick(x, self.g.apply("add", old, x))
        value = self.g.slice(value, [self.pick(slice(None), slice(-2, None)) for _ in x.shape])
        return self.pick(self.g.update(old, value), before)

    def cache(self, x):
        """It has room for positions up to 2."""
        if len(x.shape) < 2:
            return x
        capacity, slices = x.shape[-2] + self.pick(2, 9), self.pick(1, 2)
        length = self.pick(capacity, capacity - 1)
        return compose.append_to_cache(self.g, next(self.state_names), x, capacity, length, slices)

    def linear(self, x):
        if not x.shape or x.shape[-1] > 400:
            return x
        shape = depth, columns = x.shape[-1], self.pick(*SIZES, 64, 130)
        bits, group = self.pick(4, 8), self.pick(None, 8, 32) if depth <= 100 else 32
        scales = np.abs(self.normal((-(-depth // (group or depth)), columns))) / 2**bits
        zeros = self.pick(2**bits // 2, 5, self.rng.integers(2**bits, size=scales.shape))
        values = self.values.integers(2**bits, size=shape, dtype=np.uint8)
        weights = Weights.from_integers(values, scales, zeros, group=group, bits=bits)
        weights = self.pick(weights, Weights.from_float(self.normal(shape[::-1]).T))
        return compose.linear(self.g, x, weights, self.pick(None, self.normal(columns)))

    def matmul(self, x):
        if not x.shape or x.shape[-1] > 100:
            return x
        batch, columns = [self.pick(1, size) for size in x.shape[:-2]], self.pick(*SIZES)
        if self.pick(True, False):
            right = self.input([*batch, x.shape[-1], columns])
        else:
            right = self.g.swap_last_axes(self.input([*batch, columns, x.shape[-1]]))
        return compose.matmul(self.g, x, self.pick(right, self.static(right)))


class Transformer:
    """Blocks with random weights: Llama's if they have `shared` heads of keys, and else BERT's."""

    def __init__(self, width, heads, hidden, shared=None, layers=1, vocabulary=0, seed=0):
        rng = np.random.default_rng(seed)
        self.width, self.heads, self.shared, self.head = width, heads, shared, width // heads

        def weights(depth, columns):
            values = rng.integers(-127, 128, (depth, columns), np.int8)
            return Weights(values, np.full((1, columns), 1 / 73 / depth**0.5, np.float32))

        keys = self.head * (shared or heads)
        shapes = {"q": (width, width), "k": (width, keys), "v": (width, keys), "o": (width, width)}
        shapes |= {"gate": (width, hidden), "up": (width, hidden), "down": (hidden, width)}
        self.layers = [{name: weights(*it) for name, it in shapes.items()} for _ in range(layers)]
        self.words = vocabulary and weights(width, vocabulary)

    def _heads(self, g, x):
        return g.transpose(g.reshape(x, (*x.shape[:2], -1, self.head)), (0, 2, 1, 3))

    def _merged(self, g, x):
        return g.reshape(g.transpose(x, (0, 2, 1, 3)), (x.shape[0], -1, self.width))

    def encoder(self, tokens):
        g = GraphBuilder()
        x, mask = g.input("x", (1, tokens, self.width)), g.input("mask", (1, 1, 1, tokens))

        def dense(x, weights):
            return compose.linear(g, x, weights, np.full(weights.values.shape[1], 0.01, "f4"))

        def norm(x):
            return functions.layer_norm(g, x, *np.ones((2, self.width), "f4"), 1e-12)

        for w in self.layers:
            q, k, v = (self._heads(g, dense(x, w[name])) for name in "qkv")
            scores = functions.divide(g, compose.matmul(g, q, g.swap_last_axes(k)), self.head**0.5)
            mixed = compose.matmul(g, functions.softmax(g, g.apply("add", scores, mask)), v)
            x = norm(g.apply("add", dense(self._merged(g, mixed), w["o"]), x))
            x = norm(g.apply("add", dense(functions.gelu(g, dense(x, w["up"])), w["down"]), x))
        return g.finish({"y": x})

    def decoder(self, batch, tokens, length, capacity, policy=None):
        g, half, every = GraphBuilder(policy), self.head // 2, [slice(None)] * 3
        x, mask = (
            g.input("x", (batch, tokens, self.width)),
            g.input("mask", (batch, 1, tokens, length)),
        )
        cos, sin = (g.input(name, (batch, 1, tokens, self.head)) for name in ("cos", "sin"))

        def rotated(x):
            low, high = g.slice(x, [*every, slice(half)]), g.slice(x, [*every, slice(half, None)])
            turned = g.concatenate([functions.negative(g, high), low], -1)
            return g.apply("add", g.apply("multiply", x, cos), g.apply("multiply", turned, sin))

        def norm(x):
            return functions.rms_norm(g, x, np.ones(self.width, "f4"), 1e-5)

        for n, w in enumerate(self.layers):
            normed = norm(x)
            q, k, v = (self._heads(g, compose.linear(g, normed, w[name])) for name in "qkv")
            k = compose.append_to_cache(
                g, f"k{n}", rotated(k), capacity, length, g.policy.key_slices
            )
            v = compose.append_to_cache(g, f"v{n}", v, capacity, length, g.policy.value_slices)
            mixed = self._merged(g, compose.attention(g, rotated(q), k, v, mask))
            normed = norm(x := g.apply("add", compose.linear(g, mixed, w["o"]), x))
            gate, up = (compose.linear(g, normed, w[name]) for name in ("gate", "up"))
            gated = g.apply("multiply", functions.silu(g, gate), up)
            x = g.apply("add", compose.linear(g, gated, w["down"]), x)
        if not self.words:
            return g.finish({"y": x})
        logits = compose.linear(g, norm(g.slice(x, [slice(None), slice(-1, None)])), self.words)
        return g.finish({"y": x, "token": g.convert(g.reduce("arg_max", logits), Type.INT32)})
