"""A set of addresses, kept as sorted ranges that neither touch nor overlap."""

import bisect
from collections.abc import Iterable, Iterator


class RangeSet:
    """Each change is one assignment to one list, so Ctrl-C cannot leave it half made."""

    def __init__(self, spans: Iterable[range] = ()) -> None:
        # Starts and stops alternate, so an address is inside when its place in the list is odd.
        self._edges: list[int] = []
        for span in spans:
            self.add(span)

    def __iter__(self) -> Iterator[range]:
        return map(range, self._edges[::2], self._edges[1::2])

    def add(self, span: range) -> None:
        """Put these addresses in, merging them with their neighbours."""
        self._paint(span, inside=True)

    def remove(self, span: range) -> None:
        """Take these addresses out."""
        self._paint(span, inside=False)

    def covers(self, span: range) -> bool:
        """Whether all these addresses are in the set."""
        place = bisect.bisect_right(self._edges, span.start)
        return place % 2 == 1 and span.stop <= self._edges[place]

    def first_fit(self, nbytes: int) -> range | None:
        """The lowest `nbytes` consecutive addresses in the set."""
        for span in self:
            if len(span) >= nbytes:
                return span[:nbytes]
        return None

    def _paint(self, span: range, *, inside: bool) -> None:
        if span:
            low = bisect.bisect_left(self._edges, span.start)
            high = bisect.bisect_right(self._edges, span.stop)
            ends = ((span.start, low), (span.stop, high))
            self._edges[low:high] = [edge for edge, place in ends if place % 2 != inside]
