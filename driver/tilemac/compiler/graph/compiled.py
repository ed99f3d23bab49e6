"""A graph's commands for one Config, in a form that can be kept for later."""

from dataclasses import dataclass
from typing import Self

from tilemac_spec.config import Config

from .nodes import Graph
from .plan import Plan, Segment


@dataclass(frozen=True)
class Compiled:
    """The submissions, and where they expect the graph's inputs and outputs."""

    segments: tuple[Segment, ...]
    #: The size of the arena, and then the offset in it of each input and output.
    layout: tuple[int, ...]

    @classmethod
    def of(cls, graph: Graph, config: Config) -> Self:
        """Compile for a device with room for all of it."""
        plan = Plan.of(graph)
        return cls(tuple(plan.compile(config)), _layout(graph, plan))

    def suits(self, graph: Graph, plan: Plan) -> bool:
        """Another version of the compiler may have placed the tensors elsewhere."""
        return self.layout == _layout(graph, plan)


def _layout(graph: Graph, plan: Plan) -> tuple[int, ...]:
    arena = plan.arena
    placed = (t for t in (*graph.inputs, *graph.outputs) if arena.owner(t).values is None)
    return arena.nbytes, *map(arena.offset, placed)
