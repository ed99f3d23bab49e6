"""Quantised element-wise operators as nodes of the graph IR."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from tilemac_spec.vector import Combine, Rounding

from ...compiler.graph import nodes
from ...compiler.vector.arithmetic import Arithmetic, fixed_point
from ..units import GraphUnit
from . import host
from .draft import Draft
from .layers import Layer
from .layouts import Layout, Shape, channels_last
from .quantised import (
    Quantised,
    Unsupported,
    known,
    limits,
    operand,
    ratio,
    require,
    result,
    tie_bits,
)

#: Functions of one value, which become a table of all 256 results.
TABLES = {
    *("Abs", "Celu", "Cos", "Div", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish"),
    *("LeakyRelu", "Log", "Mish", "Neg", "Pow", "PRelu", "Reciprocal", "Selu", "Sigmoid", "Sin"),
    *("Softplus", "Softsign", "Sqrt", "Swish", "Tanh", "ThresholdedRelu"),
}
BINARY = {
    "Add": Combine.ADD,
    "Sum": Combine.ADD,
    "Sub": Combine.ADD,
    "Max": Combine.MAX,
    "Min": Combine.MIN,
    "Mul": Combine.MULTIPLY,
}


def rescaling(x: Quantised, y: Quantised, clamps: dict[str, Any]) -> Arithmetic:
    """From one scale and zero point to another."""
    multiplier, shift = fixed_point(ratio(x.scale / y.scale))
    return Arithmetic(
        first_offset=-x.zero,
        multiplier=multiplier,
        shift=shift,
        rounding=Rounding.HALF_EVEN,
        early=tie_bits(x.scale, y.scale),
        **clamps,
    )


def clamp(draft: Draft, layer: Layer) -> None:
    """Relu and Clip."""
    x, y = operand(draft, layer, 0), result(draft, layer)
    _add(draft, layer, [x], y, arithmetic=rescaling(x, y, limits(draft, layer, y)))


def table(draft: Draft, layer: Layer) -> None:
    """Any function of one tensor and some scalars. The host fills the table."""
    core = layer.core
    varying = [n for n, name in enumerate(core.inputs) if layer.stored(name) not in draft.constants]
    require(len(varying) == 1)
    x, y = operand(draft, layer, varying[0]), result(draft, layer)
    values: dict[str, np.ndarray] = {x.name: np.arange(256, dtype=np.uint8).view(x.dtype)}
    require(x.shape == y.shape)
    made = {x.name, *(op.outputs[0] for op in layer.ops)}
    for name in (name for op in layer.ops for name in op.reads if name not in made):
        require(known(draft, name).size == 1)
        values[name] = known(draft, name).reshape(())
    steps = [host.step_of(op, draft.model.opsets) for op in layer.ops]
    _add(draft, layer, [x], y, table=host.runner(steps, [y.name])(values)[y.name])


def on_unit(draft: Draft, layer: Layer, unit: GraphUnit) -> None:
    """A custom unit in a layer's place. It gets the integers of the input that is no constant."""
    for op in layer.core, *layer.tail:
        draft.learn(op)
    stored = map(layer.stored, layer.core.inputs)
    varying = [n for n, name in enumerate(stored) if name and name not in draft.constants]
    try:
        require(len(varying) == len(layer.outputs) == 1)
        x, y = operand(draft, layer, varying[0]), result(draft, layer)
    except Unsupported:
        raise ValueError("a unit needs a layer from one 8-bit tensor to another") from None
    if math.prod(unit.shape(x.shape)) != math.prod(y.shape):
        raise ValueError(f"{unit.spec.name} gives {unit.shape(x.shape)}, and {y.shape} is needed")
    source, target = Layout.plain(x.shape), Layout.plain(y.shape)
    if unit.spec.elementwise and x.shape == y.shape:
        source = target = Layout(y.shape, shared_axes(draft, [x], y))
    g, given = draft.own_builder(layer), draft.tensor(x.name, source)
    output = draft.result(layer, target)
    draft.take_nodes(g, {output: g.reshape(unit.apply(g, given, output.type), output.shape)})
    draft.finish(layer)
    draft.device_layers.append(layer)


def binary(draft: Draft, layer: Layer) -> None:
    """Two operands that broadcast. One may be a constant."""
    core = layer.core
    require(len(core.inputs) == 2)
    try:
        a, b = operand(draft, layer, 0), operand(draft, layer, 1)
    except Unsupported:
        return table(draft, layer)
    y, combine = result(draft, layer), BINARY[core.type]
    require(a.name not in draft.constants or b.name not in draft.constants)
    if combine is Combine.MULTIPLY:
        scales = {}
        total = fixed_point(ratio(a.scale * b.scale / y.scale))
        early = tie_bits(a.scale * b.scale, y.scale)
    else:
        first, second = ratio(a.scale / y.scale), ratio(b.scale / y.scale)
        # The terms keep as many bits below the result's step as their sum has room for.
        fraction = min(30 - math.frexp(255 * (first + second))[1], 22)
        require(fraction >= 4)
        sign = -1 if core.type == "Sub" else 1
        pairs = *fixed_point(first * 2**fraction), *fixed_point(sign * second * 2**fraction)
        names = "multiplier", "shift", "second_multiplier", "second_shift"
        scales, total = dict(zip(names, pairs, strict=True)), (1, fraction)
        # The terms' own rounding is in the two lowest bits, and must not decide an exact tie.
        q = math.lcm(*((Fraction(x.scale) / Fraction(y.scale)).denominator for x in (a, b)))
        early = 2 if q.bit_count() > 1 and q < 2 ** (fraction - 3) else 0
    fields: dict[str, Any] = scales | limits(draft, layer, y)
    arithmetic = Arithmetic(
        combine=combine,
        first_offset=-a.zero,
        second_offset=-b.zero,
        output_multiplier=total[0],
        output_shift=total[1],
        output_rounding=Rounding.HALF_EVEN,
        output_early=early,
        **fields,
    )
    _add(draft, layer, [a, b], y, arithmetic=arithmetic)


def shared_axes(draft: Draft, operands: Sequence[Quantised], y: Quantised) -> Shape:
    """The order of axes that moves least: that of the largest operand which is on the device."""
    rank = len(y.shape)
    for x in sorted(operands, key=lambda x: -math.prod(x.shape)):
        # With at most one long axis, an operand suits any order.
        if x.name in draft.held and sum(size > 1 for size in x.shape) > 1:
            axes = draft.held[x.name].layout.axes_for(_ranked(x.shape, rank))
            if axes is not None:
                return axes
    return channels_last(rank) if y.name in draft.images and rank > 2 else tuple(range(rank))


def _add(
    draft: Draft, layer: Layer, operands: Sequence[Quantised], y: Quantised, **fields: object
) -> None:
    axes = shared_axes(draft, operands, y)
    inputs = [draft.tensor(x.name, Layout(_ranked(x.shape, len(axes)), axes)) for x in operands]
    draft.node(nodes.Elementwise, inputs, draft.result(layer, Layout(y.shape, axes)), **fields)


def _ranked(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape
