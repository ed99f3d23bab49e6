"""Images that stay on the chip between layers: all of one, or a ring of its latest rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..tile import parts
from ..tile.builder import Kernel
from ..tile.ir import MemorySpace, Tile
from .nodes import Tensor

#: Some rows, columns and channels of an image. Its padding has the numbers below and above those.
Box = tuple[range, range, range]
#: A tensor, and the scratchpad that holds it.
Home = tuple[Tensor, MemorySpace]


class LineLayout(NamedTuple):
    """An image's rows, with `side` pixels of padding that each shares with the next.

    No command can address round a ring. So each of the `laps` is a range of rows that starts at the
    buffer's start, and a row that two laps need is written twice.
    """

    shape: tuple[int, ...]
    side: int
    value: int
    laps: tuple[range, ...]

    @property
    def pitch(self) -> int:
        """Bytes from one row to the next."""
        return (self.side + self.shape[1]) * self.shape[2]

    @property
    def nbytes(self) -> int:
        """The room that it takes."""
        return max(map(len, self.laps)) * self.pitch + self.side * self.shape[2]


def laps_for(windows: Sequence[range]) -> tuple[range, ...]:
    """The shortest laps for a reader of these rows in turn, each window written just before it.

    A lap lasts until the rows that it shares with the next can go where nothing is left to read.
    """
    laps: list[range] = []
    tallest = 0
    for window in windows:
        if laps and window.start - laps[-1].start < tallest:
            laps[-1], tallest = range(laps[-1].start, window.stop), max(tallest, len(window))
        else:
            laps.append(window)
            tallest = len(window)
    return tuple(laps)


class LineBuffer:
    """A layout at an offset in `heap`, a tile of one column."""

    def __init__(self, layout: LineLayout, heap: Tile, offset: int) -> None:
        self._layout, self._heap, self._offset = layout, heap, offset
        self._lap: range | None = None

    def move_to(self, kernel: Kernel, row: int) -> None:
        """Make ready for reads from this row on. A new lap gets its padding."""
        (height, width, channels), side, value, laps = self._layout
        lap = next((lap for lap in reversed(laps) if lap.start <= row), laps[0])
        padding = []
        if side and self._lap is None:
            padding.append((range(lap.start, lap.start + max(map(len, laps)) + 1), range(-side, 0)))
        if lap != self._lap:
            ends = range(lap.start, min(0, lap.stop)), range(max(height, lap.start), lap.stop)
            padding += [(rows, range(width)) for rows in ends if rows]
        for rows, columns in padding:
            parts.fill(kernel, self._part(lap, (rows, columns, range(channels))), value)
        self._lap = lap

    def read(self, box: Box) -> Tile:
        """Part of the present lap."""
        assert self._lap and box[0][0] in self._lap and box[0][-1] in self._lap
        return self._part(self._lap, box)

    def targets(self, box: Box) -> Iterator[tuple[slice, Tile]]:
        """Where a box must be written: some of its rows, and their place, for each lap."""
        for lap in self._layout.laps:
            if rows := range(max(box[0].start, lap.start), min(box[0].stop, lap.stop)):
                first = rows.start - box[0].start
                yield slice(first, first + len(rows)), self._part(lap, (rows, *box[1:]))

    def _part(self, lap: range, box: Box) -> Tile:
        (rows, columns, channels), layout = box, self._layout
        pixel = layout.shape[2]
        start = (rows.start - lap.start) * layout.pitch + (layout.side + columns.start) * pixel
        return parts.strided(
            self._heap,
            (len(rows), len(columns), len(channels)),
            self._offset + start + channels.start,
            columns.step * pixel,
            rows.step * layout.pitch,
        )


@dataclass
class OnChip:
    """Where layers find their images, and put them, besides memory. By default, nowhere."""

    buffers: dict[Home, LineBuffer] = field(default_factory=dict)
    #: The tensors that no layer reads from memory.
    unstored: frozenset[Tensor] = frozenset()

    def holding(self, tensor: Tensor) -> list[LineBuffer]:
        """The buffers that a tensor goes to."""
        return [it for space in MemorySpace if (it := self.buffers.get((tensor, space)))]
