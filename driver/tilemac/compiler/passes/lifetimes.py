"""Where each tile is read from, and until when."""

from tilemac_spec.formats import Format

from ..tile.ir import Dot, Map, MemorySpace, Op, Store, Tile
from ..tile.windows import POINT
from ..vector.checks import can_run_at_store


class Lifetimes:
    """The uses of a kernel's tiles.

    A store of a map's result does not read that result: the map runs at the store, and writes
    straight to memory. So its operands live until then.
    """

    def __init__(self, ops: list[Op]) -> None:
        self._ops = ops
        self._uses: dict[int, dict[MemorySpace, int]] = {}
        #: The tiles that a dot slides a window over.
        self.slid_over: set[int] = set()
        #: The tiles that the array reads in another format than their type's.
        self.formats: dict[int, Format] = {}
        #: The map that runs in place of each store that has one.
        self.computed: dict[int, Map[Tile]] = {}
        changed: dict[int, int] = {}
        for now, op in enumerate(ops):
            if isinstance(op, Dot):
                self._use(op.a, MemorySpace.ACTIVATION, now)
                self._use(op.b, MemorySpace.WEIGHT, now)
                self._use(op.tile, MemorySpace.ACCUMULATOR, now)
                changed[op.tile.number] = now
                if op.b.type.array_format is Format.SPARSE:
                    self.formats[op.a.number] = Format.SPARSE
                if op.window != POINT:
                    self.slid_over.add(op.a.number)
            elif isinstance(op, Map):
                self._read(now, *op.operands().values())
            elif isinstance(op, Store):
                maker = ops[op.tile.number]
                if isinstance(maker, Map) and can_run_at_store(maker, changed):
                    self.computed[now] = maker
                    self._read(now, *maker.operands().values())
                else:
                    self._read(now, *filter(None, (op.tile, op.bias)))

    def spaces(self, tile: Tile) -> dict[MemorySpace, int]:
        """The memory spaces that a tile is read from, each with the last operation to do so."""
        return self._uses.get(tile.number, {})

    def home(self, tile: Tile) -> MemorySpace:
        """Where the store unit reads a tile from."""
        is_sums = isinstance(self._ops[tile.number], Dot)
        return MemorySpace.ACCUMULATOR if is_sums else MemorySpace.PARAMETER

    def _read(self, now: int, *tiles: Tile) -> None:
        for tile in tiles:
            self._use(tile, self.home(tile), now)

    def _use(self, tile: Tile, memory: MemorySpace, now: int) -> None:
        self._uses.setdefault(tile.number, {})[memory] = now
