"""Operators that move bytes and compute nothing."""

import math

import numpy as np

from ...compiler.graph.nodes import Concat, Elementwise, Node, Pad, Reshape, Tensor, Transpose
from . import tables
from .model import QUANTISED, Operator, Steps, require, supported


def axis_of(axis: int, rank: int) -> int:
    """An axis that may count from the end."""
    require(-rank <= axis < rank, f"it names axis {axis} of {rank}")
    return axis % rank


def reshaped(tensor: Tensor, shape: tuple[int, ...], name: str) -> tuple[list[Node], Tensor]:
    """A Reshape node, unless the tensor has this shape already, and the tensor that results."""
    if tensor.shape == shape:
        return [], tensor
    output = Tensor(name, shape, tensor.type)
    return [Reshape(name=name, inputs=(tensor,), output=output)], output


def _reshape_target(operator: Operator) -> list[int]:
    """The second input if it is an int32 vector, or else the option. One size may be -1."""
    given, size = operator.optional(1), operator.input().size
    if given is not None and given.type == "int32" and len(given.shape) == 1:
        shape = given.integers()
    elif shape := operator.options.get("NewShape", []):
        shape = [] if shape == [0] else shape  # Old converters write a scalar's shape so.
    elif size != 1:
        # LiteRT refuses this, and LiteRT for Microcontrollers takes the stored shape.
        shape = list(operator.output.shape) if given is None else given.integers()
    if shape.count(-1) == 1 and 0 not in shape:
        return [size // -math.prod(shape) if length == -1 else length for length in shape]
    return shape


def _squeeze_target(operator: Operator) -> list[int]:
    """With no axes named, all of size 1 are dropped."""
    shape = operator.input().shape
    named = [axis_of(axis, len(shape)) for axis in operator.options.get("SqueezeDims", ())]
    dropped = named or [axis for axis, size in enumerate(shape) if size == 1]
    return [size for axis, size in enumerate(shape) if axis not in dropped]


def _expand_dims_target(operator: Operator) -> list[int]:
    shape, axes = list(operator.input().shape), operator.input(1).integers()
    require(len(axes) == 1, f"it names {len(axes)} axes")
    shape.insert(axis_of(axes[0], len(shape) + 1), 1)
    return shape


NEW_SHAPES = {
    "RESHAPE": _reshape_target,
    "SQUEEZE": _squeeze_target,
    "EXPAND_DIMS": _expand_dims_target,
}


def new_shape(operator: Operator) -> tuple[int, ...]:
    """The output's shape, for any of `NEW_SHAPES`."""
    x, shape = operator.input(), tuple(NEW_SHAPES[operator.op](operator))
    fits = math.prod(shape) == x.size and min(shape, default=0) >= 0
    require(fits, f"it cannot make the shape {shape} of {x.shape}")
    return shape


def reshape(operator: Operator) -> Steps:
    """Any of `NEW_SHAPES`: the same elements in the same order."""
    x, shape = operator.input(), new_shape(operator)
    if x.type not in QUANTISED or not x.size:
        return operator.on_host(shape, op="RESHAPE", to=shape)
    node = Reshape(name=operator.name, inputs=(x.tensor,), output=operator.result(shape))
    return operator.on_device(node)


def transpose(operator: Operator) -> Steps:
    """Permute the axes, as a model from PyTorch does to get from NCHW to NHWC."""
    x = operator.input()
    axes = tuple(axis_of(axis, len(x.shape)) for axis in operator.input(1).integers())
    require(sorted(axes) == list(range(len(x.shape))), f"its axes {axes} are no permutation")
    output = operator.result([x.shape[axis] for axis in axes])
    node = Transpose(name=operator.name, inputs=(x.tensor,), output=output, axes=axes)
    return operator.on_device(node)


def pad(operator: Operator) -> Steps:
    """PAD adds real zeros, and PADV2 its third input."""
    x, flat, fill = operator.input(), operator.input(1).integers(), operator.optional(2)
    fits = len(flat) == 2 * len(x.shape) and min(flat, default=0) >= 0
    require(fits, f"its widths {flat} do not fit the shape {x.shape}")
    if fill is not None:
        scalar = fill.type == x.type and fill.size == 1
        require(scalar, f"its fill value is {fill.type} of shape {fill.shape}")
        # A fill value is copied as it is, so on another scale it would be another real value.
        alike = fill.is_like(operator.output)
        require(alike, "its fill value's scale or zero point is not its output's")
    widths = tuple(zip(flat[::2], flat[1::2], strict=True))
    shape = [size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)]
    value = operator.output.zero if fill is None else int(fill.known().item())
    supported(x.type != "int16" or not value, "it fills 16 bits with other than 0")
    node = Pad(
        name=operator.name,
        inputs=(x.tensor,),
        output=operator.result(shape),
        widths=widths,
        value=value,
    )
    return operator.on_device(node)


def concatenation(operator: Operator) -> Steps:
    """A part with another scale than the output's goes through a table first."""
    output, shape = operator.output, list(operator.input().shape)
    activation = operator.options.get("FusedActivationFunction", "NONE")
    require(activation == "NONE", f"its fused activation is {activation}")
    axis = axis_of(operator.options.get("Axis", 0), len(shape))
    nodes: list[Node] = []
    parts = []
    for number in range(len(operator.inputs)):
        x = operator.input(number)
        others = [np.delete(s, axis).tolist() for s in (x.shape, shape) if len(s) == len(shape)]
        fits = len(others) == 2 and others[0] == others[1] and x.type == output.type
        require(fits, f"it joins {x.type} of shape {x.shape} to {output.type} of {tuple(shape)}")
        part = x.tensor
        if not x.is_like(output):
            supported(x.type != "int16", "its inputs differ in scale")
            part = Tensor(f"{operator.name} (part {number})", x.shape, part.type)
            table = tables.joining(x, output)
            nodes.append(Elementwise(name=part.name, inputs=(x.tensor,), output=part, table=table))
        parts.append(part)
    shape[axis] = sum(part.shape[axis] for part in parts)
    whole = Concat(
        name=operator.name, inputs=tuple(parts), output=operator.result(shape), axis=axis
    )
    return operator.on_device(*nodes, whole)
