"""Recognises `if keep: out[n] = x; n += 1`, which writes in order whatever the data."""

from ..ir.conditions import Conjunction, conjunction
from ..ir.graph import Kind, Op, Program
from ..ir.linear import Linear, linear


def final_count(program: Program, stores: list[Op]) -> Op | None:
    """`n` after the loops, if it starts at 0 and counts exactly the times that this store runs."""
    (store, *others), address = stores, linear(stores[0].args[0])
    carry = _carry_of(address)
    if others or carry is None or carry.region is not store.region:
        return None
    assert carry.next
    steps = _steps(carry.next, carry)
    if steps is None or [set(step) for step in steps] != [set(conjunction(store.args[2]))]:
        return None
    while carry.region.parent is not program.body:
        outer = _carry_of(linear(carry.args[1]))
        if outer is None or outer.region is not carry.region.parent or outer.next is None:
            return None
        left = linear(outer.next)
        result = next(iter(left.terms), outer)
        if (
            left != Linear({result: 1})
            or result.kind is not Kind.RESULT
            or result.detail is not carry.next
        ):
            return None
        carry = outer
    if not carry.args[1].equals(0) or carry.next is None:
        return None
    loop = next(op for op in program.body.effects if op.detail is carry.region)
    return Op(Kind.RESULT, [loop], *carry.next.range, program.body, store.place, carry.next)


def _carry_of(form: Linear) -> Op | None:
    carries = (term for term in form.terms if term.kind is Kind.CARRY)
    return next((term for term in carries if form == Linear({term: 1})), None)


def _steps(op: Op, carry: Op) -> list[Conjunction] | None:
    """The conditions under which `op` is one more than `carry`, if otherwise it is the same."""
    form = linear(op)
    if form.terms == {carry: 1} and form.constant in (0, 1):
        return [()] * form.constant
    if op.kind is Kind.NARROW:
        return _steps(op.args[0], carry)
    if op.kind is not Kind.SELECT:
        return None
    test, steps = op.args[0], list[Conjunction]()
    for arm, holds in zip(op.args[1:], (True, False), strict=True):
        if (inner := _steps(arm, carry)) is None or len(inner) > 1:
            return None
        steps += [conjunction(test, holds) + step for step in inner]
    return steps
