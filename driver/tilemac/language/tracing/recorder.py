"""The machine that notes a program's operations as a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilemac_spec.commands import INDEX_BITS
from tilemac_spec.custom import UnitSpec

from ...compiler.vector.bounds import FLAG, Bounds, exactly
from ...compiler.vector.emitter import Size
from ...errors import CompileError
from .. import dtypes
from ..arrays import Array
from ..dtypes import float32
from ..floats import COMPARISONS, EXACT
from ..machine import Machine, Operand, Shape
from . import float_nodes, nodes
from .float_recorder import FloatRecorder, is_exact
from .graph import Node

#: More than a submission could hold. It also ends a loop that never would.
MOST_NODES = 1 << INDEX_BITS
#: The operations on integers that the float lanes have too.
_ON_LANES = COMPARISONS | {"add", "subtract", "absolute", "maximum", "minimum", "clamp", "where"}


class Recorder(Machine):
    """A block's value is a node. A block with one axis is a row or a column, as it came."""

    def __init__(self, program: Shape, grid: Shape) -> None:
        super().__init__(program, grid)
        self.nodes: list[Node] = []
        self._floats = FloatRecorder(self._add)

    def full(self, shape: Shape, value: float) -> Node:
        return self._add(nodes.Full(_size(shape), value))

    def load(self, array: Array, start: Shape, shape: Shape, other: float) -> Node:
        size, kind = _size(shape), float_nodes.Load if array.dtype == float32 else nodes.Load
        return self._add(kind(nodes.Placement(array, start, size), size, other))

    def store(self, array: Array, start: Shape, block: Operand) -> None:
        x, kind = self._node(block), float_nodes.Store if array.dtype == float32 else nodes.Store
        self._add(kind(nodes.Placement(array, start, x.size), x))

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
        if node := self._on_lanes(name, shape, bounds, operands):
            return node
        # A shift for each column is a row.
        by_columns = name == "scale" and isinstance(operands[-1], Operand)
        values = self._aligned(operands, upright=len(shape) == 1 and not by_columns)
        return self._add(nodes.Elementwise(name, bounds, values, options))

    def floating(self, name: str, shape: Shape, operands: Sequence[Operand | float]) -> Node:
        node = self._in_floats(name, shape, operands)
        return self._floats.as_integers(node, FLAG) if name in COMPARISONS else node

    def convert(self, x: Operand, dtype: np.dtype) -> Node:
        if dtype == float32:
            return self._floats.from_integers(x.value)
        return self._add(float_nodes.ToIntegers(x.value, dtypes.BOUNDS[dtype], exact=False))

    def arange(self, start: int, stop: int) -> Node:
        ramp = self._add(float_nodes.Ramp(start, (1, stop - start)))
        return self._floats.as_integers(ramp, Bounds(start, stop - 1))

    def lookup(self, table: Operand, index: Operand) -> Node:
        return self._add(nodes.Lookup(self._node(table), index.value))

    def unit(self, unit: UnitSpec, x: Operand, bounds: Bounds) -> Node:
        return self._add(nodes.Unit(unit, x.value if unit.elementwise else self._node(x), bounds))

    def reduce(self, name: str, x: Operand, axis: int, bounds: Bounds) -> Node:
        node = x.value
        along_rows = axis == 1 or (len(x.shape) == 1 and node.columns > 1)
        if x.dtype == float32:
            node = self._floats.reduce(name, node if along_rows else self._turned(node, x))
            return self._floats.as_integers(node, bounds) if name == "argmax" else node
        if along_rows:
            if name == "sum" and dtypes.holding(x.bounds).itemsize == 1:
                return self._add(nodes.Dot(node, self.full((node.columns, 1), 1), (0, 0)))
            node = self._turned(node, x)
        return self._add(nodes.Reduce(name, node, bounds))

    def index(self, x: Operand, spans: Sequence[range], shape: Shape) -> Node:
        node = x.value
        rows, columns = (range(1), range(1), *spans)[-2:]
        if len(x.shape) == 1 and node.rows > 1:
            rows, columns = columns, rows
        if (len(rows), len(columns)) != node.size:
            part = self._add(nodes.Slice(node.of if is_exact(node) else node, rows, columns))
            node = self._floats.as_integers(part, x.bounds) if is_exact(node) else part
        return self._turned(node, x) if len(shape) == 2 and shape != node.size else node

    def transpose(self, x: Operand) -> Node:
        return self._turned(x.value, x)

    def _on_lanes(
        self, name: str, shape: Shape, bounds: Bounds, operands: Sequence[Operand | int]
    ) -> Node | None:
        """Integers that were made as floats stay so where that is exact, as in a causal mask."""
        if not any(isinstance(x, Operand) and is_exact(x.value) for x in operands):
            return None
        ranges = [exactly(x) if isinstance(x, int) else x.bounds for x in operands]
        if not all(each.within(EXACT) for each in (bounds, *ranges)):
            return None
        if name == "scale" and isinstance(operands[2], int) and not operands[2]:
            # Adding zero turns a product of -0 into the integers' only zero.
            node = self._floats.apply("add", self._in_floats("multiply", shape, operands[:2]), 0)
        elif name in _ON_LANES:
            node = self._in_floats(name, shape, operands)
        else:
            return None
        return self._floats.as_integers(node, bounds)

    def _in_floats(self, name: str, shape: Shape, operands: Sequence[Operand | float]) -> Node:
        values = [
            self._floats.from_integers(value)
            if isinstance(x, Operand) and x.dtype != float32
            else value
            for x, value in zip(
                operands, self._aligned(operands, upright=len(shape) == 1), strict=True
            )
        ]
        return self._floats.operation(name, values)

    def _aligned(self, operands: Sequence[Operand | float], *, upright: bool) -> list[Any]:
        """The operands' nodes. Vectors that are all columns may stay `upright`."""
        upright = upright and all(x.value.columns == 1 for x in operands if isinstance(x, Operand))
        return [
            (x.value if upright else self._node(x)) if isinstance(x, Operand) else x
            for x in operands
        ]

    def _node(self, x: Operand) -> Node:
        """A block's node, as a row if the block has one axis."""
        return self._turned(x.value, x) if len(x.shape) == 1 and x.value.rows > 1 else x.value

    def _turned(self, node: Any, like: Operand) -> Node:
        """The transpose of a node that has the dtype and the bounds of a block."""
        if not (exact := is_exact(node)) and like.dtype != float32:
            return (
                node.of if isinstance(node, nodes.Transpose) else self._add(nodes.Transpose(node))
            )
        node = node.of if exact else node
        node = (
            node.of if isinstance(node, nodes.Transpose) else self._add(float_nodes.Transpose(node))
        )
        return self._floats.as_integers(node, like.bounds) if exact else node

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
