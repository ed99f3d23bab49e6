"""The step that cuts the reduction of a row that the chip cannot hold into reductions of parts.

Only a sum can tell: each part's is rounded before they are added.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilemac_spec.config import Config
from tilemac_spec.floats import WORD_BYTES, Reduction

from ..compose.builder import GraphBuilder
from ..tile.ir import MemorySpace
from ..tile.layout import capacity
from .float_nodes import Reduce
from .nodes import Graph, Node, Reshape, Tensor


def cut_long_rows(graph: Graph, config: Config) -> Graph:
    """The same graph, in which two copies of any reduced row fit the parameter scratchpad."""
    longest = capacity(MemorySpace.PARAMETER, config) // (2 * WORD_BYTES) - WORD_BYTES
    return replace(graph, nodes=tuple(it for node in graph.nodes for it in _cut(node, longest)))


def _cut(node: Node, longest: int) -> Iterator[Node]:
    if not isinstance(node, Reduce) or node.inputs[0].shape[-1] <= longest:
        yield node
        return
    g = GraphBuilder(prefix=f"{node.output.name}, part ")
    g.label, (x,), width = node.name, node.inputs, 1 << longest.bit_length() - 2
    if node.reduction is Reduction.ARG_MAX:
        tops, places = _of_parts(g, "max", x, width), _of_parts(g, "arg_max", x, width)
        numbers = np.arange(tops.shape[-1])
        chosen = g.apply("equal", g.reduce("arg_max", tops), numbers)
        places = g.apply("add", places, numbers * width)
        result = g.reduce("max", g.apply("multiply", chosen, places))
    else:
        result = g.reduce(node.reduction.name, _of_parts(g, node.reduction.name, x, width))
    for part in g.producers.values():
        yield from _cut(part, longest)
    yield Reshape(name=node.name, inputs=(result,), output=node.output)


def _of_parts(g: GraphBuilder, how: str, x: Tensor, width: int) -> Tensor:
    """The reduction of each `width` elements of a row, and of those that are left."""
    *outer, length = x.shape
    rows, whole = [slice(None)] * len(outer), length - length % width
    even = g.reshape(g.slice(x, [*rows, slice(whole)]), (*outer, -1, width))
    parts = [g.reduce(how, even, keepdims=False)]
    if whole < length:
        parts.append(g.reduce(how, g.slice(x, [*rows, slice(whole, None)])))
    return g.concatenate(parts, -1)
