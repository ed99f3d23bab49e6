"""The language's operations on float32, as nodes of the lanes' steps."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tilemac_spec.floats import Reduction

from ...compiler.vector import float_functions
from ...compiler.vector.bounds import Bounds
from . import float_nodes, nodes
from .float_nodes import Reduce, ToIntegers
from .graph import Node

#: The lanes' names, where the language has others. Any other is a step or one of `_FUNCTIONS`.
_STEPS = {"maximum": "max", "minimum": "min", "absolute": "abs", "where": "select"}
_FUNCTIONS = frozenset({"negative", "divide", "exp", "log", "sqrt", "sigmoid", "tanh", "erf"})


def is_exact(x: object) -> bool:
    """Whether it is a node of integers that were made as floats."""
    return isinstance(x, ToIntegers) and x.exact


class FloatRecorder:
    """It gives each node to `add`."""

    def __init__(self, add: Callable[[Node], Node]) -> None:
        self._add = add

    def apply(self, step: str, /, *operands: Any) -> Node:
        """One of the lanes' steps, on nodes and numbers."""
        values: list[Node | float] = [x if isinstance(x, Node) else float(x) for x in operands]
        if not any(isinstance(x, Node) for x in operands):
            values[0] = self._add(nodes.Full((1, 1), float(operands[0])))
        return self._add(float_nodes.Step(step, values))

    def operation(self, name: str, operands: Sequence[Node | float]) -> Node:
        """The language's operation of this name."""
        if name in _FUNCTIONS:
            return getattr(float_functions, name)(self, *operands)
        if name == "clamp":
            return self.apply("min", self.apply("max", *operands[:2]), operands[2])
        return self.apply(_STEPS.get(name, name), *operands)

    def from_integers(self, x: Node) -> Node:
        """Integers as floats."""
        return (
            x.of
            if isinstance(x, ToIntegers) and x.exact
            else self._add(float_nodes.FromIntegers(x))
        )

    def as_integers(self, x: Node, bounds: Bounds) -> Node:
        """Floats that are whole numbers within these bounds."""
        return self._add(ToIntegers(x, bounds, exact=True))

    def reduce(self, name: str, x: Node) -> Node:
        """The "sum", "max", "min" or "argmax" of each row."""
        if name == "argmax":
            return self._argmax(x)
        join = functools.partial(self.apply, "add" if name == "sum" else name)
        return functools.reduce(join, map(self._add, Reduce.of_pieces(Reduction[name.upper()], x)))

    def _argmax(self, x: Node) -> Node:
        first, *rest = Reduce.of_pieces(Reduction.ARG_MAX, x)
        index = self._add(first)
        if not rest:
            return index
        top, *peaks = map(self._add, Reduce.of_pieces(Reduction.MAX, x))
        for place, peak in zip(rest, peaks, strict=True):
            # A later piece wins if it is larger, or has the first NaN.
            keeps = self.apply("less_equal", peak, top), self.apply("not_equal", top, top)
            later = self.apply("add", self._add(place), place.first_column)
            index = self.apply("select", self.apply("max", *keeps), index, later)
            top = self.apply("max", top, peak)
        return index
