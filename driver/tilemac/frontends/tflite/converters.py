"""Which function converts each operator, by the type of its input."""

import math
from collections.abc import Callable

from . import (
    elementwise,
    extremes,
    floats,
    layout,
    lstm,
    products,
    resizing,
    scaling,
    slices,
    tables,
    windows,
)
from .model import Operator, Steps, require, supported

Converters = dict[str, Callable[[Operator], Steps]]

_ANY_TYPE: Converters = {
    "QUANTIZE": elementwise.quantize,
    "DEQUANTIZE": elementwise.dequantize,
    **dict.fromkeys(layout.NEW_SHAPES, layout.reshape),
}
_INT16: Converters = _ANY_TYPE | {
    "CONV_2D": products.conv_2d,
    "DEPTHWISE_CONV_2D": products.depthwise_conv_2d,
    "TRANSPOSE_CONV": products.transpose_conv,
    "FULLY_CONNECTED": products.fully_connected,
    "AVERAGE_POOL_2D": windows.pool_2d,
    "MAX_POOL_2D": windows.pool_2d,
    "MEAN": windows.mean,
    "ADD": elementwise.add,
    "SUB": elementwise.sub,
    "MUL": elementwise.mul,
    "TRANSPOSE": layout.transpose,
    "PAD": layout.pad,
    "PADV2": layout.pad,
    "CONCATENATION": layout.concatenation,
    "SPLIT": slices.split,
    "SPLIT_V": slices.split_v,
    "PACK": slices.pack,
    "UNPACK": slices.unpack,
    "GATHER": slices.gather,
    "RESIZE_NEAREST_NEIGHBOR": resizing.nearest,
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), slices.slice_),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), extremes.of_two),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), extremes.along_axes),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), extremes.index_of),
    **dict.fromkeys(scaling.ACTIVATIONS.keys() - {"NONE"}, elementwise.relu),
}
_NOT_INT16: Converters = _ANY_TYPE | {
    "SOFTMAX": elementwise.softmax,
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), lstm.lstm),
}
#: Those of 8-bit inputs.
CONVERTERS: Converters = {
    **_INT16,
    **_NOT_INT16,
    "BATCH_MATMUL": products.batch_matmul,
    "RESIZE_BILINEAR": resizing.bilinear,
    **dict.fromkeys(tables.FUNCTIONS, elementwise.by_table),
}
_FLOAT32: Converters = _NOT_INT16 | {
    "CONV_2D": floats.conv_2d,
    "DEPTHWISE_CONV_2D": floats.conv_2d,
    "TRANSPOSE_CONV": floats.transpose_conv,
    "FULLY_CONNECTED": floats.fully_connected,
    "BATCH_MATMUL": floats.batch_matmul,
}
_BY_TYPE = {"int8": CONVERTERS, "uint8": CONVERTERS, "int16": _INT16, "float32": _FLOAT32}

_CHANGES_TYPE = ("QUANTIZE", "DEQUANTIZE", "SOFTMAX", "ARG_MAX", "ARG_MIN")
_SEVERAL_OUTPUTS = ("SPLIT", "SPLIT_V", "UNPACK")
#: The most inputs that each converter reads, where that is not one.
_MAX_INPUTS: dict[str, float] = {
    **dict.fromkeys(("CONCATENATION", "PACK"), math.inf),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), 24),
    **dict.fromkeys(("TRANSPOSE_CONV", "STRIDED_SLICE"), 4),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "PAD", "PADV2"), 3),
    **dict.fromkeys(("SLICE", "SPLIT_V"), 3),
    **dict.fromkeys(("ADD", "SUB", "MUL", "MEAN", "RESHAPE", "EXPAND_DIMS", "TRANSPOSE"), 2),
    **dict.fromkeys(("MAXIMUM", "MINIMUM", "REDUCE_MAX", "REDUCE_MIN", "ARG_MAX", "ARG_MIN"), 2),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "BATCH_MATMUL"), 2),
    **dict.fromkeys(("SPLIT", "GATHER"), 2),
}


def convert(operator: Operator) -> Steps:
    """The steps of any of `CONVERTERS`. What only LiteRT can run raises `Unsupported`."""
    op, x, count = operator.op, operator.data, len(operator.inputs)
    table = _BY_TYPE.get(x.type, _ANY_TYPE)
    supported(op in table, f"{x.name!r} is {x.type}")
    several = len(operator.outputs) == 1 or op in _SEVERAL_OUTPUTS
    supported(several, f"it has {len(operator.outputs)} outputs")
    require(count <= _MAX_INPUTS.get(op, 1), f"it has {count} inputs")
    for output in operator.outputs:
        supported(
            x.type == output.type or op in _CHANGES_TYPE, f"it makes {output.type} of {x.type}"
        )
    return table[op](operator)
