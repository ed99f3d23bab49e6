"""A part of PyTorch's graph that runs as one submission, with its weights on the device."""

import copy
import functools
import operator
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import fx
from torch._subclasses import FakeTensorMode
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.utils._pytree import tree_leaves

from ...compiler.compose import GraphBuilder, Weights
from ...compiler.graph.nodes import Graph
from ...errors import CompileError, OutOfDeviceMemory
from ...runtime.array import DeviceArray
from ...runtime.device import Device, launcher_of
from ...runtime.graph.buffers import SharedWeights
from ...runtime.graph.loaded import LoadedGraph
from ...runtime.opening import resolve_device
from ...runtime.operand import Operand
from .lowering import BY_SHAPE, LOWERINGS, WEIGHT_PLACES
from .operands import array_of, checksum_of

#: The sets of input shapes whose programs stay loaded.
_KEPT_PROGRAMS = 8


@dataclass
class _Program:
    """A subgraph for one set of shapes. Without `loaded`, it could not be compiled."""

    loaded: LoadedGraph | None
    #: The checksum of each input that is built in as a constant, by its place.
    checksums: dict[int, int]
    #: Fake tensors, with the layouts that PyTorch expects of the results.
    results: Sequence[torch.Tensor]


@dataclass
class _Instance:
    """What belongs to one module's weights. Dynamo gives modules of one class the same graph."""

    programs: dict[Hashable, _Program] = field(default_factory=dict)
    #: By place, the checksum of each matrix and its int8 form, which all the programs share.
    weights: dict[Hashable, tuple[int, Weights]] = field(default_factory=dict)
    #: Their one copy on each device.
    copies: dict[Device, SharedWeights] = field(default_factory=dict)
    #: By shapes, the checksums of the last call, and the places at which they had changed.
    history: dict[Hashable, tuple[dict[int, int], set[int]]] = field(default_factory=dict)


class Subgraph(torch.nn.Module):
    """Compiled at its first call with each set of shapes, and again when a weight has changed."""

    def __init__(
        self,
        module: fx.GraphModule,
        constant: Sequence[bool],
        device: Device | str | None,
        by_product: Callable[[fx.GraphModule], Callable[..., Any]],
    ) -> None:
        """`by_product` gives what runs a module that cannot be compiled whole."""
        super().__init__()
        self._constant, self._device = constant, device
        # Only its graph is kept, since a child module would have its products replaced.
        self._graph = module.graph
        self._fallback = functools.cache(lambda: by_product(self._module()))
        self._instances: weakref.WeakKeyDictionary[Any, _Instance] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def forward(self, *inputs: Any) -> Any:
        """The subgraph's results, as new tensors."""
        device = resolve_device(self._device)
        with self._lock:
            program = self._program(device, inputs)
            if program.loaded is None:
                return self._fallback()(*inputs)
        launcher, names = launcher_of(device), [it.name for it in program.loaded.graph.inputs]
        operands = {it: Operand.of(_floats(inputs[int(it)]), "an input", launcher) for it in names}
        outputs = program.loaded.run(operands).values()
        arrays = (np.asarray(DeviceArray(launcher, operand)) for operand in outputs)
        results = tuple(map(_tensor_like, program.results, arrays))
        return results if isinstance(self._graph.output_node().args[0], tuple) else results[0]

    def _module(self) -> fx.GraphModule:
        return fx.GraphModule({}, copy.deepcopy(self._graph))

    def _program(self, device: Device, inputs: Sequence[Any]) -> _Program:
        tensors = {n: x for n, x in enumerate(inputs) if isinstance(x, torch.Tensor)}
        checksums = {n: checksum_of(array_of(x)) for n, x in tensors.items() if self._constant[n]}
        largest = max((tensors[n] for n in checksums), key=_lasting_size, default=None)
        owner = self if largest is None or not _lasting_size(largest) else largest.untyped_storage()
        instance = self._instances.setdefault(owner, _Instance())

        shapes = (
            device,
            *((x.shape, x.stride()) if n in tensors else x for n, x in enumerate(inputs)),
        )
        before, restless = instance.history.pop(shapes, (checksums, set()))
        changed = {n for n in checksums if checksums[n] != before[n]}
        _keep(instance.history, shapes, (checksums, changed))
        # What changes on every call, as a cache does, is sent as an input and not compiled in.
        steady = {n: it for n, it in checksums.items() if n not in changed & restless}
        program = instance.programs.pop(key := (shapes, *steady), None)
        if program is None or program.checksums != steady:
            del program
            program = self._compile(device, inputs, steady, instance)
        _keep(instance.programs, key, program)
        return program

    def _compile(
        self, device: Device, inputs: Sequence[Any], checksums: dict[int, int], instance: _Instance
    ) -> _Program:
        module = self._module()
        results = tree_leaves(FakeTensorProp(module, FakeTensorMode()).propagate(*inputs))
        try:
            graph = _Lowering(module, inputs, checksums, instance).graph_of()
            weights = instance.copies.setdefault(device, SharedWeights())
            return _Program(
                LoadedGraph(launcher_of(device), graph, weights=weights), checksums, results
            )
        except (ValueError, CompileError, OutOfDeviceMemory) as error:
            text = f"tilemac runs part of this model product by product, since {error}"
            warnings.warn(text, stacklevel=1)
            return _Program(None, checksums, results)


class _Lowering:
    """One pass over a module's nodes, whose `meta` has the shapes for these inputs."""

    def __init__(
        self,
        module: fx.GraphModule,
        inputs: Sequence[Any],
        checksums: dict[int, int],
        instance: _Instance,
    ) -> None:
        self._g, self._graph, self._inputs = GraphBuilder(), module.graph, inputs
        self._checksums, self._weights, self._copies = checksums, instance.weights, instance.copies
        self._places = {it: n for n, it in enumerate(module.graph.find_nodes(op="placeholder"))}
        self._values: dict[fx.Node, Any] = {}

    def graph_of(self) -> Graph:
        for node in self._graph.nodes:
            if node.op == "call_function":
                self._values[node] = self._lower(node)
        outputs = map(self._value, tree_leaves(self._graph.output_node().args))
        return self._g.finish({f"result {n}": it for n, it in enumerate(outputs)})

    def _lower(self, node: fx.Node) -> Any:
        g, target = self._g, node.target
        if target is operator.getitem:
            return self._value(node.args[0])[node.args[1]]
        if target in BY_SHAPE:
            x, g.label = self._value(node.args[0]), node.name
            return BY_SHAPE[target](g, x, tuple(node.meta["val"].shape))
        arguments = [
            self._matrix(it) if n == WEIGHT_PLACES.get(target) else fx.map_arg(it, self._value)
            for n, it in enumerate(node.args)
        ]
        g.label = node.name
        return LOWERINGS[target](g, *arguments, **fx.map_arg(node.kwargs, self._value))

    def _value(self, node: fx.Node) -> Any:
        if node not in self._values:
            place = self._places[node]
            value = self._inputs[place]
            if place in self._checksums or (isinstance(value, torch.Tensor) and not value.numel()):
                # A copy, so that the program does not keep the tensor alive.
                value = self._g.constant(_floats(value).copy())
            elif isinstance(value, torch.Tensor):
                value = self._g.input(str(place), value.shape)
            self._values[node] = value
        return self._values[node]

    def _matrix(self, node: Any) -> Any:
        """A product's right operand: `Weights` if it is a constant."""
        if (place := self._places.get(node)) not in self._checksums:
            return self._value(node)
        tensor = self._inputs[place]
        key = place, tensor.shape, tensor.stride()
        if self._weights.get(key, (None,))[0] != self._checksums[place]:
            # A copy only grows, so one that holds the old values is left to the old programs.
            self._copies.clear()
            array = _floats(tensor)
            matrix = array if array.ndim == 2 else array.reshape(len(array), -1).T
            self._weights[key] = self._checksums[place], Weights.from_float(matrix)
        return self._weights[key][1]


def _keep(recent: dict[Hashable, Any], key: Hashable, value: Any) -> None:
    recent[key] = value
    if len(recent) > _KEPT_PROGRAMS:
        del recent[next(iter(recent))]


def _lasting_size(tensor: torch.Tensor) -> int:
    """The elements of a parameter or of a view of one, and 0 for any other tensor."""
    base = tensor if tensor._base is None else tensor._base  # noqa: SLF001
    return tensor.numel() * isinstance(base, torch.nn.Parameter)


def _floats(tensor: torch.Tensor) -> np.ndarray:
    return array_of(tensor).astype(np.float32, copy=False)


def _tensor_like(fake: torch.Tensor, values: np.ndarray) -> torch.Tensor:
    """Later views rely on the layout that PyTorch's own kernels would have given a result."""
    storage = torch.empty(fake.untyped_storage().nbytes() // fake.itemsize, dtype=fake.dtype)
    tensor = storage.as_strided(fake.shape, fake.stride(), fake.storage_offset()).detach()
    np.copyto(array_of(tensor), values, casting="unsafe")
    return tensor
