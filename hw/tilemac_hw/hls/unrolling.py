"""Pipelining unrolls the loops inside it, where an II that is given as a number needs that.

A function is first compiled as it is written. Each time that fails, the innermost loops that are
left inside the pipelined one are unrolled fully, so no more is unrolled than the II needs.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

from .errors import HlsError, IntervalError, LimitError, Place
from .ir.graph import Kind, Program

T = TypeVar("T")
#: A loop and those around it, as `Region.nest` has them. The function itself is ().
Nest = tuple[Hashable, ...]
#: Scheduling looks at each pair of accesses to a memory, so this bounds its time and its memory.
_MOST_ACCESSES = 512
#: So many are quick to schedule even if they cannot fit, which gives the better error.
_FEW_ACCESSES = 64


class Loop(NamedTuple):
    """A `for` statement, as a trace met it."""

    name: str
    place: Place
    count: int  # type: ignore[assignment]
    wanted_ii: int | str | None
    #: Whether it is still a loop.
    rolled: bool


class Unrolling:
    """The loops of one function, and those that have been chosen for unrolling."""

    def __init__(self, whole: Loop) -> None:
        self.loops: dict[Nest, Loop] = {(): whole}
        #: For each, the loop whose II needs that.
        self.chosen: dict[Nest, Nest] = {}

    def meet(self, nest: Nest, loop: Loop) -> None:
        """Note a loop. In copies of the one around it, it may have several lengths."""
        if (seen := self.loops.get(nest)) and nest not in self.chosen:
            loop = loop._replace(rolled=loop.rolled or seen.rolled)
        self.loops[nest] = loop._replace(count=max(loop.count, seen.count if seen else 0))

    def until_met(self, compile: Callable[[], T]) -> T:
        """What `compile` gives, with as much unrolled as it takes."""
        before: HlsError | None = None
        while True:
            try:
                return compile()
            except LimitError as error:
                if before is None:
                    raise
                reason = f"{before.reason}. Unrolling the loops inside is no way out: at line "
                reason += f"{error.line}, {error.reason.partition(';')[0]}"
                raise HlsError(reason, Place(before.file, before.line)) from None
            except HlsError as error:
                before = self._explained(error)
                if not (more := self._innermost(error)):
                    raise before from None
                self.chosen |= more

    def require_modest(self, program: Program) -> None:
        """Refuse what unrolling has made, if one of its ports or memories shows it hopeless."""
        for region in program.body.walk():
            if region.implicit or region.nest not in self.chosen.values():
                continue
            uses = Counter(
                (op.kind, op.detail) for op in region.effects if op.kind is not Kind.LOOP
            )
            most = min(max(int(region.wanted_ii or 0), _FEW_ACCESSES), _MOST_ACCESSES)
            for (kind, used), count in uses.items():
                if count > most:
                    reason = f"{used.name!r} would need {count:,} {kind.value}s in each II"
                    raise LimitError(reason, region.place)

    def _innermost(self, error: HlsError) -> dict[Nest, Nest]:
        """The next to unroll. The front end's refusals may come from any loop being rolled."""
        pipelined = [nest for nest, loop in self.loops.items() if type(loop.wanted_ii) is int]
        rolled = [n for n, loop in self.loops.items() if loop.rolled and n not in self.chosen]
        if isinstance(error, IntervalError):
            pipelined = [error.nest]
        else:
            rolled = [nest for nest in rolled if nest not in pipelined]
        inside = {n: outer for outer in pipelined for n in rolled if _is_inside(n, outer)}
        around = {nest[:length] for nest in inside for length in range(len(nest))}
        return {nest: outer for nest, outer in inside.items() if nest not in around}

    def _explained(self, error: HlsError) -> HlsError:
        if not isinstance(error, IntervalError):
            return error
        lines = sorted({self.loops[n].place.line for n in self.chosen if _is_inside(n, error.nest)})
        if not lines:
            return error
        which = f"loop{'s' * (len(lines) > 1)} at line {', '.join(map(str, lines))}"
        return HlsError(f"with the {which} unrolled, {error.reason}", Place(error.file, error.line))


def _is_inside(nest: Nest, outer: Nest) -> bool:
    return len(nest) > len(outer) and nest[: len(outer)] == outer
