"""Chooses each region's II and its number of multipliers."""

import contextlib
from collections import Counter

from ..errors import HlsError, IntervalError
from ..ir.graph import Kind, Port, Program, Region
from ..language.directives import MIN, Directives
from . import explain, timing
from .modulo import Failure, Placer
from .problem import Problem
from .result import MULTIPLIER, Schedule

#: A larger program is not scheduled again only to gain a margin.
_MOST_FOR_MARGINS = 20_000


def schedule(program: Program, directives: Directives) -> Schedule:
    """The schedule of the function's body, which holds those of its loops."""
    found, errors = list[Schedule](), list[IntervalError]()
    # Placing is greedy, so shorter delays could by chance give a larger II than was released.
    for model in timing.TIGHT, timing.RELEASED:
        try:
            found.append(schedule_by(model, program, directives))
        except IntervalError as error:
            errors.append(error)
        if found and all(each.ii in (1, each.region.wanted_ii) for each in found[0].walk()):
            break
    if not found:
        raise errors[0]
    best = min(found, key=_cost)
    for model in timing.MARGINS if sum(1 for _ in program.ops()) <= _MOST_FOR_MARGINS else ():
        if best.longest_ns <= model.chain_ns(directives.clock_mhz):
            break
        with contextlib.suppress(IntervalError):
            if _cost(safer := schedule_by(model, program, directives)) <= _cost(best):
                return safer
    return best


def schedule_by(model: timing.Model, program: Program, directives: Directives) -> Schedule:
    """The same, under one model of delays."""
    if directives.multipliers == 0:
        for op in program.ops():
            if op.kind is Kind.MUL:
                raise HlsError("this needs a multiplier, and the limit is multipliers=0", op.place)
    certain = program.certain_inputs

    def of(region: Region, wanted: int | str | None) -> Schedule:
        # Overlapping the iterations of a loop would gain little if those inside it did not overlap.
        loops = {
            op: of(op.detail, op.detail.wanted_ii or (wanted and MIN))
            for op in region.effects
            if op.kind is Kind.LOOP
        }
        problem = Problem(region, loops, model, directives.clock_mhz)
        if region is program.body and not certain:
            problem.drain_before_reading(program)
        return _Search(problem, directives.multipliers, certain).meet(wanted)

    return of(program.body, program.body.wanted_ii)


def _cost(body: Schedule) -> tuple[int, int, int]:
    multipliers = sum(resource == MULTIPLIER for resource, _ in body.spans())
    return body.ii, sum(loop.ii for loop in body.walk()), multipliers


class _Search:
    def __init__(self, problem: Problem, limit: int | None, inputs: list[Port]) -> None:
        self._problem, self._placer, self._inputs = problem, Placer(problem), inputs
        self._uses = [use for uses in problem.uses.values() for use in uses]
        #: The cycles of each resource that one iteration needs.
        self._work = Counter(dict.fromkeys((use.resource for use in self._uses), 0))
        for use in self._uses:
            self._work[use.resource] += use.cycles
        counts = [sum(u.resource == MULTIPLIER for u in uses) for uses in problem.uses.values()]
        self._fewest = max([*counts, 1])
        self._most = max(sum(counts) if limit is None else min(sum(counts), limit), 1)

    def meet(self, wanted: int | str | None) -> Schedule:
        if wanted is None:
            return self._one_at_a_time()
        if isinstance(wanted, str):
            best, failure = self._smallest(1)
            if failure:
                best.limit = explain.cause(self._problem, failure, self._most)[0]
            return best
        found = self._attempt(wanted)
        if isinstance(found, Failure):
            best, _ = self._smallest(wanted + 1)
            raise explain.unmet(self._problem, found, self._most, wanted, best.ii)
        return found

    def _one_at_a_time(self) -> Schedule:
        found = self._with_triggers(self._placer.place(None, self._most))
        assert isinstance(found, Schedule)
        return found

    def _smallest(self, least: int) -> tuple[Schedule, Failure | None]:
        """The schedule with the smallest II, and what stops the next smaller."""
        least = max(least, self._bound()[0])
        found = self._attempt(least)
        if isinstance(found, Schedule):
            return found, self._bound()[1] if least > 1 else None
        failure, best = found, self._one_at_a_time()
        while best.ii - least > 1:
            middle = (least + best.ii) // 2
            found = self._attempt(middle)
            if isinstance(found, Schedule):
                best = found
            else:
                least, failure = middle, found
        return best, failure

    def _bound(self) -> tuple[int, Failure]:
        """ResMII: the lowest II that the busiest resource allows."""
        bounds = [(use.cycles, use.resource) for use in self._uses]
        for resource, cycles in self._work.items():
            bounds.append(
                (-(-cycles // self._most) if resource == MULTIPLIER else cycles, resource)
            )
        cycles, busiest = max(bounds, key=lambda bound: bound[0], default=(1, MULTIPLIER))
        return cycles, Failure(busiest)

    def _attempt(self, ii: int) -> Schedule | Failure:
        """Share multipliers as far as the II allows, and add more only if that fails."""
        bound, failure = self._bound()
        if ii < bound:
            return failure
        multipliers = max(-(-self._work[MULTIPLIER] // ii), self._fewest)
        while True:
            found = self._placer.place(ii, multipliers)
            if isinstance(found, Schedule) or multipliers >= self._most:
                return self._with_triggers(found)
            step = 1 + multipliers // 4 if found.resource == MULTIPLIER else self._most
            multipliers = min(multipliers + step, self._most)

    def _with_triggers(self, found: Schedule | Failure) -> Schedule | Failure:
        """A call starts when an input offers a beat. That beat must not be the last call's."""
        if isinstance(found, Failure) or found.region.parent or not self._inputs:
            return found
        spans = {use.resource.of: use for use in found.spans().values()}
        done = [port for port in self._inputs if spans[port].last < found.ii]
        if not done:
            return Failure()
        first = min(spans[port].first for port in done)
        found.triggers = [port for port in done if spans[port].first == first]
        return found
