"""Modulo scheduling at one II.

Operations are placed in order of urgency, each as early as its arguments and the reservation table
allow. If one then starts too early for an earlier iteration, it gets a later floor, and all are
placed again. Floors that keep rising mean a recurrence that does not fit in the II.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from ..ir.graph import Kind, Op
from . import timing
from .luts import Mapper
from .problem import Edge, Problem
from .reservations import Reservations
from .result import Resource, Schedule, Time, Use

#: A floor that raises itself may yet settle, where a chain meets the end of a cycle.
_MOST_LAPS = 3


@dataclass
class Failure:
    """Why an II was not met: a resource, a recurrence or both. With neither, no call can start."""

    resource: Resource | None = None
    recurrence: list[Edge] = field(default_factory=list)


class Placer:
    """Schedules one problem, at any II."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._ready: dict[Op, Time] = {}
        self._mapper = Mapper(problem.region.ops, self._ready, enabled=problem.model.detailed)
        self._carried = [edge for edge in problem.edges if edge.distance]
        self._inputs: dict[Op, list[Edge]] = defaultdict(list)
        for edge in problem.edges:
            if not edge.distance:
                self._inputs[edge.after].append(edge)
        # Urgency is the longest path from an operation to the end. Those before it have more.
        urgency = dict.fromkeys(problem.region.ops, 0.0)
        for op in reversed(problem.region.ops):
            for edge in self._inputs[op]:
                own = max(edge.gap or 0, 0) * problem.chain_ns + timing.delay(edge.before) + 0.01
                urgency[edge.before] = max(urgency[edge.before], urgency[op] + own)
        self._order = sorted(problem.region.ops, key=lambda op: -urgency[op])

    def place(self, ii: int | None, multipliers: int) -> Schedule | Failure:
        """With no `ii`, an iteration starts when the one before has ended."""
        floors: dict[Op, tuple[Time, Edge]] = {}
        recurrence: list[Edge] = []
        laps = 0
        for _ in range(len(self._carried) + 4 * _MOST_LAPS):
            table = Reservations(ii, multipliers)
            if not self._round(table, floors):
                return Failure(table.in_the_way)
            late = []
            for edge in self._carried if ii else []:
                earliest = self._earliest(edge, ii or 0)
                if earliest > self._start[edge.after]:
                    late.append(edge)
                    if edge.after not in floors or earliest > floors[edge.after][0]:
                        floors[edge.after] = earliest, edge
            if not late:
                return self._schedule(ii)
            recurrence = self._recurrence(late[0])
            laps += recurrence[0].before is recurrence[-1].after
            if laps > _MOST_LAPS:
                break
        delayed = [self._delayed[e.after] for e in recurrence if e.after in self._delayed]
        return Failure(delayed[0] if delayed else None, recurrence)

    def _round(self, table: Reservations, floors: dict[Op, tuple[Time, Edge]]) -> bool:
        self._start: dict[Op, Time] = {}
        self._ready.clear()
        self._longest = 0.0
        self._held: dict[Op, list[tuple[Use, int]]] = {}
        #: The dependence that each operation waited for longest, and any resource after that.
        self._cause: dict[Op, Edge] = {}
        self._delayed: dict[Op, Resource | None] = {}
        for op in self._order:
            waits = [(self._earliest(edge, 0), edge) for edge in self._inputs[op]]
            waits += [floors[op]] if op in floors else []
            start = Time(0)
            if waits:
                start, self._cause[op] = max(waits, key=lambda wait: wait[0])
            delay = self._delay(op)
            if start.ns and delay and self._overruns(op, start, delay):
                start = Time(start.cycle + 1)
            if uses := self._problem.uses.get(op):
                if not (found := table.reserve(uses, start.cycle)):
                    return False
                if found[0] > start.cycle:
                    start, self._delayed[op] = Time(found[0]), table.in_the_way
                self._held[op] = list(zip(uses, found[1], strict=True))
            self._start[op], end = start, self._mapper.finish(op, start, delay)
            self._longest = max(self._longest, end)
            if timing.is_registered(op):
                self._ready[op] = Time(start.cycle + 1, timing.after_register(op))
            else:
                self._ready[op] = Time(start.cycle, end)
        return True

    def _overruns(self, op: Op, start: Time, delay: float) -> bool:
        end = self._mapper.finish(op, start, delay)
        return end > self._problem.chain_ns and end > start.ns

    def _delay(self, op: Op) -> float:
        if op.kind is Kind.RESULT:
            return self._problem.loops[op.args[0]].ready[op.detail].ns
        return timing.delay(op)

    def _earliest(self, edge: Edge, ii: int) -> Time:
        back = edge.distance * ii
        if edge.gap is not None:
            return max(Time(self._start[edge.before].cycle + edge.gap - back), Time(0))
        ready = self._ready[edge.before]
        if edge.after.kind is Kind.LOOP:  # It starts with its arguments in registers.
            return Time(ready.cycle + 1)
        if edge.before is edge.after.condition:  # It stalls everything, so it is a register too.
            return Time(ready.cycle + (ready.ns > 0))
        return max(Time(ready.cycle - back, ready.ns), Time(0))

    def _recurrence(self, edge: Edge) -> list[Edge]:
        """The cycle of dependences that lies behind one that is not met."""
        path = [edge]
        reached = {edge.after: 0}
        while path[-1].before not in reached and path[-1].before in self._cause:
            reached[path[-1].before] = len(path)
            path.append(self._cause[path[-1].before])
        return path[reached.get(path[-1].before, 0) :][::-1]

    def _schedule(self, ii: int | None) -> Schedule:
        loops = self._problem.loops
        ends = [time.cycle + 1 for time in self._ready.values()]
        for op, loop in loops.items():
            ends.append(self._start[op].cycle + loop.last_start + max(loop.depth, loop.ii))
        longest = max([self._longest, *(loop.longest_ns for loop in loops.values())])
        region, depth = self._problem.region, max(ends)
        return Schedule(
            region, ii or depth, depth, self._start, dict(self._ready), self._held, loops, longest
        )
