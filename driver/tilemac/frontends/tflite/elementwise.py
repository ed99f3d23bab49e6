"""Operators that work element by element, and SOFTMAX."""

import dataclasses
from typing import Any

import numpy as np

from tilemac_spec.vector import Combine, Rounding

from ...compiler.compose import integers
from ...compiler.graph.nodes import TYPES, Elementwise, Tensor
from ...compiler.tile.ir import Type
from ...compiler.vector.arithmetic import IDENTITY, Arithmetic
from . import scaling, tables
from .model import Operator, Steps, require, supported
from .softmax import exponentials

#: ADD and SUB shift both operands left by this much, and then bring them to a common scale.
_HEADROOM = {"int8": 20, "uint8": 20, "int16": 15}
#: The most pairs of operands on which two ways to subtract are compared.
_MOST_PAIRS = 1 << 20


def _node(
    operator: Operator, *inputs: Tensor, arithmetic: Arithmetic = IDENTITY, table: Any = None
) -> Elementwise:
    shapes = [tensor.shape for tensor in inputs]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"its shapes {shapes[0]} and {shapes[1]} do not broadcast") from None
    output = operator.result(shape)
    return Elementwise(
        name=operator.name, inputs=inputs, output=output, arithmetic=arithmetic, table=table
    )


def _sum(operator: Operator) -> Arithmetic:
    a, b, output = operator.input(0), operator.input(1), operator.output
    require(a.type == b.type, "its inputs differ in type")
    if a.type == "int16" and operator.options.get("PotScaleInt16", True):
        exponents = np.log2([a.scale, b.scale, output.scale])
        supported(np.abs(exponents - exponents.round()).max() > 2e-3, "its scales are powers of 2")
    headroom = _HEADROOM[a.type]
    common = 2 * float(max(a.scale, b.scale))
    first, second = (scaling.fixed_point(float(x.scale) / common) for x in (a, b))
    return scaling.ending(
        output,
        scaling.fixed_point(common / (float(output.scale) * 2**headroom)),
        first_offset=-a.zero,
        multiplier=first[0],
        shift=first[1] - headroom,
        second_offset=-b.zero,
        second_multiplier=second[0],
        second_shift=second[1] - headroom,
        rounding=Rounding.HALF_AWAY,
        early=scaling.EARLY - headroom,
        **scaling.fused_clamp(operator),
    )


def add(operator: Operator) -> Steps:
    """a + b, each on its own scale."""
    a, b = operator.input(0).tensor, operator.input(1).tensor
    return operator.on_device(_node(operator, a, b, arithmetic=_sum(operator)))


def sub(operator: Operator) -> Steps:
    """a - b. A negative multiplier rounds b's ties the other way: if that shows, b goes first."""
    a, b, both = operator.input(0).tensor, operator.input(1).tensor, _sum(operator)
    if not _ties_show(both, a.type):
        negated = dataclasses.replace(both, second_multiplier=-both.second_multiplier)
        return operator.on_device(_node(operator, a, b, arithmetic=negated))
    term = Tensor(f"{operator.name} (subtrahend)", b.shape, Type.INT32)
    of_b = Arithmetic(
        first_offset=both.second_offset,
        multiplier=both.second_multiplier,
        shift=both.second_shift,
        rounding=both.rounding,
        early=both.early,
    )
    rest = dataclasses.replace(both, second_offset=0, second_multiplier=-1, second_shift=0)
    return operator.on_device(
        Elementwise(name=term.name, inputs=(b,), output=term, arithmetic=of_b),
        _node(operator, a, term, arithmetic=rest),
    )


def _ties_show(how: Arithmetic, type: Type) -> bool:
    """Whether any difference could change if b's multiplier were negated, and not b's term."""
    values = np.arange(type.limits[0], type.limits[1] + 1)
    first = scaling.rescale(values + how.first_offset, how.multiplier, how.shift, how.early)
    right, quick = (
        scaling.rescale(values + how.second_offset, multiplier, how.second_shift, how.early)
        for multiplier in (how.second_multiplier, -how.second_multiplier)
    )
    ties = right != -quick
    if np.count_nonzero(ties) * len(values) > _MOST_PAIRS:
        return True
    exact, negated = (
        scaling.rescale(first + terms[ties, None], how.output_multiplier, how.output_shift)
        for terms in (-right, quick)
    )
    return not np.array_equal(exact, negated)


def mul(operator: Operator) -> Steps:
    """a x b."""
    a, b, output = operator.input(0), operator.input(1), operator.output
    arithmetic = scaling.ending(
        output,
        scaling.fixed_point(float(a.scale) * float(b.scale) / float(output.scale)),
        combine=Combine.MULTIPLY,
        first_offset=-a.zero,
        second_offset=-b.zero,
        **scaling.fused_clamp(operator),
    )
    return operator.on_device(_node(operator, a.tensor, b.tensor, arithmetic=arithmetic))


def relu(operator: Operator) -> Steps:
    """Any of the activations that could have been fused."""
    x, output = operator.input(), operator.output
    scale, clamp = (
        scaling.fixed_point(float(x.scale) / float(output.scale)),
        scaling.clamp_of(output, operator.op),
    )
    arithmetic = scaling.ending(output, scale, first_offset=-x.zero, **clamp)
    return operator.on_device(_node(operator, x.tensor, arithmetic=arithmetic))


def by_table(operator: Operator) -> Steps:
    """Any of `tables.FUNCTIONS`."""
    table = tables.FUNCTIONS[operator.op](operator)
    return operator.on_device(_node(operator, operator.input().tensor, table=table))


def quantize(operator: Operator) -> Steps:
    """From floats on the host, or from other bytes on the device."""
    x, output = operator.input(), operator.output
    supported(
        x.constant is None and output.scales.size == 1, "it has several scales, or a constant"
    )
    if x.type == "float32":
        scale = float(output.scale)
        return operator.on_host(x.shape, scale=scale, zero=output.zero, dtype=output.type)
    ratio = scaling.fixed_point(float(x.scale) / float(output.scale))
    arithmetic = scaling.ending(output, ratio, first_offset=-x.zero)
    return operator.on_device(_node(operator, x.tensor, arithmetic=arithmetic))


def dequantize(operator: Operator) -> Steps:
    """To float32."""
    x = operator.input()
    require(operator.output.type == "float32", f"its output is {operator.output.type}")
    # LiteRT computes a constant, once.
    supported(x.constant is None and x.scales.size == 1, "it has several scales, or a constant")
    return operator.on_host(x.shape, scale=float(x.scale), zero=x.zero)


def softmax(operator: Operator) -> Steps:
    """Over the last axis. The output's scale is fixed by its type."""
    x, output, beta = operator.input(), operator.output, operator.options.get("Beta", 0.0)
    supported(x.shape and x.size, f"its input has the shape {x.shape}")
    if x.type == output.type == "float32":
        return operator.on_host(x.shape, scale=beta, dtype=output.type)
    scale = beta * float(x.scale)
    require(output.type in ("int8", "uint8", "int16"), f"its output is {output.type}")
    limits = np.iinfo(output.type)
    spans = np.allclose(output.scales, 2.0**-limits.bits, 1e-3, 0) and all(
        output.zeros == limits.min
    )
    # LiteRT holds only the signed types to that.
    require(spans or output.type == "uint8", "its output's scale and zero point do not span 0 to 1")
    require(scale > 2**-26, f"its beta times its input's scale is only {scale:.3g}")
    if output.type == "int16" and x.shape[-1] > integers.LONGEST_WIDE_SOFTMAX:
        return operator.on_host(x.shape, scale=scale, dtype=output.type)
    g, type = operator.builder(), TYPES[np.dtype(output.type)]
    y = integers.softmax(g, x.tensor, exponentials(scale), type, len(x.shape) - 1)
    return operator.built(g, y)
