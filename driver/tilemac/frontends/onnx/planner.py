"""Giving each layer to the device if it can take it, and to the host if not."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...runtime.limits import check_fits_host
from ..importer import refusal
from ..plan import DeviceStep, Plan, Step
from . import elementwise, lowering, movement
from .draft import Draft
from .inference import Kind
from .layers import MOVES, Layer
from .model import Model
from .ops import PRODUCTS
from .products import product
from .quantised import Unsupported

_GLOBAL_POOLS = "GlobalAveragePool", "GlobalMaxPool", "ReduceMean", "ReduceMax"
_LOWERINGS: dict[str, Callable[[Draft, Layer], None]] = {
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
}
#: Those that mean the same on plain integers. The others would wrap there, and the device clamps.
_ON_INTEGERS = {*MOVES, "MaxPool", "ReduceMax", "Relu", "Clip"}
_TAKE_IMAGES = {"Conv", "MaxPool", "AveragePool", *_GLOBAL_POOLS}
_KEEP_AXES = {"Relu", "Clip", "Pad", "Concat", *elementwise.TABLES, *elementwise.BINARY}


def draft_of(
    model: Model, layers: Sequence[Layer], inputs: Mapping[str, Kind], memo: dict[Any, Any]
) -> Draft:
    """The steps for inputs of these kinds."""
    draft = Draft(model, inputs, memo)
    for layer in reversed(layers):
        type = layer.core.type
        if type in _TAKE_IMAGES or (type in _KEEP_AXES and layer.outputs[0] in draft.images):
            draft.images.update(map(layer.stored, layer.core.inputs))
    for layer in layers:
        try:
            for op in layer.core, *layer.tail:
                draft.learn(op)
            _place(draft, layer)
        except (ValueError, IndexError) as error:
            raise ValueError(
                f"{layer.op} {layer.name!r} of {model.source} cannot take its inputs: {error}"
            ) from error
    for port in model.outputs:
        draft.readable(port.name)
    if draft.refused:
        raise refusal(model.source, list(draft.refused.values()))
    return draft


def _place(draft: Draft, layer: Layer) -> None:
    core = layer.core
    if core.type == "DequantizeLinear":
        return draft.defer(core)
    if core.type in _LOWERINGS and (layer.quantize or core.type in _ON_INTEGERS):
        with contextlib.suppress(Unsupported):
            _LOWERINGS[core.type](draft, layer)
            draft.finish(layer)
            return draft.device_layers.append(layer)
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
        if wanted.intersection(step.outputs):
            wanted.update(step.inputs)
            needed.append(step)
    constants = {name: value for name, value in draft.constants.items() if name in wanted}
    steps = _in_turns(needed[::-1])
    _check_memory(draft, steps)
    return Plan(steps, constants)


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
