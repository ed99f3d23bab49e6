"""The machine that notes a program's operations as a graph."""

from collections.abc import Sequence
from typing import Any

from tilemac_spec.commands import INDEX_BITS
from tilemac_spec.custom import UnitSpec

from ...compiler.vector.bounds import Bounds
from ...compiler.vector.emitter import Size
from ...errors import CompileError
from .. import dtypes
from ..arrays import Array
from ..machine import Machine, Operand, Shape
from . import nodes
from .graph import Node

#: More than a submission could hold. It also ends a loop that never would.
MOST_NODES = 1 << INDEX_BITS


class Recorder(Machine):
    """A block's value is a node. A block with one axis is a row or a column, as it came."""

    def __init__(self, program: Shape, grid: Shape) -> None:
        super().__init__(program, grid)
        self.nodes: list[Node] = []

    def full(self, shape: Shape, value: int) -> Node:
        return self._add(nodes.Full(_size(shape), value))

    def load(self, array: Array, start: Shape, shape: Shape, other: int) -> Node:
        size = _size(shape)
        return self._add(nodes.Load(nodes.Placement(array, start, size), size, other))

    def store(self, array: Array, start: Shape, block: Operand) -> None:
        x = self._node(block)
        self._add(nodes.Store(nodes.Placement(array, start, x.size), x))

    def dot(self, a: Operand, b: Operand, a_zero: int, b_zero: int) -> Node:
        return self._add(nodes.Dot(a.value, b.value, (a_zero, b_zero)))

    def elementwise(
        self,
        name: str,
        shape: Shape,
        bounds: Bounds,
        operands: Sequence[Operand | int],
        options: Sequence[Any],
    ) -> Node:
        # Vectors that are all columns stay so, unless the last operand is a shift for each column.
        upright = len(shape) == 1 and not (name == "scale" and isinstance(operands[-1], Operand))
        upright = upright and all(isinstance(x, int) or x.value.columns == 1 for x in operands)
        values = [
            x if isinstance(x, int) else x.value if upright else self._node(x) for x in operands
        ]
        return self._add(nodes.Elementwise(name, bounds, values, options))

    def lookup(self, table: Operand, index: Operand) -> Node:
        return self._add(nodes.Lookup(self._node(table), index.value))

    def unit(self, unit: UnitSpec, x: Operand, bounds: Bounds) -> Node:
        return self._add(nodes.Unit(unit, x.value if unit.elementwise else self._node(x), bounds))

    def reduce(self, name: str, x: Operand, axis: int, bounds: Bounds) -> Node:
        node = x.value
        if axis == 1 or (len(x.shape) == 1 and node.columns > 1):
            if name == "sum" and dtypes.holding(x.bounds).itemsize == 1:
                return self._add(nodes.Dot(node, self.full((node.columns, 1), 1), (0, 0)))
            node = self._turned(node)
        return self._add(nodes.Reduce(name, node, bounds))

    def index(self, x: Operand, spans: Sequence[range], shape: Shape) -> Node:
        node = x.value
        rows, columns = (range(1), range(1), *spans)[-2:]
        if len(x.shape) == 1 and node.rows > 1:
            rows, columns = columns, rows
        if (len(rows), len(columns)) != node.size:
            node = self._add(nodes.Slice(node, rows, columns))
        return self._turned(node) if len(shape) == 2 and shape != node.size else node

    def transpose(self, x: Operand) -> Node:
        return self._turned(x.value)

    def _node(self, x: Operand) -> Node:
        """A block's node, as a row if the block has one axis."""
        return self._turned(x.value) if len(x.shape) == 1 and x.value.rows > 1 else x.value

    def _turned(self, x: Node) -> Node:
        return x.of if isinstance(x, nodes.Transpose) else self._add(nodes.Transpose(x))

    def _add(self, node: Node) -> Node:
        if len(self.nodes) >= MOST_NODES:
            raise CompileError(
                f"a program can have {MOST_NODES:,} operations, and this one has reached that; "
                "see that its loops end, or use larger blocks"
            )
        self.nodes.append(node)
        return node


def _size(shape: Shape) -> Size:
    return (1, *shape)[-2], shape[-1]
