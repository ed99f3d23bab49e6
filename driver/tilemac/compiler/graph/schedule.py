"""From a graph to submissions for one Config: the steps, in order."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilemac_spec.commands import Command
from tilemac_spec.config import Config
from tilemac_spec.floats import FloatVector
from tilemac_spec.mailbox import MAX_COMMANDS

from ...errors import OutOfDeviceMemory
from ..executable import Executable, Role, Slot
from ..ops import batched, calls, elementwise
from ..ops.cascade import write_layers
from ..ops.conv import ConvLowering
from ..ops.nests.layer import nest_blocks
from ..ops.pool import pool
from ..ops.softmax import softmax
from ..passes.allocate import DoesNotFit
from ..passes.lower import lower
from ..passes.tokens import place_tokens
from ..vector.float_selection import require_float_lanes
from ..vector.reuse import reuse_settings
from .array_adds import with_array_add
from .builder import Builder, Fragment
from .cascades import ChipPlan, plan_chip
from .check import check_graph
from .float_nodes import has_floats
from .fuse import Fusion, fuse
from .long_rows import cut_long_rows
from .memory import CONSTANT_SLOT, MemoryPlan, owners
from .nest import Nest
from .nest_fusion import Insert, Layer, fuse_nests
from .nodes import (
    Broadcast,
    Concat,
    Conv,
    Elementwise,
    Graph,
    KernelCall,
    MatMul,
    Pad,
    Pool,
    Slice,
    Softmax,
    Tensor,
    Transpose,
    UnitCall,
    Update,
)
from .ordering import order
from .prefetch import prefetch_weights
from .repeats import SegmentTooLong, cut_into_segments, join_segments, lower_segments
from .shuffles import find_shuffles
from .views import fold_views
from .weights import WeightPool

#: The first segment and the last are unlike the rest, so fewer have nothing in common.
_FEWEST_SEGMENTS = 4


class Schedule:
    """A graph, checked and fused, with its layers in order and its tensors placed.

    With `in_arena`, the inputs and outputs lie in the arena too, which takes less memory. With a
    `pool`, the weights of float products are added to that, and not to the constants.
    """

    def __init__(
        self,
        graph: Graph,
        config: Config,
        *,
        in_arena: bool = False,
        pool: WeightPool | None = None,
    ) -> None:
        check_graph(graph)
        self._config, self._floats = config, has_floats(graph.nodes)
        if self._floats:
            require_float_lanes(config)
            graph = cut_long_rows(find_shuffles(graph, config).without_dead_nodes(), config)
        layers, aliases = fuse(graph), fold_views(graph.nodes, graph.outputs, config)
        # An output that is an input has only that input's slot.
        outputs = {tensor.name: tensor for tensor in graph.outputs if tensor not in graph.inputs}
        shared = owners(graph.nodes, aliases)
        taken = set(graph.inputs)
        for name, tensor in outputs.items():
            owner = shared.get(tensor, tensor)
            # In the arena two names can share bytes, so a device that cannot copy puts them there.
            in_arena |= owner in taken and not config.lanes
            lasting = owner.values is not None or owner in graph.states
            if lasting or (owner in taken and not in_arena):
                outputs[name] = _add_copy(layers, tensor)
            taken.add(owner)
        self.layers: list[Layer] = [*layers]
        if self._floats:
            self.layers = fuse_nests(layers, outputs.values(), aliases, config)
        for layer in self.layers:
            if pool and isinstance(layer, Nest) and layer.weights:
                pool.offset(layer.weights)
                pool.add_scales(aliases[layer.nodes[0].inputs[3]].base)
        self._chip = ChipPlan([], {}, frozenset())
        if config.lanes and not (self._floats or in_arena):
            layers = [with_array_add(layer, config) for layer in layers]
            self.layers = [*layers]
            self._chip = plan_chip(layers, [*graph.outputs, *outputs.values()], config)
        self.memory = MemoryPlan(
            graph,
            self.layers,
            aliases,
            outputs,
            in_arena=in_arena,
            pool=pool,
            cascades=[it.layers for it in self._chip.cascades if len(it.layers) > 1],
            unstored=self._chip.unstored,
        )

    def compile(
        self, room: float = math.inf, layers: Sequence[Layer] | None = None
    ) -> list[Executable]:
        """As few submissions as can run `layers`, by default all, if each has `room` bytes."""
        config = self._config
        if layers is None and self._floats and (parts := self._compile_repeats(room)):
            return parts
        if layers is None and self._chip.residents and (whole := self._compile_on_chip(room)):
            return [whole]
        builders = [Builder(self.memory, config)]
        for layer in self.layers if layers is None else layers:
            for block in self._blocks(layer, config, room):
                if not builders[-1].add(block, room, MAX_COMMANDS):
                    builders.append(Builder(self.memory, config))
                    if not builders[-1].add(block, room, MAX_COMMANDS):
                        raise OutOfDeviceMemory(
                            f"beside {self.memory.nbytes:,} bytes of activations, the device has "
                            f"{room:,} bytes left, too few for one block of {layer.nodes[0].name}; "
                            "use a smaller input or a device with more memory"
                        )
        return [self._executable(it, self._lower(it)) for it in builders if it.kernel.ops]

    def _compile_on_chip(self, room: float) -> Executable | None:
        """One submission whose layers pass images on the chip, if it fits."""
        layers = [layer for layer in self.layers if isinstance(layer, Fusion)]
        if sum(it.head.weights.size for it in layers if isinstance(it.head, Conv)) > room:
            return None
        builder = Builder(self.memory, self._config)
        through_memory = functools.partial(self._blocks, config=self._config, room=math.inf)
        write_layers(builder, layers, self._chip, self._config, through_memory)
        if builder.most_commands() > MAX_COMMANDS:
            return None
        try:
            whole = self._executable(builder, self._lower(builder))
        except DoesNotFit:
            # The images can leave the free space in pieces too small for a block.
            return None
        return whole if whole.nbytes <= room else None

    def _compile_repeats(self, room: float) -> list[Executable] | None:
        """The submissions, if the layers repeat and all fit the device at once."""
        segments = cut_into_segments(self.layers, self._config)
        weights = sum(
            it.weights.nbytes for it in self.layers if isinstance(it, Nest) and it.weights
        )
        if len(segments) < _FEWEST_SEGMENTS or (weights > room and not self.memory.pool):
            return None
        builder = Builder(self.memory, self._config)

        def lower_segment(layers: list[Layer]) -> bytes:
            builder.start_kernel()
            for layer in layers:
                for block in self._blocks(layer, self._config, room):
                    if not builder.add(block, math.inf, MAX_COMMANDS):
                        raise SegmentTooLong
            return self._lower(builder)

        try:
            lowered = lower_segments(segments, self.memory, builder, lower_segment)
        except SegmentTooLong:
            return None
        empty = self._executable(builder, b"")
        parts = [replace(empty, commands=it, macs=macs) for it, macs in join_segments(lowered)]
        return parts if sum(part.nbytes for part in parts) <= room else None

    def _lower(self, builder: Builder) -> bytes:
        moving = any(slot.role is Role.CURSOR for slot in self.memory.slots)
        ordering = functools.partial(order, self.memory) if self._floats or moving else place_tokens

        def finish(commands: list[Command], config: Config) -> None:
            if not self._floats:
                reuse_settings(commands, config)
                if config.memory_bits and not any(isinstance(it, FloatVector) for it in commands):
                    prefetch_weights(commands, config)
            ordering(commands, config)

        return lower(builder.kernel, self._config, order=finish).commands

    def _executable(self, builder: Builder, commands: bytes) -> Executable:
        slots, constants = self.memory.slots, bytes(builder.constants)
        if constants:
            # Slots get their memory in order, and this one outlives a run's own.
            slots = (Slot("constants", Role.CONSTANTS, CONSTANT_SLOT, (len(constants),)), *slots)
        return Executable(commands, builder.macs, self._config, slots, constants)

    def _blocks(self, layer: Layer, config: Config, room: float) -> Iterator[Fragment]:
        if isinstance(layer, Nest):
            return nest_blocks(layer, config)
        if layer.output in self.memory.aliases:
            return iter(())
        scratch = Builder(self.memory, config)
        match node := layer.head:
            case Conv():
                # Weights that cannot all be there at once should cross the link only once.
                half = room / 2
                weight_room = max(1, int(half)) if node.weights.size > half else None
                return ConvLowering(layer, config, weight_room).blocks()
            case MatMul():
                return batched.matmul(layer, config)
            case KernelCall():
                return calls.kernel_call(node)
            case UnitCall():
                return calls.unit_call(node, scratch, config)
            case Pool():
                return pool(node, config)
            case Softmax():
                return softmax(node, config)
            case Elementwise():
                return elementwise.elementwise(layer, scratch, config)
            case Transpose():
                return elementwise.transpose(node, scratch, config)
            case Slice() | Broadcast():
                return elementwise.copy_view(node, scratch, config)
            case Update() | Insert():
                return elementwise.update(node, scratch, config)
            case Concat():
                return elementwise.concat(node, scratch, config)
            case Pad():
                return elementwise.pad(node, scratch, config)
        return iter(())


def _add_copy(layers: list[Fusion], tensor: Tensor) -> Tensor:
    """Add a layer that copies a tensor as soon as it is made, before any update changes it."""
    made = [layer.output for layer in layers]
    copy = Tensor(f"copy of {tensor.name}", tensor.shape, tensor.type)
    ranges = tuple((0, size, 1) for size in tensor.shape)
    node = Slice(name=copy.name, inputs=(tensor,), output=copy, ranges=ranges)
    layers.insert(made.index(tensor) + 1 if tensor in made else 0, Fusion(node, (), (node,)))
    return copy
