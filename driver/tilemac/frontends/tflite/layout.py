"""Operators that move bytes and compute nothing."""

import math
from collections.abc import Sequence

import numpy as np

from ...compiler.graph.nodes import Concat, Elementwise, Node, Pad, Reshape, Tensor, Transpose
from . import tables
from .model import Operator, Steps, require


def axis_of(axis: int, rank: int) -> int:
    """An axis that may count from the end."""
    require(-rank <= axis < rank, f"it names axis {axis} of {rank}")
    return axis % rank


def reshaped(tensor: Tensor, shape: tuple[int, ...], name: str) -> tuple[list[Node], Tensor]:
    """The tensor in this shape, and the node that takes, if any."""
    if tensor.shape == shape:
        return [], tensor
    output = Tensor(name, shape, tensor.type)
    return [Reshape(name=name, inputs=(tensor,), output=output)], output


def reshape(operator: Operator) -> Steps:
    """The shape is an input or an option. One that the model computes is in the file too."""
    given, size = operator.optional(1), operator.input().size
    if given is not None and given.constant is not None:
        shape = given.integers()
    else:
        shape = operator.options.get("NewShape") or list(operator.output.shape)
    if shape.count(-1) == 1 and 0 not in shape:
        shape = [size // -math.prod(shape) if length == -1 else length for length in shape]
    return _as_shape(operator, shape)


def squeeze(operator: Operator) -> Steps:
    """With no axes named, all of size 1 go."""
    shape = operator.input().shape
    named = [axis_of(axis, len(shape)) for axis in operator.options.get("SqueezeDims", ())]
    dropped = named or [axis for axis, size in enumerate(shape) if size == 1]
    return _as_shape(operator, [size for axis, size in enumerate(shape) if axis not in dropped])


def expand_dims(operator: Operator) -> Steps:
    """Converters put one before each one-dimensional convolution."""
    shape = list(operator.input().shape)
    for axis in operator.input(1).integers():
        shape.insert(axis_of(axis, len(shape) + 1), 1)
    return _as_shape(operator, shape)


def _as_shape(operator: Operator, shape: Sequence[int]) -> Steps:
    x = operator.input()
    fits = math.prod(shape) == x.size and min(shape, default=0) >= 0
    require(fits, f"it cannot make the shape {tuple(shape)} of {x.shape}")
    if x.type not in ("int8", "uint8"):
        return operator.on_host(shape, op="RESHAPE", to=tuple(shape))
    node = Reshape(name=operator.name, inputs=(x.tensor,), output=operator.result(shape))
    return operator.on_device(node)


def transpose(operator: Operator) -> Steps:
    """Models that come from PyTorch begin with one."""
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
    widths = tuple(zip(flat[::2], flat[1::2], strict=True))
    shape = [size + sum(pair) for size, pair in zip(x.shape, widths, strict=True)]
    node = Pad(
        name=operator.name,
        inputs=(x.tensor,),
        output=operator.result(shape),
        widths=widths,
        value=operator.output.zero if fill is None else int(fill.known().item()),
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
        if (x.scale, x.zero) != (output.scale, output.zero):
            part = Tensor(f"{operator.name} (part {number})", x.shape, part.type)
            table = tables.joining(x, output)
            nodes.append(Elementwise(name=part.name, inputs=(x.tensor,), output=part, table=table))
        parts.append(part)
    shape[axis] = sum(part.shape[axis] for part in parts)
    whole = Concat(
        name=operator.name, inputs=tuple(parts), output=operator.result(shape), axis=axis
    )
    return operator.on_device(*nodes, whole)
