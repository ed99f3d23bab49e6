"""The step that finds concatenations of pieces of one tensor's rows, as in a rotary embedding.

A nest can put those in their new order on the chip, where any other Concat goes through memory.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.floats import WORD_BYTES

from ..tile.ir import MemorySpace, Type
from ..tile.layout import capacity
from .float_nodes import FloatStep, Step
from .nodes import Concat, Graph, Node, Reshape, Slice, Tensor, Update

#: A row takes at most one part in so many of the parameter scratchpad.
_ROW_SHARE = 8


class Pieces(NamedTuple):
    """The columns of the old row that make each piece of the new, and whether it is negated."""

    columns: tuple[range, ...]
    negated: tuple[bool, ...]

    @property
    def length(self) -> int:
        """That of both rows."""
        return sum(map(len, self.columns))


@dataclass(frozen=True, eq=False, kw_only=True)
class Shuffle(Node):
    """Each row of a float32 tensor, made anew of its own pieces."""

    pieces: Pieces


def find_shuffles(graph: Graph, config: Config) -> Graph:
    """The same graph, with a Shuffle for each Concat that is one. The slices are left dead."""
    makers = {node.output: node for node in graph.nodes}
    longest = capacity(MemorySpace.PARAMETER, config) // (_ROW_SHARE * WORD_BYTES)
    # A state's bytes may be overwritten between a slice and its Concat.
    changing = set(graph.states)
    nodes = []
    for node in graph.nodes:
        if isinstance(node, Update | Reshape) and node.inputs[0] in changing:
            changing.add(node.output)
        shuffle = isinstance(node, Concat) and _as_shuffle(node, makers)
        fits = shuffle and 1 < shuffle.pieces.length <= longest
        nodes.append(shuffle if shuffle and fits and shuffle.inputs[0] not in changing else node)
    return replace(graph, nodes=tuple(nodes))


def _as_shuffle(node: Concat, makers: dict[Tensor, Node]) -> Shuffle | None:
    shape, sources, columns, negated = node.output.shape, set(), [], []
    if node.output.type is not Type.FLOAT32 or node.axis not in (-1, len(shape) - 1):
        return None
    for part in node.inputs:
        maker = makers.get(part)
        negated.append(_negates(maker))
        maker = makers.get(maker.inputs[0]) if maker and negated[-1] else maker
        if not isinstance(maker, Slice) or maker.inputs[0].shape != shape:
            return None
        *outer, last = (range(*it) for it in maker.ranges)
        if outer != list(map(range, shape[:-1])) or last.step != 1:
            return None
        sources.add(maker.inputs[0])
        columns.append(last)
    if len(sources) > 1:
        return None
    pieces = Pieces(tuple(columns), tuple(negated))
    return Shuffle(name=node.name, inputs=(*sources,), output=node.output, pieces=pieces)


def _negates(node: Node | None) -> bool:
    if not (isinstance(node, FloatStep) and node.step is Step.MULTIPLY):
        return False
    factor = node.inputs[1].values
    return factor is not None and factor.size == 1 and factor.item() == -1
