"""Finds missing tokens with vector clocks, whatever order the units happened to run in."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

from tilemac_spec.commands import Command, Unit

from .accesses import Access, Space
from .grid import ADDRESS_SPACE

#: For each unit, the index of its latest command that is known to have finished.
Clock = dict[Unit, int]

_UNITS = tuple(Unit)
# Iterating over a flag is slow, and there are only eight sets of units.
_MEMBERS = [tuple(Unit(bits)) for bits in range(1 << len(Unit))]


class Race(NamedTuple):
    """Two commands that touch one address, one of them to write it, with no token between.

    A command that writes what it reads races with itself.
    """

    earlier: int
    later: int
    space: Space
    address: int
    remedy: str
    #: Whether `earlier` is a command of the submission before.
    across_jobs: bool = False

    def __str__(self) -> str:
        who = f"commands {self.earlier} and {self.later} race"
        if self.earlier == self.later and not self.across_jobs:
            who = f"command {self.later} races with itself"
        return f"{who} for {self.space.value} {self.address:#x}: {self.remedy}"


class _History:
    """One unit's accesses to one buffer or on-chip memory, that another has not waited for."""

    def __init__(self) -> None:
        self.accesses: collections.deque[tuple[int, Access]] = collections.deque()
        self.low, self.high = ADDRESS_SPACE, 0

    def add(self, index: int, access: Access) -> None:
        self.accesses.append((index, access))
        if access.grid.low < self.low or self.high < access.grid.high:
            self.low, self.high = min(self.low, access.grid.low), max(self.high, access.grid.high)

    def forget(self, finished: int) -> None:
        while self.accesses and self.accesses[0][0] <= finished:
            self.accesses.popleft()

    def conflict(self, access: Access, finished: int) -> tuple[int, int] | None:
        """The latest command after `finished` that `access` conflicts with, and where."""
        grid = access.grid
        wraps = grid.wraps or self.low < 0 or self.high > ADDRESS_SPACE
        # Loads seldom wait for stores, so without this bound each would be tried against them all.
        if not wraps and (grid.high <= self.low or self.high <= grid.low):
            return None
        for index, earlier in reversed(self.accesses):
            if index <= finished:
                break
            hazard = earlier.writes or access.writes
            if hazard and (address := grid.first_shared(earlier.grid)) is not None:
                return index, address
        return None


def _by_slot() -> dict[int, _History]:
    return collections.defaultdict(_History)


class Ordering:
    """The order that a submission's tokens give its commands. Feed it them in program order."""

    def __init__(self) -> None:
        self._clocks: dict[Unit, Clock] = {unit: dict.fromkeys(_UNITS, -1) for unit in _UNITS}
        self._tokens: dict[tuple[Unit, Unit], collections.deque[Clock]]
        self._tokens = collections.defaultdict(collections.deque)
        #: By space, unit and slot.
        self._histories: dict[Space, dict[Unit, dict[int, _History]]]
        self._histories = {space: collections.defaultdict(_by_slot) for space in Space}

    def deadlocks(self, command: Command) -> bool:
        """Whether this command waits for a token that no earlier one has left."""
        return not all(self._tokens[sender, command.UNIT] for sender in _MEMBERS[command.wait])

    def advance(self, index: int, command: Command) -> None:
        """Take the command's tokens and give its own. A token carries its sender's clock."""
        clock = self._clocks[command.UNIT]
        for sender in _MEMBERS[command.wait]:
            for unit, finished in self._tokens[sender, command.UNIT].popleft().items():
                if finished > clock[unit]:
                    clock[unit] = finished
        clock[command.UNIT] = index
        for receiver in _MEMBERS[command.signal]:
            self._tokens[command.UNIT, receiver].append(dict(clock))

    def touch(self, index: int, unit: Unit, access: Access) -> Iterator[Race]:
        """Record an access of the command last advanced, and yield the races that it is in."""
        histories, clock = self._histories[access.space], self._clocks[unit]
        for other, slots in histories.items():
            if other is unit:
                continue
            for history in slots.values():
                if found := history.conflict(access, clock[other]):
                    remedy = (
                        f"the {unit.name} unit must wait for a token from the {other.name} unit"
                    )
                    yield Race(found[0], index, access.space, found[1], remedy)
        own = histories[unit][access.slot]
        own.forget(min([clock[unit] for clock in self._clocks.values()]))
        own.add(index, access)
