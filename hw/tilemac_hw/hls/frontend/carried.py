"""The values that a loop carries from one iteration to the next, and their ranges.

The body is traced with a guess of what it carries, and again with a better one, until the guess
holds by induction: a value that is in its range at the start of an iteration is so at the next.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import Refusal
from ..ir.graph import Kind, Op, Range, Region, hull, width
from ..ir.growth import drift, turning_point
from ..language.scalars import MOST_BITS
from . import numbers
from .tracer import RESULT, Tracer
from .values import Cells, Number, Sort, Unusable, is_number, is_traced, same

_MOST_TRACES = 100
#: A variable's name, or a list of cells and an index in it.
_Slot = str | tuple[Cells, int]


@dataclass
class _Guess:
    fraction: int
    sort: Sort
    range: Range
    #: What an iteration could add, in the trace before.
    step: Range | None = None


def trace_loop(t: Tracer, template: Region, body: Callable[[Op], None]) -> None:
    """Add a loop like `template`, whose body is traced by calling `body` with its counter."""
    loop, start = _Loop(t, template, body), t.budget.mark()
    t.open_loops.append(loop)
    _settle(loop, template.trips)
    t.open_loops.pop()
    # Each loop around this one that has yet to learn of a change made here will be traced again.
    again = sum(outer.will_learn_from(loop) for outer in t.open_loops)
    t.budget.foresee(t.budget.size_since(start) * 2**again if again else 0)
    loop.finish()


def _settle(loop: "_Loop", trips: int) -> None:
    #: The iterations that the guessed ranges are known to cover.
    covered, tried_turns = 1, False
    for _ in range(_MOST_TRACES):
        loop.trace()
        if loop.learn_what_changes():
            covered = 1
        elif covered >= trips:
            return
        elif loop.widen(covered):
            covered += 1
        elif not tried_turns and loop.guess_turning_points():
            covered, tried_turns = 1, True
        elif loop.tighten():
            covered = trips
        else:
            return
    raise _grows(loop.last_changed)


def _grows(slot: _Slot) -> Refusal:
    return Refusal(
        f"{_name(slot)} needs more bits in each iteration of this loop; convert it with a type "
        "where it is assigned, as in x = hls.Fixed(16, 8)(x * y) or x = hls.Int(32)(2 * x)"
    )


def _name(slot: _Slot) -> str:
    if isinstance(slot, tuple):
        return f"item {slot[1]} of {'an array' if slot[0].type else 'a list'}"
    if slot.startswith(RESULT):
        return "the result"
    return "the choice to leave the loop" if slot.startswith("<") else repr(slot)


class _Loop:
    def __init__(self, t: Tracer, template: Region, body: Callable[[Op], None]) -> None:
        self._t, self._template, self._body = t, template, body
        self._counts = len(t.cells), len(t.transfers), len(t.deferred)
        self._frame, self._before = t.frame, self._slots()
        self._guesses: dict[_Slot, _Guess] = {}
        self._unusable = Unusable(
            f"changes in the loop at line {template.place.line}, and only integers and fixed-point "
            "numbers can, unless the loop is unrolled fully"
        )
        self.last_changed: _Slot = RESULT

    def will_learn_from(self, inner: "_Loop") -> bool:
        """Whether a loop inside it carries something that it has too, and does not carry yet."""
        shared = (s for s in inner._guesses if self._frame is inner._frame or type(s) is tuple)  # noqa: SLF001
        return any(is_number(self._before.get(s)) and s not in self._guesses for s in shared)

    def _slots(self) -> dict[_Slot, Any]:
        slots: dict[Any, Any] = dict(self._t.frame.variables)
        for cells in self._t.cells[: self._counts[0]]:
            slots.update(((cells, index), item) for index, item in enumerate(cells.items))
        return slots

    def _set(self, slots: dict[_Slot, Any]) -> None:
        self._t.frame.variables = {k: v for k, v in slots.items() if isinstance(k, str)}
        for slot, value in slots.items():
            if isinstance(slot, tuple):
                slot[0].items[slot[1]] = value

    def _raw(self, value: Any, guess: _Guess) -> Op:
        found = numbers.number(self._t, value)
        return self._t.b.shl(found.op, guess.fraction - found.fraction)

    def trace(self) -> None:
        """Trace the body afresh, under the present guesses."""
        t, region = self._t, dataclasses.replace(self._template, effects=[], ops=[])
        cells, transfers, errors = self._counts
        del t.cells[cells:], t.transfers[transfers:], t.deferred[errors:]
        self._region, self._start = region, dict(self._before)
        for slot, guess in self._guesses.items():
            args = [t.b.source(Kind.FIRST, region), self._raw(self._before[slot], guess)]
            carry = Op(Kind.CARRY, args, *guess.range, region, region.place, _name(slot))
            self._start[slot] = Number(carry, guess.fraction, guess.sort)
        self._set(self._start)
        with t.inside(region) as counter, t.budget.scope(region.place, branches=True):
            self._body(counter)
        self._end = self._slots()

    def learn_what_changes(self) -> bool:
        """Carry whatever the body changes, in a format that suits. Says whether that was news."""
        news = False
        for slot, end in self._end.items():
            if isinstance(slot, str) and slot.startswith(RESULT) and slot not in self._before:
                # Until a `return` has run, any value will do.
                self._before[slot], news = 0 if is_number(end) else end, True
            elif slot in self._before and not same(self._start[slot], end):
                news |= not isinstance(self._before[slot], Unusable) and self._carry(slot, end)
        return news

    def _carry(self, slot: _Slot, end: Any) -> bool:
        start, old = self._start[slot], self._guesses.get(slot)
        if not is_number(start) or not is_number(end):
            self._before[slot] = end if isinstance(end, Unusable) else self._unusable
            self._guesses.pop(slot, None)
            return True
        _, fraction, sort = numbers.align(self._t, [start, end])
        if old and (old.fraction, old.sort) == (fraction, sort):
            return False
        if fraction > MOST_BITS:
            raise _grows(slot)
        guess = self._guesses[slot] = _Guess(fraction, sort, (0, 0))
        guess.range = _whole_range(slot) or self._raw(self._before[slot], guess).range
        self.last_changed = slot
        return True

    def _reach(self, slot: _Slot) -> tuple[Range, Range | None, Range | None]:
        """Where a value can be at the start of an iteration, if the guesses hold before it.

        One bound is the range of what the body leaves. If the body only adds to the value, the sum
        of its steps is another. This returns their overlap, the second bound, and the step.
        """
        guess, carry = self._guesses[slot], self._start[slot].op
        carry.next = self._raw(self._end[slot], guess)
        low, high = hull(carry.args[1].range, carry.next.range)
        moved = drift(carry)
        if moved.step is None:
            return (low, high), None, None
        bound = moved.after(carry.args[1].range, self._region.trips - 1)
        return (max(low, bound[0]), min(high, bound[1])), bound, moved.step

    def widen(self, covered: int) -> bool:
        """Grow the ranges to cover one more iteration at least. Says whether any had to."""
        grown = False
        for slot, guess in self._guesses.items():
            reach, bound, step = self._reach(slot)
            (low, high), (wider_low, wider_high) = guess.range, hull(guess.range, reach)
            if (wider_low, wider_high) != guess.range:
                if bound and (covered <= 2 or step == guess.step):
                    guess.range = hull(guess.range, bound)
                else:
                    leap = high - low if covered > 2 else 0
                    guess.range = (
                        min(wider_low, low - leap * (wider_low < low)),
                        max(wider_high, high + leap * (wider_high > high)),
                    )
                if width(*guess.range) > MOST_BITS:
                    raise _grows(slot)
                self.last_changed, grown = slot, True
            guess.step = step
        return grown

    def guess_turning_points(self) -> bool:
        """Widening leaps past the 5 of `if p == 5: p = 0`. Says whether there is such a guess."""
        found = False
        for slot, guess in self._guesses.items():
            carry = self._start[slot].op
            if (point := turning_point(carry)) is not None and not _whole_range(slot):
                start = carry.args[1].range
                guess.range, found = hull(start, drift(carry).fresh or start, (point, point)), True
        return found

    def tighten(self) -> bool:
        """Take back what widening overshot. Says whether there was any."""
        old = [guess.range for guess in self._guesses.values()]
        for slot, guess in self._guesses.items():
            guess.range = _whole_range(slot) or self._reach(slot)[0]
        return old != [guess.range for guess in self._guesses.values()]

    def finish(self) -> None:
        """Keep the last trace, and give each variable its value after the loop."""
        t, after = self._t, dict(self._end)
        loop = t.add_loop(self._region)
        for slot, guess in self._guesses.items():
            self._start[slot].op.next = self._raw(self._end[slot], guess)
        for slot, end in self._end.items():
            if isinstance(end, Number):
                if end.op.region is self._region:
                    last = Op(Kind.RESULT, [loop], *end.op.range, t.region, t.b.place, end.op)
                    after[slot] = Number(last, end.fraction, end.sort)
            elif is_traced(end) and not same(end, self._before.get(slot)):
                after[slot] = end if isinstance(end, Unusable) else self._unusable
        del t.cells[self._counts[0] :]
        self._set(after)


def _whole_range(slot: _Slot) -> Range | None:
    """An array's element may hold anything of its type."""
    return slot[0].type.element.limits if isinstance(slot, tuple) and slot[0].type else None
