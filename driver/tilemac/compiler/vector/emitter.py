"""Writes a kernel's operations, leaving each map until its result must be a tile."""

from dataclasses import replace
from typing import Any, TypeVar

from ..tile import parts
from ..tile.builder import Kernel
from ..tile.ir import Dot, Tile, Type, View
from ..tile.windows import POINT, Window
from .bounds import Bounds, exactly, wrapped
from .float_fusion import FloatChain
from .fusion import Chain, Term

#: A part of a block: one number throughout, or what a map would give.
Value = int | Chain
Size = tuple[int, int]
Shared = TypeVar("Shared", bound=Value | float | FloatChain)


def bounds_of(x: Value) -> Bounds:
    """The bounds of a value."""
    return exactly(x) if isinstance(x, int) else x.bounds


def narrowest(bounds: Bounds) -> Type:
    """The type that takes least room for these values."""
    return next(type for type in Type if bounds.within(type.limits))


class Emitter:
    """A kernel, and for each of its operations the user's line that it came from."""

    def __init__(self) -> None:
        self.kernel = Kernel()
        self.origins: list[Any] = []
        #: Where the operation under way was written.
        self.origin: object = None
        self._written: dict[object, Tile] = {}
        #: The sums that have one use and no reader yet, each with the places of its dots.
        self._open: dict[Tile, list[int]] = {}

    def note_origins(self, origin: object = None) -> None:
        """Give an origin to each operation that has none yet."""
        self.origins += [origin or self.origin] * (len(self.kernel.ops) - len(self.origins))

    def load(self, view: View, bounds: Bounds | None = None) -> Chain:
        """A part of an array, whose values may be any of its type unless `bounds` says less."""
        return Chain(Term(self.kernel.load(view)), bounds or Bounds(*view.type.limits))

    def store(self, view: View, x: Value) -> None:
        """Write a value to a part of an array."""
        x = self.whole(x, (view.rows, view.columns))
        sums, bias = x.first.tile, x.first.bias
        only_bias = x.is_term and x.first == Term(sums, bias=bias)
        if only_bias and view.type is Type.INT32 and self.is_sums(x):
            self.kernel.store(view, sums, bias)
        elif x.unit and view.type is Type.UINT8:
            self.kernel.store(view, self._map(x, view.type))
        else:
            self.kernel.store(view, self.tile(x, view.type))

    def dot(self, a: Value, b: Value, size: tuple[int, int, int], zeros: tuple[int, int]) -> Value:
        """The product of an (m, k) value and a (k, n) one, less their zero points."""
        (m, k, n), (a_zero, b_zero) = size, zeros
        term = bounds_of(a).minus(exactly(a_zero)).times(bounds_of(b).minus(exactly(b_zero)))
        if term.low == term.high:
            return wrapped(term.low * k)
        left, right = self.bytes(a, (m, k), a_zero), self.bytes(b, (k, n), b_zero)
        sums = self.kernel.dot(left, right, a_zero=a_zero, b_zero=b_zero)
        self._open[sums] = [sums.number]
        return Chain(Term(sums), term.times(exactly(k)).wrap())

    def accumulate(self, x: Tile, y: Tile) -> Tile | None:
        """The sum of two open sums, at no cost: the later one's dots add to the earlier one."""
        if x not in self._open or y not in self._open or x == y or x[1:] != y[1:]:
            return None
        kept, dropped = sorted((x, y))
        for place in self._open.pop(dropped):
            dot = self.kernel.ops[place]
            assert isinstance(dot, Dot)
            self.kernel.ops[place] = replace(dot, tile=kept, accumulate=True, in_place=True)
            self._open[kept].append(place)
        return kept

    def transpose(self, x: Value, size: Size) -> Value:
        """A value of this size, turned over."""
        if isinstance(x, int) or size == (1, 1):
            return x
        tile = self.in_scratchpad(self.whole(x, size)).first.tile
        return Chain(Term(self.kernel.map(tile, type=tile.type, transpose=True)), x.bounds)

    def is_sums(self, x: Chain) -> bool:
        """Whether its first tile is in the accumulators."""
        return self.kernel.is_sums(x.first.tile)

    def share(self, x: Shared) -> Shared | Chain:
        """The value, fit to be used more than once. A lone term costs each user nothing."""
        if isinstance(x, FloatChain):
            x.shared = True
        if not isinstance(x, Chain):
            return x
        self._open.pop(x.first.tile, None)
        return x if x.is_term else self.plain(x)

    def plain(self, x: Chain) -> Chain:
        """The value as a tile, with every stage free again."""
        return x if x.is_tile else self.in_scratchpad(x)

    def in_scratchpad(self, x: Chain) -> Chain:
        """As `plain`, and not in the accumulators."""
        if x.is_tile and not self.is_sums(x):
            return x
        type = x.table.type if x.table and not x.unit else narrowest(x.bounds)
        if x.unit and type is Type.UINT8:
            type = Type.INT16
        return Chain(Term(self._map_once(x, type)), x.bounds)

    def whole(self, x: Value, size: Size) -> Chain:
        """The value with all its rows."""
        if isinstance(x, int):
            type = narrowest(exactly(x))
            if type.nbytes == 1:
                return Chain(Term(self.kernel.fill(*size, type, x)), exactly(x))
            return Chain(Term(self.kernel.fill(*size, Type.INT8, 0), offset=x), exactly(x))
        if x.rows == size[0]:
            return x
        zeros = Term(self.kernel.fill(*size, Type.INT8, 0))
        return (x if x.is_term else self.plain(x))._replace(second=zeros)

    def bytes(self, x: Value, size: Size, zero: int = 0) -> Tile:
        """The value as a tile of an 8-bit type that also holds `zero`."""
        x = self.whole(x, size)
        bounds, type = x.bounds.join(exactly(zero)), (x.table or x.first.tile).type
        if type.nbytes > 1 or not bounds.within(type.limits):
            type = narrowest(bounds)
        return self.tile(x, type)

    def tile(self, x: Chain, type: Type) -> Tile:
        """The value as a tile of a type that holds it."""
        x = self._flipped_as(x, type)
        if x.is_tile and x.first.tile.type is type:
            self._open.pop(x.first.tile, None)
            return x.first.tile
        return self._map_once(x, type)

    def write(self, into: Tile, x: Chain, planes: slice) -> None:
        """Put some planes of the value in an earlier tile."""

        def cut(term: Term) -> Term:
            whole = term.tile
            return (
                term._replace(tile=parts.part(whole, planes=planes)) if whole.planes > 1 else term
            )

        x = self._flipped_as(x, into.type)
        self._map(x._replace(first=cut(x.first), second=x.second and cut(x.second)), into.type)
        parts.redirect(self.kernel, into)

    def _flipped_as(self, x: Chain, type: Type) -> Chain:
        """A table's results come out flipped if it is uint8, and a custom unit's never do."""
        flipped = bool(x.table and x.table.type is Type.UINT8)
        return self.plain(x) if x.outcome and (type is Type.UINT8) != flipped else x

    def _map_once(self, x: Chain, type: Type) -> Tile:
        key = x._replace(origin=None), type
        if key not in self._written:
            self._written[key] = self._map(x, type)
        return self._written[key]

    def _map(self, x: Chain, type: Type) -> Tile:
        first = x.first
        self._open.pop(first.tile, None)
        self.note_origins()
        multipliers, shifts = first.by_column or (None, None)
        tile = self.kernel.map(
            first.tile,
            x.second and x.second.tile,
            type=type,
            arithmetic=x.arithmetic(),
            window=Window((1, first.tile.rows)) if x.reduces else POINT,
            bias=first.bias,
            multipliers=multipliers,
            shifts=shifts,
            table=x.table,
            unit=x.unit,
        )
        self.note_origins(x.origin)
        return tile
