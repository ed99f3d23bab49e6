"""Prefetching: later layers' weights are loaded while the memory would otherwise be idle.

The decoder runs only a few commands ahead of the units. From a DRAM, one layer's weights can take
longer than that to arrive. So such loads are cut into pieces, which move up between earlier work.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilemac_spec.commands import Command, Load, Matmul, Scratchpad, Unit
from tilemac_spec.config import Config

from ..cost import timing
from ..cost.estimate import busy_cycles
from ..passes.tokens import accesses_of
from ..tile.ir import MemorySpace
from .memory import CONSTANT_SLOT

#: The time of one piece, for which it may hold up a load that is needed sooner.
_PIECE_CYCLES = 1024
#: How far one unit can be ahead of another.
_SLACK_CYCLES = 2 * _PIECE_CYCLES
#: The scratchpad's bytes are tracked in units of this size.
_GRAIN = 16


class _Piece(NamedTuple):
    load: Load
    #: The places among the commands of the last to use its bytes before it, and of its whole.
    after: int
    whole: int


def prefetch_weights(commands: list[Command], config: Config) -> None:
    """Reorder commands that have no tokens yet, in place."""
    pieces, ordered = _pieces(commands, config), []
    # Roughly when each unit, and each command so far, has finished.
    free = dict.fromkeys(Unit, 0.0)
    finished: list[float] = []

    def add(command: Command) -> None:
        ordered.append(command)
        unit = command.UNIT
        earliest = (
            max(free.values()) - _SLACK_CYCLES if unit is not Unit.MATRIX else free[Unit.LOAD]
        )
        free[unit] = max(free[unit], earliest) + busy_cycles(command, config)
        free[Unit.LOAD] += timing.fetch_cycles(config)

    def is_due(piece: _Piece) -> bool:
        released = -math.inf if piece.after < 0 else finished[piece.after]
        return max(free[Unit.LOAD], released + _SLACK_CYCLES) + _PIECE_CYCLES <= max(free.values())

    for place, command in enumerate(commands):
        if pieces and pieces[0].whole == place:
            first = last = pieces.popleft().load
            while pieces and pieces[0].whole == place:
                last = pieces.popleft().load
            add(replace(first, length=last.local + last.length - first.local))
        elif not _is_weights(command):
            add(command)
        finished.append(free[command.UNIT])
        while pieces and pieces[0].after <= place and is_due(pieces[0]):
            add(pieces.popleft().load)
    commands[:] = ordered


def _is_weights(command: Command) -> bool:
    """Whether it loads one run of constants for the array."""
    return (
        isinstance(command, Load)
        and (command.slot, command.target) == (CONSTANT_SLOT, Scratchpad.WEIGHT)
        and command.rows * command.planes == 1
        and not command.local_element_stride
    )


def _pieces(commands: list[Command], config: Config) -> deque[_Piece]:
    """Those of every such load, in order."""
    size = _GRAIN * math.ceil(_PIECE_CYCLES * timing.rate(config) / _GRAIN)
    last_use, pieces = np.full(Scratchpad.WEIGHT.size(config) // _GRAIN, -1), deque[_Piece]()

    def grains(first: int, last: int) -> slice:
        return slice(first // _GRAIN, last // _GRAIN + 1)

    for place, command in enumerate(commands):
        if isinstance(command, Load) and _is_weights(command):
            for start in range(0, command.length, size):
                local, length = command.local + start, min(size, command.length - start)
                load = replace(command, offset=command.offset + start, local=local, length=length)
                after = last_use[grains(local, local + length - 1)].max()
                pieces.append(_Piece(load, int(after), place))
        if isinstance(command, Matmul) or getattr(command, "target", None) is Scratchpad.WEIGHT:
            for access in accesses_of(command, config):
                if access.space is MemorySpace.WEIGHT:
                    last_use[grains(access.start, access.last)] = place
    return pieces
