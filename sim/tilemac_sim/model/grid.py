"""The addresses that a nest of hardware loops visits."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from tilemac_spec.memory import ADDRESS_BITS

ADDRESS_SPACE = 1 << ADDRESS_BITS


class Grid:
    """Rows of `width` addresses, placed by (count, stride) loops, the outermost first.

    A damaged command can describe 2**64 rows, so questions are answered from the loops' bounds
    wherever they can be, and rows are listed only when they must be.
    """

    def __init__(self, start: int, width: int, *loops: tuple[int, int]) -> None:
        self.start, self.width, self.loops = start, width, loops
        #: Every address lies from `low` up to, but not at, `high`.
        self.low, self.high = start, start + width
        #: How many rows the loops visit, repeats included.
        self.rows = 1
        for count, stride in loops:
            self.rows *= count
            if stride < 0:
                self.low += (count - 1) * stride
            else:
                self.high += (count - 1) * stride
        #: Whether some address passes an end of the address space.
        self.wraps = self.low < 0 or self.high > ADDRESS_SPACE

    @classmethod
    def in_memory(cls, start: int, width: int, *loops: tuple[int, int]) -> "Grid":
        """A grid of bus addresses, which wrap, so that a large stride is a step backwards."""
        half = ADDRESS_SPACE // 2
        signed = [(count, (stride + half) % ADDRESS_SPACE - half) for count, stride in loops]
        return cls(start % ADDRESS_SPACE, width, *signed)

    @functools.cached_property
    def nests(self) -> bool:
        """Whether each loop steps clear of the finer ones, which proves that no rows overlap."""
        extent = self.width
        for stride, count in sorted([(abs(s), count) for count, s in self.loops if count > 1]):
            if stride < extent:
                return False
            extent += (count - 1) * stride
        return True

    @functools.cached_property
    def is_solid(self) -> bool:
        """Whether the loops show that it has every address from `low` to `high`, and no other."""
        extent = self.width
        for stride, count in sorted([(abs(s), count) for count, s in self.loops if count > 1]):
            if stride > extent:
                return False
            extent += (count - 1) * stride
        return not self.wraps

    def is_same_as(self, other: "Grid") -> bool:
        """Whether the two visit the same rows in the same order, by the same loops."""
        mine, theirs = ([loop for loop in grid.loops if loop[0] > 1] for grid in (self, other))
        return (self.start, self.width, mine) == (other.start, other.width, theirs)

    def first_beyond(self, size: int) -> tuple[tuple[int, ...], int] | None:
        """The counters and address of the first row that passes `size`, or starts below 0."""
        if self.low >= 0 and self.high <= size:
            return None
        if any(stride < 0 for _, stride in self.loops):
            return self._first_beyond_by_rows(size)
        address, inner_reach, counters = self.start, self.high - self.start, []
        for count, stride in self.loops:
            inner_reach -= (count - 1) * stride
            room = size - address - inner_reach
            counter = 0 if room < 0 else room // stride + 1
            counters.append(counter)
            address += counter * stride
        return tuple(counters), address

    def _first_beyond_by_rows(self, size: int) -> tuple[tuple[int, ...], int] | None:
        outer = itertools.product(*(range(count) for count, _ in self.loops[:-1]))
        for counters, starts in zip(outer, self.runs(), strict=True):
            for row in np.flatnonzero(starts + self.width > size)[:1].tolist():
                return (*counters, row), int(starts[row])
        return None

    def runs(self) -> Iterator[np.ndarray]:
        """The rows' first addresses, in order, one run of the innermost loop at a time."""
        *outer, (count, stride) = self.loops or ((1, 0),)
        run = self.start + np.arange(count, dtype=np.int64) * stride
        for counters in itertools.product(*(range(count) for count, _ in outer)):
            offset = sum(counter * loop[1] for counter, loop in zip(counters, outer, strict=True))
            yield (run + offset) % ADDRESS_SPACE

    def view(self, array: np.ndarray) -> np.ndarray:
        """These rows of `array`, with an axis for each loop. NumPy checks the bounds."""
        step, shape, strides = array.strides[0], [], []
        for count, stride in self.loops:
            shape.append(count)
            strides.append(stride * step)
        shape += self.width, *array.shape[1:]
        strides += array.strides
        return np.ndarray(shape, array.dtype, array, self.start * step, strides)

    def first_shared(self, other: "Grid") -> int | None:
        """The lowest address in both grids, if there is one."""
        if not (self.wraps or other.wraps) and (self.high <= other.low or other.high <= self.low):
            return None
        if self.is_solid and other.is_solid:
            return max(self.low, other.low)
        mine, theirs = self.sorted_starts, other.sorted_starts
        # For each of my rows, the first of theirs that ends after it starts.
        nearest = np.searchsorted(theirs, mine - other.width, side="right")
        mine, theirs = mine[nearest < len(theirs)], theirs[nearest[nearest < len(theirs)]]
        shared = np.maximum(mine, theirs)[theirs < mine + self.width]
        return max(int(shared.min()), 0) if len(shared) else None

    @functools.cached_property
    def sorted_starts(self) -> np.ndarray:
        """Distinct first addresses, sorted. A row that wraps appears again below zero."""
        starts = np.array([self.start], np.int64)
        for count, stride in self.loops:
            # Doubling the counters covered keeps the list no longer than twice the result.
            covered = 1 if stride else count
            while covered < count:
                more = min(covered, count - covered)
                starts = np.concatenate([starts, (starts + more * stride) % ADDRESS_SPACE])
                starts.sort()
                starts = starts[np.concatenate([[True], starts[1:] != starts[:-1]])]
                covered += more
        wrapped = starts[starts + self.width > ADDRESS_SPACE] - ADDRESS_SPACE
        return np.concatenate([wrapped, starts])
