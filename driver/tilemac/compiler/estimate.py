"""An estimate of a command buffer's cycles, from a timeline of whole commands."""

import math
from collections import deque
from collections.abc import Sequence

from tilemac_spec.commands import Command, Load, Matmul, ScratchpadWrite, Store, Unit
from tilemac_spec.config import Config

from . import timing
from .layout import ceil_div


def _work(command: Command, config: Config) -> tuple[float, int]:
    """The cycles for which a command occupies its unit, and the latency that adds to them."""
    if isinstance(command, Matmul):
        passes = command.tiles * command.taps_y * command.taps_x
        passes *= ceil_div(command.depth, config.rows)
        vectors = max(command.points * command.lines, config.rows)
        return passes * vectors, timing.array_latency(config)
    if isinstance(command, Load | Store):
        length = command.length if isinstance(command, Load) else 4 * command.columns
        rows = command.rows * command.planes
        alignment = math.gcd(command.offset, command.row_stride if rows > 1 else 0)
        return timing.transfer_cycles(rows, length, alignment, config), timing.TRANSFER_LATENCY
    assert isinstance(command, ScratchpadWrite)
    return command.planes * command.rows * ceil_div(command.length, config.bus_bytes), 0


def estimate_cycles(commands: Sequence[Command], config: Config) -> int:
    """Cycles from doorbell to fence on the reference memory, with buffers aligned to bursts."""
    fetch = timing.fetch_beats(config)
    queued = deque([0.0] * timing.FETCH_AHEAD, timing.FETCH_AHEAD)
    started = {unit: deque([0.0] * timing.QUEUE_DEPTH, timing.QUEUE_DEPTH) for unit in Unit}
    tokens: dict[tuple[Unit, Unit], deque[float]] = {(a, b): deque() for a in Unit for b in Unit}
    free = dict.fromkeys(Unit, 0.0)
    end = 0.0
    for command in commands:
        unit = command.UNIT
        arrival = max(queued[0] + timing.TRANSFER_LATENCY, queued[-1] + fetch, started[unit][0])
        if free[Unit.LOAD] > queued[0]:
            free[Unit.LOAD] += fetch
        queued.append(arrival)
        start = max(arrival, free[unit], *(tokens[u, unit].popleft() for u in command.wait))
        started[unit].append(start)
        cycles, latency = _work(command, config)
        free[unit] = start + cycles
        end = max(end, start + cycles + latency)
        for other in command.signal:
            tokens[unit, other].append(start + cycles + latency)
    return round(end) + timing.SUBMISSION_CYCLES
