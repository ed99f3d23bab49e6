"""Reading a .tflite file. All of it is read at once, so that damage shows here and nowhere else."""

import functools
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from .model import Model, Operator, Value

#: The options that some operator uses, each with the schema's enum if it is one.
_OPTIONS = {
    "FusedActivationFunction": tflite.ActivationFunctionType,
    "Padding": tflite.Padding,
    "WeightsFormat": tflite.FullyConnectedOptionsWeightsFormat,
    **dict.fromkeys(("StrideH", "StrideW", "DilationHFactor", "DilationWFactor")),
    **dict.fromkeys(("FilterHeight", "FilterWidth", "KeepDims", "KeepNumDims")),
    **dict.fromkeys(("Axis", "Alpha", "Beta")),
}
_LISTS = ("NewShape", "SqueezeDims")
NUMPY_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}


class _Damage(Exception):
    """The file can be read, and contradicts itself."""


def parse(path: Path, data: bytes) -> Model:
    """The model in these bytes."""
    try:
        return _model(tflite.Model.GetRootAs(data), data)
    except _Damage as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        raise ValueError(
            f"{path} is truncated or damaged: it refers to data beyond its {len(data):,} bytes"
        ) from None


def _model(root: Any, data: bytes) -> Model:
    if not root.SubgraphsLength():
        raise _Damage("it has no graph")
    graph = root.Subgraphs(0)
    buffers = [_buffer(root.Buffers(i), data) for i in range(root.BuffersLength())]
    codes = [_code(root.OperatorCodes(i)) for i in range(root.OperatorCodesLength())]
    values = [_value(graph.Tensors(i), buffers) for i in range(graph.TensorsLength())]
    inputs, outputs = (
        [_item(values, i, "tensor") for i in _list(graph, side)] for side in ("Inputs", "Outputs")
    )
    _name_apart([*inputs, *outputs, *values])
    for value in inputs:
        value.constant = None
    operators = [
        _operator(graph.Operators(i), codes, values) for i in range(graph.OperatorsLength())
    ]
    return Model(values, inputs, outputs, operators)


def _buffer(buffer: Any, data: bytes) -> np.ndarray:
    # A large model keeps its weights after the flatbuffer.
    if buffer.Offset() > 1:
        return np.frombuffer(data, np.uint8, buffer.Size(), buffer.Offset())
    return _array(buffer, "Data", np.uint8)


def _code(code: Any) -> str:
    if code.BuiltinCode() == tflite.BuiltinOperator.CUSTOM:
        return f"CUSTOM:{_text(code.CustomCode())}"
    return _spelling(tflite.BuiltinOperator, code.BuiltinCode())


def _value(tensor: Any, buffers: list[np.ndarray]) -> Value:
    quantization = tensor.Quantization()
    value = Value(
        name=_text(tensor.Name()),
        shape=tuple(_list(tensor, "Shape")),
        type=_spelling(tflite.TensorType, tensor.Type()).lower(),
        scales=_array(quantization, "Scale", np.float32),
        zeros=_array(quantization, "ZeroPoint", np.int64),
        axis=quantization.QuantizedDimension() if quantization else 0,
    )
    if min(value.shape, default=0) < 0:
        raise _Damage(f"the tensor {value.name!r} has the shape {value.shape}")
    stored = _item(buffers, tensor.Buffer(), "buffer") if tensor.Buffer() else None
    if stored is not None and stored.size and value.type in NUMPY_TYPES and not tensor.Sparsity():
        dtype = np.dtype(value.type).newbyteorder("<")
        needed = math.prod(value.shape) * dtype.itemsize
        if stored.size < needed:
            raise _Damage(f"{value.name!r} takes {needed:,} bytes, and has {stored.size:,}")
        value.constant = stored[:needed].view(dtype).reshape(value.shape)
    return value


def _operator(operator: Any, codes: list[str], values: list[Value]) -> Operator:
    op = _item(codes, operator.OpcodeIndex(), "operator code")
    inputs = (None if i == -1 else _item(values, i, "tensor") for i in _list(operator, "Inputs"))
    outputs = tuple(_item(values, i, "tensor") for i in _list(operator, "Outputs"))
    return Operator(op, tuple(inputs), outputs, _options(operator))


def _options(operator: Any) -> dict[str, Any]:
    table = operator.BuiltinOptions()
    kind = getattr(tflite, _spelling(tflite.BuiltinOptions, operator.BuiltinOptionsType()), None)
    if table is None or kind is None:
        return {}
    stored = kind()
    stored.Init(table.Bytes, table.Pos)
    options: dict[str, Any] = {n: _list(stored, n) for n in _LISTS if hasattr(stored, n)}
    for name, enum in _OPTIONS.items():
        if hasattr(stored, name):
            value = getattr(stored, name)()
            options[name] = _spelling(enum, value) if enum else value
    return options


def _name_apart(values: list[Value]) -> None:
    """A file may leave names out, or repeat them. The earlier value keeps its own."""
    taken: set[str] = set()
    for number, value in enumerate(dict.fromkeys(values)):
        while not value.name or value.name in taken:
            value.name = f"{value.name or 'tensor'}_{number}"
        taken.add(value.name)


def _array(table: Any, field: str, dtype: type) -> np.ndarray:
    if table is None or not getattr(table, f"{field}Length")():
        return np.empty(0, dtype)
    return getattr(table, f"{field}AsNumpy")()


def _list(table: Any, field: str) -> list[int]:
    return _array(table, field, np.int32).tolist()


def _item(items: list[Any], index: int, kind: str) -> Any:
    if not 0 <= index < len(items):
        raise _Damage(f"it refers to {kind} {index}, and has {len(items)}")
    return items[index]


def _text(stored: bytes | None) -> str:
    return (stored or b"").decode(errors="replace")


@functools.cache
def _spelling(enum: type, number: int) -> str:
    names = (name for name, value in vars(enum).items() if value == number)
    return next(names, f"{enum.__name__}_{number}")
