"""The step that folds element-wise nodes on one 8-bit tensor and on scalars into one table."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tilemac_spec.vector import TABLE_BYTES

from ..vector.fusion import evaluate
from .nodes import DTYPES, Elementwise, Graph, Node, Reshape, Tensor, Update

#: Copying a table in takes longer than the arithmetic on fewer elements.
_FEWEST_ELEMENTS = 64


@dataclass(eq=False)
class _Function:
    """A tensor as a function of `source`: a value for each byte. A scalar has no source.

    Most never become a table, so the values of a node's result are worked out only when needed.
    """

    source: Tensor | None
    values: Sequence[int] = ()
    node: Elementwise | None = None
    inputs: Sequence["_Function"] = ()

    def steps(self) -> dict[Elementwise, "_Function"]:
        """The nodes that it stands for, each after those that it reads, with their functions."""
        steps: dict[Elementwise, _Function] = {}
        stack = [self]
        while stack:
            top = stack[-1]
            if waiting := [it for it in top.inputs if it.node and it.node not in steps]:
                stack.append(waiting[0])
            elif node := stack.pop().node:
                steps[node] = top
        return steps


def fold_tables(graph: Graph) -> dict[Node, tuple[Node, ...]]:
    """The nodes that are left, in order, each with the graph's own that it stands for."""
    functions = _functions(graph, ())
    needed = {t for node in graph.nodes if node.output not in functions for t in node.inputs}
    needed |= set(graph.outputs)
    functions = _functions(graph, needed) if functions else functions

    left: dict[Node, tuple[Node, ...]] = {}
    needed = set(graph.outputs)
    for node in reversed(graph.nodes):
        nodes: tuple[Node, ...] = (node,)
        function = functions.get(node.output)
        if function and node.output not in needed:
            continue
        if function and function.source and _is_worth_a_table(node, steps := function.steps()):
            for each, step in steps.items():
                step.values = step.values or _apply(each, [it.values for it in step.inputs])
            table = np.array(function.values, DTYPES[node.output.type])
            inputs, nodes = (function.source,), tuple(steps)
            node = Elementwise(name=node.name, inputs=inputs, output=node.output, table=table)
        left[node] = nodes
        needed.update(node.inputs)
    # A node that several tables stand for is reported with the first, unless it is left itself.
    claimed = {nodes[-1] for nodes in left.values()}
    for node, nodes in reversed(list(left.items())):
        left[node] = *(it for it in nodes if it not in claimed), nodes[-1]
        claimed.update(nodes)
    return dict(reversed(left.items()))


def _is_worth_a_table(node: Node, steps: Collection[Node]) -> bool:
    large = math.prod(node.output.shape) >= _FEWEST_ELEMENTS
    return large and node.output.type.nbytes == 1 and len(steps) + len(node.inputs) > 2


def _functions(graph: Graph, needed: Collection[Tensor]) -> dict[Tensor, _Function]:
    """Each result that is such a function. A tensor that is `needed` anyway starts a new one."""
    found: dict[Tensor, _Function] = {}
    # A state's bytes may change before a later node would read them.
    changing = set(graph.states)

    def of(tensor: Tensor) -> _Function | None:
        if (known := found.get(tensor)) and not (known.source and tensor in needed):
            return known
        if tensor.values is not None:
            return _Function(None, [tensor.values.item()]) if tensor.values.size == 1 else None
        if tensor.type.nbytes > 1 or tensor in changing:
            return None
        every_byte = np.arange(TABLE_BYTES, dtype=np.uint8).view(DTYPES[tensor.type])
        return _Function(tensor, every_byte.tolist())

    for node in graph.nodes:
        if isinstance(node, Update | Reshape) and node.inputs[0] in changing:
            changing.add(node.output)
        if isinstance(node, Elementwise):
            inputs = list(filter(None, map(of, node.inputs)))
            sources = {it.source for it in inputs if it.source}
            fits = len(sources) < 2 and all(it.shape == node.output.shape for it in sources)
            if fits and len(inputs) == len(node.inputs):
                found[node.output] = _Function(next(iter(sources), None), (), node, inputs)
    return found


def _apply(node: Elementwise, operands: list[Sequence[int]]) -> list[int]:
    columns = np.broadcast_arrays(*operands)
    results = [evaluate(node.arithmetic, *each) for each in np.transpose(columns).tolist()]
    if node.table is not None:
        return [int(node.table[result % TABLE_BYTES]) for result in results]
    return np.clip(results, *node.output.type.limits).tolist()
