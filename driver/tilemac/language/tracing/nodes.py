"""The kinds of node: what each part of a block needs, and how it is made."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import TABLE_BYTES

from ...compiler import origins
from ...compiler.tile.ir import View
from ...compiler.vector.bounds import Bounds
from ...compiler.vector.emitter import Emitter, Size, Value, bounds_of
from ...compiler.vector.recipes import Recipes
from ...errors import CompileError
from ..arrays import Array
from ..dtypes import BOUNDS, TYPES
from .graph import NO_CUTS, Cuts, Node, Part, pieces

#: The taps across a window.
MOST_TAPS = 255


class Full(Node):
    def __init__(self, size: Size, value: float) -> None:
        super().__init__(size)
        self._value = value

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Any:
        return self._value


class Placement:
    """Where a block lies on an array, which is seen as dense rows along its last axis."""

    def __init__(self, array: Array, start: tuple[int, ...], size: Size) -> None:
        self.array = array
        *outer, height, width = (1, *array.shape)
        *index, self._top, self._left = (0, *start)
        matrix = 0
        for at, length in zip(index, outer, strict=True):
            matrix = matrix * length + at
        self._first_row = matrix * height
        #: The part of the block that is inside, if there is one.
        self.inside: Part | None = Part(
            (max(0, -self._top), min(size[0], height - self._top)),
            (max(0, -self._left), min(size[1], width - self._left)),
        )
        outside = any(not 0 <= at < length for at, length in zip(index, outer, strict=True))
        if outside or min(self.inside.size) < 1:
            self.inside = None

    def view(self, part: Part) -> View:
        """A part that is inside."""
        type = TYPES[self.array.dtype]
        pitch = self.array.shape[-1] * type.nbytes
        row, column = self._first_row + self._top + part.rows[0], self._left + part.columns[0]
        return View(self.array.slot, row * pitch + column * type.nbytes, *part.size, pitch, type)


class Load(Node):
    def __init__(self, place: Placement, size: Size, other: float) -> None:
        edges = zip(place.inside or ((), ()), size, strict=True)
        super().__init__(size, *(frozenset(span) - {0, length} for span, length in edges))
        self.place, self._other = place, other

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Any:
        inside = self.place.inside
        if inside and all(
            low <= at < high for (at, _), (low, high) in zip(part, inside, strict=True)
        ):
            return self.read(emitter, part)
        return self._other

    def read(self, emitter: Emitter, part: Part) -> Any:
        """A part that is inside the array."""
        return emitter.load(self.place.view(part), BOUNDS[self.place.array.dtype])


class Store(Node):
    def __init__(self, place: Placement, x: Node) -> None:
        super().__init__(x.size)
        self.place, self._x = place, x
        if inside := place.inside:
            parts = itertools.product(pieces(inside.rows, x.down), pieces(inside.columns, x.across))
            self.uses = {Part(*spans): 1 for spans in parts}

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        return [(self._x, part)]

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Value:
        emitter.store(self.place.view(part), given[0])
        return 0


class Dot(Node):
    def __init__(self, a: Node, b: Node, zeros: tuple[int, int]) -> None:
        super().__init__((a.rows, b.columns), a.down, b.across)
        self._a, self._b, self._zeros = a, b, zeros
        self._depths = pieces((0, a.columns), a.across | b.down)

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        return [
            need
            for depth in self._depths
            for need in ((self._a, Part(part.rows, depth)), (self._b, Part(depth, part.columns)))
        ]

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Value:
        (m, n), recipes = part.size, Recipes(emitter, part.size)
        total: Value = 0
        for (start, stop), a, b in zip(self._depths, given[::2], given[1::2], strict=True):
            total = recipes.add(total, emitter.dot(a, b, (m, stop - start, n), self._zeros))
        return total


class Elementwise(Node):
    """The recipe of this name. An operand with one row or one column is repeated."""

    def __init__(
        self, name: str, bounds: Bounds, operands: Sequence[Node | int], options: Sequence[Any]
    ) -> None:
        self._nodes = nodes = [x for x in operands if isinstance(x, Node)]
        size = max([x.rows for x in nodes]), max([x.columns for x in nodes])
        super().__init__(size, _union(x.down for x in nodes), _union(x.across for x in nodes))
        self._name, self._bounds, self._operands, self._options = name, bounds, operands, options

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        return [
            (
                x,
                Part(
                    part.rows if x.rows > 1 else (0, 1), part.columns if x.columns > 1 else (0, 1)
                ),
            )
            for x in self._nodes
        ]

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Value:
        size = part.size
        recipes = Recipes(emitter, size)
        wide = (
            recipes.spread(value) if x.columns < size[1] else value
            for x, value in zip(self._nodes, given, strict=True)
        )
        values = [x if isinstance(x, int) else next(wide) for x in self._operands]
        return _within(recipes, getattr(recipes, self._name)(*values, *self._options), self._bounds)


def _within(recipes: Recipes, x: Value, bounds: Bounds) -> Value:
    """A recipe of several steps may lose track of bounds that the checks have relied on."""
    return x if bounds_of(x).within(bounds) else recipes.clamp(x, *bounds)


def _union(cuts: Iterable[Cuts]) -> Cuts:
    return NO_CUTS.union(*cuts)


class Lookup(Node):
    def __init__(self, table: Node, index: Node) -> None:
        if table.across:
            raise CompileError(
                f"a table's {TABLE_BYTES} entries must all be inside its array; pad the array"
            )
        super().__init__(index.size, index.down, index.across)
        self._table, self._index = table, index

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        return [(self._table, Part((0, 1), (0, TABLE_BYTES))), (self._index, part)]

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Value:
        table, index = given
        return table if isinstance(table, int) else Recipes(emitter, part.size).lookup(table, index)


class Unit(Node):
    def __init__(self, unit: UnitSpec, x: Node, bounds: Bounds) -> None:
        super().__init__(x.size if unit.elementwise else (x.rows, unit.outputs), x.down, x.across)
        self._unit, self._x, self._bounds = unit, x, bounds

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        unit = self._unit
        if unit.elementwise:
            return [(self._x, part)]
        if self._x.across or part.columns != (0, unit.outputs):
            raise origins.located(
                f"{unit.name} takes whole rows of {unit.inputs} and gives whole rows of "
                f"{unit.outputs}, so neither may be sliced or cross the edge of an array",
                self.origin,
            )
        return [(self._x, Part(part.rows, (0, unit.inputs)))]

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Value:
        size = self.needs(part)[0][1].size
        return Recipes(emitter, size).unit(self._unit, given[0], self._bounds)


class Reduce(Node):
    """All the rows as one."""

    def __init__(self, name: str, x: Node, bounds: Bounds) -> None:
        super().__init__((1, x.columns), across=x.across)
        self._name, self._x, self._bounds = name, x, bounds
        self._spans = pieces((0, x.rows), x.down.union(range(0, x.rows, MOST_TAPS)))

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        return [(self._x, Part(span, part.columns)) for span in self._spans]

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Value:
        recipes = Recipes(emitter, part.size)
        join = {"sum": recipes.add, "max": recipes.maximum, "min": recipes.minimum}[self._name]
        total, *rest = (
            Recipes(emitter, (stop - start, part.size[1])).reduce(self._name, x)
            for (start, stop), x in zip(self._spans, given, strict=True)
        )
        for value in rest:
            total = join(total, value)
        return _within(recipes, total, self._bounds)


class Slice(Node):
    def __init__(self, x: Node, rows: range, columns: range) -> None:
        cuts = (
            frozenset(cut - span.start for cut in cuts if cut in span[1:])
            for cuts, span in ((x.down, rows), (x.across, columns))
        )
        super().__init__((len(rows), len(columns)), *cuts)
        self._x, self._corner = x, (rows.start, columns.start)

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        spans = (
            (start + by, stop + by) for (start, stop), by in zip(part, self._corner, strict=True)
        )
        return [(self._x, Part(*spans))]

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Value:
        return given[0]


class Transpose(Node):
    def __init__(self, x: Node) -> None:
        super().__init__((x.columns, x.rows), x.across, x.down)
        self.of = x

    def needs(self, part: Part) -> list[tuple[Node, Part]]:
        return [(self.of, Part(part.columns, part.rows))]

    def make(self, emitter: Emitter, part: Part, given: list[Value]) -> Value:
        return emitter.transpose(given[0], (part.size[1], part.size[0]))
