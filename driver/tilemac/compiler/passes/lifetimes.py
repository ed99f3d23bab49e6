"""Where each tile is read from, and until when."""

from tilemac_spec.formats import Format

from ..tile.ir import Dot, Empty, Fill, FloatMap, Load, Map, MemorySpace, Op, Store, Tile
from ..tile.windows import POINT
from ..vector.checks import can_run_at_store
from .in_place import note_uses


class Lifetimes:
    """The uses of a kernel's tiles.

    A store of a map's result does not read that result: the map runs at the store, and writes
    straight to memory. So its operands live until then.
    """

    def __init__(self, ops: list[Op]) -> None:
        self._ops = ops
        self._uses: dict[int, dict[MemorySpace, int]] = {}
        #: The tiles whose rows may have no gaps, whose planes a dot pairs, and that are transposed.
        self.gapless: set[int] = set()
        self.paired: set[int] = set()
        self.transposed: set[int] = set()
        #: Whether the float lanes are used, which address whole words.
        self.aligned = False
        #: The tiles that the array reads in another format than their type's.
        self.formats: dict[int, Format] = {}
        #: The map that runs in place of each store that has one.
        self.computed: dict[int, Map[Tile] | FloatMap[Tile]] = {}
        #: The last operation to write each tile that is written in place.
        self.changed: dict[int, int] = {}
        for now, op in enumerate(ops):
            if isinstance(op, Dot):
                self._use(op.a, MemorySpace.ACTIVATION, now)
                self._use(op.b, MemorySpace.WEIGHT, now)
                self._use(op.tile, MemorySpace.ACCUMULATOR, now)
                self.changed[op.tile.number] = now
                if op.b.type.array_format is Format.SPARSE:
                    self.formats[op.a.number] = Format.SPARSE
                if op.b.planes > 1:
                    self.paired |= {op.a.number, op.b.number}
                if op.window != POINT:
                    self.gapless.add(op.a.number)
            elif isinstance(op, Map | Fill | FloatMap) or (
                isinstance(op, Load) and op.in_place | op.transpose
            ):
                note_uses(self, ops, now)
            elif isinstance(op, Store) and now not in self.computed:
                maker = ops[op.tile.number]
                if isinstance(maker, Map) and can_run_at_store(maker, op, self.changed):
                    self.computed[now] = maker
                    self.read(now, *maker.operands().values())
                else:
                    self.read(now, *filter(None, (op.tile, op.bias)))

    def spaces(self, tile: Tile) -> dict[MemorySpace, int]:
        """The memory spaces that a tile is read from, each with the last operation to do so."""
        return self._uses.get(tile.number, {})

    def home(self, tile: Tile) -> MemorySpace:
        """Where the store unit reads a tile from."""
        maker = self._ops[tile.number]
        is_sums = maker.sums if isinstance(maker, Empty) else isinstance(maker, Dot)
        return MemorySpace.ACCUMULATOR if is_sums else MemorySpace.PARAMETER

    def read(self, now: int, *tiles: Tile) -> None:
        """Note that the store unit reads these tiles."""
        for tile in tiles:
            self._use(tile, self.home(tile), now)

    def _use(self, tile: Tile, memory: MemorySpace, now: int) -> None:
        self._uses.setdefault(tile.number, {})[memory] = now
        if tile.strides:
            self.gapless.add(tile.number)
