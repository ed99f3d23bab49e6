"""The pass that places dependency tokens.

A command must follow each earlier command of another unit that wrote what it touches, or that
read what it writes. Units finish their commands in order, so only the latest such command of each
unit matters, and it needs no token if earlier tokens already imply that it has finished.
"""

from collections.abc import Callable

import numpy as np

from tilemac_spec.commands import Command, Unit
from tilemac_spec.config import Config

from ..tile.ir import MemorySpace
from ..tile.layout import capacity
from ..vector.footprint import VECTOR_COMMANDS, vector_footprint
from .footprint import Access, footprint

_UNITS = tuple(Unit)
#: A buffer is followed in this many equal grains, and an access counts for all that it spans.
_GRAINS = 1 << 14

# Commands are numbered from 1 here, and 0 stands for none.


class _History:
    """For each address, the last command of each unit that read it, and that wrote it."""

    def __init__(self, accesses: list[Access], config: Config) -> None:
        self._config = config
        self._grains = _grains(accesses)
        self._spaces: dict[int | MemorySpace, dict[tuple[int, bool], np.ndarray]] = {}

    def record(self, access: Access, unit: int, number: int, after: list[int]) -> None:
        """Note an access. Raise `after[u]` to unit u's last command that conflicts with it."""
        if isinstance(access.space, MemorySpace):
            size = capacity(access.space, self._config)
        elif grain := self._grains.get(access.space):
            size, first = _GRAINS, access.start // grain
            access = access._replace(start=first, loops=((access.last // grain - first + 1, 1),))
        else:
            return
        marks = self._spaces.setdefault(access.space, {})
        if (unit, access.writes) not in marks:
            marks[unit, access.writes] = np.zeros(size, np.int32)
        loops = [(count, 4 * stride) for count, stride in access.loops if count > 1 and stride]
        shape, strides = zip(*loops or [(1, 4)], strict=True)
        for (other, wrote), numbers in marks.items():
            if other == unit and wrote == access.writes:
                np.ndarray(shape, np.int32, numbers, 4 * access.start, strides).fill(number)
            elif other != unit and (wrote or access.writes):
                touched = np.ndarray(shape, np.int32, numbers, 4 * access.start, strides)
                after[other] = max(after[other], int(touched.max()))


def _grains(accesses: list[Access]) -> dict[int | MemorySpace, int]:
    """The bytes in a grain of each buffer that is both read and written."""
    of_buffers = [access for access in accesses if not isinstance(access.space, MemorySpace)]
    written = {access.space for access in of_buffers if access.writes}
    grains = {a.space: 1 for a in of_buffers if not a.writes and a.space in written}
    for access in of_buffers:
        if access.space in grains:
            grains[access.space] = max(grains[access.space], access.last // _GRAINS + 1)
    return grains


def accesses_of(command: Command, config: Config) -> list[Access]:
    """Everything that any command touches."""
    find = vector_footprint if isinstance(command, VECTOR_COMMANDS) else footprint
    return find(command, config)


def place_tokens(commands: list[Command], config: Config, find: Callable = accesses_of) -> None:
    """Set `wait` and `signal` in commands that have none."""
    footprints = [find(command, config) for command in commands]
    history = _History([access for accesses in footprints for access in accesses], config)
    # finished[n][u]: the last command of unit u that is sure to have finished when command n has.
    finished = [[0] * len(_UNITS)]
    latest = [0] * len(_UNITS)
    for number, command in enumerate(commands, 1):
        unit = _UNITS.index(command.UNIT)
        after = [0] * len(_UNITS)
        for access in footprints[number - 1]:
            history.record(access, unit, number, after)
        known = finished[latest[unit]].copy()
        # The later command goes first, because waiting for it may imply the earlier one.
        for needed in sorted(after, reverse=True):
            if needed > known[after.index(needed)]:
                producer = commands[needed - 1]
                producer.signal |= command.UNIT
                command.wait |= producer.UNIT
                known = list(map(max, known, finished[needed]))
        known[unit] = latest[unit] = number
        finished.append(known)
