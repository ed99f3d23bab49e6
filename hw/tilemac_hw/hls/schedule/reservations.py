"""The modulo reservation table: which copy of each resource is taken, in which cycles."""

from collections import defaultdict
from collections.abc import Iterator

from .result import MULTIPLIER, Resource, Use

#: Taken cycles, as runs from a start up to an end. A loop may hold a resource for millions.
_Runs = list[tuple[int, int]]


class Reservations:
    """Cycles count modulo `ii`, unless that is None. Only multipliers have more than one copy."""

    def __init__(self, ii: int | None, multipliers: int) -> None:
        self._ii, self._multipliers = ii, multipliers
        self._copies: dict[Resource, list[_Runs]] = defaultdict(list)
        #: The resource that was last found taken.
        self.in_the_way: Resource | None = None

    def reserve(self, uses: list[Use], earliest: int) -> tuple[int, list[int]] | None:
        """Take the first cycle that suits all of `uses`. Returns it, and the copy that each got."""
        cycle = earliest
        while self._ii is None or cycle < earliest + self._ii:
            wait, copies = self._choose(uses, cycle)
            if not wait:
                for use, copy in zip(uses, copies, strict=True):
                    self._take(use, copy, cycle)
                return cycle, copies
            cycle += wait
        return None

    def _choose(self, uses: list[Use], cycle: int) -> tuple[int, list[int]]:
        """A different copy for each use, or else how long to wait before trying again."""
        chosen: dict[tuple[Resource, int], None] = {}
        for use in uses:
            known, waits = self._copies[use.resource], []
            for copy in range(self._multipliers if use.resource == MULTIPLIER else 1):
                if (use.resource, copy) not in chosen:
                    waits.append(self._wait(known[copy], use, cycle) if copy < len(known) else 0)
                    if not waits[-1]:
                        chosen[use.resource, copy] = None
                        break
            else:
                self.in_the_way = use.resource
                return min(waits), []
        return 0, [copy for _, copy in chosen]

    def _runs(self, use: Use, cycle: int) -> Iterator[tuple[int, int]]:
        """A use's cycles. Past the II they are given twice, the second time wrapped round."""
        start = (cycle + use.first) % self._ii if self._ii else cycle + use.first
        yield start, start + use.cycles
        if self._ii and start + use.cycles > self._ii:
            yield start - self._ii, start + use.cycles - self._ii

    def _wait(self, taken: _Runs, use: Use, cycle: int) -> int:
        waits = (
            until - start
            for start, end in self._runs(use, cycle)
            for since, until in taken
            if since < end and start < until
        )
        return max(waits, default=0)

    def _take(self, use: Use, copy: int, cycle: int) -> None:
        known = self._copies[use.resource]
        known += [[] for _ in range(copy + 1 - len(known))]
        merged: _Runs = []
        for start, end in sorted([*known[copy], *self._runs(use, cycle)]):
            if merged and start <= merged[-1][1]:
                start, end = merged[-1][0], max(end, merged.pop()[1])
            merged.append((start, end))
        known[copy] = merged
