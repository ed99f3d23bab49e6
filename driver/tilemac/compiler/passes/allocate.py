"""The pass that gives each tile an address, and drops loads of what is still on the chip.

Each on-chip memory is a circular buffer: a new tile goes after the last one and overwrites the
oldest. That is double buffering, or as many buffers as fit, so loads run ahead of the array.
"""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from tilemac_spec.config import Config
from tilemac_spec.memory import round_up

from ...errors import CompileError
from ..tile.ir import Dot, Fill, Load, Map, MemorySpace, Op, PlacedOp, Store, Tile, View
from ..tile.layout import capacity, ceil_div, scratchpad_layout
from ..tile.windows import NO_PADDING
from .images import borders
from .in_place import place_in_place, place_map, place_part, transposed_pitch
from .lifetimes import Lifetimes


class DoesNotFit(CompileError):
    """There is no room for `tile` in `memory`."""

    def __init__(
        self, message: str, tile: Tile | None = None, memory: MemorySpace | None = None
    ) -> None:
        super().__init__(message)
        self.tile, self.memory = tile, memory


@dataclass(slots=True)
class _Allocation:
    """The space that one tile holds."""

    start: int
    end: int
    #: The index of the last operation known to need it.
    needed_until: int
    overwritten: bool = False


class _CircularBuffer:
    """One on-chip memory. `live` is in the order in which the head will reach them."""

    def __init__(self, memory: MemorySpace, config: Config) -> None:
        self.memory = memory
        self.size = capacity(memory, config)
        self.head = 0
        self.live: deque[_Allocation] = deque()

    def take(self, tile: Tile, size: int, now: int, needed_until: int) -> _Allocation:
        """The next `size` units that no tile needs at operation `now`."""
        laps = 0
        while laps < 2:
            end = self.head + size
            if self.live and self.head <= self.live[0].start < end:
                oldest = self.live.popleft()
                if oldest.needed_until >= now:
                    self.live.append(oldest)
                    self.head = oldest.end
                else:
                    oldest.overwritten = True
                    # Where only two tiles fit, the second keeps its place. If it moved up behind a
                    # short first one, the next would overlap both, and wait for both.
                    if self.size < 3 * size and size <= min(
                        oldest.start, oldest.end - oldest.start
                    ):
                        self.head = oldest.start
            elif end > self.size:
                self.head, laps = 0, laps + 1
            else:
                self.live.append(_Allocation(self.head, end, needed_until))
                self.head = end
                return self.live[-1]
        unit = "rows" if self.memory is MemorySpace.ACCUMULATOR else "bytes"
        held = sum(each.end - each.start for each in self.live)
        raise DoesNotFit(
            f"a tile of {size} {unit} does not fit the {self.memory.value}, which have "
            f"{self.size} {unit} with {held} held by other tiles; use smaller tiles",
            tile,
            self.memory,
        )


def allocate(ops: list[Op], config: Config) -> list[PlacedOp]:
    """Replace tiles with views of the on-chip memories."""
    try:
        return Allocator(ops, config, reuse=True).place_all()
    except DoesNotFit:
        # Tiles that stay for reuse can leave the free space in pieces.
        return Allocator(ops, config, reuse=False).place_all()


class Allocator:
    """One attempt at a kernel. `places` and `held` are by a tile's number and memory."""

    def __init__(self, ops: list[Op], config: Config, *, reuse: bool) -> None:
        self.ops, self._config, self._reuse = ops, config, reuse
        self.lifetimes = Lifetimes(ops)
        self._buffers = {memory: _CircularBuffer(memory, config) for memory in MemorySpace}
        self.places: dict[tuple[int, MemorySpace], View] = {}
        self.held: dict[tuple[int, MemorySpace], _Allocation] = {}
        # By slot, so that a store can forget what was loaded from the bytes that it changes.
        self._loaded: dict[int | MemorySpace, dict[Hashable, tuple[View, View, _Allocation]]] = {}

    def place_all(self) -> list[PlacedOp]:
        """The whole kernel, placed."""
        return [placed for now, op in enumerate(self.ops) for placed in self._place(now, op)]

    def _place(self, now: int, op: Op) -> Iterator[PlacedOp]:
        """What one operation becomes. A tile is made once for each memory that it is read from."""
        if isinstance(op, Store):
            yield from self._store(now, op)
        elif isinstance(op, Dot):
            if not op.in_place:
                self.take(op.tile, MemorySpace.ACCUMULATOR, now)
            a, b = self.at(op.a, MemorySpace.ACTIVATION), self.at(op.b, MemorySpace.WEIGHT)
            yield replace(op, tile=self.at(op.tile), a=a, b=b, in_place=False)  # type: ignore
        elif isinstance(op, Fill | Map | Load) and not op.in_place:
            for memory in self.lifetimes.spaces(op.tile):
                if isinstance(op, Load):
                    yield from self._load(now, op, memory)
                elif isinstance(op, Fill):
                    yield Fill(self.take(op.tile, memory, now), op.value)
                else:
                    yield place_map(self, op, self.take(op.tile, memory, now))
        else:
            yield from place_in_place(self, now, op)

    def at(self, tile: Tile, memory: MemorySpace | None = None) -> View:
        """Where a tile lies: by default, for the store unit."""
        whole = self.places[tile.number, memory or self.lifetimes.home(tile)]
        return place_part(tile, whole, self._config) if tile.strides else whole

    def take(self, tile: Tile, memory: MemorySpace, now: int, like: int | None = None) -> View:
        """Room for a tile. In a scratchpad its rows may keep `like`, their pitch in memory."""
        config, format = self._config, tile.type.array_format
        rows, length = tile.planes * format.stored_rows(tile.rows), tile.columns * tile.type.nbytes
        if memory is MemorySpace.ACCUMULATOR:
            pitch, plane_pitch, size = rows, tile.rows, rows * ceil_div(tile.columns, config.cols)
        else:
            format = self.lifetimes.formats.get(tile.number, format)
            if tile.number in self.lifetimes.transposed:
                length, like = transposed_pitch(tile, config), None
            pitch, size = scratchpad_layout(memory, rows, length, like, config, format)
            size = round_up(size, 4 if self.lifetimes.aligned else 1)
            plane_pitch = rows // tile.planes * pitch
        held = self._buffers[memory].take(tile, size, now, self.lifetimes.spaces(tile)[memory])
        planes = (tile.planes, plane_pitch) if tile.planes > 1 else ()
        place = View(memory, held.start, tile.rows, tile.columns, pitch, tile.type, *planes)
        self.places[tile.number, memory], self.held[tile.number, memory] = place, held
        return place

    def _load(self, now: int, op: Load[Tile], memory: MemorySpace) -> Iterator[PlacedOp]:
        tile, source, uses, name = op.tile, op.source, self.lifetimes, (op.tile.number, memory)
        plain = (tile.planes == 1 or tile.number in uses.paired) and op.padding == NO_PADDING
        plain = plain and tile.number not in uses.gapless and memory is not MemorySpace.PARAMETER
        # A tile that is written later is no copy of its source.
        copies = {} if tile.number in uses.changed else self._loaded.setdefault(source.space, {})
        key = source, memory, plain, op.padding, op.value, uses.formats.get(name[0]), op.transpose
        if self._reuse and key in copies and not (held := copies[key][2]).overwritten:
            _, self.places[name], self.held[name] = copies[key]
            held.needed_until = max(held.needed_until, uses.spaces(tile)[memory])
            return
        place = self.take(tile, memory, now, source.pitch if plain else None)
        copies[key] = source, place, self.held[name]
        if op.padding != NO_PADDING:
            fills, place = borders(op, place)
            yield from fills
        yield Load(place, source, transpose=op.transpose)

    def forget(self, target: View) -> None:
        """Reuse nothing that was loaded from bytes that are now written."""
        if copies := self._loaded.get(target.space):
            written = target.span
            for key, (source, _, held) in list(copies.items()):
                read = source.span
                if held.overwritten or (read.start < written.stop and written.start < read.stop):
                    del copies[key]

    def _store(self, now: int, op: Store[Tile]) -> list[PlacedOp]:
        self.forget(op.target)
        if maker := self.lifetimes.computed.get(now):
            return [place_map(self, maker, op.target)] if isinstance(maker, Map) else []
        if (tile := self.at(op.tile)).space is not MemorySpace.ACCUMULATOR:
            return [Map(op.target, tile)]
        return [Store(op.target, tile, self.at(op.bias) if op.bias else None)]
