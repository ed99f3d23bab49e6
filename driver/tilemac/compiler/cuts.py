"""How a matrix product is cut into tiles."""

from typing import NamedTuple

from .layout import ceil_div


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

    def pieces(self) -> list[tuple[int, int]]:
        """The (start, size) of each piece."""
        pieces, start = [], 0
        for size, count in self.sizes():
            for _ in range(count):
                pieces.append((start, min(size, self.length - start)))
                start += size
        return pieces


class Tiling(NamedTuple):
    """How a product is cut, and whether the outer loop runs down the result or across it."""

    m: Cut
    n: Cut
    k: Cut
    rows_outermost: bool
