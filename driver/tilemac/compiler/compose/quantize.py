"""Between float32 and int8: with scales found on the device, or static ones, and in a cache."""

import math

import numpy as np

from ..graph.float_nodes import FloatStep, Reduce, Step
from ..graph.nodes import Broadcast, Elementwise, Reshape, Slice, Tensor, Transpose
from ..tile.ir import Type
from ..vector.arithmetic import Arithmetic
from .builder import GraphBuilder, Quantized, Value

#: A slice's unit is that of the slice before it over this, so its remainders fill an int8.
SLICE_RATIO = 254
#: The least magnitude that a scale is taken from, which keeps its reciprocal finite.
_TINY = 1e-30
_KEEP_SIGN = Step.ADD, Step.MULTIPLY, Step.RECIPROCAL, Step.CONVERT


def quantize_rows(g: GraphBuilder, x: Tensor, slices: int, *, unsigned: bool = False) -> Quantized:
    """With a scale for each row. If x is `unsigned` it gets all 256 levels, and 0 stays exact."""
    largest = g.apply("max", g.reduce("abs_max", x), _TINY)
    scales = g.apply("multiply", largest, 1 / 255 if unsigned else 1 / 127)
    levels = g.apply("multiply", g.apply("reciprocal", scales), x)
    parts = [g.apply("add", levels, -128) if unsigned else levels]
    while len(parts) < slices:
        parts.append(g.apply("multiply", g.apply("remainder", parts[-1]), SLICE_RATIO))
    return Quantized(tuple(g.convert(it, Type.INT8) for it in parts), scales, -128 * unsigned)


def in_groups(g: GraphBuilder, x: Tensor, group: int) -> Tensor:
    """[..., K] as [..., groups, group], with zeros to fill the last."""
    if short := -x.shape[-1] % group:
        x = g.concatenate([x, g.broadcast_to(g.constant(0), (*x.shape[:-1], short))], -1)
    return g.reshape(x, (*x.shape[:-1], -1, group))


def quantize_groups(g: GraphBuilder, x: Tensor, group: int, slices: int) -> Quantized:
    """With scales [..., groups], one for each `group` values of a row."""
    *outer, depth = x.shape
    if group >= depth:
        return quantize_rows(g, x, slices)
    parts, scales, _ = quantize_rows(g, in_groups(g, x, group), slices)
    cut = [*[slice(None)] * len(outer), slice(depth)]
    parts = tuple(g.slice(g.reshape(part, (*outer, -1)), cut) for part in parts)
    return Quantized(parts, g.reshape(scales, (*outer, -1)))


def quantize(
    g: GraphBuilder, x: Tensor, scale: Value, zero_point: int | np.ndarray, type: Type = Type.INT8
) -> Tensor:
    """`round(x / scale) + zero_point`, saturated to int8 or uint8. Both broadcast against x."""
    scale = g.constant(scale)
    inverse = g.apply("reciprocal", scale) if scale.values is None else 1 / scale.values
    levels = g.apply("multiply", x, inverse)
    zeros = np.asarray(zero_point, int) - 128 * (type is Type.UINT8)
    if (zeros % 2).any():
        # An odd zero point would turn a tie the other way, so it is added after the rounding.
        levels = g.convert(levels, Type.INT32)
    signed = g.convert(g.apply("add", levels, zeros) if zeros.any() else levels, Type.INT8)
    if type is Type.INT8:
        return signed
    return g.add_node(Elementwise, [signed], x.shape, type, arithmetic=_TO_UNSIGNED)


_TO_UNSIGNED, _TO_SIGNED = Arithmetic(first_offset=128), Arithmetic(first_offset=-128)


def dequantize(
    g: GraphBuilder, x: Tensor, scale: Value, zero_point: int | np.ndarray = 0
) -> Tensor:
    """`(x - zero_point) * scale`. A product of the result takes the 8-bit x itself, if it can."""
    zeros = np.asarray(zero_point, int)
    if x.type is Type.UINT8:
        maker, zeros = g.producers.get(x), zeros - 128
        if isinstance(maker, Elementwise) and maker.arithmetic is _TO_UNSIGNED:
            x = maker.inputs[0]
        else:
            x = g.add_node(Elementwise, [x], x.shape, Type.INT8, arithmetic=_TO_SIGNED)
    if x.type is Type.INT8 and zeros.min() == zeros.max():
        return _as_float(g, Quantized((x,), g.constant(scale), int(zeros.flat[0])))
    return g.apply("multiply", g.apply("subtract", x, zeros) if zeros.any() else x, scale)


def append_to_cache(
    g: GraphBuilder, name: str, x: Tensor, capacity: int, length: int, slices: int = 1
) -> Tensor:
    """Write keys or values [..., tokens, D] to a cache at each run's `position`.

    The cache is int8 with a scale for each row. The result is its first `length` rows, of which a
    mask must hide those that are not written yet.
    """
    if not x.shape[-2] <= capacity >= length:
        raise ValueError(f"a cache of {capacity} rows cannot take {x.shape[-2]} and give {length}")
    new, axis = quantize_rows(g, x, slices), len(x.shape) - 2

    def appended(part: str, rows: Tensor) -> Tensor:
        state = g.state(f"{name}.{part}", (*rows.shape[:-2], capacity, rows.shape[-1]), rows.type)
        return g.slice(g.update(state, rows, axis), [*[slice(None)] * axis, slice(length)])

    parts = tuple(appended(str(number), part) for number, part in enumerate(new.slices))
    return _as_float(g, Quantized(parts, appended("scales", new.scales)))


def _as_float(g: GraphBuilder, x: Quantized) -> Tensor:
    total = g.apply("subtract", x.slices[0], x.zero) if x.zero else x.slices[0]
    for number, part in enumerate(x.slices[1:], 1):
        total = g.apply("add", g.apply("multiply", part, SLICE_RATIO**-number), total)
    result = g.apply("multiply", total, x.scales)
    if result.shape == total.shape:
        ones = (1,) * (len(total.shape) - len(x.scales.shape))
        g.quantized[result] = x._replace(scales=g.reshape(x.scales, (*ones, *x.scales.shape)))
    return result


def integers_behind(g: GraphBuilder, x: Tensor) -> Quantized | None:
    """What a dequantised tensor, or a view of one, was made from. The scales have x's rank."""
    node = g.producers.get(x)
    if x in g.quantized or not isinstance(node, Reshape | Transpose | Slice | Broadcast):
        return g.quantized.get(x)
    if not (source := integers_behind(g, node.inputs[0])):
        return None

    def viewed(part: Tensor) -> Tensor | None:
        sizes = part.shape
        if math.prod(sizes) == 1 and part is source.scales:
            return g.reshape(part, (1,) * len(x.shape))
        if isinstance(node, Transpose):
            return g.transpose(part, node.axes)
        if isinstance(node, Slice):
            cuts = (slice(at, stop if stop >= 0 else None, by) for at, stop, by in node.ranges)
            pairs = zip(cuts, sizes, strict=True)
            return g.slice(part, [cut if size > 1 else slice(None) for cut, size in pairs])
        old = node.inputs[0].shape
        by_row = sizes == (*old[:-1], 1) and old[-1:] == x.shape[-1:]
        if sizes != old and not by_row:
            return None
        shape = x.shape if sizes == old else (*x.shape[:-1], 1)
        return (g.reshape if isinstance(node, Reshape) else g.broadcast_to)(part, shape)

    scales = viewed(source.scales)
    parts = tuple(filter(None, map(viewed, source.slices)))
    return Quantized(parts, scales, source.zero) if scales else None


def is_unsigned(g: GraphBuilder, x: Tensor, depth: int = 8) -> bool:
    """Whether the last few nodes show that no element is negative, as after a softmax."""
    if x.values is not None:
        return bool((x.values >= 0).all())
    node = g.producers.get(x)
    if isinstance(node, FloatStep) and node.step not in _KEEP_SIGN:
        return node.step in (Step.EXP2, Step.ABS, Step.NORMAL_CDF)
    if depth and isinstance(node, FloatStep | Reduce | Reshape | Transpose | Slice):
        return all(is_unsigned(g, tensor, depth - 1) for tensor in node.inputs)
    return False
