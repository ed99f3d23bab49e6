"""What a schedule must respect: the resources that operations hold, and their dependences."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..ir.graph import Kind, Memory, Op, Port, Program, Region
from ..ir.linear import linear
from . import timing
from .result import MULTIPLIER, Resource, Schedule, Use

_RESOURCES = {Kind.LOAD: "read", Kind.STORE: "write", Kind.READ: "stream", Kind.WRITE: "stream"}


@dataclass(frozen=True, eq=False)
class Edge:
    """`after`, `distance` iterations later, waits for `before`.

    With a `gap`, it starts at least that many cycles after `before` does. Without one it takes
    `before`'s value, and may be chained to it in the same cycle.
    """

    before: Op
    after: Op
    distance: int = 0
    gap: int | None = None
    #: For a dependence through a memory or between ports, the two accesses.
    accesses: tuple[Use, Use] | None = None


class _Access(NamedTuple):
    op: Op
    use: Use

    @property
    def writes(self) -> bool:
        return self.use.resource.kind == "write"


class Problem:
    """One region, whose inner loops are scheduled already."""

    def __init__(
        self, region: Region, loops: dict[Op, Schedule], model: timing.Model, clock_mhz: float
    ) -> None:
        self.region, self.loops, self.model = region, loops, model
        self.chain_ns = model.chain_ns(clock_mhz)
        self.uses = {op: uses for op in region.ops if (uses := self._uses(op))}
        self.edges = [*self._values(), *self._streams(), *self._memories()]

    def drain_before_reading(self, program: Program) -> None:
        """A call that may wait for ever must not read until the one before has written all."""
        accesses = [access for group in self._accesses(Port).values() for access in group]
        reads = [access for access in accesses if access.use.resource.of in program.inputs]
        writes = [access for access in accesses if access.use.resource.of in program.outputs]
        self.edges += [_in_turn(write, read, 1) for write in writes for read in reads]

    def _accesses(self, kind: type) -> dict[object, list[_Access]]:
        """For each memory or each port, its uses in program order."""
        accesses: dict[object, list[_Access]] = defaultdict(list)
        for op in self.region.effects:
            for use in self.uses[op]:
                if isinstance(use.resource.of, kind):
                    accesses[use.resource.of].append(_Access(op, use))
        return accesses

    def _uses(self, op: Op) -> list[Use]:
        if op.kind is Kind.MUL:
            return [Use(MULTIPLIER, 0, 0, op.place)]
        if op.kind in _RESOURCES:
            return [Use(Resource(_RESOURCES[op.kind], op.detail), 0, 0, op.place)]
        if op.kind is not Kind.LOOP:
            return []
        loop = self.loops[op]
        own = Use(Resource("loop", loop.region), 0, loop.last_start + loop.ii - 1, op.place)
        return [own, *(u._replace(last=u.last + loop.last_start) for u in loop.spans().values())]

    def _values(self) -> Iterator[Edge]:
        for op in self.region.ops:
            if op.kind is Kind.RESULT:
                loop = self.loops[op.args[0]]
                yield Edge(op.args[0], op, gap=loop.last_start + loop.ready[op.detail].cycle)
            else:
                yield from (Edge(arg, op) for arg in op.args if not arg.is_const)
            if op.next is not None and not op.next.is_const:
                yield Edge(op.next, op, distance=1)

    def _streams(self) -> Iterator[Edge]:
        for group in self._accesses(Port).values():
            yield from (_in_turn(a, b, 0) for a, b in itertools.pairwise(group))
            if len(group) > 1:
                yield _in_turn(group[-1], group[0], 1)

    def _memories(self) -> Iterator[Edge]:
        for memory, group in self._accesses(Memory).items():
            for early, late in itertools.combinations(group, 2):
                if not (early.writes or late.writes):
                    continue
                same = early.op is late.op and self.model.detailed
                lead = _sweep(self.loops[early.op], memory) if same else 0
                if early.op is not late.op and _meet_at_once(early.op, late.op):
                    yield _ordered(early, late, 0)
                elif distance := _meet_later(early.op, late.op):
                    yield _ordered(early, late, distance, lead)
                if distance := _meet_later(late.op, early.op):
                    yield _ordered(late, early, distance, lead)


def _in_turn(first: _Access, second: _Access, distance: int) -> Edge:
    gap = first.use.last + 1 - second.use.first
    return Edge(first.op, second.op, distance, gap, (first.use, second.use))


def _sweep(loop: Schedule, memory: object) -> int:
    """The cycles from a loop's first word to its last, if one counter alone is the address.

    Each run then meets the words at the same pace, so the next may follow that much more closely.
    """
    accesses = [(s, op) for s in loop.walk() for op in s.region.effects if op.detail is memory]
    inner, form = accesses[0][0], linear(accesses[0][1].args[0])
    alike = all(s is inner and linear(op.args[0]) == form for s, op in accesses)
    counted = [(term.kind, term.region) for term in form.terms] == [(Kind.COUNTER, inner.region)]
    return inner.last_start if alike and counted else 0


def _ordered(first: _Access, second: _Access, distance: int, lead: int = 0) -> Edge:
    # A load in the same cycle as a store gets the old word.
    gap = first.use.last - lead + first.writes - second.use.first
    return Edge(first.op, second.op, distance, gap, (first.use, second.use))


def _apart(a: Op, b: Op) -> bool:
    return a.args[0].high < b.args[0].low or b.args[0].high < a.args[0].low


def _meet_at_once(a: Op, b: Op) -> bool:
    """Whether two accesses can have the same address in one iteration."""
    if Kind.LOOP in (a.kind, b.kind):
        return True
    first, second = linear(a.args[0]), linear(b.args[0])
    return not _apart(a, b) and (first.terms != second.terms or first.constant == second.constant)


def _meet_later(a: Op, b: Op) -> int | None:
    """The fewest iterations after which `b` can have the address that `a` had, if it ever can."""
    if Kind.LOOP in (a.kind, b.kind):
        return 1
    if _apart(a, b):
        return None
    first, second, region = linear(a.args[0]), linear(b.args[0]), a.region
    moving = {term: k for term, k in first.terms.items() if term.region.depth >= region.depth}
    if first.terms != second.terms or any(term.kind is not Kind.COUNTER for term in moving):
        return 1
    stride, offset = sum(moving.values()), first.constant - second.constant
    if stride == 0:
        return None if offset else 1
    distance, rest = divmod(offset, stride)
    return distance if rest == 0 and 0 < distance < region.trips else None
