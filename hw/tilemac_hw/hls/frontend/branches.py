"""If-conversion: both arms of a branch run, and each variable then selects between them."""

import ast
from collections.abc import Callable

from ..ir.graph import Op
from . import numbers
from .tracer import NO_JUMP, RESULT, RETURNED, Tracer
from .values import Unusable

UNSET = Unusable(
    "may have no value here; give it one before the `if` or the loop that assigns to it"
)


def condition(t: Tracer, node: ast.expr) -> Op:
    """Whether `node` is true, in a form from which `Facts` can learn."""
    if not isinstance(node, ast.BoolOp):
        value = t.evaluate(node)
        with t.at(node.lineno):
            return numbers.truth(t, value)
    every, going_on = isinstance(node.op, ast.And), t.b.const(1)
    for operand in node.values:
        if not going_on.equals(0):
            with t.under(going_on):
                found = condition(t, operand)
            going_on = t.b.both(going_on, found if every else t.b.invert(found))
    return going_on if every else t.b.invert(going_on)


def carry_on(t: Tracer, condition: Op, action: Callable[[], None]) -> None:
    """Do `action` under a condition which says that no jump has been taken."""

    def arm() -> None:
        t.frame.variables |= NO_JUMP
        action()

    branch(t, condition, arm, lambda: None)


def branch(t: Tracer, test: Op, if_true: Callable[[], None], if_false: Callable[[], None]) -> None:
    low, high = t.facts.range(test)
    if low >= high:
        return if_true() if low else if_false()
    before, arms, ended = t.frame.variables, [], []
    for condition, action in ((test, if_true), (t.b.invert(test), if_false)):
        t.frame.variables = dict(before)
        with t.under(condition):
            action()
            # An arm that has returned has no more use for its variables.
            ended.append(t.facts.range(numbers.truth(t, t.frame.variables[RETURNED]))[0] > 0)
        arms.append(t.frame.variables)
    t.frame.variables = {}
    for name in arms[0] | arms[1]:
        if name.startswith(RESULT):
            values = [arm[name] for arm in arms if name in arm]
        elif name not in NO_JUMP and ended.count(True) == 1:
            values = [arms[ended.index(False)].get(name, UNSET)]
        else:
            values = [arm.get(name, UNSET) for arm in arms]
        t.frame.variables[name] = numbers.merge(t, test, values[0], values[-1])
    return None
