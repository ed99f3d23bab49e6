"""Range analysis along a path: under `if i >= k`, `i - k` is not negative."""

import math

from .graph import Kind, Op
from .linear import Linear, linear

_Key = frozenset[tuple[Op, int]]


class Facts:
    """What holds whenever `condition` is 1, or with `holds=False`, 0.

    If it is an AND, the facts of its first operand may be given as `outer`, to save learning them.
    """

    def __init__(self, condition: Op, holds: bool = True, outer: "Facts | None" = None) -> None:
        #: Each fact is a floor under a sum. A ceiling is a floor under its negative.
        self._floors: dict[_Key, int] = {}
        self._excluded: set[tuple[_Key, int]] = set()
        self._seen: set[tuple[Op, bool]] = set()
        if outer:
            vars(self).update({name: known.copy() for name, known in vars(outer).items()})
        self._learn(condition, holds)

    def range(self, op: Op) -> tuple[int, int]:
        """The range of `op` under the condition. It is empty if the condition cannot hold."""
        if not self._floors or op.is_const:
            return op.range
        form = linear(op)
        return self._floor(form, op.low), -self._floor(form.times(-1), -op.high)

    def rules_out_zero(self, op: Op) -> bool:
        low, high = self.range(op)
        if low > 0 or high < 0 or low > high or self._is_not(linear(op), 0):
            return True
        match op.kind, op.args:
            case Kind.NARROW | Kind.SHL, [a]:
                return self.rules_out_zero(a)
            case Kind.OR, [_, b]:
                return b.is_const and b.low != 0
            case Kind.SELECT, [test, a, b]:  # As in `d or 1`.
                return Facts(test).rules_out_zero(a) and Facts(test, False).rules_out_zero(b)
        return False

    def _floor(self, form: Linear, known: int) -> int:
        by_terms = form.constant
        for term, factor in form.terms.items():
            sign = 1 if factor > 0 else -1
            own = term.low if factor > 0 else -term.high
            by_terms += abs(factor) * max(own, self._floors.get(frozenset({(term, sign)}), own))
        floor = max(known, by_terms)
        key, scale = _normal(form)
        if key in self._floors:
            floor = max(floor, self._floors[key] * scale + form.constant)
        return floor + self._is_not(form, floor)

    def _is_not(self, form: Linear, value: int) -> bool:
        key, scale = _normal(form)
        quotient, rest = divmod(value - form.constant, scale)
        return rest == 0 and (key, quotient) in self._excluded

    def _learn(self, op: Op, holds: bool) -> None:
        if op.is_const or (op, holds) in self._seen:
            return
        self._seen.add((op, holds))
        self._at_least(linear(op).times(1 if holds else -1), int(holds))
        truths = all(arg.low >= 0 and arg.high <= 1 for arg in op.args)
        match op.kind, op.args:
            case Kind.XOR, [a, one] if truths and one.equals(1):
                self._learn(a, not holds)
            case Kind.AND | Kind.OR, [a, b] if truths and holds == (op.kind is Kind.AND):
                self._learn(a, holds)
                self._learn(b, holds)
            case Kind.LT, [a, b]:
                self._order(*((a, b, 1) if holds else (b, a, 0)))
            case Kind.EQ, [a, b] if holds:
                self._order(a, b, 0)
                self._order(b, a, 0)
            case Kind.EQ, [a, b]:
                for sign in (1, -1):
                    form = linear(a).plus(linear(b), -1).times(sign)
                    key, scale = _normal(form)
                    if form.constant % scale == 0:
                        self._excluded.add((key, -form.constant // scale))

    def _order(self, small: Op, large: Op, gap: int) -> None:
        self._at_least(linear(large).plus(linear(small), -1), gap)
        self._at_least(linear(large), small.low + gap)
        self._at_least(linear(small).times(-1), gap - large.high)

    def _at_least(self, form: Linear, floor: int) -> None:
        if form.terms:
            key, scale = _normal(form)
            floor = -((form.constant - floor) // scale)
            self._floors[key] = max(floor, self._floors.get(key, floor))


def _normal(form: Linear) -> tuple[_Key, int]:
    """A form's terms with their common factor taken out, and that factor."""
    scale = math.gcd(*form.terms.values()) or 1
    return frozenset((term, factor // scale) for term, factor in form.terms.items()), scale
