"""The dtype and the shape of each value, node by node, as far as they can be known."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, TypeProto, helper, numpy_helper

from .geometry import WINDOW_ATTRIBUTES, axes_of
from .ops import Op, Opsets, attributes

#: Only small constants, such as a shape or a list of axes, decide another value's shape.
_LARGEST_HINT = 64


class Kind(NamedTuple):
    """What is known of a value. A shape is known whole or not at all."""

    dtype: np.dtype | None = None
    shape: tuple[int, ...] | None = None

    @property
    def proto(self) -> TypeProto:
        """As onnx describes a type."""
        if self.dtype is None:
            return TypeProto()
        return helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(self.dtype), self.shape
        )

    @property
    def nbytes(self) -> int | None:
        """What it takes on the host, if that is known."""
        if self.dtype is None or self.shape is None:
            return None
        return self.dtype.itemsize * math.prod(self.shape)


UNKNOWN = Kind()


def infer(
    op: Op,
    kinds: Mapping[str, Kind],
    constants: Mapping[str, np.ndarray],
    opsets: Opsets,
) -> dict[str, Kind]:
    """The kinds of a node's outputs. A node that is wrong gives none, and fails when it runs."""
    first, scale, zero = (kinds.get(op.input(place), UNKNOWN) for place in range(3))
    if op.type in ("QuantizeLinear", "DequantizeLinear"):
        dtype = scale.dtype
        if op.type == "QuantizeLinear":
            dtype = zero.dtype if op.input(2) else np.dtype(np.uint8)
        return {op.outputs[0]: Kind(_dtype(op.get("output_dtype", 0)) or dtype, first.shape)}
    try:
        if op.type in ("MaxPool", "AveragePool") and first.shape:
            # With ceil_mode, onnx's older rule counts one place more than any runtime makes.
            axes = axes_of(attributes(op.proto, *WINDOW_ATTRIBUTES), first.shape[2:])
            shape = (*first.shape[:2], *(axis.places for axis in axes))
            results = Kind(first.dtype, shape), Kind(np.dtype(np.int64), shape)
            return {name: kind for name, kind in zip(op.outputs, results, strict=False) if name}
        hints = {
            name: numpy_helper.from_array(constants[name], name)
            for name in op.inputs
            if name in constants and constants[name].size <= _LARGEST_HINT
        }
        given = {name: kinds.get(name, UNKNOWN).proto for name in op.reads}
        types = _output_types(op, given, hints, opsets)
    except (
        ValueError,
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
    ):
        return {}
    found = {name: _kind(type) for name, type in types.items()}
    # onnx takes a Reshape's target on trust, such as one exported for another batch size.
    shapes = first.shape, found.get(op.outputs[0], UNKNOWN).shape
    if op.type == "Reshape" and len({math.prod(it) for it in shapes if it is not None}) > 1:
        return {}
    if op.type == "ConvTranspose" and shapes[1] and (sizes := op.get("output_shape")):
        # onnx leaves out the axes from the first that is smaller than the input's.
        shape = (*shapes[1][:2], *sizes)
        fits = len(shape) == len(first.shape or ()) and min(sizes) > 0
        return {op.outputs[0]: Kind(first.dtype, shape if fits else None)}
    return found


def _output_types(
    op: Op, given: dict[str, TypeProto], hints: dict[str, TensorProto], opsets: Opsets
) -> dict[str, TypeProto]:
    schema = onnx.defs.get_schema(op.proto.op_type, opsets[op.proto.domain], op.proto.domain)
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    if schema.has_type_and_shape_inference_function:
        return onnx.shape_inference.infer_node_outputs(
            schema, op.proto, given, hints, opset_imports=imports
        )
    # Such as GreaterOrEqual before opset 16. Only a model's inference looks into its definition.
    inputs = [helper.make_value_info(*item) for item in given.items()]
    graph = helper.make_graph([op.proto], op.type, inputs, [])
    model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=imports))
    return {value.name: value.type for value in model.graph.value_info}


def _dtype(code: int) -> np.dtype | None:
    known = code in helper.get_all_tensor_dtypes()
    return np.dtype(helper.tensor_dtype_to_np_dtype(code)) if known else None


def _kind(type: TypeProto) -> Kind:
    tensor = type.tensor_type
    sizes = tensor.shape.dim
    known = tensor.HasField("shape") and all(
        s.HasField("dim_value") and s.dim_value >= 0 for s in sizes
    )
    return Kind(_dtype(tensor.elem_type), tuple(s.dim_value for s in sizes) if known else None)
