"""Convolutions and dense layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilemac_spec.vector import INT32_MAX, Rounding

from ...compiler.compose import GraphBuilder, convolutions
from ...compiler.graph.nodes import MatMul, Tensor
from ...compiler.tile.ir import Type
from ...compiler.tile.windows import Padding, Pair, Window
from ...compiler.vector import arithmetic
from ...compiler.vector.arithmetic import Arithmetic
from . import scaling, wide
from .model import Operator, Steps, Value, require, supported
from .windows import sliding

#: Each phase of a transposed convolution is a layer, so there can be only so many.
_MOST_PHASES = 1024
#: In steps of the output, as in LiteRT.
_BIAS_SCALE_TOLERANCE = 0.02


def conv_2d(operator: Operator) -> Steps:
    """The filter is [outputs, kernel height, kernel width, inputs / groups]."""
    weights, scales = _filter(operator, rank=4, axis=0)
    return _convolution(operator, weights.transpose(1, 2, 3, 0), scales)


def depthwise_conv_2d(operator: Operator) -> Steps:
    """The filter is [1, kernel height, kernel width, outputs]."""
    weights, scales = _filter(operator, rank=4, axis=3)
    require(len(weights) == 1, f"its filter has the shape {weights.shape}")
    return _convolution(operator, weights.transpose(1, 2, 0, 3), scales)


def transpose_conv(operator: Operator) -> Steps:
    """The inputs are the output's shape, a filter as CONV_2D's, the image, and a bias."""
    g, x = operator.builder(), operator.data
    weights, scales = _filter(operator, rank=4, axis=0)
    size, stride, before = transposed_geometry(operator)
    supported(stride[0] * stride[1] <= _MOST_PHASES, f"its stride is {stride}")
    operator.result((x.shape[0], *size, len(weights)))

    def convolve(part: np.ndarray, window: Window, padding: Padding) -> Tensor:
        return _layer(operator, g, part, scales, window=window, padding=padding)

    sizes = (x.shape[1], x.shape[2]), size
    y = convolutions.transposed(g, weights.transpose(1, 2, 3, 0), sizes, stride, before, convolve)
    return operator.built(g, y)


def transposed_geometry(operator: Operator) -> tuple[Pair, Pair, Pair]:
    """The output's size, the stride, and the padding before each axis of the output."""
    x, options, shape = operator.data.shape, operator.options, operator.input(0).integers()
    columns, height, width, depth = operator.input(1).shape
    fits = len(x) == len(shape) == 4 and (x[0], x[3], shape[3]) == (shape[0], depth, columns)
    require(fits and min(shape) > 0, f"its filter cannot make {shape} of {x}")
    window = Window((height, width), (options.get("StrideH", 0), options.get("StrideW", 0)))
    require(min(window.stride) > 0, f"its stride is {window.stride}")
    require(options["Padding"] in ("SAME", "VALID"), f"its padding is {options['Padding']}")
    top, left = (window.same_padding(axis, shape[1 + axis])[0] for axis in (0, 1))
    return (
        (shape[1], shape[2]),
        window.stride,
        (top, left) if options["Padding"] == "SAME" else (0, 0),
    )


def dense_rows(operator: Operator, depth: int) -> tuple[int, ...]:
    """The leading axes of a dense layer's output."""
    x, keep = operator.input(), operator.options.get("KeepNumDims")
    supported(operator.options.get("WeightsFormat", "DEFAULT") == "DEFAULT", "it shuffles weights")
    fits = x.shape[-1:] == (depth,) if keep else x.size % depth == 0
    require(fits, f"its input of shape {x.shape} does not have rows of {depth}")
    return x.shape[:-1] if keep else (x.size // depth,)


def fully_connected(operator: Operator) -> Steps:
    """The filter is [outputs, inputs]. This kernel rounds once, from a product of doubles."""
    g, x = operator.builder(), operator.input()
    weights, scales = _filter(operator, rank=2, axis=0)
    columns, depth = weights.shape
    source = g.reshape(x.tensor, (*dense_rows(operator, depth), depth))
    output = operator.result((*source.shape[:-1], columns))
    weights, bias = np.ascontiguousarray(weights.T[None, None]), _bias(operator, columns)
    zero, clamp = operator.output.zero, scaling.fused_clamp(operator)
    if x.type == "int16":
        sums = wide.sums(operator, g, source, weights, scales, bias)
        if y := wide.as_doubles(operator, g, sums, scales):
            return operator.built(g, y)
    else:
        fields = {"input_zero": x.zero, "bias": bias}
        steps = np.arange(clamp["low"], clamp["high"]) - zero
        found = {scale: _exact_fixed_point(scale, steps) for scale in set(scales.tolist())}
        if all(found.values()):
            once = {"rounding": Rounding.HALF_AWAY, "output_offset": zero, **clamp}
            fields |= _scaled(once, [found[scale] for scale in scales])
            return operator.built(g, convolutions.conv(g, source, output.type, weights, **fields))
        sums = convolutions.conv(g, source, Type.INT32, weights, **fields)

    named = Tensor(f"{operator.name} (sums)", sums.shape, Type.INT32)
    finish = {"scales": scales, "zero": zero, "dtype": operator.output.type, **clamp}
    return [
        *operator.on_device(*g.nodes({named: sums})),
        *operator.on_host(sums.shape, op="RESCALE", source=named.name, **finish),
    ]


def batch_matmul(operator: Operator) -> Steps:
    """Of two int8 tensors, either of which may be transposed first."""
    g, a, b, output = operator.builder(), operator.input(0), operator.input(1), operator.output
    supported(a.type == b.type == "int8", f"it multiplies {a.type} by {b.type}")
    supported(a.scales.size == b.scales.size == 1, "it has a scale for each channel")
    require(len(a.shape) > 1 and len(b.shape) > 1, "it multiplies what is not a matrix")
    left, right = (
        g.swap_last_axes(value.tensor) if operator.options.get(option) else value.tensor
        for value, option in ((a, "AdjX"), (b, "AdjY"))
    )
    require(left.shape[-1] == right.shape[-2], f"it cannot multiply {left.shape} by {right.shape}")
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    scale = scaling.fixed_point(float(a.scale) * float(b.scale) / float(output.scale))
    fields = {"a_zero": a.zero, "b_zero": b.zero, "arithmetic": scaling.ending(output, scale)}
    shape = (*batch, left.shape[-2], right.shape[-1])
    return operator.built(g, g.add_node(MatMul, [left, right], shape, Type.INT8, **fields))


def _exact_fixed_point(scale: float, steps: np.ndarray) -> tuple[int, int] | None:
    """A (multiplier, shift) that rounds every sum as the double `scale` does, if there is one.

    Both roundings rise with the sum, so they agree if they do where each of `steps` ends.
    """
    ends = np.rint((steps[:, None] + 0.5) / scale) + np.array([-1, 0, 1])
    sums = np.clip(ends, -INT32_MAX, INT32_MAX).astype(np.int64)
    wanted = scaling.round_away(sums * scale)
    nearest, shift = arithmetic.fixed_point(scale)
    for multiplier in nearest, min(nearest + 1, INT32_MAX), nearest - 1:
        if shift < 63 and np.array_equal(scaling.shift_away(sums * multiplier, shift), wanted):
            return multiplier, shift
    return None


def groups_of(operator: Operator, weights: np.ndarray) -> int:
    """Those of a convolution, whose weights end in its inputs for each group and its outputs."""
    channels, (depth, columns) = operator.input().shape[3], weights.shape[2:]
    groups, rest = divmod(channels, depth)
    require(
        groups and not rest and columns % groups == 0,
        f"its filter of shape {operator.input(1).shape} does not fit {channels} channels",
    )
    return groups


def _convolution(operator: Operator, weights: np.ndarray, scales: np.ndarray) -> Steps:
    g = operator.builder()
    window, padding, _ = sliding(operator, (weights.shape[0], weights.shape[1]))
    geometry = {"window": window, "padding": padding, "groups": groups_of(operator, weights)}
    return operator.built(g, _layer(operator, g, np.ascontiguousarray(weights), scales, **geometry))


def _layer(
    operator: Operator, g: GraphBuilder, weights: np.ndarray, scales: np.ndarray, **geometry: Any
) -> Tensor:
    x, bias = operator.data, _bias(operator, len(scales))
    if x.type == "int16":
        sums = wide.sums(operator, g, x.tensor, weights, scales, bias, **geometry)
        twice = bias is not None and bias.dtype == np.int32
        return wide.in_fixed_point(operator, g, sums, scales, twice=twice)
    rest = {"rounding": Rounding.HALF_AWAY, "early": scaling.EARLY, **scaling.fused_clamp(operator)}
    rest["output_offset"] = operator.output.zero
    fields = _scaled(rest, list(map(scaling.fixed_point, scales))) | geometry
    return convolutions.conv(
        g, x.tensor, x.tensor.type, weights, input_zero=x.zero, bias=bias, **fields
    )


def _scaled(rest: dict[str, Any], by_column: Sequence[Any]) -> dict[str, Any]:
    """The fields of a product that has these scales, and the `rest` of its arithmetic."""
    if len(set(by_column)) == 1:
        multiplier, shift = by_column[0]
        return {"arithmetic": Arithmetic(multiplier=multiplier, shift=shift, **rest)}
    multipliers, shifts = np.array(by_column, np.int32).T.copy()
    return {"arithmetic": Arithmetic(**rest), "multipliers": multipliers, "shifts": shifts}


def _filter(operator: Operator, rank: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights less their zero point, and each output channel's scale from sum to output."""
    x, weights = operator.data, operator.input(1)
    input_scale = float(x.scale)
    weights.check_quantised()
    types = f"its filter is {weights.type}, and its input {x.type}"
    supported(weights.type != "int16", types)
    require(weights.type == ("int8" if x.type == "int16" else x.type), types)
    require(len(weights.shape) == rank and weights.size, f"its filter has shape {weights.shape}")
    columns, count = weights.shape[axis], weights.scales.size
    require(
        count == 1 or (count == columns and weights.axis == axis),
        f"its filter has {count} scales on axis {weights.axis}, for {columns} outputs",
    )
    require(count == 1 or x.type != "uint8", "its uint8 filter has a scale for each channel")
    scales = input_scale * weights.scales.astype(np.float64) / float(operator.output.scale)
    return _centred(operator, weights), np.broadcast_to(scales, columns)


def _centred(operator: Operator, weights: Value) -> np.ndarray:
    if not weights.zeros.any():
        return weights.known()
    # The other kernels take weights to be symmetric, whatever the file says.
    dense = operator.op == "FULLY_CONNECTED" and weights.scales.size == 1
    require(dense or weights.type == "uint8", "its int8 filter has a zero point other than 0")
    return weights.known().astype(np.int16) - weights.zero


def _bias(operator: Operator, columns: int) -> np.ndarray | None:
    if (bias := operator.optional(3 if operator.op == "TRANSPOSE_CONV" else 2)) is None:
        return None
    types = ("int32", "int64") if operator.data.type == "int16" else ("int32",)
    fits = bias.type in types and bias.size == columns
    require(fits, f"its bias is {bias.size} of {bias.type}, not {columns} of int32")
    _check_bias_scale(operator, bias)
    # LiteRT refuses a convolution's single zero point, and ignores any other.
    offset = operator.op != "FULLY_CONNECTED" and bias.zeros.size == 1 and bias.zeros.any()
    require(not offset, "its bias has a zero point other than 0")
    return bias.known().reshape(-1).astype(bias.type)


def _check_bias_scale(operator: Operator, bias: Value) -> None:
    """A bias is added to the sums as it is. LiteRT checks its scale only in these layers."""
    x, weights = operator.data, operator.input(1)
    if weights.scales.size == 1 and (x.type == "uint8" or operator.op == "FULLY_CONNECTED"):
        wanted = float(x.scale) * float(weights.scale)
        given = float(bias.scales[0]) if bias.scales.size == 1 else wanted
        near = abs(given - wanted) <= _BIAS_SCALE_TOLERANCE * float(operator.output.scale)
        require(near, f"its bias has the scale {given:.3g}, and its sums {wanted:.3g}")
