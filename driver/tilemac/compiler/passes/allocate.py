"""The pass that gives each tile an address, and drops loads of what is still on the chip.

Each on-chip memory is a ring. A new tile goes after the last one and overwrites the oldest, so
the unit that fills a memory can run as far ahead of the unit that drains it as space allows.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from tilemac_spec.config import Config

from ..tile.ir import Chip, Dot, Fill, Load, Map, Op, PlacedOp, Store, Tile, View
from ..tile.layout import ceil_div, dense_layout, scratchpad_layout
from ..tile.windows import NO_PADDING
from .lifetimes import Lifetimes
from .ring import Block, DoesNotFit, Ring


def allocate(ops: list[Op], config: Config) -> list[PlacedOp]:
    """Replace tiles with views of the on-chip memories."""
    try:
        return _Allocator(ops, config, reuse=True).place_all()
    except DoesNotFit:
        # Tiles that stay for reuse can leave the free space in pieces.
        return _Allocator(ops, config, reuse=False).place_all()


class _Allocator:
    def __init__(self, ops: list[Op], config: Config, *, reuse: bool) -> None:
        self._ops, self._config, self._reuse = ops, config, reuse
        self._lifetimes = Lifetimes(ops)
        self._rings = {memory: Ring(memory, config) for memory in Chip}
        self._places: dict[tuple[int, Chip], View] = {}
        # By slot, so that a store can forget what was loaded from the bytes that it changes.
        self._loaded: dict[int | Chip, dict[Hashable, tuple[View, View, Block]]] = {}

    def place_all(self) -> list[PlacedOp]:
        return [placed for now, op in enumerate(self._ops) for placed in self._place(now, op)]

    def _place(self, now: int, op: Op) -> Iterator[PlacedOp]:
        """What one operation becomes. A tile is made once for each memory that it is read from."""
        if isinstance(op, Store):
            yield self._store(now, op)
        elif isinstance(op, Dot):
            if not op.accumulate:
                self._new_sums(op.tile, now)
            a, b = self._at(op.a, Chip.ACTIVATION), self._at(op.b, Chip.WEIGHT)
            yield Dot(self._at(op.tile), a, b, op.accumulate, op.window, op.a_zero, op.b_zero)
        else:
            for memory in self._lifetimes.memories(op.tile):
                if isinstance(op, Load):
                    yield from self._load(now, op, memory)
                elif isinstance(op, Fill):
                    yield Fill(self._take(op.tile, memory, now)[0], op.value)
                else:
                    yield self._map(op, self._take(op.tile, memory, now)[0])

    def _at(self, tile: Tile, memory: Chip | None = None) -> View:
        return self._places[tile.number, memory or self._lifetimes.home(tile)]

    def _take(
        self, tile: Tile, memory: Chip, now: int, source: View | None = None
    ) -> tuple[View, Block]:
        """Room in a scratchpad. Given a `source`, the rows may keep the pitch that it has."""
        config, format = self._config, self._lifetimes.format(tile)
        length = tile.columns * tile.type.nbytes
        rows = tile.planes * tile.type.array_format.stored_rows(tile.rows)
        if source:
            pitch, size = scratchpad_layout(memory, rows, length, source.pitch, config, format)
        else:
            pitch, size = dense_layout(memory, rows, length, config, format)
        block = self._rings[memory].take(tile, size, now, self._lifetimes.memories(tile)[memory])
        planes = (tile.planes, tile.rows * pitch) if tile.planes > 1 else ()
        place = View(memory, block.start, tile.rows, tile.columns, pitch, tile.type, *planes)
        self._places[tile.number, memory] = place
        return place, block

    def _new_sums(self, tile: Tile, now: int) -> None:
        memory, rows = Chip.ACCUMULATOR, tile.planes * tile.rows
        size = rows * ceil_div(tile.columns, self._config.cols)
        block = self._rings[memory].take(tile, size, now, self._lifetimes.memories(tile)[memory])
        planes = (tile.planes, tile.rows) if tile.planes > 1 else ()
        place = View(memory, block.start, tile.rows, tile.columns, rows, tile.type, *planes)
        self._places[tile.number, memory] = place

    def _load(self, now: int, op: Load[Tile], memory: Chip) -> Iterator[PlacedOp]:
        tile, source = op.tile, op.source
        plain = tile.planes == 1 and op.padding == NO_PADDING and memory is not Chip.PARAMETER
        plain = plain and not self._lifetimes.slides(tile)
        copies = self._loaded.setdefault(source.space, {})
        key = source, memory, plain, op.padding, op.value, self._lifetimes.format(tile)
        if self._reuse and key in copies and not copies[key][2].overwritten:
            _, self._places[tile.number, memory], block = copies[key]
            block.needed_until = max(block.needed_until, self._lifetimes.memories(tile)[memory])
            return
        place, block = self._take(tile, memory, now, source if plain else None)
        copies[key] = source, place, block
        if op.padding != NO_PADDING:
            (top, bottom), (left, right) = op.padding
            middle = place.some_planes(top, source.planes)
            borders = (
                place.some_planes(0, top),
                place.some_planes(top + source.planes, bottom),
                middle.part(0, left, 0, tile.columns),
                middle.part(left + source.rows, right, 0, tile.columns),
            )
            yield from (Fill(part, op.value) for part in borders if part.planes and part.rows)
            place = middle.part(left, source.rows, 0, tile.columns)
        yield Load(place, source)

    def _map(self, op: Map[Tile], result: View) -> Map[View]:
        operands = {name: self._at(tile) for name, tile in op.operands().items()}
        return replace(op, tile=result, **operands)  # type: ignore[arg-type, return-value]

    def _store(self, now: int, op: Store[Tile]) -> PlacedOp:
        target = op.target
        if copies := self._loaded.get(target.space):
            written = target.span
            for key, (source, _, block) in list(copies.items()):
                read = source.span
                if block.overwritten or (read.start < written.stop and written.start < read.stop):
                    del copies[key]
        if maker := self._lifetimes.computed_at(now):
            return self._map(maker, target)
        tile = self._at(op.tile)
        if tile.space is not Chip.ACCUMULATOR:
            return Map(target, tile)
        return Store(target, tile, self._at(op.bias) if op.bias else None)
