"""Products of float32 tensors, which are quantised on the device to pass through the array."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from ..graph.float_nodes import ScaledMatMul
from ..graph.nodes import Tensor, Transpose
from ..tile.ir import Type
from . import functions
from .builder import GraphBuilder, Quantized, Value
from .quantize import (
    SLICE_RATIO,
    in_groups,
    integers_behind,
    is_unsigned,
    quantize_groups,
    quantize_rows,
)
from .weights import Weights


def linear(g: GraphBuilder, x: Tensor, weights: Weights, bias: Value | None = None) -> Tensor:
    """x [..., K] @ weights [K, N] + bias."""
    depth, columns = weights.values.shape
    if x.shape[-1:] != (depth,):
        raise ValueError(f"shapes {x.shape} and {weights.values.shape} cannot be multiplied")
    rows = g.reshape(x, (-1, depth))
    result = _with_weights(g, rows, weights)
    if weights.offsets is not None:
        # A zero point multiplies only the sum of its group's activations.
        groups = in_groups(g, rows, min(weights.group or depth, depth))
        sums = g.reduce("sum", groups, keepdims=False)
        excess = _with_weights(g, sums, Weights.from_float(weights.offsets), correction=True)
        result = g.apply("subtract", result, excess)
    result = g.reshape(result, (*x.shape[:-1], columns))
    return result if bias is None else g.apply("add", result, bias)


def _with_weights(g: GraphBuilder, x: Tensor, weights: Weights, **fields: Any) -> Tensor:
    depth, scales = x.shape[-1], weights.scales
    group = min(weights.group or depth, depth)
    a = integers_behind(g, x)
    if not a or a.scales.shape[-1] > 1:
        finer = g.policy.group or group
        if finer < group and (group == depth or group % finer == 0):
            scales = (
                scales.repeat(group // finer, 0)[: -(-depth // finer)]
                if scales[1:].size
                else scales
            )
            group = finer
        a = quantize_groups(g, x, group, g.policy.slices)
    b = Quantized((g.constant(weights.values, Type.INT8),), g.constant(scales), weights.zero)
    return _product(g, a, b, group=group, b_bits=weights.bits, **fields)


def matmul(g: GraphBuilder, a: Value, b: Value, scale: float = 1) -> Tensor:
    """a @ b * scale, as np.matmul. Use `linear` for weights that several graphs share."""
    a, b = g.constant(a), g.constant(b)
    if not (a.shape and b.shape and a.shape[-1] == b.shape[-2:][0]):
        raise ValueError(f"shapes {a.shape} and {b.shape} cannot be multiplied")
    if len(b.shape) == 1:
        return g.reshape(matmul(g, a, g.reshape(b, (-1, 1)), scale), a.shape[:-1])
    if len(a.shape) == 1:
        result = matmul(g, g.reshape(a, (1, -1)), b, scale)
        return g.reshape(result, (*b.shape[:-2], b.shape[-1]))
    if b.values is not None and len(b.shape) == 2:
        return linear(g, a, Weights.from_float(b.values * np.float32(scale)))
    unsigned = is_unsigned(g, a)
    slices = g.policy.value_slices if unsigned else g.policy.key_slices
    right = _right_operand(g, b, slices)
    left = integers_behind(g, a)
    if right.scales.shape[-2] > 1:
        # Scales along the depth cannot leave the sum, so the left operand takes them.
        a, left = g.apply("multiply", a, g.swap_last_axes(right.scales)), None
        unsigned &= right.scales.values is None or is_unsigned(g, right.scales)
        right = right._replace(scales=g.constant(1))
    if not left or left.scales.shape[-1] > 1:
        left = quantize_rows(g, a, slices, unsigned=unsigned)
    if scale != 1:
        left = left._replace(scales=g.apply("multiply", left.scales, scale))
    return _product(g, left, right, group=a.shape[-1])


def _right_operand(g: GraphBuilder, b: Tensor, slices: int) -> Quantized:
    """With a scale for each row as it lies in memory: for each key, or each value."""
    if (known := integers_behind(g, b)) and 1 in known.scales.shape[-2:]:
        return known
    maker = g.producers.get(b)
    if not (isinstance(maker, Transpose) and maker.axes[-2] == len(b.shape) - 1):
        return quantize_rows(g, b, slices)
    parts, scales, _ = quantize_rows(g, g.swap_last_axes(b), slices)
    return Quantized(tuple(map(g.swap_last_axes, parts)), g.swap_last_axes(scales))


def _product(
    g: GraphBuilder, a: Quantized, b: Quantized, *, correction: bool = False, **fields: Any
) -> Tensor:
    """The sum over pairs of slices, less those that are finer than either operand's last."""
    left, right = a.slices[0].shape, b.slices[0].shape
    shape = (*np.broadcast_shapes(left[:-2], right[:-2]), left[-2], right[-1])
    terms = []
    for (i, x), (j, y) in itertools.product(enumerate(a.slices), enumerate(b.slices)):
        if i + j < max(len(a.slices), len(b.slices)):
            zeros = {"a_zero": 0 if i else a.zero, "b_zero": 0 if j else b.zero}
            own = fields | zeros | {"correction": correction or i + j > 0}
            term = g.add_node(ScaledMatMul, [x, a.scales, y, b.scales], shape, Type.FLOAT32, **own)
            terms.append(g.apply("multiply", term, SLICE_RATIO ** -(i + j)) if i + j else term)
    return functools.reduce(functools.partial(g.apply, "add"), terms)


def attention(
    g: GraphBuilder,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Value | None = None,
    scale: float | None = None,
) -> Tensor:
    """softmax(queries @ keys.T * scale + mask) @ values, on [..., heads, tokens, D].

    Keys and values may have fewer heads, each of which then serves that many neighbouring heads of
    queries. Mask with -1e30, since a row that is all -inf gives NaN.
    """
    heads, shared = (x.shape[-3] if x.shape[2:] else 1 for x in (queries, keys))
    grouped = 1 < shared < heads

    def by_group(x: Tensor) -> Tensor:
        if not grouped or len(x.shape) < 3:
            return x
        return g.reshape(x, (*x.shape[:-3], min(shared, x.shape[-3]), -1, *x.shape[-2:]))

    scale = 1 / math.sqrt(queries.shape[-1]) if scale is None else scale
    scores = matmul(g, by_group(queries), g.swap_last_axes(by_group(keys)), scale)
    if mask is not None:
        scores = g.apply("add", scores, by_group(g.constant(mask)))
    result = matmul(g, functions.softmax(g, scores), by_group(values))
    return g.reshape(result, (*result.shape[:-4], heads, *result.shape[-2:])) if grouped else result
