"""Running nodes in onnxruntime, on NumPy's arrays."""

import concurrent.futures
import contextlib
import ctypes
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, TypeProto, helper, numpy_helper

from .ops import Op, Opsets, nested

# onnxruntime sends usage reports to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Values = Mapping[str, Any]
#: From values by name to those that some nodes make of them.
Runner = Callable[[Values], dict[str, Any]]
#: The type of each value that some nodes read, as ONNX writes it: "tensor(float)".
Types = tuple[str, ...]

#: The element types that NumPy lacks. They cross to and from onnxruntime as bytes.
_EXOTIC = re.compile(r"tensor\((bfloat16|float\de\w+|u?int[24])\)")


class Container(NamedTuple):
    """A sequence or an optional. It carries its type, which an empty one could not show."""

    type: str
    value: Any


def type_of(value: np.ndarray | np.dtype | Container) -> str:
    """ONNX's name for the type of a value, or of a tensor with this dtype."""
    if isinstance(value, Container):
        return value.type
    dtype = value if isinstance(value, np.dtype) else value.dtype
    return f"tensor({TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)).lower()})"


class Session:
    """Nodes that run unfused, each as ONNX defines it. They take inputs of any shape."""

    def __init__(self, ops: Sequence[Op], opsets: Opsets, outputs: Sequence[str]) -> None:
        made = {name for op in ops for name in op.outputs}
        self.inputs = list(dict.fromkeys(n for op in ops for n in op.reads if n not in made))
        self._ops, self._opsets, self._outputs = ops, opsets, outputs
        self._built: dict[Types, onnxruntime.InferenceSession] = {}
        self._loops = any(inner.type == "Loop" for op in ops for inner in nested(op))

    def build(self, types: Types) -> onnxruntime.InferenceSession:
        """Raises onnxruntime's own error if it has no kernel for a node with these inputs."""
        if types not in self._built:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            # A model has many sessions, and each would keep its own threads and free memory.
            options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
            options.log_severity_level = 4
            self._built[types] = onnxruntime.InferenceSession(
                self._model(types), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        return self._built[types]

    def __call__(self, values: Values) -> dict[str, Any]:
        session = self.build(tuple(type_of(values[name]) for name in self.inputs))
        types = [output.type for output in session.get_outputs()]
        raw = any(map(_EXOTIC.fullmatch, types))
        feeds = {name: _feed(values[name], raw) for name in self.inputs}
        run = functools.partial(session.run_with_ort_values if raw else session.run, None, feeds)
        results = _interruptible(run) if self._loops else run()
        return dict(zip(self._outputs, map(_result, results, types), strict=True))

    def _model(self, types: Types) -> bytes:
        graph = helper.make_graph(
            [op.proto for op in self._ops],
            "host",
            list(map(helper.make_value_info, self.inputs, map(_type_proto, types))),
            list(map(helper.make_empty_tensor_value_info, self._outputs)),
        )
        for node in graph.node:
            # The parts of one QOperator node share its name, which onnxruntime does not allow.
            node.ClearField("name")
        domains = {"", *(inner.proto.domain for op in self._ops for inner in nested(op))}
        imports = [helper.make_opsetid(*it) for it in self._opsets.items() if it[0] in domains]
        version = max(helper.find_min_ir_version_for(imports, ignore_unknown=True), 4)
        model = helper.make_model(graph, opset_imports=imports, ir_version=version)
        return model.SerializeToString()


@functools.cache
def newest_opset() -> int:
    """The last opset that onnxruntime takes. onnx is usually ahead of it."""
    op = Op(helper.make_node("Neg", ["x"], ["y"]))
    for version in range(onnx.defs.onnx_opset_version(), 7, -1):
        with contextlib.suppress(Exception):
            Session([op], {"": version}, op.outputs).build(("tensor(float)",))
            break
    return version


def _type_proto(type: str) -> TypeProto:
    kind, _, inner = type[:-1].partition("(")
    if kind == "tensor":
        return helper.make_tensor_type_proto(TensorProto.DataType.Value(inner.upper()), None)
    wrap = {"seq": helper.make_sequence_type_proto, "optional": helper.make_optional_type_proto}
    return wrap[kind](_type_proto(inner))


def _feed(value: np.ndarray | Container, raw: bool) -> Any:
    if isinstance(value, Container):
        return value.value
    if not raw and not _EXOTIC.fullmatch(type_of(value)):
        return value
    tensor = numpy_helper.from_array(value)
    feed = onnxruntime.OrtValue.ortvalue_from_shape_and_type(value.shape, tensor.data_type)
    ctypes.memmove(feed.data_ptr(), tensor.raw_data, feed.tensor_size_in_bytes())
    return feed


def _result(value: Any, type: str) -> np.ndarray | Container:
    if not isinstance(value, onnxruntime.OrtValue):
        return value if type.startswith("tensor") else Container(type, value)
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    return numpy_helper.to_array(tensor)


def _interruptible(run: functools.partial[Any]) -> Any:
    """A Loop need never end, and Python sees no Ctrl-C while its thread is inside onnxruntime."""
    options = onnxruntime.RunOptions()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(run, options)
            # A signal that lands on the other thread would not end a wait without a timeout.
            while not concurrent.futures.wait([future], timeout=0.1).done:
                pass
            return future.result()
        finally:
            options.terminate = True
