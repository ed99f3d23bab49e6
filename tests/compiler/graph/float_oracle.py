"""What the float nodes compute, on whole tensors. Functions and sums are the reference model's."""

import numpy as np

from tilemac.compiler.tile.ir import Type
from tilemac_sim.model import float_arithmetic as lanes
from tilemac_spec.floats import Function, Operation, Result

RESULTS = {Type.FLOAT32: Result.FLOAT32, Type.INT32: Result.INT32, Type.INT8: Result.INT8}


def floats(x):
    return lanes.flushed(np.atleast_1d(x).astype(np.float32))


@np.errstate(all="ignore")
def step(node, *operands):
    x, *others = map(floats, operands)
    name = node.step.name
    if name == "SELECT":
        x = np.where(x != 0, *others)
    elif name == "MULTIPLY":
        x = lanes.flushed(x * others[0])
    elif others:
        x = lanes.join(Operation[name], x, others[0])
    elif name != "CONVERT":
        x = lanes.FUNCTIONS[Function[name]](x)
    return lanes.converted(x, RESULTS[node.output.type]).reshape(node.output.shape)


@np.errstate(all="ignore")
def reduce(node, x):
    return lanes.reduce(node.reduction, floats(x)[None])[0, ..., None]


@np.errstate(all="ignore")
def scaled_matmul(node, a, a_scales, b, b_scales):
    (m, k), n = a.shape[-2:], b.shape[-1]
    starts = range(0, k, node.group)
    a_scales = floats(a_scales) * np.ones((m, len(starts)), np.float32)
    b_scales = floats(b_scales) * np.ones((len(starts), n), np.float32)
    total = None
    for group, start in enumerate(starts):
        depth = slice(start, start + node.group)
        sums = (a[..., depth] - node.a_zero) @ (b[..., depth, :] - node.b_zero)
        term = floats(floats(floats(sums) * a_scales[..., [group]]) * b_scales[..., [group], :])
        total = term if total is None else floats(term + total)
    return total
