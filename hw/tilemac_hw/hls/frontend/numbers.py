"""Python's operators on numbers. With two constants, Python itself does the work."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import Refusal
from ..ir import arithmetic
from ..ir.builder import MOST_BITS
from ..ir.graph import Kind, Op
from ..language.fixed import FixedValue
from ..language.scalars import Fixed, Scalar
from .tracer import Tracer
from .values import Number, Sort, Unusable, describe, is_constant_number, is_number, same

_OPERATORS: dict[type[ast.AST], tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.MatMult: ("@", operator.matmul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.USub: ("-", operator.neg),
    ast.UAdd: ("+", operator.pos),
    ast.Invert: ("~", operator.invert),
}
_BITWISE = {"&": Kind.AND, "|": Kind.OR, "^": Kind.XOR}
_HIGHEST_POWER = 64


def in_python(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a pure function on constants."""
    try:
        return function(*args, **kwargs)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise Refusal(f"in Python this raises {type(error).__name__}: {error}") from None


def number(t: Tracer, value: Any) -> Number:
    """`value` as hardware holds it."""
    if isinstance(value, Number):
        return value
    if type(value) is FixedValue:
        return Number(t.b.const(value.raw), value.fraction, Sort.FIXED)
    if type(value) is float:
        raise Refusal(
            f"hardware has no floats; convert {value!r} first, as in hls.Fixed(16, 8)({value!r})"
        )
    if not is_number(value):
        raise Refusal(f"a number is needed here, and this is {describe(value)}")
    return Number(t.b.const(int(value)))


def integer(t: Tracer, value: Any, what: str) -> Op:
    """`value`, which Python needs to be an int, with all that is known of its range."""
    found = number(t, refine(t, value))
    if found.sort is not Sort.INT:
        raise Refusal(f"{what} must be an integer, not a fixed-point number; int(x) converts one")
    return found.op


def constant(value: Any) -> Any:
    """`value` as a Python constant, if its range has shown it to be one."""
    if isinstance(value, Number) and value.op.is_const and value.sort is not Sort.MIXED:
        return value.op.low if value.sort is Sort.INT else FixedValue(value.op.low, value.fraction)
    return value


def refine(t: Tracer, value: Any) -> Any:
    """`value`, with what the present condition says of its range."""
    if not isinstance(value, Number):
        return value
    return Number(t.b.narrow(value.op, t.facts.range(value.op)), value.fraction, value.sort)


def truth(t: Tracer, value: Any) -> Op:
    if is_constant_number(value) or value is None or type(value) is str:
        return t.b.const(int(bool(value)))
    return t.b.truth(number(t, value).op)


def align(t: Tracer, values: Sequence[Any]) -> tuple[list[Op], int, Sort]:
    """The numbers with one binary point, and what a variable is that may hold any of them."""
    found = [number(t, value) for value in values]
    fraction = max(n.fraction for n in found)
    alike = len({(n.fraction, n.sort) for n in found}) == 1
    ops = [t.b.shl(n.op, fraction - n.fraction) for n in found]
    return ops, fraction, found[0].sort if alike else Sort.MIXED


def merge(t: Tracer, condition: Op, a: Any, b: Any) -> Any:
    """`a if condition else b`."""
    if condition.is_const or same(a, b):
        return b if condition.equals(0) else a
    if is_number(a) and is_number(b):
        with t.under(condition):
            a = refine(t, a)
        with t.under(t.b.invert(condition)):
            b = refine(t, b)
        ops, fraction, sort = align(t, [a, b])
        return Number(t.b.select(condition, *ops), fraction, sort)
    if type(a) is tuple and type(b) is tuple and len(a) == len(b):
        merged = tuple(merge(t, condition, x, y) for x, y in zip(a, b, strict=True))
        return next((item for item in merged if isinstance(item, Unusable)), merged)
    if isinstance(a, Unusable) or isinstance(b, Unusable):
        return a if isinstance(a, Unusable) else b
    return Unusable(
        f"is {describe(a)} or {describe(b)}, depending on line {t.b.place.line}, and only "
        "integers and fixed-point numbers can be chosen at run time"
    )


def convert(t: Tracer, type: Scalar, value: Any) -> Any:
    """`type(value)`."""
    if not isinstance(value, Number):
        if not is_constant_number(value) and not hasattr(value, "dtype"):
            number(t, value)
        return in_python(type, value)
    rounded = arithmetic.drop_bits(t.b, value.op, value.fraction - type.fraction, type.rounding)
    return typed(type, arithmetic.fit(t.b, rounded, type))


def typed(type: Scalar, raw: Op) -> Number:
    """The number of that type with those bits."""
    return Number(raw, type.fraction, Sort.FIXED if isinstance(type, Fixed) else Sort.INT)


def unary(t: Tracer, node: ast.unaryop, value: Any) -> Any:
    symbol, function = _OPERATORS[type(node)]
    if is_constant_number(value):
        return in_python(function, value)
    if symbol == "~":
        return Number(t.b.bitwise(Kind.XOR, integer(t, value, "the operand of ~"), t.b.const(-1)))
    n = number(t, value)
    return Number(t.b.negate(n.op) if symbol == "-" else n.op, n.fraction, n.sort)


def compare(t: Tracer, node: ast.cmpop, a: Any, b: Any) -> Any:
    if isinstance(node, ast.Is | ast.IsNot) and (a is None or b is None):
        return (a is b) == isinstance(node, ast.Is)
    if type(node) not in _OPERATORS:
        raise Refusal("`in` and `is` are not supported, except for `is None`; compare with ==")
    symbol, function = _OPERATORS[type(node)]
    if all(is_constant_number(value) or type(value) is str for value in (a, b)):
        return in_python(function, a, b)
    (x, y), _, _ = align(t, [b, a] if symbol in (">", "<=") else [a, b])
    found = t.b.eq(x, y) if symbol in ("==", "!=") else t.b.lt(x, y)
    return Number(t.b.invert(found) if symbol in ("!=", "<=", ">=") else found)


def binary(t: Tracer, node: ast.operator, left: Any, right: Any) -> Any:
    symbol, function = _OPERATORS[type(node)]
    if is_constant_number(left) and is_constant_number(right):
        _require_modest(symbol, left, right)
        return in_python(function, left, right)
    a, b = number(t, left), number(t, right)
    sort = max(a.sort, b.sort, key=lambda sort: sort.value)
    match symbol:
        case "+" | "-":
            ops, fraction, _ = align(t, [a, b])
            return Number((t.b.add if symbol == "+" else t.b.sub)(*ops), fraction, sort)
        case "*":
            return Number(t.b.mul(a.op, b.op), a.fraction + b.fraction, sort)
        case "<<" | ">>":
            return _shift(t, a, b, symbol)
        case "/":
            return _quotient(t, a, b)
        case "@":
            raise Refusal("@ is not supported; write the loops")
    x, y = (integer(t, value, f"an operand of {symbol}") for value in (a, b))
    if symbol in _BITWISE:
        return Number(t.b.bitwise(_BITWISE[symbol], x, y))
    if symbol == "**":
        return Number(_power(t, x, y))
    require_divisor(t, y)
    return Number(arithmetic.divide(t.b, x, y)[symbol == "%"])


def _require_modest(symbol: str, a: Any, b: Any) -> None:
    """Python would work on 10 ** 10 ** 10 for ever."""
    raw = a.raw if type(a) is FixedValue else a
    if type(raw) is not float and type(b) is int and symbol in ("**", "<<", "*"):
        size = abs(raw).bit_length()
        bits = {"**": (size - 1) * b, "<<": size + b, "*": size + b.bit_length()}[symbol]
        if bits > MOST_BITS:
            raise Refusal(f"this constant would have more than {MOST_BITS:,} bits")


def _shift(t: Tracer, a: Number, b: Number, symbol: str) -> Number:
    places = integer(t, b, "a shift's count")
    if places.low < 0:
        t.defer(f"this shift's count can be {places.low}, and Python raises ValueError for that")
        places = t.b.narrow(places, (0, max(places.high, 0)))
    if symbol == ">>":
        require_one_format(a, symbol)
    return Number(arithmetic.shift(t.b, a.op, places, left=symbol == "<<"), a.fraction, a.sort)


def _quotient(t: Tracer, a: Number, b: Number) -> Number:
    require_one_format(a, "/")
    if Sort.FIXED not in (a.sort, b.sort):
        raise Refusal("/ makes a float of two integers; use //, or make one of them fixed-point")
    require_divisor(t, b.op)
    dividend, divisor = t.b.shl(a.op, max(b.fraction, 0)), t.b.shl(b.op, max(-b.fraction, 0))
    return Number(arithmetic.divide_towards_zero(t.b, dividend, divisor), a.fraction, Sort.FIXED)


def require_one_format(a: Number, symbol: str) -> None:
    if a.sort is Sort.MIXED:
        raise Refusal(
            f"{symbol} goes by its first operand's fraction bits, and how many this one has "
            "depends on the path taken; convert it first, as in hls.Fixed(16, 8)(x)"
        )


def require_divisor(t: Tracer, divisor: Op) -> None:
    if not t.facts.rules_out_zero(divisor):
        t.defer(
            "this divisor can be 0, and Python raises ZeroDivisionError for that; test it with "
            "`if`, or divide by max(d, 1)"
        )


def _power(t: Tracer, base: Op, exponent: Op) -> Op:
    if not exponent.is_const or not 0 <= exponent.low <= _HIGHEST_POWER:
        raise Refusal(
            f"an exponent must be a constant from 0 to {_HIGHEST_POWER}; 2 ** n is 1 << n"
        )
    power = t.b.const(1)
    for digit in bin(exponent.low)[2:]:
        power = t.b.mul(power, power)
        power = t.b.mul(power, base) if digit == "1" else power
    return power
