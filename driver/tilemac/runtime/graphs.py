"""A compiled graph on a device: its constants stay there, and its activations never leave."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tilemac_build import progress

from ..compiler.graph.compiled import Compiled
from ..compiler.graph.nodes import DTYPES, Conv, Graph, Node, Tensor
from ..compiler.graph.plan import Plan, Segment
from ..errors import OutOfDeviceMemory
from .profiling.profile import Profile
from .residency import Heap, Matrix

if TYPE_CHECKING:
    from .device import Device

#: For the rounding of three allocations.
_SLACK_BYTES = 256

Arrays = dict[str, np.ndarray]


class LoadedGraph:
    """One submission if it fits the device. Otherwise its weights stream through, part by part."""

    def __init__(self, device: "Device", graph: Graph, ready: Compiled | None = None) -> None:
        """`ready` is used in place of compiling, if it suits this graph and fits the device."""
        self._device, self._graph = device, graph
        self._plan = Plan.of(graph)
        self._ready = ready.segments if ready and ready.suits(graph, self._plan) else ()
        try:
            self._compile()
            cramped = len(self._parts) > 1
        except OutOfDeviceMemory:
            cramped = True
        if cramped:
            with device._using() as heap:
                _clear(heap)
            self._compile()
        #: The bytes of its weights and commands, and those that are sent again for every run.
        self.nbytes = sum(part.nbytes for part in self._parts)
        self.streamed_bytes = self.nbytes if len(self._parts) > 1 else 0

    def run(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        """The outputs, by name."""
        return self._run(inputs, lambda arena: self._submit(self._parts, arena))

    def run_by_layer(
        self, inputs: Mapping[str, np.ndarray]
    ) -> tuple[Arrays, list[tuple[tuple[Node, ...], Profile]]]:
        """The outputs, and the nodes and the cost of each layer in a submission of its own."""
        costs = {}

        def each_layer(arena: Matrix) -> None:
            for layer, parts in zip(self._plan.layers, self._parts_by_layer, strict=True):
                with self._device.profile() as costs[layer.nodes]:
                    self._submit(parts, arena)

        return self._run(inputs, each_layer), list(costs.items())

    def _compile(self) -> None:
        with self._device._using() as heap:
            free = heap.context.largest_free
        self._room = free - self._plan.arena.nbytes - _SLACK_BYTES
        if self._room <= 0:
            raise OutOfDeviceMemory(
                f"the activations need {self._plan.arena.nbytes:,} bytes at once, and the device "
                f"has {free:,} for them and the weights; use a smaller input or a device with "
                "more memory"
            )
        segments: Sequence[Segment] = self._ready
        self.precompiled = 0 < sum(segment.nbytes for segment in segments) <= self._room
        if not self.precompiled:
            segments = self._plan.compile(self._device.config, self._room)
        self._parts = list(map(_Part, segments))

    @functools.cached_property
    def _parts_by_layer(self) -> list[list["_Part"]]:
        compile_layers = functools.partial(self._plan.compile, self._device.config, self._room)
        return [list(map(_Part, compile_layers([layer]))) for layer in self._plan.layers]

    def _run(self, inputs: Mapping[str, np.ndarray], work: Callable[[Matrix], None]) -> Arrays:
        arrays = [_checked(tensor, inputs[tensor.name]) for tensor in self._graph.inputs]
        with self._device._using() as heap, self._device._calls.call("graph"):
            try:
                outputs = self._attempt(heap, arrays, work)
            except OutOfDeviceMemory:
                # The free memory may only be in pieces.
                _clear(heap)
                outputs = self._attempt(heap, arrays, work)
        self._device._tally.add(passes=sum(isinstance(node, Conv) for node in self._graph.nodes))
        return outputs

    def _attempt(
        self, heap: Heap, arrays: list[np.ndarray], work: Callable[[Matrix], None]
    ) -> Arrays:
        places = self._plan.arena
        arena = Matrix((1, max(1, places.nbytes)), np.dtype(np.uint8))
        try:
            heap.place([arena])
            assert arena.buffer is not None
            for tensor, array in zip(self._graph.inputs, arrays, strict=True):
                arena.buffer.write(array, places.offset(tensor))
            work(arena)
            outputs = {}
            for tensor in self._graph.outputs:
                outputs[tensor.name] = array = np.empty(tensor.shape, DTYPES[tensor.type])
                if (values := places.owner(tensor).values) is None:
                    arena.buffer.read(array.reshape(-1), places.offset(tensor))
                else:
                    array[...] = values.reshape(tensor.shape)
            return outputs
        finally:
            heap.release(arena)

    def _submit(self, parts: Sequence["_Part"], arena: Matrix) -> None:
        launcher = self._device._launcher
        stays = parts is self._parts and not self.streamed_bytes
        with progress.task("Running layers", total=sum(part.nbytes for part in parts)) as task:
            for part in parts:
                matrices = [arena, part.constants]
                launcher.heap.place(matrices)
                buffers = [matrix.buffer for matrix in matrices]
                launcher.submit(part.program, buffers, keep=matrices).wait()
                if not stays:
                    launcher.heap.release(part.constants)
                    launcher.heap.context.forget_commands()
                task.advance(part.nbytes)


class _Part:
    """A segment whose constants the heap can place, and evict."""

    def __init__(self, segment: Segment) -> None:
        self.program, self.nbytes = segment.program, segment.nbytes
        self.constants = Matrix.of(np.frombuffer(segment.constants or b"\0", np.uint8)[None])


def _clear(heap: Heap) -> None:
    heap.evict_all()
    heap.context.forget_commands()


def _checked(tensor: Tensor, given: np.ndarray) -> np.ndarray:
    array, dtype = np.asarray(given), DTYPES[tensor.type]
    if array.shape != tensor.shape or array.dtype.newbyteorder("<") != dtype:
        raise ValueError(
            f"{tensor.name} must be {dtype} of shape {tensor.shape}, "
            f"not {array.dtype} of shape {array.shape}"
        )
    return np.ascontiguousarray(array, dtype).reshape(-1)
