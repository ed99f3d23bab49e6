"""What a graph computes, in NumPy on whole tensors."""

import itertools

import numpy as np

from tilemac.compiler.graph import float_nodes, nodes
from tilemac_spec.vector import Combine, Rounding

from . import float_oracle


def wrap(values):
    return values.astype(np.int32).astype(np.int64)


def scale(values, multiplier, shift, rounding, early):
    first = np.minimum(early, shift)
    product = values * multiplier + (1 << first >> 1) >> first
    rest = shift - first
    quotient, twice = product >> rest, 2 * (product - (product >> rest << rest))
    tie_goes_up = {
        Rounding.HALF_UP: True,
        Rounding.HALF_EVEN: quotient % 2 == 1,
        Rounding.HALF_AWAY: product >= 0,
    }
    if rounding is not Rounding.FLOOR:
        quotient = quotient + ((twice > 1 << rest) | (twice == 1 << rest) & tie_goes_up[rounding])
    return np.clip(quotient, -(2**31), 2**31 - 1)


def finish(total, how, type, table=None, output_scale=None):
    multiplier, shift = output_scale or (how.output_multiplier, how.output_shift)
    y = scale(total, multiplier, shift, how.output_rounding, how.output_early)
    y = np.clip(y + how.output_offset, how.low, how.high)
    return np.clip(y, *type.limits) if table is None else table[y & 255]


def convolve(x, w, window, padding, groups):
    """In the operands' own dtype, a tap at a time."""
    x = np.pad(x, ((0, 0), *padding, (0, 0)))
    (down, across), (dy, dx) = window.stride, window.dilation
    height = (x.shape[1] - (len(w) - 1) * dy - 1) // down + 1
    width = (x.shape[2] - (w.shape[1] - 1) * dx - 1) // across + 1
    total = 0
    for y, t in np.ndindex(w.shape[:2]):
        seen = x[:, y * dy :: down, t * dx :: across][:, :height, :width]
        pairs = zip(np.split(seen, groups, -1), np.split(w[y, t], groups, -1), strict=True)
        total = total + np.concatenate([a @ b for a, b in pairs], -1)
    return total


def conv(node, x):
    x = x - node.input_zero
    image = x if x.ndim == 4 else x.reshape(1, 1, -1, x.shape[-1])
    sums = convolve(image, node.weights.astype(np.int64), node.window, node.padding, node.groups)
    return epilogue(node, sums)


def epilogue(node, sums):
    how = node.arithmetic
    sums = wrap(sums + how.first_offset + (0 if node.bias is None else node.bias))
    multiplier, shift = how.multiplier, how.shift
    if node.multipliers is not None:
        multiplier, shift = node.multipliers.astype(np.int64), node.shifts.astype(np.int64)
    total = scale(sums, multiplier, shift, how.rounding, how.early)
    return finish(total, how, node.output.type).reshape(node.output.shape)


def elementwise(node, first, second=None):
    how = node.arithmetic
    first = wrap(first + how.first_offset)
    total = scale(first, how.multiplier, how.shift, how.rounding, how.early)
    if second is not None:
        factor = first if how.combine is Combine.MULTIPLY else how.second_multiplier
        second = wrap(second + how.second_offset)
        term = scale(second, factor, how.second_shift, how.rounding, how.early)
        joined = wrap(total + term), np.maximum(total, term), np.minimum(total, term), term
        total = joined[how.combine]
    return finish(total, how, node.output.type, node.table)


def pool(node, x):
    how, result = node.arithmetic, np.zeros(node.output.shape, np.int64)
    for place in np.ndindex(result.shape[1:3]):
        seen = []
        for axis, (taps, stride, dilation) in enumerate(zip(*node.window, strict=True)):
            indices = place[axis] * stride - node.padding[axis][0] + dilation * np.arange(taps)
            seen.append(indices[(indices >= 0) & (indices < x.shape[1 + axis])])
        taps = np.array([x[:, y, t] + how.first_offset for y, t in itertools.product(*seen)])
        total = (np.sum, np.max, np.min)[how.combine](taps, axis=0)
        own_scale = node.by_count.get(len(taps))
        result[:, *place] = finish(total, how, node.output.type, output_scale=own_scale)
    return result


def update(node, state, value, position=0):
    start = [at + position * (axis == node.moving_axis) for axis, at in enumerate(node.start)]
    state[tuple(slice(at, at + n) for at, n in zip(start, value.shape, strict=True))] = value
    return state


#: What each custom unit, and the text of each kernel, stands for.
FUNCTIONS = {}
OPERATORS = {
    nodes.Conv: conv,
    nodes.MatMul: lambda node, a, b: epilogue(node, (a - node.a_zero) @ (b - node.b_zero)),
    nodes.UnitCall: lambda node, x: FUNCTIONS[node.unit](x),
    nodes.KernelCall: lambda node, *arrays: FUNCTIONS[node.kernel](*arrays),
    nodes.Elementwise: elementwise,
    nodes.Pool: pool,
    nodes.Reshape: lambda node, x: x.reshape(node.output.shape),
    nodes.Transpose: lambda node, x: x.transpose(node.axes),
    nodes.Slice: lambda node, x: x[np.ix_(*(range(*each) for each in node.ranges))],
    nodes.Broadcast: lambda node, x: np.broadcast_to(x, node.output.shape),
    float_nodes.FloatStep: float_oracle.step,
    float_nodes.Reduce: float_oracle.reduce,
    float_nodes.ScaledMatMul: float_oracle.scaled_matmul,
    nodes.Pad: lambda node, x: np.pad(x, node.widths, constant_values=node.value),
    nodes.Concat: lambda node, *parts: np.concatenate(parts, node.axis),
}


def evaluate(graph, inputs, state=None, position=0):
    """`state` has the states' values by name, and is updated."""
    state = {} if state is None else state
    values = {t.name: t.values for t in graph.outputs} | dict(inputs)
    values |= {
        t.name: state.get(t.name, np.zeros(t.shape, nodes.DTYPES[t.type])) for t in graph.states
    }
    names = {t: t.name for t in graph.states}
    for node in graph.nodes:
        operands = (values[t.name] if t.values is None else t.values for t in node.inputs)
        operands = [x.astype(x.dtype if x.dtype.kind == "f" else np.int64) for x in operands]
        if isinstance(node, nodes.Update):
            result = update(node, *operands, position)
        else:
            result = np.asarray(OPERATORS[type(node)](node, *operands))
        values[node.output.name] = result.astype(nodes.DTYPES[node.output.type])
        if isinstance(node, nodes.Update | nodes.Reshape) and node.inputs[0] in names:
            name = names[node.output] = names[node.inputs[0]]
            if isinstance(node, nodes.Update):
                state[name] = values[node.output.name].reshape(values[name].shape)
    return {tensor.name: values[tensor.name] for tensor in graph.outputs}
