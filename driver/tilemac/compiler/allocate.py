"""The pass that gives each tile an address, and drops loads of what is still on the chip.

Each on-chip memory is a ring. A new tile goes after the last one and overwrites the oldest, so
the unit that fills a memory can run as far ahead of the unit that drains it as space allows.
"""

from collections import deque
from dataclasses import dataclass

from tilemac_spec.config import Config

from ..errors import CompileError
from .ir import Chip, Dot, Load, Op, PlacedOp, Store, Tile, View
from .layout import capacity, ceil_div, scratchpad_layout


@dataclass(slots=True)
class _Block:
    """The space that one tile holds in a ring."""

    start: int
    end: int
    #: The index of the last operation known to need it.
    needed_until: int
    overwritten: bool = False


class _Ring:
    """One on-chip memory. `blocks` is in the order in which the head will reach them."""

    def __init__(self, memory: Chip, config: Config) -> None:
        self.memory = memory
        self.size = capacity(memory, config)
        self.head = 0
        self.blocks: deque[_Block] = deque()

    def take(self, size: int, now: int, needed_until: int) -> _Block:
        """The next `size` units that no tile needs at operation `now`."""
        laps = 0
        while laps < 2:
            end = self.head + size
            if self.blocks and self.head <= self.blocks[0].start < end:
                oldest = self.blocks.popleft()
                if oldest.needed_until >= now:
                    self.blocks.append(oldest)
                    self.head = oldest.end
                else:
                    oldest.overwritten = True
            elif end > self.size:
                self.head, laps = 0, laps + 1
            else:
                self.blocks.append(_Block(self.head, end, needed_until))
                self.head = end
                return self.blocks[-1]
        unit = "rows" if self.memory is Chip.ACCUMULATOR else "bytes"
        held = sum(block.end - block.start for block in self.blocks)
        raise CompileError(
            f"a tile of {size} {unit} does not fit the {self.memory.value}, which have "
            f"{self.size} {unit} with {held} held by other tiles; use smaller tiles"
        )


def _uses(ops: list[Op]) -> dict[int, dict[Chip, int]]:
    """For each tile, the memories that it is read from and the last operation to do so."""
    uses: dict[int, dict[Chip, int]] = {}
    for index, op in enumerate(ops):
        if isinstance(op, Dot):
            uses.setdefault(op.a.number, {})[Chip.ACTIVATION] = index
            uses.setdefault(op.b.number, {})[Chip.WEIGHT] = index
        elif isinstance(op, Store) and op.bias:
            uses.setdefault(op.bias.number, {})[Chip.PARAMETER] = index
        if not isinstance(op, Load):
            uses.setdefault(op.tile.number, {})[Chip.ACCUMULATOR] = index
    return uses


def allocate(ops: list[Op], config: Config) -> list[PlacedOp]:
    """Replace tiles with views of the on-chip memories."""
    uses = _uses(ops)
    rings = {memory: _Ring(memory, config) for memory in Chip}
    places: dict[tuple[Tile, Chip], View] = {}
    # By slot, so that a store can forget all that was loaded from the buffer it changes.
    loaded: dict[int | Chip, dict[tuple[View, Chip], tuple[View, _Block]]] = {}
    placed: list[PlacedOp] = []

    def load(source: View, memory: Chip, now: int, last_use: int) -> View:
        copies = loaded.setdefault(source.space, {})
        if (copy := copies.get((source, memory))) and not copy[1].overwritten:
            copy[1].needed_until = max(copy[1].needed_until, last_use)
            return copy[0]
        length = source.columns * source.type.nbytes
        pitch, size = scratchpad_layout(memory, source.rows, length, source.pitch, config)
        block = rings[memory].take(size, now, last_use)
        place = View(memory, block.start, source.rows, source.columns, pitch, source.type)
        copies[source, memory] = place, block
        placed.append(Load(place, source))
        return place

    def new_sums(tile: Tile, now: int) -> View:
        size = tile.rows * ceil_div(tile.columns, config.cols)
        block = rings[Chip.ACCUMULATOR].take(size, now, uses[tile.number][Chip.ACCUMULATOR])
        return View(Chip.ACCUMULATOR, block.start, tile.rows, tile.columns, tile.rows, tile.type)

    for now, op in enumerate(ops):
        if isinstance(op, Load):
            for memory, last_use in uses.get(op.tile.number, {}).items():
                places[op.tile, memory] = load(op.source, memory, now, last_use)
        elif isinstance(op, Dot):
            if not op.accumulate:
                places[op.tile, Chip.ACCUMULATOR] = new_sums(op.tile, now)
            a, b = places[op.a, Chip.ACTIVATION], places[op.b, Chip.WEIGHT]
            placed.append(Dot(places[op.tile, Chip.ACCUMULATOR], a, b, op.accumulate))
        else:
            bias = places[op.bias, Chip.PARAMETER] if op.bias else None
            placed.append(Store(op.target, places[op.tile, Chip.ACCUMULATOR], bias))
            loaded.pop(op.target.space, None)
    return placed
