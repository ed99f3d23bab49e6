"""PyTorch's operators on the float lanes, as calls of the graph's builder.

Each function takes the builder and then the operator's own arguments. Floats of 16 bits are
computed in float32, and a bool is 0 or 1.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import fx
from torch._decomp import get_decompositions
from torch.utils._pytree import tree_leaves

from ...compiler.compose import GraphBuilder, Weights, functions, linear, matmul
from ...compiler.compose.builder import Value
from ...compiler.compose.patches import embed_patches
from ...compiler.compose.simplify import EXPONENTS, Simplifier
from ...compiler.graph.nodes import Reshape, Tensor

aten = torch.ops.aten
Lowering = Callable[..., Any]

FLOATS = torch.float32, torch.float16, torch.bfloat16
#: The place of the argument that a product takes as `Weights`, if it is a constant.
WEIGHT_PLACES = {aten.mm.default: 1, aten.addmm.default: 2, aten.convolution.default: 1}

#: PyTorch spells these out in operators that are lowered here.
_SPELLED_OUT = """
addcdiv addcmul baddbmm celu elu glu hardsigmoid hardswish leaky_relu lerp linalg_vector_norm mish
native_group_norm _native_batch_norm_legit_no_training rsub softplus stack
"""


def decompositions() -> dict[Any, Lowering]:
    """What PyTorch is to apply before it hands over a graph."""
    chosen = get_decompositions([getattr(aten, name) for name in _SPELLED_OUT.split()])
    return chosen | dict.fromkeys((aten.mm.default, aten.bmm.default), _outer_product)


def _outer_product(a: torch.Tensor, b: torch.Tensor) -> Any:
    """It has no sums, so it needs no quantising. Rotary angles are made so, and could bear none."""
    return a * b if isinstance(a.shape[-1], int) and a.shape[-1] == 1 else NotImplemented


def is_supported(node: fx.Node) -> bool:
    """Whether the lanes can compute a node."""
    if node.target is operator.getitem:
        return is_supported(node.all_input_nodes[0])
    if node.target not in LOWERINGS:
        return False
    values = tree_leaves([it.meta.get("val") for it in (node, *node.all_input_nodes)])
    tensors = [it for it in values if isinstance(it, torch.Tensor)]
    if not all(it.dtype in (*FLOATS, torch.bool) for it in tensors):
        return False
    # A cache of keys starts as an empty tensor, which is joined to the first.
    if any(map(_is_empty, tensors[:1] if node.target is aten.cat.default else tensors)):
        return False
    if tensors[0].dtype == torch.bool and node.target not in _GIVE_BOOLS:
        return False
    if node.target is aten.pow.Tensor_Scalar:
        return isinstance(node.args[1], int | float) and abs(node.args[1]) in EXPONENTS
    if node.target is aten.convolution.default:
        return _takes_patches(tensors[2].shape[2:], *node.args[3:])
    return True


def _is_empty(tensor: torch.Tensor) -> bool:
    return any(isinstance(size, int) and not size for size in tensor.shape)


def _takes_patches(kernel: Sequence[int], *options: Any) -> bool:
    stride, padding, dilation, transposed, _, groups = options
    plain = not (any(padding) or transposed) and max(dilation) == groups == 1
    return plain and list(kernel) == list(stride) and math.prod(stride) > 1


def _step(step: str, *more: float) -> Lowering:
    return lambda g, *operands: Simplifier(g).apply(step, *operands, *more)


def _simplified(function: Lowering) -> Lowering:
    return lambda g, x: function(Simplifier(g), x)


def _sum(step: str, g: GraphBuilder, x: Value, y: Value, alpha: float = 1) -> Tensor:
    steps = Simplifier(g)
    return steps.apply(step, x, y if alpha == 1 else steps.apply("multiply", y, alpha))


def _clamp(g: GraphBuilder, x: Tensor, low: Value | None = None, high: Value | None = None) -> Any:
    x = x if low is None else g.apply("max", x, low)
    return x if high is None else g.apply("min", x, high)


def _axes(x: Tensor, axes: Sequence[int] | None) -> Sequence[int]:
    return axes if axes and x.shape else range(len(x.shape))


def _reduction(how: str) -> Lowering:
    def lower(g: GraphBuilder, x: Tensor, axes: Any = None, keepdim: bool = False, **_: Any) -> Any:
        if how == "mean":
            return functions.mean(g, x, _axes(x, axes), keepdims=keepdim)
        return g.reduce(how, x, _axes(x, axes), keepdims=keepdim)

    return lower


def _variance_and_mean(
    g: GraphBuilder, x: Tensor, axes: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = functions.mean(g, x, _axes(x, axes))
    centred = g.apply("subtract", x, mean)
    squares = g.reduce(
        "sum", g.apply("multiply", centred, centred), _axes(x, axes), keepdims=keepdim
    )
    count = math.prod(x.shape) / math.prod(mean.shape) - (1 if correction is None else correction)
    return functions.divide(g, squares, max(count, 0)), g.reshape(mean, squares.shape)


def _layer_norm(
    g: GraphBuilder, x: Tensor, shape: Sequence[int], weight: Any, bias: Any, epsilon: float
) -> tuple[Tensor, ...]:
    """The mean and the reciprocal deviation are for the gradient."""
    axes = range(-len(shape), 0)
    variance, mean = _variance_and_mean(g, x, axes, correction=0, keepdim=True)
    result = functions.layer_norm(g, x, weight, bias, epsilon, axes)
    return result, mean, g.apply("rsqrt", g.apply("add", variance, epsilon))


def _safe_softmax(g: GraphBuilder, x: Tensor, axis: int, dtype: Any = None) -> Tensor:
    """A row that is all -inf gives zeros. Scores that no mask has touched have no such row."""
    if _is_product(g, x):
        return functions.softmax(g, x, axis)
    return functions.safe_softmax(g, x, axis)


def _is_product(g: GraphBuilder, x: Tensor) -> bool:
    node = g.producers.get(x)
    return _is_product(g, node.inputs[0]) if isinstance(node, Reshape) else hasattr(node, "macs")


def _log_sum_exp(g: GraphBuilder, x: Tensor, axes: Sequence[int], keepdim: bool = False) -> Tensor:
    largest = g.apply("max", g.reduce("max", x, axes), float(np.finfo(np.float32).min))
    powers = functions.exp(g, g.apply("subtract", x, largest))
    logarithm = functions.log(g, g.reduce("sum", powers, axes, keepdims=keepdim))
    return g.apply("add", logarithm, g.reshape(largest, logarithm.shape))


def _mm(g: GraphBuilder, a: Tensor, b: Tensor | Weights) -> Tensor:
    return linear(g, a, b) if isinstance(b, Weights) else matmul(g, a, b)


def _addmm(g: GraphBuilder, added: Tensor, a: Tensor, b: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    product = Simplifier(g).apply("multiply", _mm(g, a, b), alpha)
    return _sum("add", g, product, added, beta) if beta else product


def _bmm(g: GraphBuilder, a: Tensor, b: Tensor) -> Tensor:
    """PyTorch flattens the leading axes, which would hide a transpose that costs nothing."""
    left, right = (
        node.inputs[0] if isinstance(node := g.producers.get(x), Reshape) else x for x in (a, b)
    )
    same_matrices = (left.shape[-2:], right.shape[-2:]) == (a.shape[1:], b.shape[1:])
    if not same_matrices or left.shape[:-2] != right.shape[:-2]:
        return matmul(g, a, b)
    return g.reshape(matmul(g, left, right), (*a.shape[:2], b.shape[2]))


def _convolution(g: GraphBuilder, x: Tensor, weights: Any, bias: Any, stride: Any, *_: Any) -> Any:
    if not isinstance(weights, Weights):
        raise ValueError("the weights of a convolution change from one call to the next")
    return embed_patches(g, x, weights, stride, bias)


def _swap_axes(g: GraphBuilder, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    axes = list(range(len(x.shape)))
    if axes:
        axes[first], axes[second] = axes[second], axes[first]
    return g.transpose(x, axes)


def _slice(g: GraphBuilder, x: Tensor, axis: int = 0, *bounds: int | None) -> Tensor:
    start, stop, step = (*bounds, None, None, None)[:3]
    return g.slice(x, [*[slice(None)] * (axis % len(x.shape)), slice(start, stop, step)])


def _select(g: GraphBuilder, x: Tensor, axis: int, index: int) -> Tensor:
    rest = np.delete(x.shape, axis).tolist()
    return g.reshape(_slice(g, x, axis, index, index + 1 or None), rest)


def _filled(g: GraphBuilder, shape: Sequence[int], value: float) -> Tensor:
    return g.broadcast_to(g.constant(value), shape)


def _split(g: GraphBuilder, x: Tensor, sizes: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    if isinstance(sizes, int):
        sizes = [sizes] * -(-x.shape[axis] // sizes)
    ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_slice(g, x, axis, *it) for it in ends]


#: Operators that need only the shape of their result, which comes after the first argument.
BY_SHAPE: dict[Any, Lowering] = {
    **dict.fromkeys(
        (
            *(aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default),  # noqa: SLF001
            *(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims, aten.alias.default),
            *(aten.clone.default, aten.detach.default, aten._to_copy.default),  # noqa: SLF001
        ),
        GraphBuilder.reshape,
    ),
    aten.expand.default: GraphBuilder.broadcast_to,
    aten.empty_like.default: lambda g, x, shape: g.broadcast_to(g.constant(0), shape),
}
_COMPARISONS = {
    getattr(getattr(aten, name), overload): _step(step)
    for name, step in zip(
        ("lt", "le", "gt", "ge", "eq", "ne"),
        ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
        strict=True,
    )
    for overload in ("Tensor", "Scalar")
}
_GIVE_BOOLS = {*_COMPARISONS, *BY_SHAPE} - {aten._to_copy.default}  # noqa: SLF001

LOWERINGS: dict[Any, Lowering] = {
    **BY_SHAPE,
    **_COMPARISONS,
    aten.mm.default: _mm,
    aten.addmm.default: _addmm,
    aten.bmm.default: _bmm,
    aten.convolution.default: _convolution,
    # Element by element.
    **dict.fromkeys((aten.add.Tensor, aten.add.Scalar), functools.partial(_sum, "add")),
    **dict.fromkeys((aten.sub.Tensor, aten.sub.Scalar), functools.partial(_sum, "subtract")),
    **dict.fromkeys((aten.mul.Tensor, aten.mul.Scalar), _step("multiply")),
    **dict.fromkeys((aten.div.Tensor, aten.div.Scalar), lambda g, x, y: Simplifier(g).divide(x, y)),
    **dict.fromkeys((aten.maximum.default, aten.clamp_min.default), _step("max")),
    **dict.fromkeys((aten.minimum.default, aten.clamp_max.default), _step("min")),
    **dict.fromkeys((aten.clamp.default, aten.clamp.Tensor), _clamp),
    **dict.fromkeys(
        (aten.masked_fill.Scalar, aten.masked_fill.Tensor),
        lambda g, x, mask, value: g.apply("select", mask, value, x),
    ),
    aten.hardtanh.default: lambda g, x, low=-1, high=1: _clamp(g, x, low, high),
    aten.where.self: _step("select"),
    aten.pow.Tensor_Scalar: lambda g, x, exponent: Simplifier(g).power(x, exponent),
    aten.abs.default: _step("abs"),
    aten.neg.default: _step("multiply", -1),
    aten.reciprocal.default: _step("reciprocal"),
    aten.rsqrt.default: _step("rsqrt"),
    aten.relu.default: functions.relu,
    aten.sqrt.default: functions.sqrt,
    aten.silu.default: functions.silu,
    aten.log.default: functions.log,
    aten.log1p.default: functions.log1p,
    aten.expm1.default: functions.expm1,
    aten.exp.default: _simplified(functions.exp),
    aten.erf.default: _simplified(functions.erf),
    aten.tanh.default: _simplified(functions.tanh),
    aten.sigmoid.default: _simplified(functions.sigmoid),
    aten.gelu.default: lambda g, x, approximate="none": (
        functions.gelu_tanh if approximate == "tanh" else functions.gelu
    )(g, x),
    # Along axes.
    **dict.fromkeys((aten.sum.default, aten.sum.dim_IntList), _reduction("sum")),
    **dict.fromkeys((aten.mean.default, aten.mean.dim), _reduction("mean")),
    **dict.fromkeys((aten.amax.default, aten.max.default), _reduction("max")),
    **dict.fromkeys((aten.amin.default, aten.min.default), _reduction("min")),
    aten.var_mean.correction: _variance_and_mean,
    aten.var.correction: lambda *args, **options: _variance_and_mean(*args, **options)[0],
    aten.logsumexp.default: _log_sum_exp,
    aten.native_layer_norm.default: _layer_norm,
    aten._softmax.default: lambda g, x, axis, _: functions.softmax(g, x, axis),  # noqa: SLF001
    aten._log_softmax.default: lambda g, x, axis, _: functions.log_softmax(g, x, axis),  # noqa: SLF001
    aten._safe_softmax.default: _safe_softmax,  # noqa: SLF001
    # Moves.
    **dict.fromkeys((aten.t.default, aten.transpose.int), _swap_axes),
    **dict.fromkeys((aten.split.Tensor, aten.split_with_sizes.default), _split),
    aten.permute.default: GraphBuilder.transpose,
    aten.slice.Tensor: _slice,
    aten.select.int: _select,
    aten.unbind.int: lambda g, x, axis=0: [_select(g, x, axis, n) for n in range(x.shape[axis])],
    aten.cat.default: lambda g, parts, axis=0: g.concatenate(
        [x for x in parts if all(x.shape)], axis
    ),
    aten.full_like.default: lambda g, x, value, **_: _filled(g, x.shape, value),
    aten.zeros_like.default: lambda g, x, **_: _filled(g, x.shape, 0),
    aten.ones_like.default: lambda g, x, **_: _filled(g, x.shape, 1),
    aten.new_full.default: lambda g, x, shape, value, **_: _filled(g, shape, value),
    aten.copy.default: lambda g, target, source, *_: g.broadcast_to(source, target.shape),
}
