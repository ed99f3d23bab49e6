"""What `for` can run over: ranges and sequences, and enumerate, zip and reversed of them."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..errors import Refusal
from ..ir.graph import Op
from ..ir.linear import linear
from . import branches, numbers, sequences
from .tracer import Tracer
from .values import Number, is_traced

_MOST_TRIPS = 1 << 32


@dataclass(frozen=True)
class Items:
    """At most `count` items. If there may be fewer, `exists` says whether an index has one."""

    count: int
    get: Callable[[Any], Any]
    exists: Callable[[Any], Op] | None = None


def iterate(t: Tracer, node: ast.expr) -> Items:
    """An iterator has state, so one is only understood where it is made and used at once."""
    if isinstance(node, ast.Call) and (callee := _iterator(t, node)):
        return _built_in(t, callee, node)
    sequence = t.evaluate(node)
    if type(sequence) is range:
        return _range(t, sequence.start, sequence.stop, sequence.step)
    return Items(sequences.length(sequence), lambda index: sequences.get(t, sequence, index))


def _iterator(t: Tracer, node: ast.expr) -> Any:
    """Which of the built-in iterators `node` calls, if any."""
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
        return None
    callee = t.evaluate(node.func)
    return next((known for known in (range, enumerate, zip, reversed) if callee is known), None)


def _built_in(t: Tracer, callee: Any, node: ast.Call) -> Items:
    keywords = {keyword.arg: keyword.value for keyword in node.keywords}
    match callee.__name__, node.args, list(keywords):
        case "range", [_] | [_, _] | [_, _, _], []:
            ends = [t.evaluate(arg) for arg in node.args]
            return _range(t, *(ends if len(ends) > 1 else [0, *ends]))
        case ("enumerate", [_] | [_, _], []) | ("enumerate", [_], ["start"]):
            inner, rest = iterate(t, node.args[0]), [*node.args[1:], *keywords.values()]
            start = t.evaluate(rest[0]) if rest else 0
            numbers.integer(t, start, "the start of enumerate")
            return Items(inner.count, lambda i: (_add(t, i, start), inner.get(i)), inner.exists)
        case "reversed", [arg], [] if _iterator(t, arg) in (None, range):
            inner = _fixed(iterate(t, arg))
            last = inner.count - 1
            return Items(inner.count, lambda i: inner.get(numbers.binary(t, ast.Sub(), last, i)))
        case "zip", [_, *_], [] | ["strict"]:
            parts = [_fixed(iterate(t, arg)) for arg in node.args]
            counts = {part.count for part in parts}
            strict = keywords and not branches.condition(t, keywords["strict"]).equals(0)
            if strict and len(counts) > 1:
                raise Refusal("in Python this raises ValueError: zip's arguments differ in length")
            return Items(min(counts), lambda index: tuple(part.get(index) for part in parts))
    raise Refusal(f"{callee.__name__} does not take these arguments")


def _add(t: Tracer, a: Any, b: Any) -> Any:
    return numbers.binary(t, ast.Add(), a, b)


def _fixed(items: Items) -> Items:
    if items.exists:
        raise Refusal("the number of these items must be known at compile time")
    return items


def _range(t: Tracer, start: Any, stop: Any, step: Any = 1) -> Items:
    first, end, stride = (
        numbers.integer(t, x, "an argument of range") for x in (start, stop, step)
    )
    if not stride.is_const or stride.low == 0:
        raise Refusal("a range's step must be known at compile time, and not be 0")
    distance = t.b.sub(end, first) if stride.low > 0 else t.b.sub(first, end)
    low, high = t.b.narrow(
        t.b.narrow(distance, linear(distance).range), t.facts.range(distance)
    ).range
    fewest, most = (max(-(-length // abs(stride.low)), 0) for length in (low, high))
    if most > _MOST_TRIPS:
        raise Refusal(f"this loop can run {most:,} times, and the most is {_MOST_TRIPS:,}")
    origin = numbers.constant(Number(first))

    def get(index: Any) -> Any:
        if not is_traced(index):
            return _add(t, index * stride.low, origin)
        return _add(t, Number(t.b.scale(index.op, stride.low)), origin)

    def exists(index: Any) -> Op:
        value = numbers.number(t, get(index)).op
        return t.b.lt(value, end) if stride.low > 0 else t.b.lt(end, value)

    return Items(most, get, exists if fewest < most else None)


def comprehend(t: Tracer, item: ast.expr, clauses: list[ast.comprehension]) -> list[Any]:
    """The items of a comprehension, which is always unrolled. Its variables are its own."""
    outermost = _fixed(iterate(t, clauses[0].iter))
    outer = t.frame.variables
    names = [node.id for c in clauses for node in ast.walk(c.target) if isinstance(node, ast.Name)]
    t.frame.variables = outer | dict.fromkeys(names, branches.UNSET)
    found: list[Any] = []

    def run(depth: int, items: Items) -> None:
        clause = clauses[depth]
        for index in t.copies(items.count):
            sequences.assign(t, clause.target, items.get(index))
            if not all(_passes(t, test) for test in clause.ifs):
                continue
            if clause is clauses[-1]:
                found.append(t.evaluate(item))
            else:
                run(depth + 1, _fixed(iterate(t, clauses[depth + 1].iter)))

    run(0, outermost)
    t.frame.variables = outer
    return found


def _passes(t: Tracer, test: ast.expr) -> bool:
    if not (passes := branches.condition(t, test)).is_const:
        raise Refusal("a comprehension's `if` must be known at compile time: it sets the length")
    return bool(passes.low)
