"""How a length is cut into tiles, and how a tile lies in each on-chip memory."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tilemac_spec.commands import Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.formats import Format
from tilemac_spec.memory import round_up

from .ir import MemorySpace, Type

SCRATCHPADS = {
    MemorySpace.ACTIVATION: Scratchpad.ACTIVATION,
    MemorySpace.WEIGHT: Scratchpad.WEIGHT,
    MemorySpace.PARAMETER: Scratchpad.PARAMETER,
}
#: No side of a tile is longer, so that each fits a command's 16-bit counts.
LONGEST_SIDE = 1 << 15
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
        sizes = [size for size, count in self.sizes() for _ in range(count)]
        starts = itertools.accumulate(sizes, initial=0)
        return [(at, min(size, self.length - at)) for at, size in zip(starts, sizes, strict=False)]


def limits(low: int, high: int) -> Iterator[int]:
    """`high`, and below it `low` times 1, 2, 3, 4, 6, 8, 12 and so on."""
    factor = 1
    while low * factor < high:
        yield low * factor
        factor += max(1, (1 << factor.bit_length()) // 4)
    yield high


def flip(type: Type) -> int:
    """How much less than its value an element is on the chip, where all are signed."""
    return 128 if type in (Type.UINT8, Type.SPARSE_UINT8) else 0


def ceil_div(count: int, unit: int) -> int:
    """How many units cover `count`."""
    return -(-count // unit)


def capacity(memory: MemorySpace, config: Config) -> int:
    """The bytes of a scratchpad, or the rows of the accumulators."""
    if memory is MemorySpace.ACCUMULATOR:
        return config.accumulator_rows
    return SCRATCHPADS[memory].size(config)


def is_dense(length: int, pitch: int, config: Config) -> bool:
    """Whether rows lie so close that reading the gaps too costs less than skipping them."""
    return 0 <= pitch - length < config.bus_bytes


def read_bytes(memory: MemorySpace, config: Config, format: Format) -> int:
    """The array reads so many bytes of a scratchpad at once, even where a row ends among them."""
    if memory is MemorySpace.ACTIVATION:
        return format.vector_bytes(config.rows)
    return config.cols * format.nbytes if memory is MemorySpace.WEIGHT else 1


def scratchpad_layout(
    memory: MemorySpace,
    rows: int,
    length: int,
    source_pitch: int | None,
    config: Config,
    format: Format = Format.INT8,
) -> tuple[int, int]:
    """The (pitch, bytes) in a scratchpad of `rows` rows of `length` bytes.

    Dense rows keep the pitch they have in memory, so that they load as one long row. With no
    `source_pitch` they have no gaps, so that the kernel's width is one run of bytes.
    """
    if source_pitch is None:
        return length, rows * length + read_bytes(memory, config, format) - 1
    reach = round_up(length, read_bytes(memory, config, format))
    if is_dense(length, source_pitch, config):
        size = (rows - 1) * source_pitch + reach
        if size <= max(rows * reach, capacity(memory, config) // 2):
            return source_pitch, size
    return reach, rows * reach
