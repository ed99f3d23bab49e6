"""Bit slices, concatenation, counts of bits, and the functions of fixed-point numbers."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from ..errors import Refusal
from ..ir import arithmetic, functions
from ..ir.graph import Op
from ..ir.linear import linear
from ..language import operations
from ..language.scalars import MOST_BITS, Scalar
from . import numbers
from .tracer import Tracer
from .values import Number, Sort, is_traced

METHODS = {"bit_count": functions.bit_count, "bit_length": functions.bit_length}


def has_rule(callee: Any) -> bool:
    return any(callee is known for known in _RULES)


def call(t: Tracer, callee: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
    """The value of a call for which there is a rule."""
    bound = numbers.in_python(inspect.signature(callee).bind, *args, **keywords)
    known = [numbers.constant(arg) for arg in bound.args]
    if not any(map(is_traced, known)):
        return numbers.in_python(callee, *known)
    return _RULES[callee](t, *bound.args)


def _raw(t: Tracer, value: Any) -> Op:
    found = numbers.number(t, value)
    numbers.require_one_format(found, "taking its bits")
    return found.op


def _bits(t: Tracer, x: Any, high: Any, low: Any = None) -> Number:
    top, bottom = (
        numbers.integer(t, n, "a bit's number") for n in (high, high if low is None else low)
    )
    length = linear(top).plus(linear(bottom), -1)
    if length.terms or not 0 <= length.constant < MOST_BITS:
        raise Refusal(
            f"a slice goes from a high bit down to a low one, and its length, of at most "
            f"{MOST_BITS:,} bits, must be known at compile time"
        )
    if bottom.low < 0 or bottom.high > 4 * MOST_BITS:
        t.defer(
            f"this slice can start anywhere from bit {bottom.low:,} to {bottom.high:,}, and "
            f"Python raises ValueError outside 0 to {4 * MOST_BITS:,}"
        )
    places = t.b.narrow(bottom, (0, 4 * MOST_BITS))
    shifted = arithmetic.shift(t.b, _raw(t, x), places, left=False)
    return Number(functions.low_bits(t.b, shifted, length.constant + 1))


def _concat(t: Tracer, *fields: Any) -> Number:
    total = t.b.const(0)
    for field in fields:
        known = tuple(map(numbers.constant, field)) if type(field) is tuple else field
        value, width = numbers.in_python(operations.field_of, known)
        total = t.b.either(t.b.shl(total, width), functions.low_bits(t.b, _raw(t, value), width))
    return Number(total)


def _counter(name: str) -> Callable[..., Any]:
    def count(t: Tracer, x: Any) -> Number:
        size = arithmetic.magnitude(t.b, numbers.integer(t, x, f"the operand of {name}"))
        return Number(METHODS[name](t.b, size))

    return count


def _natural(t: Tracer, op: Op) -> Op:
    if op.low < 0:
        t.defer(
            "this can be negative, and Python raises ValueError for its square root; test it "
            "with `if`, or take that of max(x, 0)"
        )
    return t.b.narrow(op, (0, max(op.high, 0)))


def _isqrt(t: Tracer, x: Any) -> Number:
    op = numbers.integer(t, x, "the argument of isqrt")
    return Number(functions.isqrt(t.b, _natural(t, op))[0])


def _operands(t: Tracer, function: Any, x: Any, type: Any) -> tuple[Number, Scalar]:
    found = numbers.number(t, numbers.refine(t, x))
    if type is None:
        numbers.require_one_format(found, function.__name__)
    return found, numbers.in_python(operations.result_type, function, found.fraction, type)


def _converted(t: Tracer, type: Scalar, floor: Op, rest: Op, fraction: int) -> Any:
    """A number from its floor, which has a fraction bit more than `type`, and what that left."""
    sticky = t.b.either(t.b.shl(floor, 1), t.b.truth(rest))
    return numbers.convert(t, type, Number(sticky, fraction + 1, Sort.FIXED))


def _sqrt(t: Tracer, x: Any, type: Any = None) -> Any:
    x, type = _operands(t, operations.sqrt, x, type)
    rounds = not type.rounding.startswith("trn")
    fraction = max(type.fraction + rounds, -(-x.fraction // 2))
    root, rest = functions.isqrt(t.b, t.b.shl(_natural(t, x.op), 2 * fraction - x.fraction))
    return _converted(t, type, root, rest if rounds else t.b.const(0), fraction)


def _reciprocal(t: Tracer, x: Any, type: Any = None) -> Any:
    x, type = _operands(t, operations.reciprocal, x, type)
    numbers.require_divisor(t, x.op)
    fraction = max(type.fraction + 1, -x.fraction)
    one = t.b.shl(t.b.const(1), fraction + x.fraction)
    return _converted(t, type, *arithmetic.divide(t.b, one, x.op), fraction)


def _exp(t: Tracer, x: Any, type: Any = None) -> Number:
    x, type = _operands(t, operations.exp, x, type)
    numbers.in_python(operations.exp_plan, type)
    return numbers.typed(type, functions.exp(t.b, x.op, x.fraction, type))


_RULES: dict[Any, Callable[..., Any]] = {
    operations.bits: _bits,
    operations.concat: _concat,
    operations.sqrt: _sqrt,
    operations.reciprocal: _reciprocal,
    operations.exp: _exp,
    math.isqrt: _isqrt,
    **{getattr(int, name): _counter(name) for name in METHODS},
}
