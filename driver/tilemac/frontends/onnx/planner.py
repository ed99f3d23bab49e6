"""Giving each layer to the device if it can take it, and to the host if not."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...runtime.limits import check_fits_host
from ..importer import Target, refusal
from ..plan import DeviceStep, Plan, Step
from ..units import Replacements
from . import composed, elementwise, float_ops, lowering, movement
from .draft import Draft
from .float_lanes import FloatLanes
from .fusions import function_body, spelled_out
from .inference import Kind
from .layers import MOVES, Layer
from .model import Model
from .ops import PRODUCTS, Op
from .products import product
from .quantised import BYTES, Unsupported
from .unrolling import unrolled

_GLOBAL_POOLS = "GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax"
INTEGER_LOWERINGS: dict[str, Callable[[Draft, Layer], None]] = {
    "Conv": lowering.conv,
    **dict.fromkeys(["MatMul", "Gemm"], lowering.dense),
    **dict.fromkeys(["MaxPool", "AveragePool"], lowering.pool),
    **dict.fromkeys(_GLOBAL_POOLS, lowering.global_pool),
    **dict.fromkeys(["Relu", "Clip"], elementwise.clamp),
    **dict.fromkeys(elementwise.TABLES, elementwise.table),
    **dict.fromkeys(elementwise.BINARY, elementwise.binary),
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"], movement.reshape),
    "Transpose": movement.transpose,
    "Pad": movement.pad,
    "Concat": movement.concat,
    "ConvTranspose": composed.conv_transpose,
    "Softmax": composed.softmax,
    "Slice": composed.slice_,
    "Split": composed.split,
    "Gather": composed.gather,
    **dict.fromkeys(["Resize", "Upsample"], composed.resized),
    **dict.fromkeys(["ArgMax", "ArgMin"], composed.arg_extreme),
}
#: Those that mean the same on plain integers. The others would wrap there, and the device clamps.
_ON_INTEGERS = {*MOVES, "MaxPool", "ReduceMax", "Relu", "Clip"}
_ON_INTEGERS |= {"Slice", "Split", "Gather", "Resize", "Upsample", "ArgMax", "ArgMin"}
_TAKE_IMAGES = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", *_GLOBAL_POOLS}
_KEEP_AXES = {"Relu", "Clip", "Pad", "Concat", *elementwise.TABLES, *elementwise.BINARY}


def draft_of(
    model: Model,
    layers: Sequence[Layer],
    inputs: Mapping[str, Kind],
    memo: dict[Any, Any],
    target: Target,
    units: Replacements,
) -> Draft:
    """The steps for inputs of these kinds."""
    draft = Draft(model, inputs, memo)
    lanes = FloatLanes(draft, target) if target.float_lanes else None
    for name in target.resident_inputs:
        kind = inputs[name]
        if kind.nbytes and (kind.dtype in BYTES or (lanes and kind.dtype == np.float32)):
            draft.hold_input(name)
    for layer in reversed(layers):
        type = layer.core.type
        if type in _TAKE_IMAGES or (type in _KEEP_AXES and layer.outputs[0] in draft.images):
            draft.images.update(map(layer.stored, layer.core.inputs))
    for layer in layers:
        try:
            if unit := units.of(layer.name, layer.op):
                elementwise.on_unit(draft, layer, unit)
                _note(layer, lanes)
            else:
                _plan_layer(draft, layer, lanes)
        except (ValueError, IndexError, TypeError) as error:
            raise ValueError(
                f"{layer.op} {layer.name!r} of {model.source} cannot take its inputs: {error}"
            ) from error
    if lanes:
        lanes.settle_outputs()
    for port in model.outputs:
        if target.resident_outputs:
            draft.restore_on_device(port.name)
        draft.readable(port.name)
    if draft.refused:
        raise refusal(model.source, list(draft.refused.values()))
    return draft


def _plan_layer(draft: Draft, layer: Layer, lanes: FloatLanes | None) -> None:
    core = layer.core
    if core.is_fused(draft.model.opsets):
        try:
            parts = spelled_out(draft, core)
        except Unsupported as error:
            raise refusal(draft.model.source, [(core.name, core.type, str(error))]) from None
        return _plan_nodes(draft, [*parts, *layer.tail], lanes)
    for op in core, *layer.tail:
        draft.learn(op)
    all_floats = lanes if lanes and lanes.target.takes_floats else None
    # A quantiser takes a mask's arithmetic too, which the host then has to finish.
    is_mask = all_floats and not (core.holds_product or all_floats.reads_activation(core))
    if is_mask or not _place_integers(draft, layer):
        if parts := unrolled(draft, core):
            return _plan_nodes(draft, [*parts, *layer.tail], lanes)
        if all_floats and (parts := _parts_for_lanes(draft, layer)):
            return _plan_nodes(draft, parts, lanes)
        if layer.tail or not (lanes and lanes.place(core)):
            _place_otherwise(draft, layer)
    _note(layer, lanes)


def _note(layer: Layer, lanes: FloatLanes | None) -> None:
    if lanes:
        for op in layer.core, *layer.tail:
            lanes.note(op)


def _plan_nodes(draft: Draft, ops: Sequence[Op], lanes: FloatLanes | None) -> None:
    """Each as a layer of its own. A product still takes the integers behind its operands."""
    for op in ops:
        makers = {name: draft.makers.get(name) for name in op.inputs if op.type in PRODUCTS}
        sources = {n: it for n, it in makers.items() if it and it.type == "DequantizeLinear"}
        _plan_layer(draft, Layer(op, sources), lanes)


def _parts_for_lanes(draft: Draft, layer: Layer) -> list[Op]:
    """A layer's nodes, or the definition of one such as Attention, if the lanes may take those."""
    op = layer.core
    if layer.tail:
        # Scales that come with each run are the host's, and around them a product stays exact.
        steps = (name for it in layer.sources.values() for name in it.reads[1:])
        return [op, *layer.tail] if all(name in draft.constants for name in steps) else []
    is_worth_it = op.holds_product or any(name in draft.held for name in op.reads)
    is_taken_whole = op.type in float_ops.LOWERINGS or op.type == "DynamicQuantizeLinear"
    return function_body(draft, op) if is_worth_it and not is_taken_whole else []


def _place_integers(draft: Draft, layer: Layer) -> bool:
    type = layer.core.type
    if type in INTEGER_LOWERINGS and (layer.quantize or type in _ON_INTEGERS):
        with contextlib.suppress(Unsupported):
            INTEGER_LOWERINGS[type](draft, layer)
            draft.finish(layer)
            draft.device_layers.append(layer)
            return True
    return False


def _place_otherwise(draft: Draft, layer: Layer) -> None:
    core = layer.core
    if core.type == "DequantizeLinear":
        return draft.defer(core)
    if core.type in PRODUCTS:
        with contextlib.suppress(Unsupported):
            product(draft, layer)
            return draft.device_layers.append(layer)
    for op in core, *layer.tail:
        draft.on_host(op)


def plan_of(draft: Draft) -> Plan:
    """The draft's steps, ordered for few submissions, and only the constants that they read."""
    wanted = {port.name for port in draft.model.outputs}
    needed = []
    for step in reversed(draft.steps):
        if isinstance(step, DeviceStep):
            step = _pruned(step, wanted)
        if wanted.intersection(step.outputs):
            # Where the host makes a value that the device could, its step is the later one.
            wanted.difference_update(step.outputs)
            wanted.update(step.inputs)
            needed.append(step)
    constants = {name: value for name, value in draft.constants.items() if name in wanted}
    steps = _joined(_in_turns(needed[::-1]))
    _check_memory(draft, steps)
    return Plan(steps, constants)


def _pruned(step: DeviceStep, wanted: set[str]) -> DeviceStep:
    """The step with only the nodes that lead to these values."""
    read: set[str] = set()
    kept = []
    for node in reversed(step.nodes):
        if node.output.name in wanted or node.output.name in read:
            read.update(tensor.name for tensor in node.inputs)
            kept.append(node)
    return dataclasses.replace(step, nodes=tuple(kept[::-1]))


def _joined(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The parts of one of the file's nodes are one step, if they are neighbours on the device."""
    joined: list[Step] = []
    for step in steps:
        match joined[-1:], step:
            case [DeviceStep() as last], DeviceStep() if (last.name, last.op) == (
                step.name,
                step.op,
            ):
                joined[-1] = dataclasses.replace(last, nodes=last.nodes + step.nodes)
            case _:
                joined.append(step)
    return tuple(joined)


def _check_memory(draft: Draft, steps: Sequence[Step]) -> None:
    """Refuse a model whose values of known size, alive at one time, cannot fit the host."""
    alive = {port.name for port in draft.model.outputs}
    total = sum(draft.kind(name).nbytes or 0 for name in alive)
    for step in reversed(steps):
        new = {name for name in (*step.inputs, *step.outputs) if name not in alive}
        total += sum(draft.kind(name).nbytes or 0 for name in new)
        check_fits_host(total, f"{draft.model.source}, at its {step.op} {step.name!r},")
        alive |= new
        total -= sum(draft.kind(name).nbytes or 0 for name in alive.intersection(step.outputs))


def _in_turns(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The host and the device take turns, and each step runs in the first turn that it can."""
    made_in: dict[str, int] = {}
    turns = {}
    for step in steps:
        ready = max((made_in.get(name, 0) for name in step.inputs if name), default=0)
        turns[step] = ready + (ready + isinstance(step, DeviceStep)) % 2
        made_in.update(dict.fromkeys(step.outputs, turns[step]))
    return tuple(sorted(steps, key=turns.__getitem__))
