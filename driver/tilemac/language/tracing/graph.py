"""One program's operations as a graph, and the parts of each block that its stores need.

No block is ever padded. Each is cut where it crosses the edge of an array, and a cut passes on to
whatever is computed from it. So in each part, every load is either all data or all one number, and
the numbers fold away. What no store needs is not computed at all.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ...compiler import origins
from ...compiler.vector.emitter import Emitter, Size
from ...compiler.vector.float_fusion import FloatChain
from ...compiler.vector.fusion import Chain

Span = tuple[int, int]
Cuts = frozenset[int]
NO_CUTS: Cuts = frozenset()


class Part(NamedTuple):
    """A rectangle of a block that no cut crosses: (start, stop) each way."""

    rows: Span
    columns: Span

    @property
    def size(self) -> Size:
        """Its rows and columns."""
        return self.rows[1] - self.rows[0], self.columns[1] - self.columns[0]


def pieces(span: Span, cuts: Collection[int]) -> list[Span]:
    """A span, divided at the cuts within it."""
    inner = sorted(cut for cut in cuts if span[0] < cut < span[1])
    return list(itertools.pairwise([span[0], *inner, span[1]]))


class Node:
    """A block, always with two axes. `down` and `across` are its cuts."""

    def __init__(self, size: Size, down: Cuts = NO_CUTS, across: Cuts = NO_CUTS) -> None:
        self.rows, self.columns = self.size = size
        self.down, self.across = down, across
        self.origin = origins.of_caller()
        #: The parts that are needed, and how many times each is.
        self.uses: dict[Part, int] = {}
        self.values: dict[Part, Any] = {}

    def needs(self, part: Part) -> list[tuple["Node", Part]]:
        """The parts of other blocks that this part is made from."""
        return []

    def make(self, emitter: Emitter, part: Part, given: list[Any]) -> Any:
        """This part, from the values of those. Each is a `Value` or a `FloatValue`."""
        raise NotImplementedError


def emit(nodes: Sequence[Node], emitter: Emitter) -> None:
    """Write what the stores need, in the order of the source, so that none passes a load."""
    work = []
    for node in reversed(nodes):
        for part in reversed(node.uses):
            work.append((node, part, needs := node.needs(part)))
            for source, wanted in needs:
                source.uses[wanted] = source.uses.get(wanted, 0) + 1
    for node, part, needs in reversed(work):
        emitter.origin = node.origin
        value = node.make(emitter, part, [source.values[wanted] for source, wanted in needs])
        if isinstance(value, Chain) and not value.unit:
            value = value._replace(origin=node.origin)
        elif isinstance(value, FloatChain):
            value.origin = value.origin or node.origin
        node.values[part] = emitter.share(value) if node.uses[part] > 1 else value
        emitter.note_origins()
