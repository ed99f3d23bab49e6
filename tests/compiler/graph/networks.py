"""Small graphs with random weights, whose scales keep values spread over their range."""

import numpy as np

from tilemac.compiler.graph import nodes
from tilemac.compiler.graph.nodes import DTYPES, Graph, Tensor
from tilemac.compiler.tile.ir import Type
from tilemac.compiler.tile.windows import NO_PADDING, POINT, Window
from tilemac.compiler.vector.arithmetic import Arithmetic, fixed_point
from tilemac_spec.vector import Combine, Rounding

INTEGERS = [type for type in DTYPES if type.is_plain]


class Net:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.values, self.nodes, self.states = [], {}, [], []

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def random(self, shape, type):
        return self.rng.integers(*type.limits, shape, DTYPES[type], endpoint=True)

    def input(self, *shape, type=Type.INT8):
        self.inputs.append(tensor := Tensor(f"input{len(self.inputs)}", shape, type))
        self.values[tensor.name] = self.random(shape, type)
        return tensor

    def constant(self, shape, type=Type.INT8):
        return Tensor(f"constant{len(self.nodes)}", shape, type, self.random(shape, type))

    def node(self, kind, inputs, shape, type, **fields):
        name = f"{kind.__name__}{len(self.nodes)}"
        output = Tensor(name, tuple(shape), type)
        self.nodes.append(kind(name=name, inputs=tuple(inputs), output=output, **fields))
        return output

    def graph(self, *outputs):
        return Graph(tuple(self.inputs), outputs, tuple(self.nodes), tuple(self.states))

    def conv(self, x, outputs, window=POINT, padding=NO_PADDING, groups=1, type=Type.INT8, **more):
        shape = (*x.shape[:-1], outputs)
        if x.shape[3:]:
            shape = (x.shape[0], *window.output_size(x.shape[1:3], padding), outputs)
        size = (*window.taps, x.shape[-1] // groups, outputs)
        weights = self.rng.integers(
            *self.pick((-128, 128), (-128, 128), (-5, 250), (-255, 256)), size
        )
        fields = self.epilogue(np.prod(size[:3]), outputs, type)
        fields |= {"input_zero": self.zero(x), "weights": weights, "window": window}
        fields |= {"padding": padding, "groups": groups}
        return self.node(nodes.Conv, [x], shape, type, **fields | more)

    def matmul(self, a, b, type=Type.INT8):
        shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        fields = self.epilogue(a.shape[-1], shape[-1], type)
        zeros = {"a_zero": self.zero(a), "b_zero": self.zero(b)}
        return self.node(nodes.MatMul, [a, b], shape, type, **fields | zeros)

    def state(self, *shape, type=Type.INT8):
        self.states.append(Tensor(f"state{len(self.states)}", shape, type))
        return self.states[-1]

    def update(self, state, value, *start):
        return self.node(nodes.Update, [state, value], state.shape, state.type, start=start)

    def zero(self, x):
        return sum(x.type.limits) // 2 + self.number(-20, 20)

    def epilogue(self, depth, outputs, type):
        scales = self.rng.uniform(0.3, 1, outputs) / (100 * np.sqrt(depth))
        multipliers, shifts = np.array([fixed_point(scale) for scale in scales], np.int32).T
        fields = {"bias": self.rng.integers(-5000, 5000, outputs, np.int32)}
        if type is not Type.INT32:
            rounding, early = self.pick(*Rounding), self.pick(0, 31)
            middle = sum(type.limits) // 2 + self.number(-9, 9)
            how = Arithmetic(rounding=rounding, early=early, output_offset=middle, low=middle - 99)
            fields |= {"multipliers": multipliers, "shifts": shifts, "arithmetic": how}
        return fields

    def combine(self, *operands, combine=Combine.ADD, type=Type.INT8, table=False):
        first, second = (-(sum(t.type.limits) // 2) for t in (operands[0], operands[-1]))
        how = Arithmetic(
            combine=combine,
            first_offset=first + 3,
            multiplier=self.number(200, 400),
            shift=8 * operands[0].type.nbytes - 8,
            second_offset=second - 2,
            second_multiplier=self.number(200, 400),
            second_shift=8 * operands[-1].type.nbytes - 8,
            output_shift=9,
            output_rounding=self.pick(*Rounding),
            output_offset=sum(type.limits) // 2,
        )
        shape = np.broadcast_shapes(*(t.shape for t in operands))
        table = self.random(256, type) if table else None
        return self.node(nodes.Elementwise, operands, shape, type, arithmetic=how, table=table)

    def pool(self, x, window, padding=NO_PADDING, combine=Combine.ADD):
        shape = (x.shape[0], *window.output_size(x.shape[1:3], padding), x.shape[3])
        how = Arithmetic(combine=combine, first_offset=-4, output_offset=3)
        counts = range(1, window.size + 1) if combine is Combine.ADD else ()
        by_count = {count: fixed_point(1 / count) for count in counts}
        fields = {"window": window, "padding": padding, "arithmetic": how, "by_count": by_count}
        return self.node(nodes.Pool, [x], shape, x.type, **fields)

    def slice(self, x, *slices):
        ranges = tuple(each.indices(size) for each, size in zip(slices, x.shape, strict=True))
        return self.node(nodes.Slice, [x], [len(range(*r)) for r in ranges], x.type, ranges=ranges)

    def any_slice(self, x):
        def along(size):
            step = self.pick(1, 1, 1, 2, 3, -1, -2)
            first, last = sorted(self.number(0, size - 1) for _ in "ab")
            part = slice(first, last + 1) if step > 0 else slice(last, first - 1 - size)
            return slice(*self.pick((None, None), (part.start, part.stop)), step)

        return self.slice(x, *map(along, x.shape))

    def window(self, x, most_padding):
        while True:
            window = Window(*(tuple(self.pick(*c) for _ in "yx") for c in _WINDOWS))
            padding = tuple(tuple(self.number(0, most_padding) for _ in "ab") for _ in "yx")
            if 0 not in window.output_size(x.shape[1:3], padding):
                return window, padding

    def any_layer(self, x):
        """One more node after `x`, which is an image and stays one."""
        kind, type = self.number(0, 11), self.pick(Type.INT8, Type.UINT8)
        if kind < 4:
            groups = self.pick(1, 1, *(n for n in range(1, x.shape[3] + 1) if x.shape[3] % n == 0))
            outputs = groups * self.number(1, max(1, 24 // groups))
            return self.conv(x, outputs, *self.window(x, 3), groups, type)
        if kind < 7:
            earlier = [*self.inputs, *(node.output for node in self.nodes)]
            shape = self.pick(x.shape, x.shape[3:], tuple(self.pick(1, size) for size in x.shape))
            others = [t for t in earlier if t.shape == x.shape and t != x] or [x]
            other = self.pick(self.pick(*others), self.constant(shape, self.pick(*INTEGERS)))
            operands = self.pick((x, other), (other, x), (x,))
            table = self.number(0, 2) == 0
            return self.combine(*operands, combine=self.pick(*Combine), type=type, table=table)
        if kind == 7:
            window, padding = self.window(x, 0)
            if window.dilation == (1, 1):
                padding = tuple((taps // 2, taps - 1) for taps in window.taps)
            return self.pool(x, window, padding, self.pick(Combine.ADD, Combine.MAX))
        if kind == 8:
            sides = [(self.number(0, 1), self.number(0, 2)) for _ in range(3)]
            widths = ((0, 0), *sides[:2], self.pick((0, 0), sides[2]))
            shape = [size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)]
            return self.node(nodes.Pad, [x], shape, x.type, widths=widths, value=self.number(0, 99))
        if kind == 9:
            axis = self.number(-1, 2)
            parts = self.constant(x.shape, x.type), x
            shape = np.concatenate([np.empty(x.shape)] * 2, axis).shape
            return self.node(nodes.Concat, parts, shape, x.type, axis=axis)
        axes = tuple(map(int, self.rng.permutation(4))) if x.nbytes < 500 else (0, 2, 1, 3)
        shape = [x.shape[axis] for axis in axes]
        if kind == 10:
            return self.node(nodes.Reshape, [x], shape, x.type)
        return self.node(nodes.Transpose, [x], shape, x.type, axes=axes)


_WINDOWS = (1, 1, 2, 3, 3, 5), (1, 1, 2, 3), (1, 1, 1, 2)


def random_network(seed):
    net = Net(seed)
    shape = net.number(1, 2), net.number(1, 12), net.number(1, 12), net.pick(1, 3, 8, 16, 21, 70)
    tensors = [net.input(*shape, type=net.pick(Type.INT8, Type.UINT8))]
    for _ in range(net.number(1, 6)):
        tensors.append(net.any_layer(tensors[-1]))
    return net.graph(*{tensors[-1]: None, net.pick(*tensors): None}), net.values
