"""Statements. Both arms of an `if` run, and each variable then selects between them."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import Refusal
from ..ir.graph import Op
from . import expressions, loops, numbers, sequences
from .tracer import LEAVING, NO_JUMP, RESULT, RETURNED, SKIPPING, Tracer
from .values import Cells, Several, Unusable

UNSET = Unusable(
    "may have no value here; give it one before the `if` or the loop that assigns to it"
)
_UNSUPPORTED: dict[type[ast.AST], str] = {
    ast.While: "`while` has no bound on its time; write `for _ in range(most)`, with a `break`",
    ast.Try: "hardware has no exceptions",
    ast.Raise: "hardware has no exceptions",
    ast.With: "`with` is not supported",
    ast.Global: "`global` is not supported: the hardware keeps nothing from one call to the next",
    ast.Nonlocal: "`nonlocal` is not supported: return the value instead",
    ast.Delete: "`del` is not supported",
    ast.Import: "import at the top of the file, not in the function",
    ast.ImportFrom: "import at the top of the file, not in the function",
    ast.FunctionDef: "define this function outside the one that calls it",
    ast.ClassDef: "a class is not supported",
    ast.Match: "`match` is not supported; use `if` and `elif`",
    ast.AnnAssign: "in Python an annotation converts nothing; call the type: x = hls.Int(8)(...)",
}


def run(t: Tracer, block: Sequence[ast.stmt]) -> None:
    """Run a block. What follows a jump runs under the condition that the jump is not taken."""
    for done, statement in enumerate(block, 1):
        with t.at(statement.lineno):
            _execute(t, statement)
            skipping = numbers.truth(t, t.frame.variables[SKIPPING])
            if not skipping.equals(0):
                if rest := block[done:]:
                    carry_on(t, t.b.invert(skipping), lambda: run(t, rest))
                return


def carry_on(t: Tracer, condition: Op, action: Callable[[], None]) -> None:
    """Do `action` under a condition which says that no jump has been taken."""

    def arm() -> None:
        t.frame.variables |= NO_JUMP
        action()

    _branch(t, condition, arm, lambda: None)


def assign(t: Tracer, target: ast.expr, value: Any) -> None:
    match target:
        case ast.Name(name):
            t.frame.variables[name] = value
        case ast.Subscript(sequence, index):
            where = expressions.evaluate(t, sequence), expressions.evaluate(t, index)
            sequences.put(t, *where, value)
        case ast.Tuple(targets) | ast.List(targets):
            if any(isinstance(part, ast.Starred) for part in targets):
                raise Refusal("* is not supported here; name each item")
            if (found := sequences.length(value)) != len(targets):
                raise Refusal(f"in Python this raises ValueError: {found} values to unpack")
            items = [sequences.get(t, value, index) for index in range(found)]
            for part, item in zip(targets, items, strict=True):
                assign(t, part, item)
        case _:
            raise Refusal("only variables and the items of arrays and lists can be assigned to")


def _execute(t: Tracer, statement: ast.stmt) -> None:
    match statement:
        case ast.Assign(targets, value):
            found = expressions.evaluate(t, value, getattr(targets[0], "id", "array"))
            for target in targets:
                assign(t, target, found)
        case ast.AugAssign(target, op, value):
            _augment(t, target, op, value)
        case ast.If(test, body, orelse):
            _branch(t, expressions.condition(t, test), lambda: run(t, body), lambda: run(t, orelse))
        case ast.For():
            loops.run_for(t, statement)
        case ast.Return(value):
            result = value and expressions.evaluate(t, value, "result")
            if type(result) is tuple:
                t.frame.variables |= {f"{RESULT}{n}": item for n, item in enumerate(result)}
                result = Several(len(result))
            t.frame.variables |= {RESULT: result, SKIPPING: True, LEAVING: True, RETURNED: True}
        case ast.Break():
            t.frame.variables |= {SKIPPING: True, LEAVING: True}
        case ast.Continue():
            t.frame.variables[SKIPPING] = True
        case ast.Assert(test):
            if t.facts.range(expressions.condition(t, test))[0] < 1:
                t.doubt("hardware cannot fail, and the compiler cannot prove this assertion")
        case ast.Expr(value):
            expressions.evaluate(t, value)
        case ast.Pass():
            pass
        case _:
            kind = type(statement)
            raise Refusal(_UNSUPPORTED.get(kind, f"{kind.__name__} is not supported"))


def _augment(t: Tracer, target: ast.expr, op: ast.operator, value: ast.expr) -> None:
    if isinstance(target, ast.Subscript):
        where = expressions.evaluate(t, target.value), expressions.evaluate(t, target.slice)
        old = sequences.get(t, *where)
    else:
        old = expressions.evaluate(t, target)
    if isinstance(old, Cells | list):
        raise Refusal("a list has a fixed length in hardware, and an array is changed item by item")
    new = expressions.binary(t, op, old, expressions.evaluate(t, value))
    if isinstance(target, ast.Subscript):
        sequences.put(t, *where, new)
    else:
        assign(t, target, new)


def _branch(t: Tracer, test: Op, if_true: Callable[[], None], if_false: Callable[[], None]) -> None:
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
