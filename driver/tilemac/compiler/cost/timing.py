"""What the cost model and the cycle estimate assume about the engine and its memory."""

import math
from typing import NamedTuple

from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.config import Config
from tilemac_spec.formats import Format
from tilemac_spec.memory import BURST_BEATS

from ..tile.layout import ceil_div

#: Cycles from a request to its first beat or its response, on the reference memory.
REFERENCE_LATENCY = 40
#: Beyond the memory's latency: the cycles that a burst of one beat counts as in flight, those from
#: asking for a command to having it in its queue, and those from a store's last beat to its signal.
READ_DELAY, WRITE_DELAY, FETCH_DELAY, STORE_DELAY = 4, 13, 8, 18
#: Bursts in flight in each direction, and commands that the engine asks for before it has room.
BURSTS_IN_FLIGHT, FETCH_AHEAD = 32, 4
#: The share of a DRAM's peak that long reads reach, and its mean cycles for a jump of address.
_DRAM_EFFICIENCY, _DRAM_JUMP = 0.97, 2
#: Cycles that a sum of floats takes to reach its accumulator, beyond an integer's, and for which
#: it keeps the next pass off its row.
FLOAT_LATENCY, FLOAT_SETTLING = 14, 8


def latency(config: Config) -> int:
    """Cycles from a request to its first beat or its response."""
    return config.memory_latency or REFERENCE_LATENCY


def rate(config: Config) -> float:
    """Bytes a cycle: each way on the reference memory, and both ways together on a DRAM."""
    return min(config.bus_bytes, config.memory_bits / 8 * _DRAM_EFFICIENCY or math.inf)


def fetch_cycles(config: Config) -> float:
    """Cycles of the read channel that one command takes."""
    return COMMAND_BYTES / rate(config)


def array_latency(config: Config, format: Format = Format.INT8) -> int:
    """Cycles from a Matmul's start to its signal, besides its vectors."""
    floats = FLOAT_LATENCY * (format is Format.BF16)
    return format.load_cycles(config.rows) + config.cols + 15 + floats


def pass_cycles(vectors: int, config: Config, format: Format) -> int:
    """Cycles from one pass to the next. A short one waits for the next tile's weights."""
    vectors += FLOAT_SETTLING * (format is Format.BF16 and vectors <= FLOAT_SETTLING)
    return max(vectors, format.load_cycles(config.rows))


def drain_cycles(rows: int, columns: int, config: Config) -> int:
    """Cycles that a store needs to read the accumulators, however few beats it makes of them."""
    return rows * max(2, ceil_div(columns, config.cols))


class Traffic(NamedTuple):
    """What crosses one channel of the memory port: the cycles that its beats take, and bursts."""

    busy: float
    bursts: float

    def cycles(self, config: Config, delay: int = READ_DELAY) -> float:
        """Short bursts cannot hide the time each takes, since only so many are in flight."""
        return max(self.busy, self.bursts * (latency(config) + delay) / BURSTS_IN_FLIGHT)


def traffic(rows: int, length: int, alignment: int, config: Config) -> Traffic:
    """For rows of `length` bytes whose addresses are multiples of `alignment`."""
    beat, block = config.bus_bytes, config.bus_bytes * BURST_BEATS
    # A row starts at any multiple of its alignment with the same chance, so these are means.
    in_beat, in_block = math.gcd(alignment, beat), math.gcd(alignment, block)
    busy = (beat + (length - 1) // in_beat * in_beat) / rate(config)
    bursts = 1 + (length - 1) // in_block * in_block / block
    return Traffic(rows * (busy + _DRAM_JUMP * bool(config.memory_bits)), rows * bursts)
