"""An estimate of a command buffer's cycles, from a timeline of whole commands.

It follows the commands through fetch, the queues and their tokens, and charges each unit for its
beats or vectors. It assumes buffers aligned to bursts.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from tilemac_spec.commands import Command, Load, Matmul, Scratchpad, ScratchpadWrite, Store, Unit
from tilemac_spec.config import Config
from tilemac_spec.floats import FloatVector
from tilemac_spec.memory import BURST_BEATS
from tilemac_spec.vector import TABLE_BYTES, Configure, Custom, Vector

from ..tile.layout import ceil_div
from ..vector import timing as vector_timing
from ..vector.footprint import result_bytes
from . import timing

#: Cycles from a load's last beat to its signal, beyond the memory's latency.
_LOAD_DELAY = 10
#: Cycles of a submission before its first command is asked for and after its last has finished.
_SUBMISSION_CYCLES = 16
#: Commands that a unit's queue holds.
_QUEUE_DEPTH = 16
# Iterating over a flag is slow, and there are only eight sets of units.
_MEMBERS = [tuple(Unit(bits)) for bits in range(1 << len(Unit))]


@dataclass(slots=True)
class _Run:
    """A stretch of loads with no gap, and how long their bursts in flight hold up a fetch."""

    start: float
    end: float
    backlog: float


class _Timeline:
    """When each unit is next free, after the commands added so far."""

    def __init__(self, config: Config) -> None:
        self.end = 0.0
        self._config = config
        self._fetch_cycles = timing.fetch_cycles(config)
        self._decoded = deque([0.0] * timing.FETCH_AHEAD, timing.FETCH_AHEAD)
        self._started = {u: deque([0.0] * _QUEUE_DEPTH, _QUEUE_DEPTH) for u in Unit}
        self._tokens: dict[tuple[Unit, Unit], deque[float]] = defaultdict(deque)
        self._free = dict.fromkeys(Unit, 0.0)
        self._runs: deque[_Run] = deque()
        #: The cycles for which a DRAM has been busy, however its reads and writes fell.
        self._dram_busy = 0.0
        #: The latest writes to a DRAM: each one's start and end, and its cycles of that memory.
        self._writes: deque[tuple[float, float, float]] = deque(maxlen=_QUEUE_DEPTH)
        #: When the last result of the FloatVectors so far has left for memory.
        self._drained = 0.0
        #: For each scratchpad, when the latest FloatVectors start to write it, and for how long.
        self._float_writes: dict[Scratchpad, deque[tuple[float, int]]] = defaultdict(deque)

    def add(self, command: Command) -> None:
        unit = command.UNIT
        decoded = max(self._fetch(), self._decoded[-1] + self._fetch_cycles, self._started[unit][0])
        self._decoded.append(decoded)
        start = max(decoded, self._free[unit])
        for sender in _MEMBERS[command.wait]:
            start = max(start, self._tokens[sender, unit].popleft())
        self._started[unit].append(start)
        if isinstance(command, FloatVector):
            cycles, latency = self._float_work(command, start)
        else:
            start = max(start, self._drained) if unit is Unit.STORE else start
            cycles, latency = _work(command, self._config)
        if self._config.memory_bits:
            own = cycles if isinstance(command, Load) else _written(command, self._config)
            self._dram_busy += self._fetch_cycles + own
            self.end = max(self.end, self._dram_busy + latency)
        if isinstance(command, Load):
            cycles += self._making_way(command.target, start, cycles)
            for began, ended, busy in self._writes:
                cycles += busy * _overlap(began, ended, start, start + cycles)
            self._occupy_reads(command, start, start + cycles)
        elif self._config.memory_bits and (busy := _written(command, self._config)):
            self._take_turns(start, start + cycles, busy)
        self._free[unit] = start + cycles
        self.end = max(self.end, start + cycles + latency)
        for receiver in _MEMBERS[command.signal]:
            self._tokens[unit, receiver].append(start + cycles + latency)

    def _take_turns(self, start: float, end: float, busy: float) -> None:
        """A DRAM cannot read while it writes, so a write holds up the loads that it meets."""
        self._writes.append((start, end, busy))
        delay = 0.0
        for run in self._runs:
            run.start += delay
            delay += busy * _overlap(start, end, run.start, run.end + delay)
            run.end += delay
        self._free[Unit.LOAD] += delay

    def _making_way(self, target: Scratchpad, start: float, cycles: float) -> int:
        """Cycles for which a load pauses, while float lanes write to the same scratchpad."""
        writes, paused = self._float_writes[target], 0
        while writes and writes[0][0] < start + cycles + paused:
            began, steps = writes.popleft()
            paused += steps * (began + steps > start)
        return paused

    def _float_work(self, command: FloatVector, start: float) -> tuple[float, float]:
        """As `_work`. Results for memory wait in a queue, while the lanes go on to other work."""
        config, rows = self._config, command.planes * command.rows
        pipeline = vector_timing.float_start_cycles(command, config)
        cycles: float = pipeline + rows * vector_timing.float_row_cycles(command, config)
        steps = rows * ceil_div(command.columns, max(1, config.vector_lanes))
        if command.to_scratchpad and command.result.nbytes:
            self._float_writes[command.target].append((start + pipeline, steps))
        if command.reduction:
            self._float_writes[Scratchpad.PARAMETER].append((start + pipeline, rows))
        if command.to_memory:
            writes = _traffic(command, command.columns * command.result.nbytes, config)
            sending = max(writes.cycles(config, timing.WRITE_DELAY), 2 * rows)
            self._drained = max(max(self._drained, start + pipeline) + sending, start + cycles)
            queued = min(
                vector_timing.FLOAT_QUEUE_STEPS / steps, vector_timing.FLOAT_QUEUE_ROWS / rows
            )
            cycles = max(cycles, self._drained - start - queued * sending)
        # Commands finish in order.
        answered = self._drained + _store_latency(config) if self._drained else 0
        return cycles, max(0, answered - start - cycles)

    def _fetch(self) -> float:
        """When the next command arrives. It shares the read channel, in order, with the loads."""
        asked = self._decoded[0]
        while self._runs and self._runs[0].end <= asked:
            self._runs.popleft()
        if self._runs and (run := self._runs[0]).start <= asked:
            asked = min(run.end, asked + run.backlog)
            run.end += self._fetch_cycles
            self._free[Unit.LOAD] += self._fetch_cycles
        return asked + timing.latency(self._config) + timing.FETCH_DELAY

    def _occupy_reads(self, load: Load, start: float, end: float) -> None:
        config = self._config
        beats = min(BURST_BEATS, ceil_div(load.length, config.bus_bytes))
        burst = beats * config.bus_bytes / timing.rate(config)
        backlog = max(0, timing.BURSTS_IN_FLIGHT * burst - timing.latency(config))
        if self._runs and self._runs[-1].end >= start:
            run = self._runs[-1]
            run.end, run.backlog = end, (run.backlog + backlog) / 2
        else:
            self._runs.append(_Run(start, end, backlog))


def _overlap(start: float, end: float, other_start: float, other_end: float) -> float:
    """The share of one stretch of time that lies in another."""
    return max(0, min(end, other_end) - max(start, other_start)) / (end - start)


def _store_latency(config: Config) -> int:
    return timing.latency(config) + timing.STORE_DELAY


def _written(command: Command, config: Config) -> float:
    """The cycles for which a command's results hold the memory."""
    if isinstance(command, Store):
        return _traffic(command, 4 * command.columns, config).busy
    if isinstance(command, Vector) and not command.to_scratchpad:
        return _traffic(command, result_bytes(command, config), config).busy
    if isinstance(command, FloatVector) and command.to_memory:
        return _traffic(command, command.columns * command.result.nbytes, config).busy
    return 0


def busy_cycles(command: Command, config: Config) -> float:
    """The cycles for which any command but a FloatVector occupies its unit."""
    return _work(command, config)[0]


def _work(command: Command, config: Config) -> tuple[float, float]:
    """The cycles for which a command occupies its unit, and the latency that adds to them."""
    if isinstance(command, Matmul):
        passes = command.tiles * command.taps_y * command.taps_x
        passes *= ceil_div(command.depth, command.format.step(config.rows))
        vectors = math.prod(command.pass_shape)
        # A short pass waits for the next tile's weights, but its signal does not.
        idle = timing.pass_cycles(vectors, config, command.format) - vectors
        idle = max(idle, 3 * (command.depthwise and not command.lead_points * command.lead_lines))
        return passes * (vectors + idle), timing.array_latency(config, command.format) - idle
    if isinstance(command, Load):
        reads = _traffic(command, command.length, config)
        return reads.cycles(config), timing.latency(config) + _LOAD_DELAY
    if isinstance(command, Store):
        writes = _traffic(command, 4 * command.columns, config)
        drain = timing.drain_cycles(command.planes * command.rows, command.columns, config)
        return max(drain, writes.cycles(config, timing.WRITE_DELAY)), _store_latency(config)
    if isinstance(command, Configure):
        lists = [command.columns] * (command.add_bias + 2 * command.scale_by_column)
        return vector_timing.configure_cycles(*lists, TABLE_BYTES // 4 * command.copy_table), 0
    if isinstance(command, Vector):
        return _vector_work(command, config)
    assert isinstance(command, ScratchpadWrite)
    return command.planes * command.rows * ceil_div(command.length, config.bus_bytes), 0


def _vector_work(command: Vector, config: Config) -> tuple[float, int]:
    terms = [1]
    if not command.from_accumulators:
        terms = [command.first_width.nbytes] * (command.taps_y * command.taps_x)
    terms += [command.second_width.nbytes] * command.has_second
    row = vector_timing.vector_row_cycles(command.columns, terms, command.width.nbytes, config)
    least = max(command.columns * isinstance(command, Custom), 1 if command.to_scratchpad else 2)
    cycles: float = command.planes * command.rows * max(row, least)
    if command.to_scratchpad:
        return cycles + vector_timing.VECTOR_CYCLES, 0
    writes = _traffic(command, result_bytes(command, config), config)
    cycles = max(cycles, writes.cycles(config, timing.WRITE_DELAY))
    return cycles + vector_timing.VECTOR_CYCLES, _store_latency(config)


def _traffic(
    command: Load | Store | Vector | FloatVector, length: int, config: Config
) -> timing.Traffic:
    rows = command.rows * command.planes
    stride = command.row_stride if rows > 1 else 0
    alignment = math.gcd(command.offset, stride)
    return timing.traffic(rows, length, alignment, config)


def estimate_cycles(commands: Sequence[Command], config: Config) -> int:
    """Cycles from doorbell to fence."""
    timeline = _Timeline(config)
    for command in commands:
        timeline.add(command)
    return round(timeline.end) + _SUBMISSION_CYCLES
