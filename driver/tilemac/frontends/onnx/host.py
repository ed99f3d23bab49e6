"""Host steps: onnx's reference operators, and the importer's own `glue`."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper
from onnx.reference import ReferenceEvaluator

from ..plan import HostStep
from . import glue
from .geometry import WINDOW_ATTRIBUTES, axes_of, windows
from .ops import Op, attributes

Kernel = Callable[..., Sequence[Any]]
Opsets = tuple[tuple[str, int], ...]

#: The reference has these only in later versions, which mean the same for all that older ones take.
_LATER_VERSIONS = {"DequantizeLinear": 21, "QuantizeLinear": 21}


def step_of(op: Op, opsets: Mapping[str, int]) -> HostStep:
    """The step that runs a node by its reference operator."""
    if op.type in _LATER_VERSIONS:
        opsets = {"": max(opsets[""], _LATER_VERSIONS[op.type])}
    return HostStep(
        name=op.name,
        op=op.proto.op_type,
        framework="onnx",
        inputs=op.reads,
        outputs=op.outputs,
        attributes={"node": op.proto.SerializeToString(), "opsets": tuple(opsets.items())},
    )


def kernel(step: HostStep) -> Kernel:
    """The function from the step's inputs to its outputs. It raises if there is no such one."""
    if "node" in step.attributes:
        compute = _operator(NodeProto.FromString(step.attributes["node"]), step)
    else:
        compute = functools.partial(_glue, glue.OPERATORS[step.op], step.attributes)

    def run(*inputs: Any) -> Sequence[Any]:
        try:
            # Infinities and NaN are ordinary values in a model.
            with np.errstate(all="ignore"):
                outputs = compute(*inputs)
        except MemoryError:
            raise
        except Exception as error:
            cause = error.__cause__ or error
            shapes = ", ".join(f"{x.dtype}{x.shape}" for x in inputs if hasattr(x, "shape"))
            raise ValueError(f"{step.op} {step.name!r} failed on {shapes}: {cause}") from error
        return [np.asarray(y) if isinstance(y, np.generic) else y for y in outputs]

    return run


def _glue(function: Callable[..., Any], options: Mapping[str, Any], *inputs: Any) -> list[Any]:
    return [function(*inputs, **options)]


def _operator(node: NodeProto, step: HostStep) -> Kernel:
    opsets = dict(step.attributes["opsets"])
    if not node.domain and node.op_type in ("MaxPool", "AveragePool") and not any(node.output[1:]):
        return functools.partial(_pool, node.op_type, attributes(node, *WINDOW_ATTRIBUTES))
    if not node.domain and node.op_type in ("Softmax", "LogSoftmax", "Hardmax") and opsets[""] < 13:
        return _on_flattened(node, step)
    return _reference(node, step.inputs, opsets)


def _reference(node: NodeProto, reads: Sequence[str], opsets: Mapping[str, int]) -> Kernel:
    # As a function's body, a node needs no types for its inputs.
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    named = [name for name in node.output if name]
    evaluator = ReferenceEvaluator(helper.make_function("", "node", reads, named, [node], imports))

    def run(*inputs: Any) -> list[Any]:
        results = iter(evaluator.run(None, dict(zip(reads, inputs, strict=True)), attributes={}))
        return [next(results) if name else None for name in node.output]

    return run


def _on_flattened(node: NodeProto, step: HostStep) -> Kernel:
    """Before opset 13 these work on all axes from `axis` on. The reference knows only one axis."""
    axis = attributes(node, "axis").get("axis", 1)
    last = helper.make_node(node.op_type, node.input, node.output, axis=-1)
    on_rows = _reference(last, step.inputs, {"": 13})
    return lambda x: [
        on_rows(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])))[0].reshape(x.shape)
    ]


def _pool(type: str, options: Mapping[str, Any], x: np.ndarray) -> list[np.ndarray]:
    """The reference's pools loop over every element in Python, which takes seconds an image."""
    axes = axes_of(options, x.shape[2:])
    least = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
    view = windows(x, axes, least if type == "MaxPool" else 0)
    taps = (view[(..., *tap)] for tap in np.ndindex(*options["kernel_shape"]))
    if type == "MaxPool":
        return [functools.reduce(np.maximum, taps).copy()]
    counts = [axis.counts(options.get("count_include_pad", False)) for axis in axes]
    total = sum(tap.astype(np.float64) for tap in taps)
    return [(total / functools.reduce(np.multiply.outer, counts)).astype(x.dtype)]
