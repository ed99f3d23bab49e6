"""The rules that a graph must keep. A graph may come from a file, so none is taken on trust."""

import math

import numpy as np

from tilemac_spec.commands import SLOTS

from ...errors import CompileError
from ..ops.calls import parsed
from ..tile.ir import Load, Store, Type
from ..tile.windows import NO_PADDING, POINT
from ..vector.arithmetic import LARGEST_SHIFT
from ..vector.bounds import Bounds, unit_bounds
from .float_nodes import FloatStep, Reduce, ScaledMatMul, float_output_shape
from .nodes import (
    DTYPES,
    Broadcast,
    Concat,
    Conv,
    Elementwise,
    Graph,
    KernelCall,
    MatMul,
    Node,
    Pad,
    Pool,
    Product,
    Reshape,
    Slice,
    Softmax,
    Tensor,
    Transpose,
    UnitCall,
    Update,
)

Shape = tuple[int, ...]
#: The fewest inputs and the most, where that is not just one.
_INPUTS = {
    Concat: (1, math.inf),
    Elementwise: (1, 2),
    KernelCall: (0, SLOTS - 1),
    MatMul: (2, 2),
    Update: (2, 2),
}


def check_graph(graph: Graph) -> None:
    """Raise a CompileError that names the first node at fault."""
    known = {tensor.name: tensor for tensor in (*graph.inputs, *graph.states)}
    if len(known) < len(graph.inputs) + len(graph.states):
        raise CompileError("the inputs and the states of a graph each need a name of their own")
    # The state whose bytes a tensor is, and the tensors that an update has overwritten.
    states = {tensor: tensor for tensor in graph.states}
    stale: set[Tensor] = set()
    read: set[Tensor | None] = set()
    for node in graph.nodes:
        try:
            for tensor in node.inputs:
                if tensor.values is None:
                    _need(known.get(tensor.name) == tensor, f"nothing before it makes {tensor}")
                    _need(tensor not in stale, f"it reads {tensor.name} after its update")
                else:
                    _need(tensor.values.shape == tensor.shape, f"{tensor} has other values")
            _need(node.output.name not in known, f"{node.output.name} is made twice")
            tensors = (*node.inputs, node.output)
            _need(all(min(t.shape, default=1) > 0 for t in tensors), "a tensor is empty")
            shape = _output_shape(node)
            _need(shape == node.output.shape, f"it gives {shape}, not {node.output.shape}")
            if isinstance(node, Update):
                state = states.get(node.inputs[0])
                _need(state, f"{node.inputs[0].name} is no state")
                _need(states.get(node.inputs[1]) != state, "it copies a state onto itself")
                _need(node.moving_axis is None or state not in read, "its state is read before it")
                stale.update(tensor for tensor in states if states[tensor] == state)
        except (ValueError, CompileError) as error:
            raise CompileError(f"the node {node.name} is ill-formed: {error}") from None
        known[node.output.name] = node.output
        read.update(map(states.get, node.inputs[isinstance(node, Reshape | Update) :]))
        if isinstance(node, Reshape | Update) and node.inputs[0] in states:
            states[node.output] = states[node.inputs[0]]
    for tensor in graph.outputs:
        if tensor in graph.states or (tensor.values is None and known.get(tensor.name) != tensor):
            raise CompileError(f"no node makes the output {tensor.name}")


def _need(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _output_shape(node: Node) -> Shape:
    if isinstance(node, FloatStep | Reduce | ScaledMatMul):
        return float_output_shape(node)
    fewest, most = _INPUTS.get(type(node), (1, 1))
    _need(fewest <= len(node.inputs) <= most, f"it cannot take {len(node.inputs)} inputs")
    if isinstance(node, KernelCall):
        _check_kernel(node)
        return node.output.shape
    shape = node.inputs[0].shape
    if isinstance(node, Product | UnitCall | Pool | Elementwise | Pad):
        types = {tensor.type for tensor in (*node.inputs, node.output)}
        _need(Type.FLOAT32 not in types, "it takes and gives only integers")
    match node:
        case MatMul():
            other = node.inputs[1].shape
            _need(
                shape[1:] and other[1:] and shape[-1] == other[-2],
                f"{shape} @ {other} is no product",
            )
            _check_product(node, (node.a_zero, node.b_zero), other[-1])
            return (*np.broadcast_shapes(shape[:-2], other[:-2]), shape[-2], other[-1])
        case UnitCall(unit=unit):
            takes, gives = unit_bounds(unit)
            fits = node.narrows or Bounds(*node.inputs[0].type.limits).within(takes)
            _need(fits, f"{unit.name} takes {takes}")
            _need(gives.within(node.output.type.limits), f"{unit.name} gives {gives}")
            if unit.elementwise:
                return shape
            _need(shape[-1:] == (unit.inputs,), f"{unit.name} takes rows of {unit.inputs}")
            return (*shape[:-1], unit.outputs)
        case Conv():
            return _conv(node, shape)
        case Pool():
            _need((node.arithmetic.multiplier, node.arithmetic.shift) == (1, 0), "a tap is scaled")
            return (*_output_size(node, shape), shape[-1])
        case Softmax(exponentials=powers):
            _need((powers.shape, powers.dtype) == ((256,), np.int32), "it needs 256 exponentials")
            widths = node.inputs[0].type.nbytes, node.output.type.nbytes
            _need(len(shape) == 2 and widths in ((1, 1), (1, 2)), "it takes a matrix of bytes")
            return shape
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
        case Broadcast():
            return np.broadcast_shapes(shape, node.output.shape)
        case Transpose():
            _need(sorted(node.axes) == list(range(len(shape))), f"{node.axes} are not its axes")
            return tuple(shape[axis] for axis in node.axes)
        case Slice():
            ranges = [range(*each) for each in node.ranges]
            _need_inside(ranges, shape)
            return tuple(map(len, ranges))
        case Update():
            _need(node.moving_axis in (None, *range(len(shape))), "it moves along no axis")
            sizes = zip(node.start, node.inputs[1].shape, strict=True)
            _need_inside([range(start, start + size) for start, size in sizes], shape)
            return shape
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


def _need_inside(ranges: list[range], shape: Shape) -> None:
    _need(len(ranges) == len(shape), f"it needs a range for each axis of {shape}")
    for indices, size in zip(ranges, shape, strict=True):
        inside = indices and 0 <= indices[0] < size and 0 <= indices[-1] < size
        _need(inside, f"{indices} is empty, or outside an axis of {size}")


def _output_size(node: Conv | Pool, shape: Shape) -> Shape:
    _need(len(shape) == 4, f"a window needs four axes, not {shape}")
    _need(min(map(min, node.window)) > 0, f"{node.window} is not positive")
    _need(min(map(min, node.padding)) >= 0, "its padding is negative")
    return (shape[0], *node.window.output_size((shape[1], shape[2]), node.padding))


def _conv(node: Conv, shape: Shape) -> Shape:
    weights = node.weights
    _need(weights.ndim == 4 and weights.dtype.kind in "iu", "its weights are not 4-D integers")
    _need(weights.size and weights.min() >= -255 and weights.max() <= 255, "a weight is too large")
    _need(weights.shape[:2] == node.window.taps, "its weights are not of its window's size")
    channels = weights.shape[3]
    _need(node.groups > 0 and channels % node.groups == 0, f"it cannot have {node.groups} groups")
    _need(shape[-1:] == (weights.shape[2] * node.groups,), f"its weights do not suit {shape}")
    _check_product(node, (node.input_zero,), channels)
    if node.window == POINT and node.padding == NO_PADDING:
        return (*shape[:-1], channels)
    return (*_output_size(node, shape), channels)


def _check_product(node: Product, zeros: tuple[int, ...], channels: int) -> None:
    for tensor, zero in zip(node.inputs, zeros, strict=True):
        low, high = tensor.type.limits
        _need(tensor.type.nbytes == 1, f"the array multiplies 8-bit values, not {tensor.type}")
        _need(low <= zero <= high, f"{zero} is no zero point of {tensor.type}")
    for row in (node.bias, node.multipliers, node.shifts):
        _need(row is None or row.shape == (channels,), "it needs one value for each channel")
    if node.shifts is not None:
        _need(0 <= node.shifts.min() <= node.shifts.max() <= LARGEST_SHIFT, "a shift is too large")


def _check_kernel(node: KernelCall) -> None:
    """The output's bytes hold what some earlier tensor left, so none may be read before a store."""
    kernel, slots = parsed(node.kernel)
    wanted = [(tensor.shape, tensor.type) for tensor in (*node.inputs, node.output)]
    _need([(s.shape, s.type) for s in slots] == wanted, "its kernel is for other arrays")
    stored = np.zeros(node.output.nbytes, bool)
    for op in kernel.ops:
        if isinstance(op, Load | Store):
            view = op.source if isinstance(op, Load) else op.target
            if view.slot != slots[-1].index:
                _need(isinstance(op, Load), "its kernel stores to an input")
                continue
            shape = view.planes, view.stored_rows, view.columns * view.type.nbytes
            part = np.ndarray(shape, bool, stored, view.offset, (view.plane_pitch, view.pitch, 1))
            _need(isinstance(op, Store) or part.all(), "its kernel loads output that is not stored")
            part.fill(True)
    _need(stored.all(), "its kernel leaves some of the output unstored")
