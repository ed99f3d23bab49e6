"""The products of float and dynamic-range files. The device multiplies, and the host does the rest.

A dynamic-range layer has 8-bit weights. As in LiteRT, the host quantises each item of its batch,
and the product is one of integers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..plan import Convolution, HostStep, ProductStep
from . import scaling
from .model import Operator, Steps, Value, require, supported
from .products import dense_rows, groups_of, transposed_geometry
from .windows import sliding


class Matrix(NamedTuple):
    """Weights with their outputs last. Integers have a scale for each output, or one for all."""

    name: str
    scales: np.ndarray | None = None
    #: Whether the activations that they multiply are given a zero point.
    asymmetric: bool = False
    #: How many of their last axes make one item of the batch, which has one scale.
    axes: int = 1


def host_step(
    op: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any
) -> HostStep:
    """One of `host`'s kernels, named for its first output."""
    return HostStep(
        name=outputs[0],
        op=op,
        framework="tflite",
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        attributes=attributes,
    )


def product(
    operator: Operator,
    x: str,
    weights: Matrix,
    output: str,
    bias: str = "",
    convolution: Convolution | None = None,
) -> Steps:
    """Floats times weights, plus any bias."""

    def multiply(*inputs: str, into: str) -> ProductStep:
        operands = tuple(filter(None, inputs))
        return ProductStep(
            name=output, op=operator.op, inputs=operands, outputs=(into,), convolution=convolution
        )

    if weights.scales is None:
        return [multiply(x, weights.name, bias, into=output)]
    steps, scales, sums = (f"{output} ({part})" for part in ("integers", "scales", "sums"))
    how = {"asymmetric": weights.asymmetric, "axes": weights.axes}
    return [
        host_step("QUANTIZE_BATCH", [x], [steps, scales], **how),
        multiply(steps, weights.name, into=sums),
        host_step("DEQUANTIZE_SUMS", [sums, scales, bias], [output], by_column=weights.scales),
    ]


def weights_of(value: Value, rank: int, axis: int) -> tuple[np.ndarray, np.ndarray | None]:
    """A constant's values, and if they are integers their scales along `axis`."""
    supported(value.type in ("float32", "int8", "uint8"), f"its filter is {value.type}")
    require(len(value.shape) == rank and value.size, f"its filter has shape {value.shape}")
    if value.type == "float32":
        return value.known(), None
    value.check_quantised()
    count, columns = value.scales.size, value.shape[axis]
    fits = count == 1 or (count == columns and value.axis == axis)
    require(fits, f"its filter has {count} scales on axis {value.axis}, for {columns} outputs")
    # Old converters called symmetric weights uint8.
    return value.known().view(np.int8), np.broadcast_to(value.scales, columns).copy()


def _bias(operator: Operator, columns: int, index: int = 2) -> str:
    if (bias := operator.optional(index)) is None:
        return ""
    fits = bias.type == "float32" and bias.size == columns
    require(fits, f"its bias is {bias.size} of {bias.type}, not {columns} of float32")
    return operator.constant("bias", bias.known().reshape(-1))


def _activation(operator: Operator, shape: Sequence[int]) -> tuple[str, Steps]:
    """The name of the result before the fused activation, and the step of that if there is one."""
    operator.output.shape = tuple(shape)
    operator.output.check_size()
    kind = operator.options.get("FusedActivationFunction", "NONE")
    require(kind in scaling.ACTIVATIONS, f"its fused activation is {kind}")
    if kind == "NONE":
        return operator.name, []
    before = f"{operator.name} (before {kind})"
    return before, [host_step(kind, [before], [operator.name])]


def conv_2d(operator: Operator) -> Steps:
    """CONV_2D and DEPTHWISE_CONV_2D."""
    x, depthwise = operator.input(), operator.op == "DEPTHWISE_CONV_2D"
    values, scales = weights_of(operator.input(1), 4, 3 * depthwise)
    require(not depthwise or len(values) == 1, f"its filter has the shape {values.shape}")
    values = values.transpose((1, 2, 0, 3) if depthwise else (1, 2, 3, 0))
    window, padding, size = sliding(operator, values.shape[:2])
    geometry = Convolution(window.stride, padding, window.dilation, groups_of(operator, values))
    asymmetric = depthwise or operator.input(1).scales.size > 1
    weights = Matrix(operator.constant("weights", values), scales, asymmetric, axes=3)
    output, after = _activation(operator, (x.shape[0], *size, values.shape[3]))
    bias = _bias(operator, values.shape[3])
    return [*product(operator, x.name, weights, output, bias, geometry), *after]


def fully_connected(operator: Operator) -> Steps:
    """The filter is [outputs, inputs]."""
    x, (values, scales) = operator.input(), weights_of(operator.input(1), 2, 0)
    columns, depth = values.shape
    shape, source, before = (*dense_rows(operator, depth), depth), x.name, []
    if shape != x.shape:
        source = f"{operator.name} (rows)"
        before = [host_step("RESHAPE", [x.name], [source], to=shape)]
    asymmetric = bool(operator.options.get("AsymmetricQuantizeInputs"))
    weights = Matrix(operator.constant("weights", values.T), scales, asymmetric)
    output, after = _activation(operator, (*shape[:-1], columns))
    return [*before, *product(operator, source, weights, output, _bias(operator, columns)), *after]


def transpose_conv(operator: Operator) -> Steps:
    """One product gives each input's share of all its outputs, and the host adds those up."""
    x, (values, scales) = operator.data, weights_of(operator.input(1), 4, 0)
    columns, *taps, depth = values.shape
    size, stride, before = transposed_geometry(operator)
    if scales is not None:
        scales = np.tile(scales, taps[0] * taps[1])
    weights = operator.constant("weights", values.transpose(3, 1, 2, 0).reshape(depth, -1))
    shares, bias = f"{operator.name} (shares)", _bias(operator, columns, 3)
    output, after = _activation(operator, (x.shape[0], *size, columns))
    geometry = {"taps": tuple(taps), "stride": stride, "before": before, "size": size}
    return [
        *product(operator, x.name, Matrix(weights, scales, asymmetric=True, axes=3), shares),
        host_step("COL2IM", [shares, bias], [output], **geometry),
        *after,
    ]


def batch_matmul(operator: Operator) -> Steps:
    """Either operand may be transposed first."""
    steps: Steps = []
    names, shapes = [], []
    for number, option in enumerate(("AdjX", "AdjY")):
        value = operator.input(number)
        require(len(value.shape) > 1, f"{value.name!r} is not a matrix")
        supported(value.type == "float32" and value.size, f"{value.name!r} is {value.type}")
        name, shape = value.name, value.shape
        if operator.options.get(option):
            name, shape = f"{operator.name} (operand {number})", (*shape[:-2], shape[-1], shape[-2])
            if value.constant is None:
                steps.append(host_step("MATRIX_TRANSPOSE", [value.name], [name]))
            else:
                name = operator.constant(f"operand {number}", value.constant.mT)
        names.append(name)
        shapes.append(shape)
    a, b = shapes
    require(a[-1] == b[-2], f"it cannot multiply {a} by {b}")
    output, _ = _activation(operator, (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1]))
    return [*steps, *product(operator, names[0], Matrix(names[1]), output)]
