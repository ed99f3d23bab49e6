"""How lengths, and a matrix product, are cut into tiles."""

from collections.abc import Iterator
from typing import NamedTuple

from ..tile.layout import ceil_div

#: No side of a tile is longer, so that each fits a command's 16-bit counts.
LONGEST_SIDE = 1 << 15
#: The most taps of one command's window, down or across.
MOST_TAPS = 255

#: A start and a size.
Piece = tuple[int, int]


class Cut(NamedTuple):
    """A length cut into `parts` pieces of whole units, as even as can be, the longer ones first."""

    length: int
    unit: int
    parts: int
    longest: int

    @classmethod
    def of(cls, length: int, unit: int, limit: int) -> "Cut":
        """The fewest pieces of at most `limit` units."""
        units = ceil_div(length, unit)
        parts = ceil_div(units, limit)
        return cls(length, unit, parts, min(length, ceil_div(units, parts) * unit))

    def sizes(self) -> list[tuple[int, int]]:
        """Each (size, how many pieces have it), as if the last unit were whole."""
        units, longer = divmod(ceil_div(self.length, self.unit), self.parts)
        sizes = ((units + 1) * self.unit, longer), (units * self.unit, self.parts - longer)
        return [(min(size, self.length), pieces) for size, pieces in sizes if pieces]

    def pieces(self) -> list[Piece]:
        """Each piece, in order."""
        pieces, start = [], 0
        for size, count in self.sizes():
            for _ in range(count):
                pieces.append((start, min(size, self.length - start)))
                start += size
        return pieces


def spans(whole: int | range, longest: int, unit: int = 1) -> list[range]:
    """A range, or one from 0, in the fewest even pieces of whole units that cover `longest`."""
    whole = range(whole) if isinstance(whole, int) else whole
    pieces = Cut.of(len(whole), unit, ceil_div(longest, unit)).pieces()
    return [whole[start : start + size] for start, size in pieces]


def limits(low: int, high: int) -> Iterator[int]:
    """`high`, and below it `low` times 1, 2, 3, 4, 6, 8, 12 and so on."""
    factor = 1
    while low * factor < high:
        yield low * factor
        factor += max(1, (1 << factor.bit_length()) // 4)
    yield high
