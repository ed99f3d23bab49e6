"""Any built-in operator on the host: it is cut out of its file, as a model for LiteRT to run."""

import copy
import functools
import struct
from collections.abc import Iterator
from typing import Any

import flatbuffers
import numpy as np

from ...runtime.limits import check_fits_host
from ..importer import missing_extra
from ..plan import HostStep
from .flatbuffer import NUMPY_TYPES, operator_name
from .litert import Excerpt
from .model import Operator, Steps, Value, require

#: The operators that multiply matrices, of which a warning tells if the host runs them.
_PRODUCTS = {
    *("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "CONV_3D", "CONV_3D_TRANSPOSE"),
    *("FULLY_CONNECTED", "BATCH_MATMUL", "SVDF", "RNN", "LSTM"),
    *(f"{way}DIRECTIONAL_SEQUENCE_{cell}" for way in ("UNI", "BI") for cell in ("RNN", "LSTM")),
}
#: Constant inputs do not make these constant, or need not let them end.
_NEVER_FOLDED = {"RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL", "WHILE"}
#: A result of constants is computed at load, unless it is this much larger than they are.
_FOLDED_GROWTH, _ALWAYS_FOLDED = 64, 1 << 16


class Fallback:
    """The operators of one file. That is unpacked only if one of them needs it."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def steps(self, operator: Operator) -> Steps:
        """One step, or none if the outputs are constants. It sets the outputs' shapes."""
        for value in operator.outputs:
            require(value.type in NUMPY_TYPES, f"its output {value.name!r} is {value.type}")
        given = [value for value in dict.fromkeys(operator.inputs) if value]
        variables = [value for value in given if value.is_variable]
        sources = [v for v in given if v.constant is None and not v.storage]
        nbytes = sum(v.size * np.dtype(v.type).itemsize for v in (*given, *operator.outputs))
        check_fits_host(nbytes, f"{operator.op} {operator.name!r}, which runs on the host,")
        try:
            model, inside = self._cut(operator, sources, variables)
        except (struct.error, TypeError, IndexError, OverflowError, AttributeError):
            raise ValueError("its part of the file is damaged") from None
        for op in inside:
            require(not op.startswith("CUSTOM"), f"it holds the custom operator {op[7:]!r}")
            require(op != "VAR_HANDLE", "it uses a resource variable in another subgraph")
        try:
            excerpt = Excerpt(operator.op, model)
            dynamic = any(value.is_dynamic for value in sources)
            # LiteRT gives such a RESHAPE its memory before it knows the shape.
            dynamic |= operator.op == "RESHAPE" and operator.optional(1) in sources
            shapes = [None] * len(operator.outputs) if dynamic else excerpt.shapes()
        except (RuntimeError, ValueError) as error:
            raise ValueError(f"LiteRT refuses it: {' '.join(str(error).split())}") from None
        for value, shape in zip(operator.outputs, shapes, strict=False):
            value.shape, value.is_dynamic = value.shape if shape is None else shape, shape is None
            value.check_size()

        most = max(_ALWAYS_FOLDED, _FOLDED_GROWTH * sum(value.size for value in given))
        small = all(not value.is_dynamic and value.size <= most for value in operator.outputs)
        if (
            small
            and not sources
            and not variables
            and _NEVER_FOLDED.isdisjoint([operator.op, *inside])
        ):
            for value, result in zip(operator.outputs, excerpt(), strict=True):
                value.constant = result
            return []
        products = tuple(op for op in (operator.op, *inside) if op in _PRODUCTS)
        step = HostStep(
            name=operator.name,
            op=operator.op,
            framework="tflite",
            inputs=tuple(value.name for value in (*sources, *variables)),
            outputs=(*(v.name for v in operator.outputs), *map(operator.carry, variables)),
            attributes={"model": model, "products": products},
        )
        return [step]

    @functools.cached_property
    def _schema(self) -> Any:
        try:
            from ai_edge_litert import schema_py_generated
        except ModuleNotFoundError as error:
            raise missing_extra("an operator that runs on the host", "tflite", error) from None
        return schema_py_generated

    @functools.cached_property
    def _file(self) -> Any:
        return self._schema.Model.GetRootAs(self._data)

    def _cut(
        self, operator: Operator, sources: list[Value], variables: list[Value]
    ) -> tuple[bytes, list[str]]:
        """A model of the operator and the subgraphs that it calls, and the operators in those."""
        schema, file = self._schema, self._file
        model, main, graph = schema.ModelT(), file.Subgraphs(0), schema.SubGraphT()
        model.version, model.subgraphs = file.Version(), [graph]
        model.buffers, model.operatorCodes = [schema.BufferT()], []

        def store(tensor: Any, values: np.ndarray | None) -> None:
            old = file.Buffers(tensor.buffer)
            stored: np.ndarray | None
            if values is not None:
                stored = np.frombuffer(values.tobytes(), np.uint8)
            elif old.Offset() > 1:
                stored = np.frombuffer(self._data, np.uint8, old.Size(), old.Offset())
            else:
                stored = old.DataAsNumpy() if old.DataLength() else None
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = stored

        values = [*operator.inputs, *operator.outputs, *operator.intermediates]
        number = {value: n for n, value in enumerate(filter(None, dict.fromkeys(values)))}
        graph.tensors = [schema.TensorT.InitFromObj(main.Tensors(value.index)) for value in number]
        for value, tensor in zip(number, graph.tensors, strict=True):
            tensor.shape, tensor.shapeSignature = list(value.shape), None
            if value.constant is not None or value.storage == "sparse":
                store(tensor, value.constant)
            else:
                tensor.buffer = 0
        graph.inputs = [number[value] for value in (*sources, *variables)]
        graph.outputs = [number[value] for value in (*operator.outputs, *variables)]
        graph.operators = [only := schema.OperatorT.InitFromObj(main.Operators(operator.index))]
        only.inputs = [number[value] if value else -1 for value in operator.inputs]
        only.outputs = [number[value] for value in operator.outputs]
        only.intermediates = [number[value] for value in operator.intermediates]

        called, names = [0], []
        # Both lists grow as subgraphs are found.
        for each in (each for graph in model.subgraphs for each in graph.operators or ()):
            code = file.OperatorCodes(each.opcodeIndex)
            names.append(operator_name(code._tab))  # noqa: SLF001, its only way to its table
            each.opcodeIndex = len(model.operatorCodes)
            model.operatorCodes.append(schema.OperatorCodeT.InitFromObj(code))
            for options, field in _calls(each):
                if (index := getattr(options, field)) not in called:
                    require(0 < index < file.SubgraphsLength(), f"it calls subgraph {index}")
                    called.append(index)
                    model.subgraphs.append(schema.SubGraphT.InitFromObj(file.Subgraphs(index)))
                    for tensor in model.subgraphs[-1].tensors or ():
                        store(tensor, None)
                setattr(options, field, called.index(index))
        for buffer in model.buffers:
            buffer.Pack = functools.partial(_pack_aligned, copy.copy(buffer))
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output()), names[1:]


def _calls(operator: Any) -> Iterator[tuple[Any, str]]:
    """The options that name a subgraph."""
    for options in filter(None, (operator.builtinOptions, operator.builtinOptions2)):
        yield from ((options, name) for name in vars(options) if name.endswith("SubgraphIndex"))


def _pack_aligned(buffer: Any, builder: flatbuffers.Builder) -> int:
    """The schema asks for 16 bytes' alignment, which its Python classes leave out."""
    builder.Prep(16, 0 if buffer.data is None else len(buffer.data))
    return buffer.Pack(builder)
