"""Where each tile is read from, and until when."""

from tilemac_spec.formats import Format

from ..tile.ir import Chip, Dot, Map, Op, Store, Tile, Type
from ..tile.windows import POINT


class Lifetimes:
    """The uses of a kernel's tiles.

    A store of a map's result does not read that result: the map runs at the store, and writes
    straight to memory. So its operands live until then.
    """

    def __init__(self, ops: list[Op]) -> None:
        self._ops = ops
        self._uses: dict[int, dict[Chip, int]] = {}
        self._slid_over: set[int] = set()
        self._formats: dict[int, Format] = {}
        self._computed: dict[int, Map[Tile]] = {}
        changed: dict[int, int] = {}
        for now, op in enumerate(ops):
            if isinstance(op, Dot):
                self._use(op.a, Chip.ACTIVATION, now)
                self._use(op.b, Chip.WEIGHT, now)
                self._use(op.tile, Chip.ACCUMULATOR, now)
                changed[op.tile.number] = now
                if op.b.type.array_format is Format.SPARSE:
                    self._formats[op.a.number] = Format.SPARSE
                if op.window != POINT:
                    self._slid_over.add(op.a.number)
            elif isinstance(op, Map):
                self._read(now, *op.operands().values())
            elif isinstance(op, Store):
                maker = ops[op.tile.number]
                if isinstance(maker, Map) and _can_wait(maker, changed):
                    self._computed[now] = maker
                    self._read(now, *maker.operands().values())
                else:
                    self._read(now, *filter(None, (op.tile, op.bias)))

    def memories(self, tile: Tile) -> dict[Chip, int]:
        """The memories that a tile is read from, each with the last operation to do so."""
        return self._uses.get(tile.number, {})

    def home(self, tile: Tile) -> Chip:
        """Where the store unit reads a tile from."""
        is_sums = isinstance(self._ops[tile.number], Dot)
        return Chip.ACCUMULATOR if is_sums else Chip.PARAMETER

    def slides(self, tile: Tile) -> bool:
        """Whether a dot slides a window over it."""
        return tile.number in self._slid_over

    def format(self, tile: Tile) -> Format:
        """The format in which the array reads the most of it at once."""
        return self._formats.get(tile.number, tile.type.array_format)

    def computed_at(self, now: int) -> Map[Tile] | None:
        """The map that runs in place of this store, if there is one."""
        return self._computed.get(now)

    def _read(self, now: int, *tiles: Tile) -> None:
        for tile in tiles:
            self._use(tile, self.home(tile), now)

    def _use(self, tile: Tile, memory: Chip, now: int) -> None:
        self._uses.setdefault(tile.number, {})[memory] = now


def _can_wait(op: Map[Tile], changed: dict[int, int]) -> bool:
    """Whether a map would give the same bytes if it ran now and wrote them to memory."""
    # A uint8 table is flipped on the chip, and so are the results that come out of it.
    flipped = op.table is not None and op.table.type is Type.UINT8
    return not flipped and changed.get(op.first.number, 0) <= op.tile.number
