"""Statements. A jump sets variables, which become conditions on what follows it."""

import ast
import functools
from collections.abc import Sequence
from typing import Any

from ..errors import Refusal
from . import branches, expressions, loops, numbers, sequences
from .tracer import LEAVING, RESULT, RETURNED, SKIPPING, Tracer
from .values import Cells, Several

_UNSUPPORTED: dict[type[ast.AST], str] = {
    ast.While: "`while` has no bound on its time; write `for _ in range(most)`, with a `break`",
    ast.Try: "hardware has no exceptions",
    ast.Raise: "hardware has no exceptions",
    ast.With: "`with` is not supported",
    ast.Global: "`global` is not supported: hls.static keeps a value from one call to the next",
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
                    branches.carry_on(t, t.b.invert(skipping), lambda: run(t, rest))
                return


def _execute(t: Tracer, statement: ast.stmt) -> None:
    match statement:
        case ast.Assign(targets, value):
            found = _named(t, value, targets[0])
            for target in targets:
                sequences.assign(t, target, found)
        case ast.AugAssign(target, op, value):
            _augment(t, target, op, value)
        case ast.If(test, body, orelse):
            arms = (lambda: run(t, body)), (lambda: run(t, orelse))
            if (holds := branches.condition(t, test)).is_const:
                t.budget.decide()
            branches.branch(t, holds, *arms)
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
            if t.facts.range(branches.condition(t, test))[0] < 1:
                t.defer("hardware cannot fail, and the compiler cannot prove this assertion")
        case ast.Expr(value):
            expressions.evaluate(t, value)
        case ast.Pass():
            pass
        case _:
            kind = type(statement)
            raise Refusal(_UNSUPPORTED.get(kind, f"{kind.__name__} is not supported"))


def _named(t: Tracer, value: ast.expr, target: ast.expr) -> Any:
    """The value of an assignment. Each array that it makes has the name of its variable."""
    match value, target:
        # "array" is what a directive calls an array that has no name, as these once had none.
        case ast.Tuple(items), ast.Tuple(names) | ast.List(names) if len(items) == len(
            names
        ) and not t.directive("partition", ["array"], note=False):
            return tuple(map(functools.partial(_named, t), items, names))
    return expressions.evaluate(t, value, getattr(target, "id", "array"))


def _augment(t: Tracer, target: ast.expr, op: ast.operator, value: ast.expr) -> None:
    if where := sequences.item_of(t, target):
        old = sequences.get(t, *where)
    else:
        old = expressions.evaluate(t, target)
    if isinstance(old, Cells | list):
        raise Refusal("a list has a fixed length in hardware, and an array is changed item by item")
    new = expressions.binary(t, op, old, expressions.evaluate(t, value))
    if where:
        sequences.put(t, *where, new)
    else:
        sequences.assign(t, target, new)
