"""One on-chip memory as a ring, which hands out its space in order and reuses the oldest."""

from collections import deque
from dataclasses import dataclass

from tilemac_spec.config import Config

from ...errors import CompileError
from ..tile.ir import Chip, Tile
from ..tile.layout import capacity


class DoesNotFit(CompileError):
    """There is no room for `tile` in `memory`."""

    def __init__(self, message: str, tile: Tile | None = None, memory: Chip | None = None) -> None:
        super().__init__(message)
        self.tile, self.memory = tile, memory


@dataclass(slots=True)
class Block:
    """The space that one tile holds in a ring."""

    start: int
    end: int
    #: The index of the last operation known to need it.
    needed_until: int
    overwritten: bool = False


class Ring:
    """One on-chip memory. `blocks` is in the order in which the head will reach them."""

    def __init__(self, memory: Chip, config: Config) -> None:
        self.memory = memory
        self.size = capacity(memory, config)
        self.head = 0
        self.blocks: deque[Block] = deque()

    def take(self, tile: Tile, size: int, now: int, needed_until: int) -> Block:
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
                    # Where only two tiles fit, the second keeps its place. If it moved up behind a
                    # short first one, the next would overlap both, and wait for both.
                    if self.size < 3 * size and size <= min(
                        oldest.start, oldest.end - oldest.start
                    ):
                        self.head = oldest.start
            elif end > self.size:
                self.head, laps = 0, laps + 1
            else:
                self.blocks.append(Block(self.head, end, needed_until))
                self.head = end
                return self.blocks[-1]
        unit = "rows" if self.memory is Chip.ACCUMULATOR else "bytes"
        held = sum(block.end - block.start for block in self.blocks)
        raise DoesNotFit(
            f"a tile of {size} {unit} does not fit the {self.memory.value}, which have "
            f"{self.size} {unit} with {held} held by other tiles; use smaller tiles",
            tile,
            self.memory,
        )
