"""Operations on float32, each left as a formula until its result must be a tile."""

from collections.abc import Sequence
from typing import Any

from tilemac_spec.floats import COLUMN, SAME, Reduction

from ..tile import floats, parts
from ..tile.ir import Tile, Type, View
from .bounds import Bounds
from .emitter import Emitter, Size, Value
from .float_fusion import FloatChain, Formula, formula_of, with_step
from .fusion import Chain, Term

#: A part of a block: one number throughout, or what a float map would give.
FloatValue = float | FloatChain


class FloatRecipes:
    """Operations on values of one size. A value may have 1 for either side, and is repeated."""

    def __init__(self, emitter: Emitter, size: Size) -> None:
        self._emitter, self._kernel, self._size = emitter, emitter.kernel, size

    def load(self, view: View) -> FloatChain:
        """A part of an array."""
        return _chain(self._kernel.load(view))

    def store(self, view: View, x: FloatValue) -> None:
        """Write a value to a part of an array."""
        formula = self._foldable(x)
        if _is_plain(formula) and _size(x) == self._size and isinstance(formula.a, Tile):
            self._kernel.store(view, formula.a)
        else:
            self._kernel.store(view, self._map(x, formula, shape=(1, *self._size)))

    def ramp(self, start: int) -> FloatValue:
        """`start` and the numbers after it, along each row."""
        if self._size[1] == 1:
            return float(start)
        return FloatChain(Formula(COLUMN, b=float(start) if start else None), (1, self._size[1]))

    def from_integers(self, x: Value) -> FloatValue:
        """The nearest float32. The lanes read sums and integer tiles as they lie."""
        if isinstance(x, int):
            return float(x)
        return _chain(self._emitter.tile(x, x.first.tile.type if x.is_tile else Type.INT32))

    def to_integers(self, x: FloatValue, bounds: Bounds) -> Chain:
        """Rounded and saturated: to int8 if `bounds` are within that, or else to int32."""
        type = Type.INT8 if bounds.within(Type.INT8.limits) else Type.INT32
        tile = self._map(x, self._foldable(x), type=type, shape=(1, _size(x)[0], self._size[1]))
        return Chain(Term(tile), bounds)

    def step(self, name: str, operands: Sequence[FloatValue]) -> FloatChain:
        """One more step: in the map of the largest operand that has room, or else in a new one."""
        rows, columns = map(max, zip(*map(_size, operands), strict=True))
        chains = [x for x in operands if isinstance(x, FloatChain)]
        for x in sorted(chains, key=lambda x: x.size[0] * x.size[1], reverse=True):
            if _is_plain(formula := self._foldable(x)):
                continue
            place = operands.index(x)
            # The other operands become tiles only once it is sure that this one need not.
            if with_step(formula, name, [SAME if y is x else y for y in operands], place):
                given = [SAME if y is x else self._operand(y) for y in operands]
                if longer := with_step(formula, name, given, place):
                    return FloatChain(longer, (rows, columns))
        return FloatChain(formula_of(name, list(map(self._operand, operands))), (rows, columns))

    def reduce(self, reduction: Reduction, x: FloatValue) -> FloatChain:
        """One value from each row. A value that others need is written in the same pass."""
        shape = 1, _size(x)[0], self._size[1]
        if isinstance(x, FloatChain) and x.shared and x.has_steps and x.size == shape[1:]:
            reduced = parts.empty(self._kernel, shape[1], 1, Type.FLOAT32)
            self._write(x, reduction=reduction, reduced=reduced)
            return _chain(reduced)
        steps = self._foldable(x)._asdict()
        return _chain(floats.float_reduce(self._kernel, reduction, shape=shape, **steps))

    def transpose(self, x: FloatValue) -> FloatValue:
        """Turned over, which costs a single row or column nothing."""
        if (size := _size(x)) == (1, 1):
            return x
        tile = self._operand(x)
        assert isinstance(tile, Tile)
        if 1 in size:
            return _chain(parts.reshape(tile, 1, size[1], size[0]))
        return _chain(self._kernel.map(tile, type=Type.FLOAT32, transpose=True))

    def _foldable(self, x: FloatValue) -> Formula:
        """A formula that the caller may add to, without any step being done twice."""
        if isinstance(x, float):
            return Formula(x)
        if x.shared and x.has_steps:
            self._write(x)
        return x.formula

    def _operand(self, x: FloatValue) -> Tile | float:
        """The value as any of a map's operands can be."""
        if isinstance(x, float):
            return x
        if not _is_plain(x.formula):
            self._write(x)
        return x.formula.a

    def _write(self, x: FloatChain, **reduction: object) -> None:
        x.formula = Formula(self._map(x, x.formula, shape=(1, *x.size), **reduction))

    def _map(self, x: FloatValue, formula: Formula, **options: Any) -> Tile:
        self._emitter.note_origins()
        tile = floats.float_map(self._kernel, **formula._asdict(), **options)
        self._emitter.note_origins(None if isinstance(x, float) else x.origin)
        return tile


def _chain(tile: Tile) -> FloatChain:
    return FloatChain(Formula(tile), (tile.rows, tile.columns))


def _size(x: FloatValue) -> Size:
    return (1, 1) if isinstance(x, float) else x.size


def _is_plain(formula: Formula) -> bool:
    """Whether it is a number or a float32 tile, just as that is."""
    a = formula.a
    is_float = isinstance(a, float) or (isinstance(a, Tile) and a.type is Type.FLOAT32)
    return is_float and formula.last_stage == "a"
