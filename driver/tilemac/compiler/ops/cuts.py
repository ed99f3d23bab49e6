"""Ranges of indices, cut to the size of tiles."""

from ..tile.layout import Cut, ceil_div

#: The largest kernel height or width of one command.
MOST_TAPS = 255


def spans(whole: int | range, longest: int, unit: int = 1) -> list[range]:
    """A range, or one from 0, in the fewest even pieces of whole units that cover `longest`."""
    whole = range(whole) if isinstance(whole, int) else whole
    pieces = Cut.of(len(whole), unit, ceil_div(longest, unit)).pieces()
    return [whole[start : start + size] for start, size in pieces]
