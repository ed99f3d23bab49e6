"""A ModelProto, checked and tidied: standard nodes in an order that runs, and constants folded."""

import functools
import graphlib
import heapq
import math
from collections.abc import Sequence

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from onnx import ModelProto, SparseTensorProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ...errors import CompileError
from ...runtime.limits import check_fits_host
from ..importer import Port, refusal
from . import host, qoperators
from .folding import allowance, folded_bytes
from .inference import Kind, infer
from .ops import Op
from .validity import check_inlining, check_text, objection

#: onnxruntime has no kernels for older operators.
_OLDEST_OPSET = 7


class Model:
    """All that does not depend on the inputs' shapes. `source` names the model in messages."""

    def __init__(self, proto: ModelProto, source: str) -> None:
        self.source = source
        # Fields are written in order, so a file that is cut between two of them still parses.
        if not proto.graph.output or not proto.opset_import:
            lacks = "operator set" if proto.graph.output else "graph with outputs"
            raise ValueError(f"{source} is truncated, or not an ONNX model: it has no {lacks}")
        check_text(proto, source)
        check_inlining(proto, source)
        proto = self._modernised(proto)
        graph = proto.graph
        self.opsets = _opsets(proto)
        self.constants = {tensor.name: self._array(tensor) for tensor in graph.initializer}
        self.constants |= {s.values.name: self._dense(s) for s in graph.sparse_initializer}
        # Old exporters list the weights among the inputs.
        self.inputs = tuple(self._port(v) for v in graph.input if v.name not in self.constants)
        self.outputs = tuple(self._port(value) for value in graph.output)

        ops = self.needed(self._sorted([Op(node) for node in graph.node]))
        self._names = {*self.constants, *(port.name for port in self.inputs)}
        self._names.update(name for op in ops for name in op.outputs)
        self._read = {name for op in ops for name in op.reads} | {it.name for it in self.outputs}
        expanded = [qoperators.expand(op, self.fresh) for op in ops]
        refused = [
            (op.name, op.type, reason)
            for op, parts in zip(ops, expanded, strict=True)
            if (reason := objection(op, parts, self.opsets))
        ]
        if refused:
            raise refusal(source, refused)
        #: The bytes that may still be computed at load.
        self.allowance: float = allowance(self.constants.values())
        self.ops = [op for parts in expanded for op in parts if not self._fold(op)]

    def fresh(self, hint: str) -> str:
        """A name that no value of the file has. One hint always gives the same name."""
        while hint in self._names:
            hint += "'"
        return hint

    @functools.cached_property
    def unused_prefix(self) -> str:
        """What no name in the file begins with."""
        return "%" * (1 + max(len(name) - len(name.lstrip("%")) for name in self._names))

    def is_read(self, name: str) -> bool:
        """Whether one of the file's values is an output, or a node's input."""
        return name in self._read

    def _modernised(self, proto: ModelProto) -> ModelProto:
        try:
            if proto.functions:
                proto = onnx.inliner.inline_local_functions(proto, convert_version=True)
            if _opsets(proto)[""] < _OLDEST_OPSET:
                proto = onnx.version_converter.convert_version(proto, _OLDEST_OPSET)
        except Exception as error:
            raise ValueError(
                f"onnx cannot inline the functions of {self.source} and bring it to opset "
                f"{_OLDEST_OPSET} or later; export it again: {error}"
            ) from None
        return proto

    def _array(self, tensor: TensorProto) -> np.ndarray:
        try:
            return numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(
                f"{self.source} is truncated or damaged: the tensor {tensor.name!r} of shape "
                f"{tuple(tensor.dims)} cannot be read: {error}"
            ) from None

    def _dense(self, sparse: SparseTensorProto) -> np.ndarray:
        values, places = self._array(sparse.values), self._array(sparse.indices)
        nbytes = values.itemsize * math.prod(sparse.dims)
        check_fits_host(nbytes, f"the sparse tensor {sparse.values.name!r} of {self.source}")
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        dense.put(
            np.ravel_multi_index(places.T, dense.shape) if places.ndim > 1 else places, values
        )
        return dense

    def _port(self, value: ValueInfoProto) -> Port:
        kind, tensor = value.type.WhichOneof("value"), value.type.tensor_type
        if kind != "tensor_type" or tensor.elem_type not in helper.get_all_tensor_dtypes():
            what = "has no known type" if kind in (None, "tensor_type") else f"is of {kind}"
            raise ValueError(
                f"{value.name!r} of {self.source} {what}; inputs and outputs must be tensors"
            )
        # Some exporters write -1 or "?" for a size that is open.
        shape = tuple(
            size.dim_value
            if size.HasField("dim_value") and size.dim_value >= 0
            else (None if size.dim_param in ("", "?", "-1", "None") else size.dim_param)
            for size in tensor.shape.dim
        )
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        return Port(value.name, shape if tensor.HasField("shape") else None, dtype)

    def _sorted(self, ops: Sequence[Op]) -> list[Op]:
        """The file's order as far as it can be kept. Some tools leave their nodes unsorted."""
        given = {*self.constants, *(port.name for port in self.inputs)}
        makers: dict[str, int] = {}
        for number, op in enumerate(ops):
            for name in filter(None, op.outputs):
                if name in given or makers.setdefault(name, number) != number:
                    raise ValueError(f"{self.source} is damaged: it defines {name!r} twice")
        for name in (*(n for op in ops for n in op.reads), *(port.name for port in self.outputs)):
            if name not in makers and name not in given:
                raise ValueError(f"{self.source} is damaged: it uses {name!r}, which nothing makes")
        sorter = graphlib.TopologicalSorter(
            {n: [makers[name] for name in op.reads if name in makers] for n, op in enumerate(ops)}
        )
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            name = ops[error.args[1][0]].name
            raise ValueError(f"{self.source} is damaged: {name!r} depends on itself") from None
        ready: list[int] = []
        order = []
        while sorter.is_active():
            for number in sorter.get_ready():
                heapq.heappush(ready, number)
            sorter.done(number := heapq.heappop(ready))
            order.append(ops[number])
        return order

    def needed(self, ops: Sequence[Op]) -> list[Op]:
        """Those of these nodes that the outputs depend on."""
        wanted, kept = {port.name for port in self.outputs}, []
        for op in reversed(ops):
            if wanted.intersection(op.outputs):
                wanted.update(op.reads)
                kept.append(op)
        return kept[::-1]

    def _fold(self, op: Op) -> bool:
        """Compute the node now if that can be done. Quantised weights wait for their layers."""
        if op.type == "Constant" and (tensor := op.get("value")) is not None:
            self.constants[op.outputs[0]] = self._array(tensor)
            return True
        if op.type == "Constant" and (sparse := op.get("sparse_value")) is not None:
            self.constants[op.outputs[0]] = self._dense(sparse)
            return True
        waits = op.type == "DequantizeLinear" or op.is_fused(self.opsets)
        if waits or not all(name in self.constants for name in op.reads):
            return False
        kinds = {n: Kind(self.constants[n].dtype, self.constants[n].shape) for n in op.reads}
        nbytes = folded_bytes(op, infer(op, kinds, self.constants, self.opsets), self.constants)
        if nbytes > self.allowance:
            return False
        try:
            run = host.runner([host.step_of(op, self.opsets)], op.outputs)
            self.constants |= run(self.constants)
        except ValueError as error:
            raise ValueError(f"{self.source} is damaged: {error}") from error
        except CompileError:
            # Planning names all such nodes at once.
            return False
        self.allowance -= nbytes
        return True


def _opsets(proto: ModelProto) -> dict[str, int]:
    versions = {
        "" if it.domain == "ai.onnx" else it.domain: it.version for it in proto.opset_import
    }
    return {"": onnx.defs.onnx_opset_version()} | versions
