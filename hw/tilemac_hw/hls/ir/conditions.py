"""Conditions as conjunctions, to see when two exclude each other and when they add up to one."""

import functools
import itertools
from collections.abc import Iterable

from .builder import Builder
from .graph import Kind, Op

#: A value that is 0 or 1, and which of those it must be.
Literal = tuple[Op, bool]
#: It holds if all its literals do. They are in the order in which Python tests them.
Conjunction = tuple[Literal, ...]


def conjunction(op: Op, holds: bool = True) -> Conjunction:
    """What must be so for `op` to be 1, or with `holds=False`, 0."""
    if op.equals(int(holds)):
        return ()
    if all(arg.low >= 0 and arg.high <= 1 for arg in op.args):
        if op.kind is Kind.XOR and op.args[1].equals(1):
            return conjunction(op.args[0], not holds)
        if op.kind is (Kind.AND if holds else Kind.OR):
            parts = (conjunction(arg, holds) for arg in op.args)
            return tuple(dict.fromkeys(itertools.chain(*parts)))
    return ((op, holds),)


def exclusive(a: Conjunction, b: Conjunction) -> bool:
    """Whether the two never hold together."""
    return not {(op, not holds) for op, holds in a}.isdisjoint(b)


def any_of(b: Builder, conjunctions: Iterable[Conjunction]) -> Op:
    """Their OR. The arms of an `if` and its `else` make the condition around the two."""
    kept: list[Conjunction] = []
    for new in dict.fromkeys(conjunctions):
        while kept and len(set(new) ^ set(kept[-1])) == 2 and exclusive(new, kept[-1]):
            other = kept.pop()
            new = tuple(literal for literal in new if literal in other)
        kept.append(new)

    def all_of(literals: Conjunction) -> Op:
        ops = (op if holds else b.invert(op) for op, holds in literals)
        return functools.reduce(b.both, ops, b.const(1))

    return functools.reduce(b.either, map(all_of, kept), b.const(0))
