"""The largest and the least: of two tensors, along axes, and where they are.

LiteRT compares the integers as they are, whatever their scales.
"""

import dataclasses

from tilemac_spec.vector import Combine

from ...compiler.compose import integers
from ..plan import DeviceStep
from .layout import axis_of
from .model import Operator, Steps, require, supported


def _combine(operator: Operator) -> Combine:
    return Combine.MAX if "MAX" in operator.op else Combine.MIN


def of_two(operator: Operator) -> Steps:
    """MAXIMUM and MINIMUM."""
    g, a, b = operator.builder(), operator.input(0).tensor, operator.input(1).tensor
    require(a.type is b.type, "its inputs differ in type")
    return operator.built(g, integers.elementwise(g, [a, b], a.type, combine=_combine(operator)))


def along_axes(operator: Operator) -> Steps:
    """REDUCE_MAX and REDUCE_MIN."""
    g, x = operator.builder(), operator.input().tensor
    require(operator.input().is_like(operator.output), "its output has another scale")
    axes = {axis_of(axis, len(x.shape)) for axis in operator.input(1).integers()}
    for axis in sorted(axes):
        x = integers.extreme(g, x, axis, _combine(operator))
    keep = operator.options.get("KeepDims")
    shape = [size for axis, size in enumerate(x.shape) if keep or axis not in axes]
    return operator.built(g, g.reshape(x, shape))


def index_of(operator: Operator) -> Steps:
    """ARG_MAX and ARG_MIN."""
    g, x, axes = operator.builder(), operator.input().tensor, operator.input(1).integers()
    require(len(axes) == 1, f"it names {len(axes)} axes")
    axis, type = axis_of(axes[0], len(x.shape)), operator.output.type
    require(type in ("int32", "int64"), f"its output is {type}")
    supported(x.shape[axis] <= integers.LONGEST_ARG_AXIS, f"its axis has {x.shape[axis]:,} values")
    indices = integers.arg_extreme(g, x, axis, _combine(operator))
    [step] = operator.built(g, g.reshape(indices, x.shape[:axis] + x.shape[axis + 1 :]))
    assert isinstance(step, DeviceStep)
    return [dataclasses.replace(step, widened=(operator.name,) * (type == "int64"))]
