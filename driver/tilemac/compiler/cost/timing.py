"""What the cost model and the cycle estimate assume about the engine and its memory."""

import math
from typing import NamedTuple

from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.config import Config
from tilemac_spec.formats import Format
from tilemac_spec.memory import BURST_BEATS

from ..tile.layout import ceil_div

#: Cycles from a request to its first beat or its response, on the reference memory.
MEMORY_LATENCY = 40
#: Bursts in flight in each direction.
BURSTS_IN_FLIGHT = 32
#: Cycles for which a burst of one beat counts as in flight.
READ_BURST_CYCLES = MEMORY_LATENCY + 4
WRITE_BURST_CYCLES = MEMORY_LATENCY + 13
#: Cycles from asking for a command to having it in its queue.
FETCH_LATENCY = MEMORY_LATENCY + 8
#: Cycles from a store's start to its signal, besides its beats.
STORE_LATENCY = MEMORY_LATENCY + 18
#: Cycles that a sum of floats takes to reach its accumulator, beyond an integer's, and for which
#: it keeps the next pass off its row.
FLOAT_LATENCY = 14
FLOAT_SETTLING = 8
#: Commands that the engine asks for before it has room for them.
FETCH_AHEAD = 4


def fetch_beats(config: Config) -> int:
    """Beats of the read channel that one command takes."""
    return COMMAND_BYTES // config.bus_bytes


def array_latency(config: Config, format: Format = Format.INT8) -> int:
    """Cycles from a Matmul's start to its signal, besides its vectors."""
    floats = FLOAT_LATENCY * (format is Format.BF16)
    return format.load_cycles(config.rows) + config.cols + 15 + floats


def pass_cycles(vectors: int, config: Config, format: Format) -> int:
    """Cycles from one pass to the next. A short one waits for the next tile's weights."""
    if format is Format.BF16 and vectors <= FLOAT_SETTLING:
        vectors += FLOAT_SETTLING
    return max(vectors, format.load_cycles(config.rows))


def drain_cycles(rows: int, columns: int, config: Config) -> int:
    """Cycles that a store needs to read the accumulators, however few beats it makes of them."""
    return rows * max(2, ceil_div(columns, config.cols))


class Traffic(NamedTuple):
    """What crosses one channel of the memory port."""

    beats: float
    bursts: float

    def cycles(self, burst_cycles: int) -> float:
        """Short bursts cannot hide the time each takes, since only so many are in flight."""
        return max(self.beats, self.bursts * burst_cycles / BURSTS_IN_FLIGHT)


def traffic(rows: int, length: int, alignment: int, config: Config) -> Traffic:
    """For rows of `length` bytes whose addresses are multiples of `alignment`."""
    beat = config.bus_bytes
    block = beat * BURST_BEATS
    # A row starts at any multiple of its alignment with the same chance, so these are means.
    in_beat, in_block = math.gcd(alignment, beat), math.gcd(alignment, block)
    beats = 1 + (length - 1) // in_beat * in_beat / beat
    bursts = 1 + (length - 1) // in_block * in_block / block
    return Traffic(rows * beats, rows * bursts)
