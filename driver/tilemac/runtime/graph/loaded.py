"""A graph on a device: its constants and its state stay there, and its activations never leave."""

import bisect
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...compiler.executable import Executable
from ...compiler.graph.float_nodes import ScaledMatMul
from ...compiler.graph.memory import ALIGNMENT
from ...compiler.graph.nodes import DTYPES, Conv, Graph, Node, Product, Slice, Tensor
from ...compiler.graph.schedule import Schedule
from ...errors import OutOfDeviceMemory
from ..launch import Launcher
from ..operand import Operand
from ..profiling.profile import Profile, profiled
from ..residency import Matrix
from .buffers import Buffers, SharedWeights, State, in_arena, padded_pitch
from .host_memory import check_host_memory

#: For the rounding of the arena, the constants and the commands.
_SLACK_BYTES = 256
#: Streamed parts pass through one of these shares of the room, the smallest that holds a block.
_WINDOWS = (1 / 8, 1 / 4, 1 / 2)
#: A model of more rooms than this gains too little from resident parts for their round trips.
_MOST_ROOMS = 4

Operands = Mapping[str, Operand]


class LoadedGraph:
    """One submission if it fits the device. Otherwise some or all of its parts are streamed."""

    def __init__(
        self,
        launcher: Launcher,
        graph: Graph,
        ready: Sequence[Executable] = (),
        state: State | None = None,
        weights: SharedWeights | None = None,
    ) -> None:
        """`ready` is used in place of compiling, if it fits the device.

        Graphs may share a `state` if they have the same states, and any may share `weights`.
        """
        self._launcher, self.graph, self.weights = launcher, graph, weights
        pool = weights.pool if weights else None
        self._schedule = Schedule(graph, launcher.config, pool=pool)
        self.state = state or State(self._schedule.memory.slots)
        self.state.check(self._schedule.memory.slots)
        #: Whether memory is so short that the inputs and outputs lie in the arena.
        self.cramped = False
        self._variants: dict[tuple[int, ...], LoadedGraph] = {}
        with launcher.using():
            if not (self._fits(ready) or (launcher.memory.evict_all() and self._fits(ready))):
                self.cramped = True
                self._schedule = Schedule(graph, launcher.config, in_arena=True, pool=pool)
                if self._measure_room() <= 0:
                    needed = self._schedule.memory.nbytes + (pool.nbytes if pool else 0)
                    what = "activations and resident weights" if pool else "activations"
                    raise OutOfDeviceMemory(
                        f"the {what} need {needed:,} bytes at once, and the device has "
                        f"{launcher.context.largest_free:,} for them and the weights; use a "
                        "smaller input or a device with more memory"
                    )
                if not self._compile(ready):
                    self._keep_what_fits()
        #: The bytes of its weights and commands, and those that are sent again for every run.
        self.nbytes = sum(part.nbytes for part in self.parts)
        self.streamed_bytes = sum(part.nbytes for part in self.parts[self.resident :])

    def run(self, inputs: Operands, position: int = 0) -> dict[str, Operand]:
        """The outputs by name, not waited for. `position` is where moving updates write."""
        self._check(inputs)
        with self._launcher.using("graph", *inputs.values()):
            loaded, inputs = self._suited_to(inputs)
            run = Buffers(self._launcher, loaded.slots, inputs, self.state, self.weights, position)
            run.submit(loaded.parts, loaded.resident)
            return self._finish(run, inputs)

    def run_by_layer(
        self, inputs: Operands, position: int = 0
    ) -> tuple[dict[str, Operand], list[tuple[tuple[Node, ...], Profile]]]:
        """The outputs, and the nodes and the cost of each layer in a submission of its own."""
        self._check(inputs)
        costs = []
        with self._launcher.using():
            slots = self._schedule.memory.slots
            run = Buffers(self._launcher, slots, inputs, self.state, self.weights, position)
            for layer, parts in zip(self._schedule.layers, self._parts_by_layer, strict=True):
                with profiled(self._launcher) as cost:
                    run.submit(parts, resident=0)
                costs.append((tuple(dict.fromkeys(map(self._origin, layer.nodes))), cost))
            return self._finish(run, inputs), costs

    def _origin(self, node: Node) -> Node:
        """The graph's own node, for which the compiler may have made this part or copy."""
        makers, named = self._nodes
        return makers.get(node.output) or named.get(node.name) or makers[node.inputs[0]]

    @functools.cached_property
    def _nodes(self) -> tuple[dict[Tensor, Node], dict[str, Node]]:
        return {it.output: it for it in self.graph.nodes}, {it.name: it for it in self.graph.nodes}

    def _measure_room(self) -> int:
        """What is left for weights and commands."""
        free = self._launcher.context.largest_free + self.state.placed_bytes
        free -= self.weights.missing_bytes if self.weights else 0
        self._room = free - self._schedule.memory.nbytes - _SLACK_BYTES
        return self._room

    def _fits(self, ready: Sequence[Executable]) -> bool:
        """Whether it compiles to stay on the device. Weights that plainly cannot save the try."""
        nbytes = sum(node.weights.size for node in self.graph.nodes if isinstance(node, Conv))
        return nbytes < self._measure_room() and self._compile(ready)

    def _compile(self, ready: Sequence[Executable]) -> bool:
        """Whether the weights and commands all fit at once."""
        named = {slot.name for part in ready for slot in part.slots}
        complete = named.issuperset(tensor.name for tensor in self.graph.outputs)
        self.precompiled = complete and 0 < sum(part.nbytes for part in ready) <= self._room
        if not self.precompiled:
            check_host_memory(self._schedule, self._launcher.config)
        try:
            self.parts = ready if self.precompiled else self._schedule.compile(self._room)
        except OutOfDeviceMemory:
            if self.cramped:
                raise
            return False
        self.slots = self.parts[0].slots if self.parts else self._schedule.memory.slots
        fits = sum(part.nbytes for part in self.parts) <= self._room
        #: How many of the first parts stay on the device.
        self.resident = len(self.parts) * fits
        return fits

    def _keep_what_fits(self) -> None:
        """Cut the graph into smaller parts, so that the first ones stay beside a streamed one."""
        streamed = sum(part.nbytes for part in self.parts)
        for share in _WINDOWS if streamed <= _MOST_ROOMS * self._room else ():
            try:
                parts = self._schedule.compile(window := int(share * self._room))
            except OutOfDeviceMemory:
                continue
            ends = list(itertools.accumulate(part.nbytes + ALIGNMENT for part in parts))
            resident = bisect.bisect(ends, self._room - window)
            if sum(part.nbytes for part in parts[resident:]) < streamed:
                self.parts, self.resident = parts, resident
                self.slots = parts[0].slots
                return

    @functools.cached_property
    def _parts_by_layer(self) -> list[list[Executable]]:
        return [self._schedule.compile(self._room, [layer]) for layer in self._schedule.layers]

    @functools.cached_property
    def _products(self) -> int:
        return sum(isinstance(node, Product | ScaledMatMul) for node in self.graph.nodes)

    def _check(self, inputs: Operands) -> None:
        for tensor in self.graph.inputs:
            given, dtype = inputs[tensor.name], DTYPES[tensor.type]
            if given.shape != tensor.shape or given.dtype != dtype:
                raise ValueError(
                    f"{tensor.name} must be {dtype} of shape {tensor.shape}, "
                    f"not {given.dtype} of shape {given.shape}"
                )

    def _suited_to(self, inputs: Operands) -> tuple["LoadedGraph", Operands]:
        """Commands that take these inputs where they lie, and the inputs by their slots' names."""
        given = [inputs[tensor.name] for tensor in self.graph.inputs]
        pitches = tuple(map(padded_pitch, given))
        # Saved commands may expect every input and output in the arena.
        enclosed = self.precompiled and any(map(in_arena, self.slots))
        resident = any(isinstance(operand.storage, Matrix) for operand in given)
        if self.cramped or not self._launcher.config.lanes:
            return self, inputs
        if not any(pitches) and not (enclosed and resident):
            return self, inputs
        if pitches not in self._variants:
            graph = _with_padded_inputs(self.graph, pitches)
            self._variants[pitches] = LoadedGraph(
                self._launcher, graph, (), self.state, self.weights
            )
        variant = self._variants[pitches]
        if variant.cramped:
            return self, inputs
        slots = zip(variant.graph.inputs, given, strict=True)
        return variant, {**inputs, **{t.name: Operand(t.shape, x.storage) for t, x in slots}}

    def _finish(self, run: Buffers, inputs: Operands) -> dict[str, Operand]:
        self._launcher.count(passes=self._products)
        found = {**inputs, **run.outputs()}
        return {tensor.name: found[tensor.name] for tensor in self.graph.outputs}


def _with_padded_inputs(graph: Graph, pitches: Sequence[int]) -> Graph:
    """The same graph, but it first cuts each input with a pitch out of its padded rows."""
    inputs: list[Tensor] = []
    nodes: list[Node] = []
    for tensor, pitch in zip(graph.inputs, pitches, strict=True):
        shape = (*tensor.shape[:-1], pitch // tensor.type.nbytes)
        inputs.append(Tensor(f"{tensor.name}, padded", shape, tensor.type) if pitch else tensor)
        if pitch:
            ranges = tuple((0, size, 1) for size in tensor.shape)
            nodes.append(
                Slice(name=tensor.name, inputs=(inputs[-1],), output=tensor, ranges=ranges)
            )
    return replace(graph, inputs=tuple(inputs), nodes=(*nodes, *graph.nodes))
