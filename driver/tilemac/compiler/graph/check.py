"""The rules that a graph must keep. A graph may come from a file, so none is taken on trust."""

import math

import numpy as np

from ...errors import CompileError
from ..tile.windows import NO_PADDING, POINT
from ..vector.arithmetic import LARGEST_SHIFT
from .nodes import DTYPES, Concat, Conv, Elementwise, Graph, Node, Pad, Pool, Reshape, Transpose

Shape = tuple[int, ...]


def check_graph(graph: Graph) -> None:
    """Raise a CompileError that names the first node at fault."""
    known = {tensor.name: tensor for tensor in graph.inputs}
    for node in graph.nodes:
        try:
            for tensor in node.inputs:
                if tensor.values is None:
                    _need(known.get(tensor.name) == tensor, f"nothing before it makes {tensor}")
                else:
                    _need(tensor.values.shape == tensor.shape, f"{tensor} has other values")
            _need(node.output.name not in known, f"{node.output.name} is made twice")
            tensors = (*node.inputs, node.output)
            _need(all(min(t.shape, default=1) > 0 for t in tensors), "a tensor is empty")
            shape = _output_shape(node)
            _need(shape == node.output.shape, f"it gives {shape}, not {node.output.shape}")
        except ValueError as error:
            raise CompileError(f"the node {node.name} is ill-formed: {error}") from None
        known[node.output.name] = node.output
    for tensor in graph.outputs:
        if known.get(tensor.name) != tensor:
            raise CompileError(f"no node makes the output {tensor.name}")


def _need(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _output_shape(node: Node) -> Shape:
    most = {Concat: math.inf, Elementwise: 2}.get(type(node), 1)
    _need(1 <= len(node.inputs) <= most, f"it cannot take {len(node.inputs)} inputs")
    shape = node.inputs[0].shape
    match node:
        case Conv():
            return _conv(node, shape)
        case Pool():
            _need((node.arithmetic.multiplier, node.arithmetic.shift) == (1, 0), "a tap is scaled")
            return (*_places(node, shape), shape[-1])
        case Elementwise():
            if node.table is not None:
                wanted = (256,), DTYPES[node.output.type], 256
                table = node.table.shape, node.table.dtype, node.table.nbytes
                _need(table == wanted, "a table holds 256 bytes of the output's type")
            return np.broadcast_shapes(*(tensor.shape for tensor in node.inputs))
    _need(all(t.type is node.output.type for t in node.inputs), "it cannot change the type")
    match node:
        case Reshape():
            _need(math.prod(shape) == math.prod(node.output.shape), "it changes the size")
            return node.output.shape
        case Transpose():
            _need(sorted(node.axes) == list(range(len(shape))), f"{node.axes} are not its axes")
            return tuple(shape[axis] for axis in node.axes)
        case Pad():
            _need(all(min(pair) >= 0 for pair in node.widths), "a width is negative")
            return tuple(size + sum(pair) for size, pair in zip(shape, node.widths, strict=True))
        case Concat():
            _need(-len(shape) <= node.axis < len(shape), f"it has no axis {node.axis}")
            axis, shapes = node.axis % len(shape), [tensor.shape for tensor in node.inputs]
            rests = {(len(each), each[:axis], each[axis + 1 :]) for each in shapes}
            _need(len(rests) == 1, f"it cannot join {shapes}")
            return (*shape[:axis], sum(each[axis] for each in shapes), *shape[axis + 1 :])
    raise ValueError(f"{type(node).__name__} is no kind of node")


def _places(node: Conv | Pool, shape: Shape) -> Shape:
    _need(len(shape) == 4, f"a window needs four axes, not {shape}")
    _need(min(map(min, node.window)) > 0, f"{node.window} is not positive")
    _need(min(map(min, node.padding)) >= 0, "its padding is negative")
    return (shape[0], *node.window.places((shape[1], shape[2]), node.padding))


def _conv(node: Conv, shape: Shape) -> Shape:
    weights = node.weights
    _need(weights.ndim == 4 and weights.dtype.kind in "iu", "its weights are not 4-D integers")
    _need(weights.size and weights.min() >= -255 and weights.max() <= 255, "a weight is too large")
    _need(weights.shape[:2] == node.window.taps, "its weights are not of its window's size")
    channels = weights.shape[3]
    _need(node.groups > 0 and channels % node.groups == 0, f"it cannot have {node.groups} groups")
    _need(shape[-1:] == (weights.shape[2] * node.groups,), f"its weights do not suit {shape}")
    for row in (node.bias, node.multipliers, node.shifts):
        _need(row is None or row.shape == (channels,), "it needs one value for each channel")
    if node.shifts is not None:
        _need(0 <= node.shifts.min() <= node.shifts.max() <= LARGEST_SHIFT, "a shift is too large")
    if node.window == POINT and node.padding == NO_PADDING:
        return (*shape[:-1], channels)
    return (*_places(node, shape), channels)
