"""How a tile lies in each on-chip memory."""

from tilemac_spec.commands import Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from .ir import Chip, Type

SCRATCHPADS = {
    Chip.ACTIVATION: Scratchpad.ACTIVATION,
    Chip.WEIGHT: Scratchpad.WEIGHT,
    Chip.PARAMETER: Scratchpad.PARAMETER,
}


def flip(type: Type) -> int:
    """How much less than its value an element is on the chip, where all are signed."""
    return 128 if type in (Type.UINT8, Type.SPARSE_UINT8) else 0


def ceil_div(count: int, unit: int) -> int:
    """How many units cover `count`."""
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    """The first multiple of `unit` that is at least `count`."""
    return -(-count // unit) * unit


def capacity(memory: Chip, config: Config) -> int:
    """The bytes of a scratchpad, or the rows of the accumulators."""
    if memory is Chip.ACCUMULATOR:
        return config.accumulator_rows
    return SCRATCHPADS[memory].size(config)


def is_dense(length: int, pitch: int, config: Config) -> bool:
    """Whether rows lie so close that reading the gaps too costs less than skipping them."""
    return 0 <= pitch - length < config.bus_bytes


def read_bytes(memory: Chip, config: Config, format: Format) -> int:
    """The array reads so many bytes of a scratchpad at once, even where a row ends among them."""
    if memory is Chip.ACTIVATION:
        return format.vector_bytes(config.rows)
    return config.cols * format.nbytes if memory is Chip.WEIGHT else 1


def scratchpad_layout(
    memory: Chip,
    rows: int,
    length: int,
    source_pitch: int,
    config: Config,
    format: Format = Format.INT8,
) -> tuple[int, int]:
    """The (pitch, bytes) in a scratchpad of `rows` rows of `length` bytes.

    Dense rows keep the pitch they have in memory, so that they load as one long row.
    """
    reach = round_up(length, read_bytes(memory, config, format))
    if is_dense(length, source_pitch, config):
        size = (rows - 1) * source_pitch + reach
        if size <= max(rows * reach, capacity(memory, config) // 2):
            return source_pitch, size
    return reach, rows * reach


def dense_layout(
    memory: Chip, rows: int, length: int, config: Config, format: Format = Format.INT8
) -> tuple[int, int]:
    """The (pitch, bytes) of rows with no gap, so that a window's taps across are one run."""
    return length, rows * length + read_bytes(memory, config, format) - 1
