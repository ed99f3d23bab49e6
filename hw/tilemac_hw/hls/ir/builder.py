"""Makes operations, with range analysis, constant folding and common subexpression elimination."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ..errors import Place, Refusal
from .graph import Kind, Op, Range, Region, hull, width
from .linear import Linear, linear

#: The widest number that arithmetic may reach on the way to a result.
MOST_BITS = 4096
_BITWISE: dict[Kind, Callable[[int, int], int]] = {
    Kind.AND: operator.and_,
    Kind.OR: operator.or_,
    Kind.XOR: operator.xor,
}
#: A constant with more signed binary digits than this is worth a multiplier.
_MOST_DIGITS = 3


class Builder:
    """Each operation goes in the outermost region that has its arguments, and gets `place`."""

    def __init__(self, body: Region) -> None:
        self.body, self.place = body, body.place
        self._made: dict[Hashable, Op] = {}

    def at(self, place: Place) -> "Builder":
        self.place = place
        return self

    def __len__(self) -> int:
        return len(self._made)

    def const(self, value: int) -> Op:
        return self._pure(Kind.CONST, [], (value, value))

    def _pure(self, kind: Kind, args: list[Op], range: Range, detail: Any = None) -> Op:
        if range[0] == range[1] and args:
            return self.const(range[0])
        key = (kind, *args, range, detail)
        if key not in self._made:
            if kind is not Kind.PACK and width(*range) > MOST_BITS and _wider(range, args):
                raise Refusal(
                    f"a number here needs more than {MOST_BITS:,} bits; convert it with a type, "
                    "as in hls.Int(32)(x)"
                )
            regions = [self.body, *(arg.region for arg in args)]
            region = max(regions, key=lambda region: region.depth)
            self._made[key] = Op(kind, args, *range, region, self.place, detail)
        return self._made[key]

    def source(self, kind: Kind, region: Region) -> Op:
        """The COUNTER or the FIRST of a loop."""
        if (kind, region) not in self._made:
            high = region.trips - 1 if kind is Kind.COUNTER else 1
            self._made[kind, region] = Op(kind, [], 0, high, region, region.place)
        return self._made[kind, region]

    def effect(self, kind: Kind, args: list[Op], range: Range, region: Region, detail: Any) -> Op:
        """An operation whose order matters, after all that `region` has so far."""
        if kind in (Kind.LOAD, Kind.STORE):
            linear(args[0])  # Passes rewrite an address's arithmetic, and this keeps its meaning.
        region.effects.append(Op(kind, args, *range, region, self.place, detail))
        return region.effects[-1]

    def add(self, a: Op, b: Op) -> Op:
        if a.equals(0) or b.equals(0):
            return b if a.equals(0) else a
        return self._pure(Kind.ADD, [a, b], (a.low + b.low, a.high + b.high))

    def sub(self, a: Op, b: Op) -> Op:
        if a is b or b.equals(0):
            return self.const(0) if a is b else a
        return self._pure(Kind.SUB, [a, b], (a.low - b.high, a.high - b.low))

    def negate(self, a: Op) -> Op:
        return self.sub(self.const(0), a)

    def mul(self, a: Op, b: Op) -> Op:
        if b.range != (0, 1) and (a.is_const or a.range == (0, 1)):
            a, b = b, a
        products = [x * y for x in a.range for y in b.range]
        range = (max(min(products), 0) if a is b else min(products)), max(products)
        if b.range == (0, 1):
            return self.select(b, a, self.const(0))
        if b.is_const and not a.is_const and len(_digits(b.low)) <= _MOST_DIGITS:
            return self.scale(a, b.low)
        return self._pure(Kind.MUL, [a, b], range)

    def scale(self, a: Op, factor: int) -> Op:
        """`a` times a constant, by shifts and adds."""
        total = self.const(0)
        for sign, places in sorted(_digits(factor), reverse=True):
            total = (self.add if sign > 0 else self.sub)(total, self.shl(a, places))
        return self.narrow(total, hull(*((end * factor, end * factor) for end in a.range)))

    def sum(self, form: Linear) -> Op:
        """The operations of a linear form."""
        total = self.const(form.constant)
        for term, factor in form.terms.items():
            total = self.add(total, self.scale(term, factor))
        return self.narrow(total, form.range)

    def bitwise(self, kind: Kind, a: Op, b: Op) -> Op:
        if a.is_const and b.is_const:
            return self.const(_BITWISE[kind](a.low, b.low))
        if a.is_const:
            a, b = b, a
        natural = [x.high for x in (a, b) if x.low >= 0]
        if b.equals(0) or a is b:
            return self.const(0) if kind is Kind.XOR and a is b else b if kind is Kind.AND else a
        ones = b.is_const and b.low & (b.low + 1) == 0 and a.low >= 0 and a.high <= b.low
        if ones and kind is not Kind.XOR:
            return a if kind is Kind.AND else b
        if kind is Kind.XOR and b.equals(-1):
            range = ~a.high, ~a.low
        elif kind is Kind.AND and natural:
            range = 0, min(natural)
        elif len(natural) == 2:
            range = 0, (1 << max(natural).bit_length()) - 1
        else:
            half = 1 << (width(*hull(a.range, b.range)) - 1)
            range = -half, half - 1
        return self._pure(kind, [a, b], range)

    def both(self, a: Op, b: Op) -> Op:
        return self.bitwise(Kind.AND, a, b)

    def either(self, a: Op, b: Op) -> Op:
        return self.bitwise(Kind.OR, a, b)

    def invert(self, truth: Op) -> Op:
        """The opposite of a value that is 0 or 1."""
        if truth.kind is Kind.XOR and truth.args[1].equals(1):
            return truth.args[0]
        return self.bitwise(Kind.XOR, truth, self.const(1))

    def shl(self, a: Op, places: int) -> Op:
        if places > MOST_BITS:
            raise Refusal(f"a shift by {places:,} makes a number of more than {MOST_BITS:,} bits")
        if not places:
            return a
        return self._pure(Kind.SHL, [a], (a.low << places, a.high << places), places)

    def shr(self, a: Op, places: int) -> Op:
        places = min(places, width(*a.range))
        if not places:
            return a
        return self._pure(Kind.SHR, [a], (a.low >> places, a.high >> places), places)

    def lt(self, a: Op, b: Op) -> Op:
        if a.high < b.low or a.low >= b.high or a is b:
            return self.const(int(a.high < b.low))
        return self._pure(Kind.LT, [a, b], (0, 1))

    def eq(self, a: Op, b: Op) -> Op:
        if a.high < b.low or b.high < a.low or a is b:
            return self.const(int(a is b))
        if a.is_const and b.is_const:
            return self.const(1)
        return self._pure(Kind.EQ, [b, a] if a.is_const else [a, b], (0, 1))

    def truth(self, a: Op) -> Op:
        """1 unless `a` is 0."""
        return a if _is_truth(a) else self.invert(self.eq(a, self.const(0)))

    def select(self, condition: Op, a: Op, b: Op) -> Op:
        if condition.is_const or a is b:
            return b if condition.equals(0) else a
        if _is_truth(a) and _is_truth(b) and (a.is_const or b.is_const):
            if b.is_const:
                condition, a, b = self.invert(condition), b, a
            return self.either(condition, b) if a.low else self.both(self.invert(condition), b)
        return self._pure(Kind.SELECT, [condition, a, b], hull(a.range, b.range))

    def bit(self, a: Op, position: int) -> Op:
        return self.wrap(self.shr(a, position), (0, 1))

    def choose(self, index: Op, options: Sequence[Op]) -> Op:
        """`options[index]`, for an index that is in range."""
        if all(option.is_const for option in options):
            return self.lookup(index, tuple(option.low for option in options))
        level, position = list(options), 0
        while len(level) > 1:
            bit = self.bit(index, position)
            pairs = [level[start : start + 2] for start in range(0, len(level), 2)]
            level, position = [self.select(bit, pair[-1], pair[0]) for pair in pairs], position + 1
        return level[0]

    def lookup(self, index: Op, entries: tuple[int, ...]) -> Op:
        reached = entries[index.low : index.high + 1]
        return self._pure(Kind.LOOKUP, [index], (min(reached), max(reached)), entries)

    def wrap(self, a: Op, span: Range) -> Op:
        """`a` modulo the size of `span`, which is the whole range of some number of bits."""
        low, high = span
        if low <= a.low and a.high <= high:
            return a
        if a.is_const:
            return self.const((a.low - low) % (high - low + 1) + low)
        return self._pure(Kind.WRAP, [a], span)

    def narrow(self, a: Op, known: Range) -> Op:
        """`a`, with the knowledge that it is in that range whenever it matters."""
        low, high = max(a.low, known[0]), min(a.high, known[1])
        if low > high:  # Then it never matters.
            return self.const(known[0])
        return a if (low, high) == a.range else self._pure(Kind.NARROW, [a], (low, high))

    def pack(self, lanes: Sequence[Op], bits: int) -> Op:
        return self._pure(Kind.PACK, list(lanes), (0, (1 << bits * len(lanes)) - 1), bits)

    def lane(self, beat: Op, index: int, span: Range) -> Op:
        """One number of the range `span`, out of a beat of them."""
        return self.wrap(self.shr(beat, index * width(*span)), span)


def _is_truth(op: Op) -> bool:
    return op.low >= 0 and op.high <= 1


def _wider(range: Range, args: list[Op]) -> bool:
    """Whether a result is wider than all its operands, as a slice of a wide beat is not."""
    return all(width(*range) > width(*arg.range) for arg in args)


def _digits(value: int) -> list[tuple[int, int]]:
    """The fewest (sign, position) pairs whose signed powers of two add up to `value`."""
    digits, position = [], 0
    while value:
        if value & 1:
            digits.append((2 - (value & 3), position))
            value -= digits[-1][0]
        value, position = value >> 1, position + 1
    return digits
