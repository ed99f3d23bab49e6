"""How far a loop-carried value can move in one iteration, which sizes an accumulator."""

from typing import NamedTuple

from .graph import Kind, Op, Range, hull
from .linear import linear


class Drift(NamedTuple):
    """A value is either in the range `fresh`, or is the carried value plus something in `step`."""

    fresh: Range | None
    step: Range | None

    def plus(self, low: int, high: int) -> "Drift":
        return Drift(*(part and (part[0] + low, part[1] + high) for part in self))

    def union(self, other: "Drift") -> "Drift":
        pairs = zip(self, other, strict=True)
        return Drift(*(hull(a, b) if a and b else a or b for a, b in pairs))

    def total(self, iterations: int) -> Range:
        """What up to that many steps can add."""
        low, high = hull(self.step or (0, 0), (0, 0))
        return low * iterations, high * iterations

    def after(self, start: Range, iterations: int) -> Range:
        """The range of the value after up to that many iterations."""
        (low, high), (down, up) = hull(start, self.fresh or start), self.total(iterations)
        return low + down, high + up


def drift(carry: Op) -> Drift:
    """A CARRY's next value, in terms of its present one."""
    found: dict[Op, Drift] = {carry: Drift(None, (0, 0))}

    def of(op: Op) -> Drift:
        if op not in found:
            moved = None if op.region.depth < carry.region.depth else explain(op)
            found[op] = moved if moved and moved.step else Drift(op.range, None)
        return found[op]

    def explain(op: Op) -> Drift | None:
        match op.kind, op.args:
            case Kind.NARROW, [a]:
                return of(a)
            case Kind.RESULT, _:
                return of(op.detail)
            case Kind.SELECT, [_, a, b]:
                return of(a).union(of(b))
            case Kind.ADD, [a, b]:
                return of(a).plus(*b.range) if of(a).step else of(b).plus(*a.range)
            case Kind.SUB, [a, b]:
                return of(a).plus(-b.high, -b.low)
            case Kind.CARRY, [_, initial] if op.region.depth > carry.region.depth:
                inner = drift(op)
                start = of(initial).union(Drift(inner.fresh, None))
                return start.plus(*inner.total(op.region.trips - 1))
        return None

    assert carry.next is not None
    return of(carry.next)


def turning_point(carry: Op) -> int | None:
    """A value of a CARRY that is tested for, in the choice of its next one."""
    op = carry.next
    while op and op.kind in (Kind.NARROW, Kind.SELECT):
        if op.kind is Kind.SELECT:
            test = op.args[0].args[0] if op.args[0].kind is Kind.XOR else op.args[0]
            if test.kind is Kind.EQ:
                form = linear(test.args[0]).plus(linear(test.args[1]), -1)
                if form.terms == {carry: 1}:
                    return -form.constant
        op = op.args[op.kind is Kind.SELECT]
    return None
