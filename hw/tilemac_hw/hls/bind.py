"""Gives each multiply a multiplier.

The scheduler numbers the multipliers within each region, so that no two operations hold one in the
same cycle. Here a loop's numbers are followed outwards, to the function's own. Adders and logic are
not shared: on an FPGA the multiplexers in front of one would be larger than it is.
"""

from dataclasses import dataclass, field

from .ir.graph import Kind, Op
from .schedule.result import MULTIPLIER, Schedule


@dataclass(eq=False)
class Multiplier:
    """One multiplier, and the multiplies that take turns on it."""

    ops: list[Op] = field(default_factory=list)


def bind(body: Schedule) -> list[Multiplier]:
    multipliers = {copy: Multiplier() for copy in _copies(body)}
    _assign(body, multipliers)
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
