"""How the engine reaches memory: bursts, and the windows that bound a context."""

from collections.abc import Iterator
from typing import NamedTuple

ADDRESS_BITS = 32
#: Windows start and end on pages. AXI bursts never cross one, so one check covers a burst.
PAGE_BITS = 12
PAGE_BYTES = 1 << PAGE_BITS
#: Windows that each context has.
WINDOWS = 2
#: A burst stays inside one aligned block of this many beats, which AXI3 hosts accept too.
BURST_BEATS = 16


class Window(NamedTuple):
    """Pages that a context may touch, both ends included. Commands need a readable window."""

    first_page: int
    last_page: int
    readable: bool
    writable: bool


def round_up(count: int, unit: int) -> int:
    """The first multiple of `unit` that is at least `count`."""
    return -(-count // unit) * unit


def bursts(address: int, length: int, bus_bytes: int) -> Iterator[tuple[int, int]]:
    """The (first byte, bytes) of each burst that the engine makes for one row."""
    block = BURST_BEATS * bus_bytes
    while length:
        address %= 1 << ADDRESS_BITS
        size = min(length, block - address % block)
        yield address, size
        address += size
        length -= size
