"""The memory port: which bursts the windows refuse, and which the memory answers with an error."""

import bisect
from collections.abc import Iterable, Iterator

import numpy as np

from tilemac_spec.faults import Cause
from tilemac_spec.memory import PAGE_BYTES, Window

from .grid import ADDRESS_SPACE, Grid


class _Pages:
    """A set of pages, kept as the gaps between them."""

    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        self.gaps: list[tuple[int, int]] = []
        edge = 0
        for start, stop in [*sorted(spans), (ADDRESS_SPACE, ADDRESS_SPACE + 1)]:
            if edge < start < stop:
                self.gaps.append((edge, start))
            if start < stop:
                edge = max(edge, stop)
        self._ends = [end for _, end in self.gaps]

    def first_outside(self, grid: Grid) -> tuple[int, int] | None:
        """How far into the transfer its first byte outside these pages comes, and its address.

        No burst crosses a page, so that byte is always the first of its burst.
        """
        gaps = self.gaps
        following = bisect.bisect_right(self._ends, grid.low)
        reaches_one = following < len(gaps) and gaps[following][0] < grid.high
        if not (gaps and (grid.wraps or reaches_one)):
            return None
        position = 0
        for starts in grid.runs():
            distances = [
                np.where((a <= starts) & (starts < b), 0, (a - starts) % ADDRESS_SPACE)
                for a, b in gaps
            ]
            distance = np.minimum.reduce(distances)
            for row in np.flatnonzero(distance < grid.width)[:1].tolist():
                address = int(starts[row] + distance[row]) % ADDRESS_SPACE
                return position + row * grid.width + int(distance[row]), address
            position += len(starts) * grid.width
        return None


class Port:
    """One direction of the memory port, as one context may use it."""

    def __init__(self, windows: Iterable[Window], memory_size: int, *, writes: bool) -> None:
        self._allowed = _Pages(
            (window.first_page * PAGE_BYTES, (window.last_page + 1) * PAGE_BYTES)
            for window in windows
            if (window.writable if writes else window.readable)
        )
        self._present = _Pages([(0, memory_size)])
        self.refusal = Cause.WRITE_OUTSIDE_WINDOW if writes else Cause.READ_OUTSIDE_WINDOW
        self.error = Cause.WRITE_ERROR if writes else Cause.READ_ERROR

    def faults(self, grid: Grid) -> Iterator[tuple[Cause, int]]:
        """The first bus error and the first refused burst of a transfer, with their addresses.

        An error takes a round trip to come back, so a later refusal can be reported before it.
        """
        refused, failed = self._allowed.first_outside(grid), self._present.first_outside(grid)
        if failed and (not refused or failed < refused):
            yield self.error, failed[1]
        if refused:
            yield self.refusal, refused[1]


def beats(grid: Grid, bus_bytes: int) -> int:
    """How many beats of the bus carry these rows."""
    if all(stride % bus_bytes == 0 for _, stride in grid.loops):
        return grid.rows * -(-(grid.start % bus_bytes + grid.width) // bus_bytes)
    return sum(int((-(-(run % bus_bytes + grid.width) // bus_bytes)).sum()) for run in grid.runs())
