"""Reading a .tflite file. All of it is read at once, so that damage shows here and nowhere else.

The `tflite` package has the schema. Its classes hide a few fields, and predate others, so those are
read by their numbers from the flatbuffer's own tables.
"""

import contextlib
import functools
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from flatbuffers import number_types
from flatbuffers.table import Table

from .model import Model, Operator, Value

_SCHEMA_VERSION = 3
#: The most axes that a NumPy array can have.
_MAX_RANK = 64
NUMPY_TYPES = {np.dtype(code).name for code in "?bBhHiIqQefd"}

#: Fields by their numbers in the schema: of a Model, a SubGraph, an OperatorCode and a Tensor.
_OPERATOR_CODES, _SUBGRAPHS, _TENSORS, _BUILTIN_CODE, _EXTERNAL_BUFFER = 1, 2, 0, 3, 10

#: For each supported operator that has options: their table, and how many fields it has.
#: LiteRT ignores a table of any other type.
_OPTION_TABLES = {
    "ADD": ("AddOptions", 2),
    "ARG_MAX": ("ArgMaxOptions", 1),
    "ARG_MIN": ("ArgMinOptions", 1),
    "AVERAGE_POOL_2D": ("Pool2DOptions", 6),
    "BATCH_MATMUL": ("BatchMatMulOptions", 3),
    "CALL_ONCE": ("CallOnceOptions", 1),
    "CONCATENATION": ("ConcatenationOptions", 2),
    "CONV_2D": ("Conv2DOptions", 7),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2DOptions", 7),
    "DIV": ("DivOptions", 1),
    "FULLY_CONNECTED": ("FullyConnectedOptions", 5),
    "GATHER": ("GatherOptions", 2),
    "LEAKY_RELU": ("LeakyReluOptions", 1),
    "LSTM": ("LSTMOptions", 5),
    "MAX_POOL_2D": ("Pool2DOptions", 6),
    "MEAN": ("ReducerOptions", 1),
    "MUL": ("MulOptions", 1),
    "PACK": ("PackOptions", 2),
    "REDUCE_MAX": ("ReducerOptions", 1),
    "REDUCE_MIN": ("ReducerOptions", 1),
    "REDUCE_PROD": ("ReducerOptions", 1),
    "RESHAPE": ("ReshapeOptions", 1),
    "RESIZE_BILINEAR": ("ResizeBilinearOptions", 4),
    "RESIZE_NEAREST_NEIGHBOR": ("ResizeNearestNeighborOptions", 2),
    "SOFTMAX": ("SoftmaxOptions", 1),
    "SPLIT": ("SplitOptions", 1),
    "SPLIT_V": ("SplitVOptions", 1),
    "SQUEEZE": ("SqueezeOptions", 1),
    "STRIDED_SLICE": ("StridedSliceOptions", 6),
    "SUB": ("SubOptions", 2),
    "TRANSPOSE_CONV": ("TransposeConvOptions", 5),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": ("UnidirectionalSequenceLSTMOptions", 6),
    "UNPACK": ("UnpackOptions", 2),
    "VAR_HANDLE": ("VarHandleOptions", 2),
}
#: The fields of those tables that bear on a result, each with the schema's enum if it is one.
#: The rest repeat what the tensors say: DepthMultiplier, ValuesCount, Num, NumSplits, OutputType
#: and QuantizedBiasType.
_OPTIONS = {
    "FusedActivationFunction": tflite.ActivationFunctionType,
    "Padding": tflite.Padding,
    "WeightsFormat": tflite.FullyConnectedOptionsWeightsFormat,
    **dict.fromkeys(("StrideH", "StrideW", "DilationHFactor", "DilationWFactor")),
    **dict.fromkeys(("FilterHeight", "FilterWidth", "KeepDims", "KeepNumDims")),
    **dict.fromkeys(("Axis", "Alpha", "Beta", "BatchDims", "Offset")),
    **dict.fromkeys(("BeginMask", "EndMask", "EllipsisMask", "NewAxisMask", "ShrinkAxisMask")),
    **dict.fromkeys(("AlignCorners", "HalfPixelCenters", "AdjX", "AdjY", "InitSubgraphIndex")),
    **dict.fromkeys(("AsymmetricQuantizeInputs", "PotScaleInt16", "Container", "SharedName")),
    **dict.fromkeys(
        ("CellClip", "ProjClip", "TimeMajor", "KernelType", "DiagonalRecurrentTensors")
    ),
}
_LISTS = ("NewShape", "SqueezeDims")
_QUANTISATION_DETAILS = {1: "custom", 2: "blockwise", 3: "multi-axis"}


class _Unreadable(Exception):
    """The file parses, and cannot be used. The message follows the file's name."""


def parse(path: Path, data: bytes) -> Model:
    """The model in these bytes."""
    with _reading(path, data):
        return _model(data)


@contextlib.contextmanager
def _reading(path: Path | str, data: bytes) -> Iterator[None]:
    try:
        yield
    except _Unreadable as error:
        raise ValueError(f"{path} {error}") from None
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        raise ValueError(
            f"{path} is truncated or damaged: it refers to data beyond its {len(data):,} bytes"
        ) from None


def _model(data: bytes) -> Model:
    root, table = tflite.Model.GetRootAs(data), Table(data, Table(data, 0).Indirect(0))
    if root.Version() != _SCHEMA_VERSION:
        raise _Unreadable(f"has schema version {root.Version()}, and not {_SCHEMA_VERSION}")
    if not root.SubgraphsLength():
        raise _Unreadable("is damaged: it has no graph")
    graph = root.Subgraphs(0)
    buffers = [_buffer(root.Buffers(i), data) for i in range(root.BuffersLength())]
    codes = list(map(operator_name, _children(table, _OPERATOR_CODES)))
    tables = _children(table, _SUBGRAPHS)

    def read(index: int) -> tuple[list[Value], list[Operator]]:
        tensors, graph = (
            _children(_item(tables, index, "subgraph"), _TENSORS),
            root.Subgraphs(index),
        )
        values = [_value(tensor, number, buffers) for number, tensor in enumerate(tensors)]
        numbers = range(graph.OperatorsLength())
        return values, [_operator(graph.Operators(n), n, codes, values) for n in numbers]

    def subgraph(index: int) -> list[Operator]:
        with _reading(f"its subgraph {index}", data):
            return read(index)[1]

    values, operators = read(0)
    inputs, outputs = (
        [_item(values, i, "tensor") for i in _list(graph, side)] for side in ("Inputs", "Outputs")
    )
    _name_apart([*inputs, *outputs, *values])
    for value in inputs:
        value.constant = None
    signatures = map(root.SignatureDefs, range(root.SignatureDefsLength()))
    others = [_text(it.SignatureKey()) for it in signatures if it.SubgraphIndex()]
    return Model(values, inputs, outputs, operators, others, subgraph)


def _buffer(buffer: Any, data: bytes) -> np.ndarray:
    # A large model keeps its weights after the flatbuffer. An offset of 1 is a placeholder.
    if buffer.DataIsNone() and buffer.Offset() > 1:
        return np.frombuffer(data, np.uint8, buffer.Size(), buffer.Offset())
    return _array(buffer, "Data", np.uint8)


def operator_name(table: Table) -> str:
    """That of an OperatorCode, such as CONV_2D, or CUSTOM: and its own."""
    code = _view(tflite.OperatorCode, table)
    # Old writers set only the 8-bit field, and some new ones only the 32-bit one.
    number = max(code.DeprecatedBuiltinCode(), _integer(table, _BUILTIN_CODE))
    if number == tflite.BuiltinOperator.CUSTOM:
        return f"CUSTOM:{_text(code.CustomCode())}"
    return _spelling(tflite.BuiltinOperator, number)


def _value(table: Table, index: int, buffers: list[np.ndarray]) -> Value:
    tensor = _view(tflite.Tensor, table)
    name, quantization = _text(tensor.Name()), tensor.Quantization()
    if tensor.ShapeLength() > _MAX_RANK:
        raise _Unreadable(f"is damaged: the tensor {name!r} has {tensor.ShapeLength():,} axes")
    details = quantization.DetailsType() if quantization else 0
    value = Value(
        name=name,
        shape=tuple(_list(tensor, "Shape")),
        type=_spelling(tflite.TensorType, tensor.Type()).lower(),
        scales=_array(quantization, "Scale", np.float32),
        zeros=_array(quantization, "ZeroPoint", np.int64),
        axis=quantization.QuantizedDimension() if quantization else 0,
        scheme=_QUANTISATION_DETAILS.get(details, "an unknown") if details else "affine",
        index=index,
    )
    if min(value.shape, default=0) < 0:
        raise _Unreadable(f"is damaged: the tensor {name!r} has the shape {value.shape}")
    if tensor.Sparsity():
        value.storage = "sparse"
    elif tensor.IsVariable():
        value.storage = "a variable"
    elif _integer(table, _EXTERNAL_BUFFER):
        value.storage = "in an external buffer"
    elif tensor.Buffer() and value.type in NUMPY_TYPES:
        value.constant = _constant(value, _item(buffers, tensor.Buffer(), "buffer"))
    return value


def _constant(value: Value, stored: np.ndarray) -> np.ndarray | None:
    """Converters give an empty buffer to each tensor that an operator makes."""
    if not stored.size:
        return None
    dtype = np.dtype(value.type).newbyteorder("<")
    if stored.size < (needed := math.prod(value.shape) * dtype.itemsize):
        raise _Unreadable(
            f"is damaged: {value.name!r} takes {needed:,} bytes, and has {stored.size:,}"
        )
    return stored[:needed].view(dtype).reshape(value.shape)


def _operator(stored: Any, index: int, codes: list[str], values: list[Value]) -> Operator:
    op = _item(codes, stored.OpcodeIndex(), "operator code")
    inputs = (None if i == -1 else _item(values, i, "tensor") for i in _list(stored, "Inputs"))
    outputs = tuple(_item(values, i, "tensor") for i in _list(stored, "Outputs"))
    inner = tuple(_item(values, i, "tensor") for i in _list(stored, "Intermediates"))
    operator = Operator(op, tuple(inputs), outputs, index=index, intermediates=inner)
    kind, known = _OPTION_TABLES.get(op, ("", 0))
    table = stored.BuiltinOptions()
    if table and _spelling(tflite.BuiltinOptions, stored.BuiltinOptionsType()) == kind:
        operator.options = _options(_view(getattr(tflite, kind), table))
        operator.unknown_options = [f"field {n} of {kind}" for n in _fields(table) if n >= known]
    return operator


def _options(stored: Any) -> dict[str, Any]:
    options: dict[str, Any] = {n: _list(stored, n) for n in _LISTS if hasattr(stored, n)}
    for name, enum in _OPTIONS.items():
        if hasattr(stored, name):
            value = getattr(stored, name)()
            value = _text(value) if isinstance(value, bytes | None) else value
            options[name] = _spelling(enum, value) if enum else value
    return options


def _name_apart(values: list[Value]) -> None:
    """A file may leave names out, or repeat them. The earlier value keeps its own."""
    taken: set[str] = set()
    for number, value in enumerate(dict.fromkeys(values)):
        while not value.name or value.name in taken:
            value.name = f"{value.name or 'tensor'}_{number}"
        taken.add(value.name)


def _slot(field: int) -> int:
    """A field's byte in its table's vtable, which begins with two 16-bit sizes."""
    return 4 + 2 * field


def _fields(table: Table) -> list[int]:
    """The numbers of the fields that a table stores. One at its default is left out."""
    vtable = table.Pos - table.Get(number_types.SOffsetTFlags, table.Pos)
    count = (table.Get(number_types.VOffsetTFlags, vtable) - _slot(0)) // 2
    return [field for field in range(count) if table.Offset(_slot(field))]


def _integer(table: Table, field: int) -> int:
    return table.GetSlot(_slot(field), 0, number_types.Int32Flags)


def _children(table: Table, field: int) -> list[Table]:
    """A vector of tables."""
    if not (offset := table.Offset(_slot(field))):
        return []
    start = table.Vector(offset)
    places = range(start, start + 4 * table.VectorLen(offset), 4)
    return [Table(table.Bytes, table.Indirect(place)) for place in places]


def _view(kind: Any, table: Table) -> Any:
    """A table as one of the schema's classes."""
    view = kind()
    view.Init(table.Bytes, table.Pos)
    return view


def _array(table: Any, field: str, dtype: type) -> np.ndarray:
    if table is None or not getattr(table, f"{field}Length")():
        return np.empty(0, dtype)
    return getattr(table, f"{field}AsNumpy")()


def _list(table: Any, field: str) -> list[int]:
    return _array(table, field, np.int32).tolist()


def _item(items: list[Any], index: int, kind: str) -> Any:
    if not 0 <= index < len(items):
        raise _Unreadable(f"is damaged: it refers to {kind} {index}, and has {len(items)}")
    return items[index]


def _text(stored: bytes | None) -> str:
    return (stored or b"").decode(errors="replace")


@functools.cache
def _spelling(enum: type, number: int) -> str:
    names = (name for name, value in vars(enum).items() if value == number)
    return next(names, f"{enum.__name__}_{number}")
