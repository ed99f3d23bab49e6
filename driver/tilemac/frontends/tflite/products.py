"""Convolutions and dense layers."""

import dataclasses
from typing import Any

import numpy as np

from tilemac_spec.vector import INT32_MAX, Rounding

from ...compiler.graph.nodes import Conv, Tensor
from ...compiler.tile.ir import Type
from ...compiler.vector import arithmetic
from ...compiler.vector.arithmetic import Arithmetic
from . import scaling
from .layout import reshaped
from .model import Operator, Steps, Value, require
from .windows import sliding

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


def fully_connected(operator: Operator) -> Steps:
    """The filter is [outputs, inputs]. This kernel rounds once, from a product of doubles."""
    x, name = operator.input(), operator.name
    require(operator.options.get("WeightsFormat", "DEFAULT") == "DEFAULT", "it shuffles weights")
    weights, scales = _filter(operator, rank=2, axis=0)
    columns, depth = weights.shape
    keep = operator.options.get("KeepNumDims")
    fits = x.shape[-1:] == (depth,) if keep else x.size % depth == 0
    require(fits, f"its input of shape {x.shape} does not have rows of {depth}")
    rows = x.shape[:-1] if keep else (x.size // depth,)
    before, source = reshaped(x.tensor, (*rows, depth), f"{name} (rows)")
    product = Conv(
        name=name,
        inputs=(source,),
        output=operator.result((*rows, columns)),
        weights=np.ascontiguousarray(weights.T[None, None]),
        input_zero=x.zero,
        bias=_bias(operator, columns),
    )
    zero, clamp = operator.output.zero, scaling.fused_clamp(operator)
    steps = np.arange(clamp["low"], clamp["high"]) - zero
    found = {scale: _exact_fixed_point(scale, steps) for scale in set(scales.tolist())}
    if all(found.values()):
        once = Arithmetic(rounding=Rounding.HALF_AWAY, output_offset=zero, **clamp)
        return operator.on_device(*before, _scaled(product, once, [found[s] for s in scales]))

    sums = Tensor(f"{name} (sums)", product.output.shape, Type.INT32)
    finish = {"scales": scales, "zero": zero, "dtype": operator.output.type, **clamp}
    return [
        *operator.on_device(*before, dataclasses.replace(product, output=sums)),
        *operator.on_host(sums.shape, op="RESCALE", source=sums.name, **finish),
    ]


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


def _convolution(operator: Operator, weights: np.ndarray, scales: np.ndarray) -> Steps:
    x, (height, width, depth, columns) = operator.input(), weights.shape
    window, padding, output_size = sliding(operator, (height, width))
    groups, rest = divmod(x.shape[3], depth)
    require(
        groups and not rest and columns % groups == 0,
        f"its filter of shape {operator.input(1).shape} does not fit {x.shape[3]} channels",
    )
    product = Conv(
        name=operator.name,
        inputs=(x.tensor,),
        output=operator.result((x.shape[0], *output_size, columns)),
        weights=np.ascontiguousarray(weights),
        input_zero=x.zero,
        window=window,
        padding=padding,
        groups=groups,
        bias=_bias(operator, columns),
    )
    twice = Arithmetic(
        rounding=Rounding.HALF_AWAY,
        early=scaling.EARLY,
        output_offset=operator.output.zero,
        **scaling.fused_clamp(operator),
    )
    return operator.on_device(_scaled(product, twice, list(map(scaling.fixed_point, scales))))


def _scaled(product: Conv, rest: Arithmetic, by_column: list[Any]) -> Conv:
    if len(set(by_column)) == 1:
        multiplier, shift = by_column[0]
        whole = dataclasses.replace(rest, multiplier=multiplier, shift=shift)
        return dataclasses.replace(product, arithmetic=whole)
    multipliers, shifts = np.array(by_column, np.int32).T.copy()
    return dataclasses.replace(product, arithmetic=rest, multipliers=multipliers, shifts=shifts)


def _filter(operator: Operator, rank: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights less their zero point, and each output channel's scale from sum to output."""
    x, weights = operator.input(), operator.input(1)
    input_scale = float(x.scale)
    weights.check_quantised()
    require(weights.type == x.type, f"its filter is {weights.type}, and its input {x.type}")
    require(len(weights.shape) == rank and weights.size, f"its filter has shape {weights.shape}")
    columns, count = weights.shape[axis], weights.scales.size
    require(
        count == 1 or (count == columns and weights.axis == axis),
        f"its filter has {count} scales on axis {weights.axis}, for {columns} outputs",
    )
    require(count == 1 or x.type == "int8", "its uint8 filter has a scale for each channel")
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
    if (bias := operator.optional(2)) is None:
        return None
    fits = bias.type == "int32" and bias.size == columns
    require(fits, f"its bias is {bias.size} of {bias.type}, not {columns} of int32")
    _check_bias_scale(operator, bias)
    # LiteRT refuses a convolution's single zero point, and ignores any other.
    offset = operator.op != "FULLY_CONNECTED" and bias.zeros.size == 1 and bias.zeros.any()
    require(not offset, "its bias has a zero point other than 0")
    return bias.known().reshape(-1).astype(np.int32)


def _check_bias_scale(operator: Operator, bias: Value) -> None:
    """A bias is added to the sums as it is. LiteRT checks its scale only in these layers."""
    x, weights = operator.input(), operator.input(1)
    if weights.scales.size == 1 and (x.type == "uint8" or operator.op == "FULLY_CONNECTED"):
        wanted = float(x.scale) * float(weights.scale)
        given = float(bias.scales[0]) if bias.scales.size == 1 else wanted
        near = abs(given - wanted) <= _BIAS_SCALE_TOLERANCE * float(operator.output.scale)
        require(near, f"its bias has the scale {given:.3g}, and its sums {wanted:.3g}")
