"""Gives each multiply a multiplier.

The scheduler numbers the multipliers within each region, so that no two operations hold one in the
same cycle. Here a loop's numbers are followed outwards, to the function's own. Adders and logic are
not shared: on an FPGA the multiplexers in front of one would be larger than it is.

A hard multiplier takes most of a cycle, and leaves no time for a wide multiplexer. So the
multiplexer is retimed: operands that are ready a cycle early are chosen then, and wait in a
register. The schedule stays as it is.
"""

import math
from dataclasses import dataclass, field

from .ir.graph import Kind, Op
from .schedule import timing
from .schedule.result import MULTIPLIER, Schedule, Time


@dataclass(eq=False)
class Multiplier:
    """One multiplier, and the multiplies that take turns on it."""

    ops: list[Op] = field(default_factory=list)
    #: Those whose operands are chosen in the cycle before, and how far into it they arrive.
    early: dict[Op, float] = field(default_factory=dict)

    @property
    def ways(self) -> int:
        """The inputs of the multiplexer in its own cycle. The early operands' register is one."""
        return len(self.ops) - len(self.early) + bool(self.early)


def bind(body: Schedule) -> list[Multiplier]:
    multipliers = {copy: Multiplier() for copy in _copies(body)}
    _assign(body, multipliers)
    schedules = {op: each for each in body.walk() for op in each.held}
    for multiplier in multipliers.values():
        multiplier.early = _early(multiplier.ops, schedules)
    return list(multipliers.values())


def _copies(schedule: Schedule) -> list[int]:
    """A region's numbers, in the order in which its LOOP operation asks for multipliers."""
    return [copy for resource, copy in schedule.spans() if resource == MULTIPLIER]


def _assign(schedule: Schedule, multipliers: dict[int, Multiplier]) -> None:
    for op, held in schedule.held.items():
        got = [multipliers[copy] for use, copy in held if use.resource == MULTIPLIER]
        if op.kind is Kind.MUL:
            got[0].ops.append(op)
        elif op.kind is Kind.LOOP:
            loop = schedule.loops[op]
            _assign(loop, dict(zip(_copies(loop), got, strict=True)))


def _early(ops: list[Op], schedules: dict[Op, Schedule]) -> dict[Op, float]:
    """The multiplies whose operands can be chosen a cycle early, without making a slower path."""
    if not timing.sharing(len(ops)):
        return {}
    arrivals = {op: _arrival(op, schedules[op]) for op in ops}
    early = {op: ns for op, ns in arrivals.items() if ns + timing.LUT <= timing.delay(op)}
    return early if len(early) > 1 else {}  # A register for one would save no input.


def _arrival(op: Op, schedule: Schedule) -> float:
    """How far into the cycle before its own an operation has its arguments, if it has them."""
    before = schedule.start[op].cycle - 1
    ready = max([Time(0), *(schedule.ready[arg] for arg in op.args if not arg.is_const)])
    return math.inf if ready.cycle > before else max(ready, Time(before)).ns
