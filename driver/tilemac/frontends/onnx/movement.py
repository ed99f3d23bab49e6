"""Operators that only move 8-bit values, as nodes of the graph IR.

They go to the device only if their input is there already.
"""

import numpy as np

from ...compiler.graph import nodes
from ...compiler.graph.nodes import Tensor
from ...compiler.vector.arithmetic import Arithmetic
from .draft import Draft
from .elementwise import rescaling, shared_axes
from .layers import Layer
from .layouts import Layout, inverse, permuted
from .quantised import Quantised, known, limits, operand, require, result


def reshape(draft: Draft, layer: Layer) -> None:
    """Reshape, Flatten, Squeeze, Unsqueeze and Identity move no bytes."""
    x, y = operand(draft, layer, 0), result(draft, layer)
    require(x.name in draft.held)
    layout = draft.held[x.name].layout
    _rename(draft, layer, x, y, layout, Layout.plain(y.shape) if layout.is_plain else layout)


def transpose(draft: Draft, layer: Layer) -> None:
    """Transpose only changes the layout. Bytes move when a later layer needs another order."""
    x, y = operand(draft, layer, 0), result(draft, layer)
    require(x.name in draft.held)
    perm = layer.core.get("perm") or tuple(reversed(range(len(x.shape))))
    axes = draft.held[x.name].layout.axes_for(x.shape) or Layout.plain(x.shape).axes
    after = Layout(y.shape, permuted(inverse(perm), axes))
    _rename(draft, layer, x, y, Layout(x.shape, axes), after)


def _rename(
    draft: Draft, layer: Layer, x: Quantised, y: Quantised, before: Layout, after: Layout
) -> None:
    change = _change(draft, layer, x, y)
    if change is None:
        source = draft.tensor(x.name, before, draft.held[x.name].tensor.shape)
        draft.node(nodes.Reshape, [source], draft.result(layer, after))
    else:
        source = draft.tensor(x.name, before, after.stored)
        draft.node(nodes.Elementwise, [source], draft.result(layer, after), arithmetic=change)


def pad(draft: Draft, layer: Layer) -> None:
    """Pad with a constant."""
    x, y, core = operand(draft, layer, 0), result(draft, layer), layer.core
    require(x.name in draft.held and core.get("mode", "constant") == "constant")
    pads = np.asarray(known(draft, core.input(1)) if core.input(1) else core.get("pads"))
    require(pads.min() >= 0 and layer.clamp is None)
    widths = np.zeros((len(x.shape), 2), int)
    widths[known(draft, core.input(3)) if core.input(3) else slice(None)] = pads.reshape(2, -1).T
    value = known(draft, core.input(2)).item() if core.input(2) else core.get("value", 0)
    change, axes = _change(draft, layer, x, y), shared_axes(draft, [x], y)
    draft.node(
        nodes.Pad,
        [_converted(draft, x, y, axes, change)],
        draft.result(layer, Layout(y.shape, axes)),
        widths=tuple(map(tuple, widths[list(axes)].tolist())),
        value=y.integer(value),
    )


def concat(draft: Draft, layer: Layer) -> None:
    """Concat. An operand with another scale than the result's is rescaled first."""
    operands = [operand(draft, layer, place) for place in range(len(layer.core.inputs))]
    y = result(draft, layer)
    require(any(x.name in draft.held for x in operands))
    changes = [_change(draft, layer, x, y) for x in operands]
    axes = shared_axes(draft, operands, y)
    draft.node(
        nodes.Concat,
        [_converted(draft, x, y, axes, it) for x, it in zip(operands, changes, strict=True)],
        draft.result(layer, Layout(y.shape, axes)),
        axis=axes.index(layer.core.get("axis") % len(axes)),
    )


def _change(draft: Draft, layer: Layer, x: Quantised, y: Quantised) -> Arithmetic | None:
    """What takes an operand to the result's steps, if it is not in them."""
    if x.same_steps(y) and layer.clamp is None:
        return None
    return rescaling(x, y, limits(draft, layer, y))


def _converted(
    draft: Draft, x: Quantised, y: Quantised, axes: tuple[int, ...], change: Arithmetic | None
) -> Tensor:
    tensor = draft.tensor(x.name, Layout(x.shape, axes))
    if change is None:
        return tensor
    converted = draft.scratch(x.name, tensor, y.dtype)
    return draft.node(nodes.Elementwise, [tensor], converted, arithmetic=change)
