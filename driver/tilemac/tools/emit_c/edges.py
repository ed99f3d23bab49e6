"""A plan as one graph. Its host may only have quantised, dequantised and transposed at the edges.

The transposes move to the device. The rest is left to C's helpers, so those ports become integers.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...compiler.graph.nodes import Graph, Node, Reshape, Tensor, Transpose
from ...compiler.tile.ir import Type
from ...errors import CompileError
from ...frontends.importer import Port
from ...frontends.plan import DeviceStep, HostStep, Plan, ProductStep, Step
from ...frontends.stages import graph_of
from ...saved.contents import SavedModel

_QUANTISERS, _DEQUANTISERS = ("QUANTIZE", "QuantizeLinear"), ("DEQUANTIZE", "DequantizeLinear")
#: What `tm_quantize` and `tm_dequantize` take.
_HELPED = (Type.INT8, Type.UINT8, Type.INT16)


class Edge(NamedTuple):
    """An input or an output, by the model's name for it, and the device's tensor that holds it."""

    name: str
    tensor: Tensor
    #: 0 unless it is quantised.
    scale: float
    zero_point: int
    ties_to_even: bool
    #: Whether the caller gets int64 for the device's int32.
    widened: bool = False


class State(NamedTuple):
    """A run reads `tensor`, and leaves `after` for the next to read. The first reads `initial`."""

    tensor: Tensor
    after: Tensor
    initial: np.ndarray


class Whole(NamedTuple):
    """A model that runs entirely on the device."""

    graph: Graph
    inputs: list[Edge]
    outputs: list[Edge]
    states: list[State]


def whole(model: SavedModel, *, ties_to_even: bool) -> Whole:
    """The model as one graph, or a CompileError with each step that needs a host.

    `ties_to_even` is how its framework rounds, for a port whose quantising is not one of its steps.
    """
    plan = model.plan
    readers = Counter([port.name for port in model.outputs] + list(plan.states.values()))
    readers.update(name for step in plan.steps for name in set(step.inputs))
    tensors = _device_tensors(plan)
    types = _types(plan.steps, tensors)
    inputs, outputs = {it.name: it for it in model.inputs}, {it.name: it for it in model.outputs}

    #: For a port of floats, the value that has its integers, and how they are quantised.
    integers: dict[str, tuple[str, float, int, bool]] = {}
    steps: list[Step] = []
    for step in plan.steps:
        if isinstance(step, HostStep) and (pair := _scale_and_zero(step, plan)):
            source, result = step.inputs[0], step.outputs[0]
            port, inner = inputs.get(source), result
            if step.op in _DEQUANTISERS:
                port, inner = outputs.get(result), source
            alone = port and port.dtype == np.float32 and readers[port.name] == 1
            if port and alone and types.get(inner) in _HELPED:
                integers[port.name] = inner, *pair, step.framework == "onnx"
                continue
        steps.append(step)

    for port in model.inputs:
        name = integers[port.name][0] if port.name in integers else port.name
        if name in types and name not in tensors:
            tensors[name] = Tensor(name, _fixed_shape(port), types[name])
    steps = [_on_device(step, tensors) for step in steps]
    on_device = [step for step in steps if isinstance(step, DeviceStep)]
    if others := [step for step in steps if not isinstance(step, DeviceStep)]:
        raise _refusal(others)
    widened = {name for step in on_device for name in step.widened}

    def edge(port: Port, kind: str, problem: str) -> Edge:
        own = port.name, port.scale or 0.0, port.zero_point or 0, ties_to_even
        name, scale, zero, even = integers.get(port.name, own)
        if name not in tensors:
            raise CompileError(f"the model cannot be written as C: its {kind} {port} {problem}")
        return Edge(port.name, tensors[name], scale, zero, even, name in widened)

    ins = [edge(port, "input", "is never used") for port in model.inputs]
    outs = [edge(port, "output", "is not made by the device") for port in model.outputs]
    states = [
        State(tensors[name], tensors[after], plan.constants[name])
        for name, after in plan.states.items()
        if name in tensors and after in tensors
    ]
    wanted = {it.tensor.name for it in outs} | {it.after.name for it in states}
    return Whole(graph_of(on_device, wanted), ins, outs, states)


def _fixed_shape(port: Port) -> tuple[int, ...]:
    return tuple(size for size in port.shape or () if isinstance(size, int))


def _device_tensors(plan: Plan) -> dict[str, Tensor]:
    nodes = (node for step in plan.steps if isinstance(step, DeviceStep) for node in step.nodes)
    return {t.name: t for node in nodes for t in (*node.inputs, node.output) if t.values is None}


def _is_transpose(step: Step) -> bool:
    """Whether it is the ONNX importer's own, between a model's order of axes and the device's."""
    return isinstance(step, HostStep) and step.op == "Transpose" and "perm" in step.attributes


def _types(steps: Sequence[Step], tensors: Mapping[str, Tensor]) -> dict[str, Type]:
    """Those of the device's tensors, and of the values that are only a transpose away."""
    types = {name: tensor.type for name, tensor in tensors.items()}
    for step in filter(_is_transpose, steps):
        ends = step.inputs[0], step.outputs[0]
        if known := types.get(ends[0]) or types.get(ends[1]):
            types |= dict.fromkeys(ends, known)
    return types


def _scale_and_zero(step: HostStep, plan: Plan) -> tuple[float, int] | None:
    """Those of a step that quantises or dequantises a whole tensor by constants."""
    if step.op not in (*_QUANTISERS, *_DEQUANTISERS):
        return None
    if step.framework == "tflite":
        given = [step.attributes.get("scale"), step.attributes.get("zero")]
    else:
        given = [*(plan.constants.get(name) for name in step.inputs[1:]), 0][:2]
    if len(given) < 2 or any(it is None or np.size(it) != 1 for it in given):
        return None
    scale, zero = (np.asarray(it).item() for it in given)
    return (float(scale), int(zero)) if 0 < scale < np.inf else None


def _on_device(step: Step, tensors: dict[str, Tensor]) -> Step:
    """The same step, as nodes if it is a transpose. `tensors` gains its result."""
    if not (isinstance(step, HostStep) and _is_transpose(step) and step.inputs[0] in tensors):
        return step
    source, name, axes = tensors[step.inputs[0]], step.outputs[0], tuple(step.attributes["perm"])
    split = Tensor(
        f"{name} (split)", tuple(step.attributes.get("split") or source.shape), source.type
    )
    moved = Tensor(f"{name} (moved)", tuple(split.shape[axis] for axis in axes), source.type)
    shape = tuple(step.attributes.get("join") or moved.shape)
    result = tensors.setdefault(name, Tensor(name, shape, source.type))
    nodes: tuple[Node, ...] = (
        Reshape(name=split.name, inputs=(source,), output=split),
        Transpose(name=moved.name, inputs=(split,), output=moved, axes=axes),
        Reshape(name=name, inputs=(moved,), output=result),
    )
    return DeviceStep(name=step.name, op=step.op, nodes=nodes)


def _refusal(steps: Sequence[Step]) -> CompileError:
    lines = "".join(
        f"\n  {repr(step.op)[1:-1]} {step.name!r}"
        + ": the host prepares this product" * isinstance(step, ProductStep)
        for step in steps
    )
    count = "1 step needs" if len(steps) == 1 else f"{len(steps)} steps need"
    return CompileError(
        f"the model cannot be written as C, since {count} a host with Python:{lines}\n"
        "Quantise the whole model to 8 bits, or cut it before these steps."
    )
