"""Expressions, in Python's own order of evaluation."""

import ast
import types
from collections.abc import Callable
from typing import Any

from ..errors import Refusal
from ..ir.graph import Op
from ..language.arrays import Array
from ..language.fixed import FixedValue
from ..language.scalars import Scalar
from . import calls, iteration, numbers, operations, sequences
from .branches import condition
from .tracer import MOST_COPIES, Tracer
from .values import (
    Boxed,
    Cells,
    Method,
    Number,
    Sort,
    Streamed,
    Unusable,
    describe,
    is_number,
    is_traced,
)

_UNSUPPORTED: dict[type[ast.AST], str] = {
    ast.Dict: "a dict is not supported; use a tuple or hls.table",
    ast.DictComp: "a dict is not supported; use a tuple or hls.table",
    ast.Set: "a set is not supported",
    ast.SetComp: "a set is not supported",
    ast.Lambda: "a lambda is not supported; write it with def, outside this function",
    ast.NamedExpr: ":= is not supported; assign in a statement of its own",
    ast.JoinedStr: "hardware has no strings",
    ast.Starred: "* is not supported here; name each item",
    ast.GeneratorExp: "a generator must be the only argument of sum, min, max, tuple or list",
}


def evaluate(t: Tracer, node: ast.expr, name: str = "array") -> Any:
    """The value of `node`. If it makes an array, that gets `name`."""
    with t.at(node.lineno):
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(id):
                return numbers.refine(t, t.frame.look_up(id))
            case ast.BinOp(left, op, right):
                return binary(t, op, evaluate(t, left), evaluate(t, right))
            case ast.UnaryOp(ast.Not(), operand):
                return _as_value(t.b.invert(condition(t, operand)))
            case ast.UnaryOp(op, operand):
                return numbers.unary(t, op, evaluate(t, operand))
            case ast.BoolOp(op, operands):
                return _first_decisive(t, isinstance(op, ast.And), operands)
            case ast.Compare(left, ops, rights):
                return _as_value(_chain(t, evaluate(t, left), ops, rights))
            case ast.IfExp(test, body, orelse):
                arms = (lambda: evaluate(t, body)), (lambda: evaluate(t, orelse))
                return _either(t, condition(t, test), *arms)
            case ast.Tuple(items):
                return tuple(evaluate(t, item) for item in items)
            case ast.List(items):
                return t.new_cells([evaluate(t, item) for item in items])
            case ast.ListComp(item, clauses):
                return t.new_cells(iteration.comprehend(t, item, clauses))
            case ast.Subscript(sequence, index):
                return sequences.get(t, evaluate(t, sequence), evaluate(t, index))
            case ast.Slice(lower, upper, step):
                ends = [end and numbers.constant(evaluate(t, end)) for end in (lower, upper, step)]
                if any(map(is_traced, ends)):
                    raise Refusal("a slice's ends must be known at compile time")
                return slice(*ends)
            case ast.Attribute(owner, attribute):
                return _attribute(t, evaluate(t, owner), attribute)
            case ast.Call():
                return calls.call(t, node, name)
        raise Refusal(_UNSUPPORTED.get(type(node), f"{type(node).__name__} is not supported"))


def binary(t: Tracer, op: ast.operator, left: Any, right: Any) -> Any:
    """An operator on numbers, or + and * on lists and tuples."""
    first, second = _items(left), _items(right)
    if isinstance(op, ast.Mult) and first is None and second is not None:
        left, right, first = right, left, second
    if first is None:
        return numbers.binary(t, op, left, right)
    count = numbers.constant(right)
    alike = second is not None and (type(left) is tuple) == (type(right) is tuple)
    if isinstance(op, ast.Add) and alike:
        first, count = [*first, *(second or [])], 1
    elif not isinstance(op, ast.Mult) or type(count) is not int:
        raise Refusal("a list or a tuple can only be added to another, or repeated by a constant")
    if max(len(first), 1) * count > MOST_COPIES:
        raise Refusal(f"a list is made of registers, {MOST_COPIES:,} at most; use hls.zeros")
    items = first * max(count, 0)
    return tuple(items) if type(left) is tuple else t.new_cells(items)


def _items(value: Any) -> list[Any] | None:
    if isinstance(value, Cells) and value.type is None:
        return value.items
    return list(value) if type(value) in (tuple, list) else None


def _as_value(truth: Op) -> Any:
    return bool(truth.low) if truth.is_const else Number(truth)


def _chain(t: Tracer, left: Any, ops: list[ast.cmpop], rights: list[ast.expr]) -> Op:
    holds = t.b.const(1)
    for op, node in zip(ops, rights, strict=True):
        if not holds.equals(0):
            with t.under(holds):
                right = evaluate(t, node)
                found = numbers.truth(t, numbers.compare(t, op, left, right))
            holds, left = t.b.both(holds, found), right
    return holds


def _first_decisive(t: Tracer, every: bool, operands: list[ast.expr]) -> Any:
    """`and` and `or` give one of their operands, and skip those after it."""
    first = evaluate(t, operands[0])
    if len(operands) == 1:
        return first
    arms = (lambda: _first_decisive(t, every, operands[1:])), (lambda: first)
    return _either(t, numbers.truth(t, first), *(arms if every else arms[::-1]))


def _either(t: Tracer, test: Op, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if test.is_const:
        t.budget.decide()
        return if_true() if test.low else if_false()
    with t.under(test):
        a = if_true()
    with t.under(t.b.invert(test)):
        b = if_false()
    if isinstance(merged := numbers.merge(t, test, a, b), Unusable):
        raise Refusal(f"this {merged.reason}")
    return merged


def _attribute(t: Tracer, owner: Any, name: str) -> Any:
    if isinstance(owner, Streamed) or (is_number(owner) and name in operations.METHODS):
        return Method(owner, name)
    if isinstance(owner, Boxed) and name == "value":
        return sequences.get(t, owner.cells, 0)
    if owner is int and name in operations.METHODS:
        return getattr(int, name)
    if name == "raw" and isinstance(owner, Number) and owner.sort is Sort.FIXED:
        return Number(owner.op)
    if not isinstance(owner, types.ModuleType | Scalar | Array | FixedValue):
        raise Refusal(
            f"the attribute .{name} of {describe(owner)} is not supported; only those of modules "
            "and of types such as hls.Int(8) are, .raw of a fixed-point number of one format, "
            ".bit_count and .bit_length of an integer, and .value of a static"
        )
    try:
        return getattr(owner, name)
    except AttributeError as error:
        raise Refusal(f"in Python this raises AttributeError: {error}") from None
