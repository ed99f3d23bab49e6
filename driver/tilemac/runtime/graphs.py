"""A compiled graph on a device: its constants stay there, and its activations never leave."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tilemac_build import progress

from ..compiler.executable import Executable, Role, Slot
from ..compiler.graph.memory import ARENA_SLOT, CONSTANT_SLOT
from ..compiler.graph.nodes import DTYPES, Conv, Graph, Node, Tensor
from ..compiler.graph.schedule import Schedule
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

    def __init__(self, device: "Device", graph: Graph, ready: Sequence[Executable] = ()) -> None:
        """`ready` is used in place of compiling, if it fits the device."""
        self._device, self._graph = device, graph
        self._plan = Schedule(graph, device.config)
        self._state = Matrix.of(np.zeros((1, 1 + _state_bytes(self._plan.memory.slots)), np.uint8))
        self._ready = ready
        try:
            self._compile()
            cramped = len(self._parts) > 1
        except OutOfDeviceMemory:
            cramped = True
        if cramped:
            with device._using() as heap:
                _clear(heap)
            self._plan = Schedule(graph, device.config, in_arena=True)
            self._compile()
        #: The bytes of its weights and commands, and those that are sent again for every run.
        self.nbytes = sum(part.nbytes for part in self._parts)
        self.streamed_bytes = self.nbytes if len(self._parts) > 1 else 0

    def run(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        """The outputs, by name."""
        slots = self._ready[0].slots if self.precompiled else self._plan.memory.slots
        return self._run(inputs, slots, lambda arena: self._submit(self._parts, arena))

    def run_by_layer(
        self, inputs: Mapping[str, np.ndarray]
    ) -> tuple[Arrays, list[tuple[tuple[Node, ...], Profile]]]:
        """The outputs, and the nodes and the cost of each layer in a submission of its own."""
        costs = {}

        def each_layer(arena: dict[int, Matrix]) -> None:
            for layer, parts in zip(self._plan.layers, self._parts_by_layer, strict=True):
                with self._device.profile() as costs[layer.nodes]:
                    self._submit(parts, arena)

        return self._run(inputs, self._plan.memory.slots, each_layer), list(costs.items())

    def _compile(self) -> None:
        with self._device._using() as heap:
            free = heap.context.largest_free
        self._room = free - self._plan.memory.nbytes - _SLACK_BYTES
        if self._room <= 0:
            raise OutOfDeviceMemory(
                f"the activations need {self._plan.memory.nbytes:,} bytes at once, and the device "
                f"has {free:,} for them and the weights; use a smaller input or a device with "
                "more memory"
            )
        segments: Sequence[Executable] = self._ready
        self.precompiled = 0 < sum(segment.nbytes for segment in segments) <= self._room
        if not self.precompiled:
            segments = self._plan.compile(self._room)
        self._parts = list(map(_Part, segments))

    @functools.cached_property
    def _parts_by_layer(self) -> list[list["_Part"]]:
        compile_layers = functools.partial(self._plan.compile, self._room)
        return [list(map(_Part, compile_layers([layer]))) for layer in self._plan.layers]

    def _run(
        self,
        inputs: Mapping[str, np.ndarray],
        slots: Sequence[Slot],
        work: Callable[[dict[int, Matrix]], None],
    ) -> Arrays:
        arrays = [_checked(tensor, inputs[tensor.name]) for tensor in self._graph.inputs]
        with self._device._using() as heap, self._device._calls.call("graph"):
            try:
                outputs = self._attempt(heap, arrays, slots, work)
            except OutOfDeviceMemory:
                # The free memory may only be in pieces.
                _clear(heap)
                outputs = self._attempt(heap, arrays, slots, work)
        self._device._tally.add(passes=sum(isinstance(node, Conv) for node in self._graph.nodes))
        return outputs

    def _attempt(
        self,
        heap: Heap,
        arrays: list[np.ndarray],
        slots: Sequence[Slot],
        work: Callable[[dict[int, Matrix]], None],
    ) -> Arrays:
        ports = {slot.name: slot for slot in slots if slot.role in (Role.INPUT, Role.OUTPUT)}
        own = {
            slot.index: Matrix((1, slot.nbytes), np.dtype(np.uint8))
            for slot in slots
            if slot.role is Role.ARENA or (slot in ports.values() and slot.index != ARENA_SLOT)
        }
        bound = own | {slot.index: self._state for slot in slots if slot.role is Role.STATE}
        try:
            heap.place(bound.values())
            buffers = {index: matrix.buffer for index, matrix in own.items() if matrix.buffer}
            for tensor, array in zip(self._graph.inputs, arrays, strict=True):
                buffers[ports[tensor.name].index].write(array, ports[tensor.name].offset)
            work(bound)
            if self._graph.states:
                self._state.host = None
            outputs = {}
            for tensor in self._graph.outputs:
                outputs[tensor.name] = array = np.empty(tensor.shape, DTYPES[tensor.type])
                buffers[ports[tensor.name].index].read(array.reshape(-1), ports[tensor.name].offset)
            return outputs
        finally:
            for matrix in own.values():
                heap.release(matrix)

    def _submit(self, parts: Sequence["_Part"], arena: dict[int, Matrix]) -> None:
        launcher = self._device._launcher
        stays = parts is self._parts and not self.streamed_bytes
        with progress.task("Running layers", total=sum(part.nbytes for part in parts)) as task:
            for part in parts:
                bound = arena | {CONSTANT_SLOT: part.constants}
                launcher.heap.place(matrices := list(bound.values()))
                buffers = [bound[n].buffer if n in bound else None for n in range(max(bound) + 1)]
                launcher.submit(part.program, buffers, keep=matrices).wait()
                if not stays:
                    launcher.heap.release(part.constants)
                    launcher.heap.context.forget_commands()
                task.advance(part.nbytes)


class _Part:
    """A segment whose constants the heap can place, and evict."""

    def __init__(self, segment: Executable) -> None:
        self.program, self.nbytes = segment, segment.nbytes
        self.constants = Matrix.of(np.frombuffer(segment.constants or b"\0", np.uint8)[None])


def _state_bytes(slots: Sequence[Slot]) -> int:
    return max((slot.offset + slot.nbytes for slot in slots if slot.role is Role.STATE), default=0)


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
