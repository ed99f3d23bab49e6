"""ONNX's operators on the float lanes, as calls of the graph's builder.

Floats of 16 bits are computed in float32, and a bool is 0 or 1.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...compiler.compose import Weights, dequantize, functions, linear, matmul, quantize
from ...compiler.compose.patches import embed_patches
from ...compiler.compose.simplify import EXPONENTS, Simplifier
from ...compiler.graph.nodes import TYPES, Tensor
from .draft import Draft
from .layouts import Layout, Shape
from .ops import Op
from .quantised import BYTES, Unsupported, is_integer, known, require

#: What the lanes hold as float32.
_AS_FLOATS = {"float32", "float16", "bfloat16", "bool"}
_MOST_ELEMENTS = 2**30


class Call:
    """One node's inputs and attributes, as its lowering needs them."""

    def __init__(self, draft: Draft, op: Op) -> None:
        self.draft, self.op, self.get = draft, op, op.get
        self.g, self.steps = draft.builder, Simplifier(draft.builder)
        self.version = op.version(op.own(draft.model.opsets))

    def shape(self, name: str = "") -> Shape:
        """That of a value, by default the first output."""
        if (shape := self.draft.kind(name or self.op.outputs[0]).shape) is None:
            raise Unsupported
        require(0 < math.prod(shape) < _MOST_ELEMENTS)
        return shape

    def tensor(self, place: int = 0) -> Tensor:
        """An input of floats or bools."""
        return self.named(self.op.input(place))

    def named(self, name: str) -> Tensor:
        """A value of floats or bools."""
        require(is_float(self.draft.kind(name).dtype))
        if (values := self.draft.constant(name)) is not None:
            return self.g.constant(values)
        return self.draft.float_tensor(name, self.shape(name))

    def optional(self, place: int) -> Tensor | None:
        """An input that may be left out."""
        return self.tensor(place) if self.op.input(place) else None

    def tensors(self) -> list[Tensor]:
        """All the inputs."""
        return list(map(self.named, self.op.inputs))

    def known(self, place: int, attribute: str = "", default: Any = None) -> Any:
        """An input that must be a constant. Older opsets may have an attribute in its place."""
        name = self.op.input(place)
        return known(self.draft, name) if name else self.get(attribute, default)


def is_float(dtype: np.dtype | None) -> bool:
    """Whether the lanes hold such values as float32."""
    return dtype is not None and dtype.name in _AS_FLOATS


def _step(step: str, *more: float) -> Callable[[Call], Tensor]:
    return lambda call: call.steps.apply(step, *call.tensors(), *more)


def _folded(step: str) -> Callable[[Call], Tensor]:
    return lambda call: functools.reduce(functools.partial(call.steps.apply, step), call.tensors())


def _function(function: Callable[..., Tensor]) -> Callable[[Call], Tensor]:
    return lambda call: function(call.steps, call.tensor())


def _add(call: Call) -> Tensor:
    """A function's body adds a mask of zeros where the node has none."""
    terms = call.tensors()
    kept = [it for it in terms if it.values is None or it.values.any()] or terms
    total = functools.reduce(functools.partial(call.steps.apply, "add"), kept)
    return call.g.broadcast_to(total, call.shape())


def _where(call: Call) -> Tensor:
    condition, x, y = call.tensors()
    if condition.values is not None and condition.values.min() == condition.values.max():
        return call.g.broadcast_to(x if condition.values.any() else y, call.shape())
    return call.g.apply("select", condition, x, y)


def _power(call: Call) -> Tensor:
    exponent = call.known(1)
    require(exponent.size == 1 and abs(exponent.item()) in EXPONENTS)
    return call.g.reshape(call.steps.power(call.tensor(), exponent.item()), call.shape())


def _clip(call: Call) -> Tensor:
    x = call.tensor()
    for place, attribute, step in (1, "min", "max"), (2, "max", "min"):
        if (bound := call.optional(place) or call.get(attribute)) is not None:
            x = call.g.apply(step, x, bound)
    return x


def _cast(call: Call) -> Tensor:
    source, target = (call.draft.kind(it[0]).dtype for it in (call.op.inputs, call.op.outputs))
    return (
        call.g.apply("not_equal", call.tensor(), 0)
        if source != target == np.dtype(bool)
        else call.tensor()
    )


def _gelu(call: Call) -> Tensor:
    gelu = functions.gelu_tanh if call.get("approximate") == "tanh" else functions.gelu
    return gelu(call.g, call.tensor())


def _softplus(call: Call) -> Tensor:
    """The standard's own definition, log(exp(x) + 1), overflows from 89 up."""
    g, x = call.g, call.tensor()
    smaller = functions.exp(g, functions.negative(g, g.apply("abs", x)))
    return g.apply("add", functions.log1p(g, smaller), functions.relu(g, x))


def _reduction(how: str) -> Callable[[Call], Tensor]:
    def lower(call: Call) -> Tensor:
        x, axes = call.tensor(), [int(axis) for axis in call.known(1, "axes", ())]
        if not axes and call.get("noop_with_empty_axes"):
            return x
        over = axes or range(len(x.shape))
        result = functions.mean(call.g, x, over) if how == "mean" else call.g.reduce(how, x, over)
        return call.g.reshape(result, call.shape())

    return lower


def _from_axis(call: Call, default: int) -> range:
    rank = len(call.shape())
    return range(call.get("axis", default) % rank, rank)


def _softmax(call: Call) -> Tensor:
    softmax = functions.softmax if call.op.type == "Softmax" else functions.log_softmax
    axes = call.get("axis", -1) if call.version >= 13 else _from_axis(call, 1)
    return softmax(call.g, call.tensor(), axes)


def _norm(call: Call) -> Tensor:
    x, weight, options = (
        call.tensor(),
        call.tensor(1),
        (call.get("epsilon", 1e-5), _from_axis(call, -1)),
    )
    if call.op.type == "RMSNormalization":
        return functions.rms_norm(call.g, x, weight, *options)
    return functions.layer_norm(call.g, x, weight, call.optional(2), *options)


def _static_steps(call: Call, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """A quantiser's scale and zero point, as they broadcast."""
    require(not call.get("block_size"))
    scale, zero = call.known(1), np.asarray(call.known(2, default=0)).astype(int)
    require(np.isfinite(scale).all() and scale.all())
    axis = call.get("axis", 1) % max(rank, 1)
    along = [-1 if n == axis else 1 for n in range(rank)]
    return scale.astype(np.float32).reshape(along), zero.reshape(along)


def _quantize(call: Call) -> Tensor:
    dtype = call.draft.kind(call.op.outputs[0]).dtype
    # The host quantises a model's inputs, of which a quarter of the bytes then cross.
    if dtype is None or dtype not in BYTES or call.op.input(0) not in call.draft.held:
        raise Unsupported
    return quantize(call.g, call.tensor(), *_static_steps(call, len(call.shape())), TYPES[dtype])


def _dequantize(call: Call) -> Tensor:
    name, shape = call.op.input(0), call.shape()
    dtype = call.draft.kind(name).dtype
    require(dtype is not None and dtype in BYTES)
    steps = _static_steps(call, len(shape))
    return dequantize(call.g, call.draft.tensor(name, Layout.plain(shape)), *steps)


def _weights(call: Call, *, transposed: bool = False) -> Weights | None:
    """A product's second operand, if it is a constant matrix. Its own integers are kept."""
    draft, name = call.draft, call.op.input(1)
    if len(call.shape(name)) != 2:
        return None
    maker = draft.makers.get(name)
    if maker and maker.type == "Transpose" and maker.get("perm", (1, 0)) == (1, 0):
        name, transposed = maker.input(0), not transposed
        maker = draft.makers.get(name)
    if maker and maker.type == "DequantizeLinear" and set(maker.reads) <= draft.constants.keys():
        made = functools.partial(_integer_weights, Call(draft, maker), transposed)
        if weights := draft.remembered(("integers", name, transposed), maker.reads, made):
            return weights
    if (values := draft.constant(name)) is None:
        return None
    return _float_weights(draft, name, values.T if transposed else values, transposed)


def _float_weights(draft: Draft, name: str, matrix: np.ndarray, form: object) -> Weights:
    require(is_float(matrix.dtype))
    return draft.remembered(
        (name, form), [name], lambda: Weights.from_float(matrix.astype(np.float32, copy=False))
    )


def _integer_weights(call: Call, transposed: bool) -> Weights | None:
    """None unless each scale serves a column, or a block of one."""
    values, scales = call.known(0), call.known(1).astype(np.float32)
    zeros, block = np.asarray(call.known(2, default=0)).astype(int), call.get("block_size")
    along_depth = call.get("axis", 1) % 2 == transposed
    if not is_integer(values.dtype) or values.itemsize > 1:
        return None
    if scales.size > 1 and along_depth != bool(block):
        return None
    bits = 8 if values.dtype in BYTES else 4
    values = values.astype(np.uint8 if values.dtype.name[0] == "u" else np.int8, copy=False)
    if transposed:
        values, scales, zeros = values.T, scales.T, zeros.T
    return Weights.from_integers(values, scales, zeros, group=block or None, bits=bits)


def _matmul(call: Call) -> Tensor:
    """MatMul and Gemm. A product of depth 1 has no sums, and needs no quantising."""
    g, a, transposed = call.g, call.tensor(), bool(call.get("transB"))
    a = g.swap_last_axes(a) if call.get("transA") else a
    if is_outer_product(call.draft, call.op):
        y = g.apply("multiply", a, call.tensor(1))
    elif weights := _weights(call, transposed=transposed):
        y = linear(g, a, weights)
    else:
        y = matmul(g, a, g.swap_last_axes(call.tensor(1)) if transposed else call.tensor(1))
    y, beta = call.steps.apply("multiply", y, call.get("alpha", 1)), call.get("beta", 1)
    if not (beta and (bias := call.optional(2))):
        return y
    return g.apply("add", y, bias if beta == 1 else g.apply("multiply", bias, beta))


def is_outer_product(draft: Draft, op: Op) -> bool:
    """Whether it is a MatMul that only broadcasts a column against a row."""
    a, b = (draft.kind(op.input(place)).shape or () for place in (0, 1))
    return op.type == "MatMul" and min(len(a), len(b)) > 1 and a[-1] == b[-2] == 1


def _conv(call: Call) -> Tensor:
    name = call.op.input(1)
    kernel = call.shape(name)[2:]
    require(call.get("strides") == kernel and math.prod(kernel) > 1 and call.get("group", 1) == 1)
    require(not any(call.get("pads", ())) and max(call.get("dilations", (1,))) == 1)
    require(call.get("auto_pad", "VALID") in ("VALID", "NOTSET"))
    filters = call.known(1)
    weights = _float_weights(call.draft, name, filters.reshape(len(filters), -1).T, "filters")
    return embed_patches(call.g, call.tensor(), weights, kernel, call.optional(2))


def _along(call: Call, x: Tensor, axis: int, part: slice) -> Tensor:
    return call.g.slice(x, [*[slice(None)] * (axis % len(x.shape)), part])


def _slice(call: Call) -> Tensor:
    x, starts, ends = call.tensor(), call.known(1, "starts"), call.known(2, "ends")
    axes, steps = call.known(3, "axes", range(len(starts))), call.known(4, default=[1] * len(ends))
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        x = _along(call, x, int(axis), slice(*map(int, bounds)))
    return x


def _split(call: Call) -> list[Tensor]:
    axis = call.get("axis", 0)
    ends = itertools.accumulate((call.shape(name)[axis] for name in call.op.outputs), initial=0)
    return [_along(call, call.tensor(), axis, slice(*it)) for it in itertools.pairwise(ends)]


def _gather(call: Call) -> Tensor:
    """Only neighbouring indices, such as that of the class token."""
    indices, axis, x = call.known(1).ravel(), call.get("axis", 0), call.tensor()
    first = int(indices[0]) + x.shape[axis] * bool(indices[0] < 0)
    require(first >= 0 and (np.diff(indices) == 1).all())
    return call.g.reshape(_along(call, x, axis, slice(first, first + len(indices))), call.shape())


def _concat(call: Call) -> Tensor:
    """A cache of keys starts empty."""
    names = [name for name in call.op.inputs if 0 not in (call.draft.kind(name).shape or ())]
    return call.g.concatenate(list(map(call.named, names)), call.get("axis"))


def _dropout(call: Call) -> Tensor:
    require(not call.known(2))
    return call.tensor()


def _transpose(call: Call) -> Tensor:
    return call.g.transpose(call.tensor(), call.get("perm") or range(len(call.shape()))[::-1])


LOWERINGS: dict[str, Callable[[Call], Tensor | Sequence[Tensor]]] = {
    **dict.fromkeys(["MatMul", "Gemm"], _matmul),
    "Conv": _conv,
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    # Element by element.
    **dict.fromkeys(["Add", "Sum"], _add),
    **dict.fromkeys(["Mul", "And"], _step("multiply")),
    **dict.fromkeys(["Max", "Or"], _folded("max")),
    **dict.fromkeys(["Cast", "CastLike"], _cast),
    "Min": _folded("min"),
    "Sub": _step("subtract"),
    "Div": lambda call: call.steps.divide(*call.tensors()),
    "Neg": _step("multiply", -1),
    "Abs": _step("abs"),
    "Reciprocal": _step("reciprocal"),
    "Relu": _step("max", 0),
    "Not": _step("equal", 0),
    "Less": _step("less"),
    "LessOrEqual": _step("less_equal"),
    "Greater": _step("greater"),
    "GreaterOrEqual": _step("greater_equal"),
    "Equal": _step("equal"),
    "IsNaN": lambda call: call.g.apply("not_equal", call.tensor(), call.tensor()),
    "Where": _where,
    "Pow": _power,
    "Clip": _clip,
    "Gelu": _gelu,
    "Softplus": _softplus,
    "Sqrt": _function(functions.sqrt),
    "Exp": _function(functions.exp),
    "Log": _function(functions.log),
    "Erf": _function(functions.erf),
    "Tanh": _function(functions.tanh),
    "Sigmoid": _function(functions.sigmoid),
    # Along axes.
    **dict.fromkeys(["Softmax", "LogSoftmax"], _softmax),
    **dict.fromkeys(["LayerNormalization", "RMSNormalization"], _norm),
    **{f"Reduce{how.title()}": _reduction(how) for how in ("mean", "sum", "max", "min")},
    # Moves.
    **dict.fromkeys(
        ["Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"],
        lambda call: call.g.reshape(call.tensor(), call.shape()),
    ),
    "Dropout": _dropout,
    "Expand": lambda call: call.g.broadcast_to(call.tensor(), call.shape()),
    "Transpose": _transpose,
    "Slice": _slice,
    "Split": _split,
    "Gather": _gather,
    "Concat": _concat,
}
