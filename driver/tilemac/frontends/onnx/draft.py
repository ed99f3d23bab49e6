"""A plan as it is being written: its steps so far, and where each value is."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...compiler.compose import GraphBuilder
from ...compiler.graph import nodes
from ...compiler.graph.nodes import DTYPES, TYPES, Node, Tensor
from ...compiler.tile.ir import Type
from ..plan import DeviceStep, HostStep, Step
from . import host
from .folding import folded_bytes
from .inference import UNKNOWN, Kind, infer
from .layers import Layer
from .layouts import Layout, Shape, inverse, permuted
from .model import Model
from .ops import Op

T = TypeVar("T")


class Held(NamedTuple):
    """A value that a device step made."""

    tensor: Tensor
    layout: Layout


class Draft:
    """Values have the names that the model gives them. Others are named after their use."""

    def __init__(self, model: Model, inputs: Mapping[str, Kind], memo: dict[Any, Any]) -> None:
        """`memo` keeps what follows from the model's constants, so that all its plans share it."""
        self.model, self._memo = model, memo
        self.steps: list[Step] = []
        #: The layers that the device runs, or whose products it does.
        self.device_layers: list[Layer] = []
        #: The nodes that the float lanes run, and the node that makes each value.
        self.float_ops: list[Op] = []
        self.makers: dict[str, Op] = {}
        self.builder = GraphBuilder(prefix=model.unused_prefix)
        self._built = 0
        self.constants = dict(model.constants)
        self.kinds = {name: Kind(x.dtype, x.shape) for name, x in self.constants.items()}
        self.kinds |= inputs
        self.held: dict[str, Held] = {}
        #: The values that are best given to the device with their channels last.
        self.images: set[str] = set()
        #: The name, the operator and the reason of each node that nothing can run, by its outputs.
        self.refused: dict[tuple[str, ...], tuple[str, str, str]] = {}
        self._allowance = model.allowance
        self._lasting = set(model.constants)
        #: The values that a host step can read, and nodes that wait until one is asked for.
        self._readable = {"", *self.constants, *inputs}
        self._deferred: dict[str, Op] = {}
        self._tensors: dict[tuple[str, Layout, Shape], Tensor] = {}
        self._nodes: list[Node] = []
        self._widened: list[str] = []

    def kind(self, name: str) -> Kind:
        """What is known of a value."""
        return self.kinds.get(name, UNKNOWN)

    def learn(self, op: Op) -> None:
        """Work out what can be known of a node's outputs. Every node goes through here first."""
        # A shape or a scale may itself have been quantised.
        for name in op.inputs[1:] if op.type in ("Clip", "Pad") else ():
            self.constant(name)
        self.kinds |= infer(op, self.kinds, self.constants, op.own(self.model.opsets))
        self.makers |= dict.fromkeys(op.outputs, op)

    def constant(self, name: str) -> np.ndarray | None:
        """A value, if it is known now. A quantised constant is dequantised."""
        if (op := self._deferred.get(name)) and all(n in self.constants for n in op.reads):
            self.readable(name)
        return self.constants.get(name)

    def defer(self, op: Op) -> None:
        """Run a node on the host only if a host step turns out to need it."""
        self._deferred |= dict.fromkeys(filter(None, op.outputs), op)

    def undefer(self, name: str) -> None:
        """Let the host read a value from the device, which has it too."""
        self._deferred.pop(name, None)

    def remembered(self, key: Hashable, reads: Iterable[str], make: Callable[[], T]) -> T:
        """What follows from these constants. All plans share it, if they share those."""
        if not self._lasting.issuperset(reads):
            return make()
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    def readable(self, name: str) -> str:
        """Add the steps, if any, that give the host this value as the model defines it."""
        if op := self._deferred.get(name):
            for output in op.outputs:
                self.undefer(output)
            self.on_host(op)
        elif name not in self._readable:
            tensor, layout = self.held[name]
            self._readable.add(tensor.name)
            if tensor.name != name:
                options = {"split": layout.stored, "join": self.kind(name).shape}
                self.glue("Transpose", [tensor.name], name, perm=inverse(layout.axes), **options)
        return name

    def hold_input(self, name: str) -> None:
        """Treat an 8-bit or a float32 input as the device's own, so that it is rearranged there."""
        dtype, shape = self.kind(name)
        assert dtype is not None and shape is not None
        self.held[name] = Held(
            Tensor(name, shape, TYPES.get(dtype, Type.FLOAT32)), Layout.plain(shape)
        )

    def restore_on_device(self, name: str) -> None:
        """Have the device, and not the host, give a value the order that the model defines."""
        shape = self.kind(name).shape
        if name in self._readable or name not in self.held or shape is None:
            return
        if (tensor := self.tensor(name, Layout.plain(shape))).name != name:
            self.node(nodes.Reshape, [tensor], Tensor(name, shape, tensor.type))
            self._add_device_step(name, "Transpose")
        self._readable.add(name)

    def on_host(self, op: Op) -> None:
        """Add a node as a host step, or its result if that is known now."""
        shape = self.kind(op.input(0)).shape
        if op.type in ("Shape", "Size") and shape is not None:
            sizes = shape[op.get("start") : op.get("end")]
            value = sizes if op.type == "Shape" else math.prod(shape)
            self.set_constant(op.outputs[0], np.array(value, np.int64))
            return
        for name in op.reads:
            self.readable(name)
        if reason := self._lacks_kernel(op):
            self.refused[op.outputs] = (op.name, op.type, reason)
        nbytes = math.inf if reason else folded_bytes(op, self.kinds, self.constants)
        self.add(host.step_of(op, self.model.opsets), nbytes)

    def _lacks_kernel(self, op: Op) -> str | None:
        """Why the host cannot run a node. Where a dtype is not known yet, the first run tells."""
        dtypes = [dtype for name in op.reads if (dtype := self.kind(name).dtype) is not None]
        if len(dtypes) < len(op.reads):
            return None
        # Nodes that differ only in their names have the same answer.
        given = [op.reads.index(name) if name else None for name in op.inputs]
        options = [attribute.SerializeToString() for attribute in op.proto.attribute]
        key = (op.type, op.opset, *given, *map(bool, op.outputs), *options, *dtypes)
        if key not in self._memo:
            self._memo[key] = host.missing_kernel(host.step_of(op, self.model.opsets), dtypes)
        return self._memo[key]

    def glue(self, op: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        """Add one of the operators of `glue`, or its result if that is known now."""
        step = HostStep(
            name=output,
            op=op,
            framework="onnx",
            inputs=tuple(inputs),
            outputs=(output,),
            attributes=attributes,
        )
        # Only the padding of ToImage can make much more than glue is given.
        nbytes = sum(self.kind(name).nbytes or 0 for name in inputs)
        self.add(step, math.inf if op == "ToImage" else nbytes)
        return output

    def add(self, step: Step, nbytes: float = math.inf) -> None:
        """Add a step on the host's values. One that makes `nbytes` from constants may run now."""
        read = [self.readable(name) for name in step.inputs if name]
        self._readable.update(step.outputs)
        is_constant = all(name in self.constants for name in read)
        if not (isinstance(step, HostStep) and is_constant and nbytes <= self._allowance):
            return self.steps.append(step)
        self._allowance -= nbytes
        results = self._memo.get(step.outputs) or host.runner([step], step.outputs)(self.constants)
        for name, value in results.items():
            self.set_constant(name, value)
        if self._lasting.issuperset(read):
            self._lasting.update(step.outputs)
            self._memo[step.outputs] = results

    def set_constant(self, name: str, value: np.ndarray) -> str:
        """Give a name to a value that is known now."""
        self.constants[name], self.kinds[name] = value, Kind(value.dtype, value.shape)
        self._readable.add(name)
        return name

    def float_tensor(self, name: str, shape: Shape) -> Tensor:
        """A value of floats or bools, as float32 for the lanes."""
        if name in self.held:
            return self.held[name].tensor
        if self.kind(name).dtype != np.float32:
            wide = self.model.fresh(f"{name}:float32")
            if wide not in self._readable:
                self.glue("Cast", [name], wide, dtype="float32")
            name = wide
        return Tensor(self.readable(name), shape, Type.FLOAT32)

    def tensor(self, name: str, layout: Layout, shape: Shape | None = None) -> Tensor:
        """A value for a device node, in this layout, and under its stored shape or another."""
        shape = layout.stored if shape is None else shape
        if (name, layout, shape) not in self._tensors:
            self._tensors[name, layout, shape] = self._reshaped(self._ordered(name, layout), shape)
        return self._tensors[name, layout, shape]

    def _ordered(self, name: str, layout: Layout) -> Tensor:
        dtype, shape = self.kind(name)
        assert dtype is not None and shape is not None
        type = TYPES[dtype]
        if name in self.constants:
            return Tensor(self._name(name), layout.stored, type, layout.store(self.constants[name]))
        if name not in self.held:
            if layout.is_plain:
                return Tensor(self.readable(name), shape, type)
            options = {"split": layout.parts, "perm": layout.axes}
            moved = self.glue("Transpose", [name], self._name(name), **options)
            return Tensor(moved, layout.stored, type)
        tensor, present = self.held[name]
        if present.matches(layout):
            return tensor
        if (axes := present.axes_for(layout.parts)) is None:
            tensor = self._transposed(tensor, present.stored, inverse(present.axes))
            if layout.is_plain:
                return tensor
            axes = Layout.plain(layout.parts).axes
        moves = permuted(inverse(axes), layout.axes)
        return self._transposed(tensor, permuted(layout.parts, axes), moves)

    def _transposed(self, tensor: Tensor, shape: Shape, axes: Shape) -> Tensor:
        source = self._reshaped(tensor, shape)
        return self.node(nodes.Transpose, [source], permuted(shape, axes), axes=axes)

    def _reshaped(self, tensor: Tensor, shape: Shape) -> Tensor:
        if tensor.shape == shape:
            return tensor
        if tensor.values is not None:
            return Tensor(tensor.name, shape, tensor.type, tensor.values.reshape(shape))
        return self.node(nodes.Reshape, [tensor], shape)

    def node(
        self, kind: type[Node], inputs: Sequence[Tensor], output: Tensor | Shape, **fields: Any
    ) -> Tensor:
        """Add a node to the device step under way. A shape stands for a new tensor."""
        if not isinstance(output, Tensor):
            output = Tensor(self._name(inputs[0].name), output, inputs[0].type)
        self._nodes.append(kind(name=output.name, inputs=tuple(inputs), output=output, **fields))
        return output

    def scratch(self, name: str, like: Tensor, dtype: np.dtype) -> Tensor:
        """A new tensor of another's shape."""
        return Tensor(self._name(name), like.shape, TYPES[dtype])

    def own_builder(self, layer: Layer) -> GraphBuilder:
        """For the nodes of a quantised layer that takes several."""
        g = GraphBuilder(prefix=f"{self.model.unused_prefix}{layer.outputs[0]}:")
        g.label = layer.name
        return g

    def take_nodes(self, g: GraphBuilder, results: Mapping[Tensor, Tensor]) -> None:
        """Add `g.nodes(results)` to the device step under way."""
        self._nodes += g.nodes(results)

    def widen(self, name: str) -> None:
        """Give the host, as int64, a value that the step under way makes as int32."""
        self._widened.append(name)
        self._readable.add(name)

    def result(
        self, layer: Layer, layout: Layout, shape: Shape | None = None, place: int = 0
    ) -> Tensor:
        """The tensor for a layer's output. It has the output's name only if it is the same."""
        name, shape = layer.outputs[place], layout.stored if shape is None else shape
        dtype, true_shape = self.kind(name)
        assert dtype is not None
        same = layout.is_plain and shape == true_shape
        tensor = Tensor(name if same else self._name(name), shape, TYPES[dtype])
        self.held[name] = Held(tensor, layout)
        return tensor

    def finish(self, layer: Layer) -> None:
        """Make one step of the nodes that were added for this layer."""
        self._add_device_step(layer.name, layer.op)

    def finish_floats(self, op: Op, results: Sequence[Tensor], *, checked: bool) -> None:
        """Make one step of the builder's new nodes. The plan drops those that nothing needs."""
        self._nodes += itertools.islice(self.builder.producers.values(), self._built, None)
        self._built, casts = len(self.builder.producers), []
        for name, tensor in zip(op.outputs, results, strict=False):
            self.held[name] = Held(tensor, Layout.plain(tensor.shape))
            dtype = self.kind(name).dtype
            own = name if dtype == DTYPES[tensor.type] else self._name(name)
            self.node(nodes.Reshape, [tensor], Tensor(own, tensor.shape, tensor.type))
            self._readable.add(own)
            casts += [(own, name, str(dtype))] * (own != name)
        self._add_device_step(op.name, Layer(op).op)
        for own, name, wanted in casts:
            self.glue("Cast", [own], name, dtype=wanted)
        self.float_ops += [op] * checked

    def _add_device_step(self, name: str, op: str) -> None:
        made, widened = tuple(self._nodes), tuple(self._widened)
        self.steps.append(DeviceStep(name=name, op=op, nodes=made, widened=widened))
        self._nodes, self._widened = [], []

    def _name(self, origin: str) -> str:
        """A name for another form of a value."""
        number = 1
        while (name := self.model.fresh(f"{origin}:{number}")) in self.kinds:
            number += 1
        self.kinds[name] = UNKNOWN
        return name
