"""The kinds of node whose values are float32, and those that convert to and from them."""

from collections.abc import Sequence
from typing import Any

from tilemac_spec.floats import Reduction

from ...compiler.vector.bounds import WORD, Bounds
from ...compiler.vector.emitter import Emitter, Size, Value
from ...compiler.vector.float_recipes import FloatRecipes, FloatValue
from . import nodes
from .graph import Node, Part, pieces


class Load(nodes.Load):
    def read(self, emitter: Emitter, part: Part) -> FloatValue:
        return FloatRecipes(emitter, part.size).load(self.place.view(part))


class Store(nodes.Store):
    def make(self, emitter: Emitter, part: Part, given: list[Any]) -> Value:
        FloatRecipes(emitter, part.size).store(self.place.view(part), given[0])
        return 0


class Ramp(Node):
    """A row of the numbers from `start` on."""

    def __init__(self, start: int, size: Size) -> None:
        super().__init__(size)
        self._start = start

    def make(self, emitter: Emitter, part: Part, given: list[Any]) -> FloatValue:
        return FloatRecipes(emitter, part.size).ramp(self._start + part.columns[0])


class Step(nodes.Elementwise):
    """One of the lanes' steps. A node that is two of its operands is needed once."""

    def __init__(self, name: str, operands: Sequence[Node | float]) -> None:
        self._inputs = list(dict.fromkeys(x for x in operands if isinstance(x, Node)))
        super().__init__(name, WORD, self._inputs, ())
        self._step, self._values = name, operands

    def make(self, emitter: Emitter, part: Part, given: list[Any]) -> Any:
        values: dict[Any, FloatValue] = dict(zip(self._inputs, given, strict=True))
        operands = [values[x] if isinstance(x, Node) else x for x in self._values]
        return FloatRecipes(emitter, part.size).step(self._step, operands)


class Conversion(Node):
    """Each element of `of`, as another type."""

    def __init__(self, x: Node) -> None:
        super().__init__(x.size, x.down, x.across)
        self.of = x

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        return [(self.of, part)]


class FromIntegers(Conversion):
    def make(self, emitter: Emitter, part: Part, given: list[Any]) -> FloatValue:
        return FloatRecipes(emitter, part.size).from_integers(given[0])


class ToIntegers(Conversion):
    """If it is `exact`, the floats are these integers already, and can stand in for them."""

    def __init__(self, x: Node, bounds: Bounds, *, exact: bool) -> None:
        super().__init__(x)
        self.bounds, self.exact = bounds, exact

    def make(self, emitter: Emitter, part: Part, given: list[Any]) -> Value:
        return FloatRecipes(emitter, part.size).to_integers(given[0], self.bounds)


class Transpose(nodes.Transpose):
    def make(self, emitter: Emitter, part: Part, given: list[Any]) -> Any:
        return FloatRecipes(emitter, part.size).transpose(given[0])


class Reduce(Node):
    """One value from these columns of each row, which no cut may cross."""

    def __init__(self, reduction: Reduction, x: Node, columns: tuple[int, int]) -> None:
        super().__init__((x.rows, 1), down=x.down)
        self._reduction, self._x, self._columns = reduction, x, columns

    @classmethod
    def of_pieces(cls, reduction: Reduction, x: Node) -> list["Reduce"]:
        """One for each run of columns between the cuts."""
        return [cls(reduction, x, span) for span in pieces((0, x.columns), x.across)]

    @property
    def first_column(self) -> int:
        """Where its columns start."""
        return self._columns[0]

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        return [(self._x, Part(part.rows, self._columns))]

    def make(self, emitter: Emitter, part: Part, given: list[Any]) -> FloatValue:
        return FloatRecipes(emitter, self.needs(part)[0][1].size).reduce(self._reduction, given[0])
