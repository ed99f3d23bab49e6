"""A region's schedule, and what the region around it needs to know of it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import Place
from ..ir.graph import Memory, Op, Port, Region


class Time(NamedTuple):
    """A cycle, counted from the start of an iteration, and how far into it a value arrives."""

    cycle: int
    ns: float = 0


class Resource(NamedTuple):
    """What operations compete for: a "multiplier", "read" or "write" port, "stream" or "loop"."""

    kind: str
    of: Memory | Port | Region | None = None


MULTIPLIER = Resource("multiplier")


class Use(NamedTuple):
    """An operation holds one of a resource from `first` to `last` cycles after its own start."""

    resource: Resource
    first: int
    last: int
    place: Place

    @property
    def cycles(self) -> int:
        return self.last - self.first + 1


@dataclass(eq=False)
class Schedule:
    """When each operation of a region runs, in each of its iterations."""

    region: Region
    #: The cycles from one iteration's start to the next's, and to its own end.
    ii: int
    depth: int
    start: dict[Op, Time]
    ready: dict[Op, Time]
    #: Each operation's uses, and which of the region's copies of the resource each one got.
    held: dict[Op, list[tuple[Use, int]]]
    loops: dict[Op, "Schedule"]
    #: The longest chain of logic in one cycle, here or in a loop inside.
    longest_ns: float
    #: Why the II is no smaller, if the smallest was asked for.
    limit: str | None = None
    #: Of the function's body: the inputs whose `valid` starts a call.
    triggers: list[Port] = field(default_factory=list)

    @property
    def last_start(self) -> int:
        """The cycle in which the last iteration starts."""
        return (self.region.trips - 1) * self.ii

    @property
    def latency(self) -> int:
        """The cycles that all the iterations take."""
        return self.last_start + self.depth

    def spans(self) -> dict[tuple[Resource, int], Use]:
        """For each copy of each resource, its first and last use in one iteration."""
        spans: dict[tuple[Resource, int], Use] = {}
        for op, uses in self.held.items():
            cycle = self.start[op].cycle
            for use, copy in uses:
                first, last = cycle + use.first, cycle + use.last
                seen = spans.get((use.resource, copy), use._replace(first=first, last=last))
                first, last = min(first, seen.first), max(last, seen.last)
                spans[use.resource, copy] = seen._replace(first=first, last=last)
        return spans

    def walk(self) -> list["Schedule"]:
        """This schedule and all those inside it."""
        return [self, *(inner for loop in self.loops.values() for inner in loop.walk())]
