"""A graph as it is written: its ports, its constants, and the nodes that need no quantising."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilemac_spec.floats import Reduction

from ..graph.float_nodes import LANE_TYPES, FloatStep, Reduce, Step
from ..graph.nodes import (
    DTYPES,
    Broadcast,
    Concat,
    Elementwise,
    Graph,
    Node,
    Reshape,
    Slice,
    Tensor,
    Transpose,
    Update,
)
from ..tile.ir import Type

#: A number or an array stands for a float32 constant.
Value = Tensor | float | np.ndarray
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Policy:
    """How finely activations are quantised. A second int8 slice makes them about 16 bits wide."""

    #: Values that share a scale in a product with weights. With None it is the whole row.
    group: int | None = 64
    #: Slices of the activations in such a product.
    slices: int = 1
    #: Slices of queries and keys, and of probabilities and values.
    key_slices: int = 1
    value_slices: int = 1


class Quantized(NamedTuple):
    """`(slices[0] - zero + slices[1] / 254 + ...) * scales`, of int8 slices."""

    slices: tuple[Tensor, ...]
    scales: Tensor
    zero: int = 0


class GraphBuilder:
    """Each method adds nodes and gives their result. The same node twice is added once."""

    def __init__(self, policy: Policy | None = None, prefix: str = "%") -> None:
        """The names of inner tensors begin with `prefix`."""
        self.policy, self._prefix = policy or Policy(), prefix
        #: The name that new nodes have in reports.
        self.label = ""
        #: The integers behind each dequantised tensor, which a product takes in its place.
        self.quantized: dict[Tensor, Quantized] = {}
        #: The node that makes each tensor, in order.
        self.producers: dict[Tensor, Node] = {}
        self._inputs: list[Tensor] = []
        self._states: list[Tensor] = []
        self._made: dict[Hashable, Tensor] = {}
        self._arrays: list[Value] = []

    def input(self, name: str, shape: Sequence[int], type: Type = Type.FLOAT32) -> Tensor:
        """A tensor that each run is given."""
        self._inputs.append(Tensor(name, tuple(shape), type))
        return self._inputs[-1]

    def state(self, name: str, shape: Sequence[int], type: Type = Type.FLOAT32) -> Tensor:
        """A tensor that starts as zeros, and lasts from one run to the next."""
        self._states.append(Tensor(name, tuple(shape), type))
        return self._states[-1]

    def constant(self, values: Value, type: Type = Type.FLOAT32) -> Tensor:
        """An array that already has this type is not copied. A tensor is given back as it is."""
        if isinstance(values, Tensor):
            return values
        with np.errstate(over="ignore"):
            array = np.asarray(values, DTYPES[type])
        key = type, array.shape, array.tobytes() if array.size == 1 else id(values)
        if key not in self._made:
            # While it lives, no other array has its id.
            self._arrays.append(values)
            self._made[key] = Tensor(self._name(), array.shape, type, array)
        return self._made[key]

    def add_node(
        self, kind: type[Node], inputs: Sequence[Tensor], shape: Shape, type: Type, **fields: Any
    ) -> Tensor:
        """The output of any kind of node."""
        # The node keeps its arrays and tables alive, so that their ids stay their own.
        known = ((n, v if isinstance(v, Hashable) else id(v)) for n, v in fields.items())
        key = kind, tuple(inputs), shape, type, *known
        if key not in self._made:
            output = self._made[key] = Tensor(self._name(), shape, type)
            name = self.label or str(fields.get("step", kind.__name__))
            self.producers[output] = kind(name=name, inputs=tuple(inputs), output=output, **fields)
        return self._made[key]

    def apply(self, step: Step | str, *operands: Value) -> Tensor:
        """One of `Step`, in float32, on operands of any type that broadcast together."""
        inputs = [self.convert(self.constant(it), Type.FLOAT32) for it in operands]
        shape = np.broadcast_shapes(*(tensor.shape for tensor in inputs))
        arrays = [tensor for tensor in inputs if math.prod(tensor.shape) > 1]
        maker = self.producers.get(arrays[0]) if len(arrays) == 1 else None
        if isinstance(maker, Transpose) and maker.output.shape == shape:
            # The transpose moves on towards a product, whose load does it for nothing.
            inner = (maker.inputs[0] if it is arrays[0] else it for it in inputs)
            return self.transpose(self.apply(step, *inner), maker.axes)
        return self.add_node(FloatStep, inputs, shape, Type.FLOAT32, step=Step(step))

    def convert(self, x: Tensor, type: Type) -> Tensor:
        """To an integer type it rounds to even, and saturates."""
        if x.type is type:
            return x
        if Type.FLOAT32 not in (x.type, type):
            return self.add_node(Elementwise, [x], x.shape, type)
        if x.type not in LANE_TYPES or type not in LANE_TYPES:
            return self.convert(self.convert(x, Type.INT32), type)
        return self.add_node(FloatStep, [x], x.shape, type, step=Step.CONVERT)

    def reduce(
        self, how: str, x: Tensor, axes: int | Sequence[int] = -1, *, keepdims: bool = True
    ) -> Tensor:
        """The "sum", "max", "min", "abs_max" or "arg_max" over some axes, as float32."""
        gone = sorted(normalize_axis_tuple(axes, len(x.shape)))
        kept = [axis for axis in range(len(x.shape)) if axis not in gone]
        rest = tuple(x.shape[axis] for axis in kept)
        x_rows = self.reshape(self.transpose(x, (*kept, *gone)), (*rest, -1))
        rows, reduction = self.convert(x_rows, Type.FLOAT32), Reduction[how.upper()]
        result = self.add_node(Reduce, [rows], (*rest, 1), Type.FLOAT32, reduction=reduction)
        ones = [1 if axis in gone else size for axis, size in enumerate(x.shape)]
        return self.reshape(result, ones if keepdims else rest)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """As np.reshape, so one size may be -1."""
        shape = np.broadcast_to(np.int8(0), x.shape).reshape(shape).shape
        if isinstance(maker := self.producers.get(x), Reshape) and x not in self.quantized:
            x = maker.inputs[0]
        if shape == x.shape:
            return x
        if x.values is not None:
            return self.constant(x.values.reshape(shape), x.type)
        return self.add_node(Reshape, [x], shape, x.type)

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        """As np.transpose."""
        order = normalize_axis_tuple(axes, len(x.shape))
        if len(order) != len(x.shape):
            raise ValueError(f"{tuple(axes)} are not the axes of a tensor of shape {x.shape}")
        if isinstance(maker := self.producers.get(x), Transpose):
            x, order = maker.inputs[0], tuple(maker.axes[axis] for axis in order)
        if list(order) == sorted(order):
            return x
        if x.values is not None:
            return self.constant(x.values.transpose(order), x.type)
        return self.add_node(Transpose, [x], tuple(x.shape[i] for i in order), x.type, axes=order)

    def swap_last_axes(self, x: Tensor) -> Tensor:
        """The transpose of each matrix."""
        return self.transpose(x, (*range(len(x.shape) - 2), -1, -2))

    def slice(self, x: Tensor, slices: Sequence[slice]) -> Tensor:
        """As x[slices], with one for each of the first axes."""
        slices = (*slices, *[slice(None)] * (len(x.shape) - len(slices)))
        ranges = tuple(it.indices(size) for it, size in zip(slices, x.shape, strict=True))
        if ranges == tuple((0, size, 1) for size in x.shape):
            return x
        if x.values is not None:
            return self.constant(x.values[slices], x.type)
        return self.add_node(
            Slice, [x], tuple(len(range(*it)) for it in ranges), x.type, ranges=ranges
        )

    def broadcast_to(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """As np.broadcast_to."""
        shape = np.broadcast_to(np.broadcast_to(np.int8(0), x.shape), shape).shape
        if math.prod(shape) == math.prod(x.shape):
            return self.reshape(x, shape)
        return self.add_node(Broadcast, [x], shape, x.type)

    def concatenate(self, parts: Sequence[Value], axis: int) -> Tensor:
        """As np.concatenate, on parts of one type."""
        inputs = [self.constant(part) for part in parts]
        shape = list(inputs[0].shape)
        axis = normalize_axis_index(axis, len(shape))
        if (
            len({(it.type, len(it.shape), it.shape[:axis], it.shape[axis + 1 :]) for it in inputs})
            > 1
        ):
            described = ", ".join(f"{it.type} of shape {it.shape}" for it in inputs)
            raise ValueError(f"{described} cannot be joined along axis {axis}")
        shape[axis] = sum(tensor.shape[axis] for tensor in inputs)
        if len(inputs) == 1:
            return inputs[0]
        return self.add_node(Concat, inputs, tuple(shape), inputs[0].type, axis=axis)

    def update(self, state: Tensor, value: Tensor, moving_axis: int | None = None) -> Tensor:
        """The state with `value` at its start, or at each run's `position` along one axis."""
        fields = {"start": (0,) * len(state.shape), "moving_axis": moving_axis}
        return self.add_node(Update, [state, value], state.shape, state.type, **fields)

    def finish(self, outputs: Mapping[str, Tensor]) -> Graph:
        """The graph with these outputs, less the nodes that neither they nor a state need."""
        named = {replace(x, name=name, values=None): x for name, x in outputs.items()}
        names = (Reshape(name=y.name, inputs=(x,), output=y) for y, x in named.items() if y != x)
        nodes = (*self.producers.values(), *names)
        return Graph(
            tuple(self._inputs), tuple(named), nodes, tuple(self._states)
        ).without_dead_nodes()

    def nodes(self, results: Mapping[Tensor, Tensor]) -> tuple[Node, ...]:
        """Part of a larger graph: the nodes that make each key, whose elements are its value's."""
        needed, kept = set(results.values()), list[Node]()
        for node in reversed(self.producers.values()):
            if node.output in needed:
                needed.update(node.inputs)
                kept.insert(0, node)
        for named, x in results.items():
            read = any(x in node.inputs for node in kept) or [*results.values()].count(x) > 1
            if x in self.producers and x.shape == named.shape and not read:
                kept[kept.index(self.producers[x])] = replace(self.producers[x], output=named)
            else:
                kept.append(Reshape(name=self.label, inputs=(x,), output=named))
        return tuple(kept)

    def _name(self) -> str:
        return f"{self._prefix}{len(self._made)}"
