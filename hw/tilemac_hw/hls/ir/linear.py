"""Values as sums of multiples of other values: 8 * i + j + 3. Indices are nearly always so."""

from dataclasses import dataclass

from .graph import Kind, Op, Range

#: A longer sum is no index, and keeping its terms would cost time.
_MOST_TERMS = 8


@dataclass(frozen=True)
class Linear:
    """The sum of `constant` and of each term times its factor."""

    terms: dict[Op, int]
    constant: int = 0

    def plus(self, other: "Linear", factor: int = 1) -> "Linear":
        """This, plus `factor` times `other`."""
        terms = dict(self.terms)
        for term, times in other.terms.items():
            terms[term] = terms.get(term, 0) + factor * times
        kept = {term: times for term, times in terms.items() if times}
        return Linear(kept, self.constant + factor * other.constant)

    def times(self, factor: int) -> "Linear":
        return Linear({}).plus(self, factor)

    @property
    def range(self) -> Range:
        """Its range, if the terms are independent."""
        ends = [sorted((term.low * k, term.high * k)) for term, k in self.terms.items()]
        return self.constant + sum(e[0] for e in ends), self.constant + sum(e[1] for e in ends)


def linear(op: Op) -> Linear:
    """`op` as a sum. At worst, it is its own only term."""
    if op.form is None:
        form = _expand(op)
        op.form = form if form and len(form.terms) <= _MOST_TERMS else Linear({op: 1})
    return op.form


def _expand(op: Op) -> Linear | None:
    match op.kind, op.args:
        case Kind.CONST, _:
            return Linear({}, op.low)
        case Kind.NARROW, [a]:
            return linear(a)
        case Kind.ADD, [a, b]:
            return linear(a).plus(linear(b))
        case Kind.SUB, [a, b]:
            return linear(a).plus(linear(b), -1)
        case Kind.SHL, [a]:
            return linear(a).times(1 << op.detail)
        case Kind.MUL, [a, b] if b.is_const:
            return linear(a).times(b.low)
    return None
