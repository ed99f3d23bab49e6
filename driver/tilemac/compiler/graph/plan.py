"""From a graph to submissions for one Config: the steps, in order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.mailbox import MAX_COMMANDS

from ...errors import OutOfDeviceMemory
from ..executable import Executable
from ..ops import elementwise
from ..ops.conv import conv
from ..ops.pool import pool
from ..passes.lower import lower
from .arena import Arena
from .builder import Block, Builder
from .check import check_graph
from .fuse import Layer, fuse
from .nodes import Concat, Conv, Elementwise, Graph, Pad, Pool, Transpose


class Segment(NamedTuple):
    """One submission. Its first slot takes the arena, and its second takes `constants`."""

    program: Executable
    constants: bytes

    @property
    def nbytes(self) -> int:
        """The device memory that it needs beside the arena."""
        return len(self.program.commands) + len(self.constants)


@dataclass(frozen=True, eq=False)
class Plan:
    """A graph's layers and the places of its tensors, which depend on no Config."""

    layers: list[Layer]
    arena: Arena

    @classmethod
    def of(cls, graph: Graph) -> "Plan":
        """Check a graph, fuse it, and place its tensors."""
        check_graph(graph)
        layers = fuse(graph)
        return cls(layers, Arena(graph, layers))

    def compile(
        self, config: Config, room: float = math.inf, layers: Sequence[Layer] | None = None
    ) -> list[Segment]:
        """As few submissions as can run `layers`, by default all, if each has `room` bytes."""
        builders = [Builder(self.arena, config)]
        for layer in self.layers if layers is None else layers:
            for block in self._blocks(layer, config, room):
                if not builders[-1].add(block, room, MAX_COMMANDS):
                    builders.append(Builder(self.arena, config))
                    if not builders[-1].add(block, room, MAX_COMMANDS):
                        raise OutOfDeviceMemory(
                            f"beside {self.arena.nbytes:,} bytes of activations, the device has "
                            f"{room:,} bytes left, too few for one block of {layer.head.name}; "
                            "use a smaller input or a device with more memory"
                        )
        return [
            Segment(replace(lower(it.kernel, config), macs=it.macs), bytes(it.constants))
            for it in builders
            if it.kernel.ops
        ]

    def _blocks(self, layer: Layer, config: Config, room: float) -> Iterator[Block]:
        scratch = Builder(self.arena, config)
        match node := layer.head:
            case Conv():
                # Weights that cannot all be there at once should cross the link only once.
                half = room / 2
                return conv(layer, config, max(1, int(half)) if node.weights.size > half else None)
            case Pool():
                return pool(node, config)
            case Elementwise():
                return elementwise.elementwise(node, scratch, config)
            case Transpose():
                return elementwise.transpose(node, scratch, config)
            case Concat():
                return elementwise.concat(node, scratch, config)
            case Pad():
                return elementwise.pad(node, scratch, config)
        return iter(())
