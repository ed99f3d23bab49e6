"""NumPy's ufuncs as steps of the float lanes. A bool is 1 or 0 there."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...compiler.compose import GraphBuilder, Step, functions
from ...compiler.graph.float_nodes import FloatStep
from ...compiler.graph.nodes import Tensor

#: Takes the builder and the operands. None means that the lanes cannot do it for these.
Rule = Callable[..., Tensor | None]

#: Whole powers up to this one are products.
_LARGEST_POWER = 16


def _step(step: str) -> Rule:
    return lambda g, *operands: g.apply(step, *operands)


def _operands_of(g: GraphBuilder, x: Any, step: Step) -> tuple[Tensor, ...]:
    """What x was made from, if by that step."""
    node = g.producers.get(x)
    return node.inputs if isinstance(node, FloatStep) and node.step is step else ()


def _number(x: Tensor) -> float | None:
    return float(x.values.item()) if x.values is not None and x.values.size == 1 else None


def _reciprocal(g: GraphBuilder, x: Tensor) -> Tensor:
    """A square root is itself a reciprocal, so that of one takes a single step."""
    root = _operands_of(g, x, Step.RECIPROCAL)
    return root[0] if root and _operands_of(g, root[0], Step.RSQRT) else g.apply("reciprocal", x)


def _divide(g: GraphBuilder, x: Tensor, y: Tensor) -> Tensor:
    if y.values is not None:
        return functions.divide(g, x, y)
    inverse = _reciprocal(g, y)
    if _number(x) == 1 and not x.shape:
        return inverse
    # The operand that has just been made comes first, as in a command.
    return g.apply("multiply", *((x, inverse) if y.shape != x.shape else (inverse, x)))


def _exp(g: GraphBuilder, x: Tensor) -> Tensor:
    factors = _operands_of(g, x, Step.MULTIPLY)
    if factors and _number(factors[1]) == -1 and not factors[1].shape:
        return g.apply("exp2", g.apply("multiply", factors[0], -math.log2(math.e)))
    return functions.exp(g, x)


def _power(g: GraphBuilder, x: Tensor, y: Tensor) -> Tensor | None:
    if (base := _number(x)) is not None and base > 0:
        return g.apply("exp2", g.apply("multiply", y, math.log2(base)))
    if (exponent := _number(y)) is None:
        return None
    if exponent in (0.5, -0.5):
        return functions.sqrt(g, x) if exponent > 0 else g.apply("rsqrt", x)
    if exponent % 1:
        return g.apply("exp2", g.apply("multiply", g.apply("log2", x), exponent))
    if abs(exponent) > _LARGEST_POWER:
        return None
    result = x if exponent else g.constant(1)
    for bit in f"{abs(int(exponent)):b}"[1:]:
        result = g.apply("multiply", result, result)
        result = g.apply("multiply", result, x) if bit == "1" else result
    return result if exponent >= 0 else g.apply("reciprocal", result)


def truth(g: GraphBuilder, x: Tensor) -> Tensor:
    """Whether x is other than 0."""
    return g.apply("not_equal", x, 0)


def _logical(step: str) -> Rule:
    return lambda g, x, y: g.apply(step, truth(g, x), truth(g, y))


def _sign(g: GraphBuilder, x: Tensor) -> Tensor:
    return g.apply("subtract", g.apply("greater", x, 0), g.apply("less", x, 0))


def _rounding(rule: Rule) -> Rule:
    """An infinity stays as it is."""
    return lambda g, x: g.apply("select", UFUNCS["isfinite"](g, x), rule(g, x), x)


def whole_if_exact(g: GraphBuilder, op: str, result: Tensor, x: Tensor, *y: Tensor) -> Tensor:
    """A quotient or a square root, less its error wherever the true one is an integer."""
    nearest = functions.rint(g, result)
    back = g.apply("multiply", nearest, nearest if op == "sqrt" else y[0])
    return g.apply("select", g.apply("equal", back, x), nearest, result)


def is_exact_power(base: Tensor, exponent: Tensor) -> bool:
    """Whether it is made of products, or of powers of two."""
    return _number(exponent) is not None or math.frexp(_number(base) or 0)[0] == 0.5


def floor(g: GraphBuilder, x: Tensor) -> Tensor:
    """The largest integer that is not above x."""
    nearest = functions.rint(g, x)
    return g.apply("subtract", nearest, g.apply("greater", nearest, x))


def trunc(g: GraphBuilder, x: Tensor) -> Tensor:
    """x without its fraction."""
    return g.apply("multiply", floor(g, g.apply("abs", x)), _sign(g, x))


def _floor_divide(g: GraphBuilder, x: Tensor, y: Tensor) -> Tensor:
    """The quotient is not rounded exactly, so what it leaves over says which integer is right."""
    nearest = functions.rint(g, functions.divide(g, x, y))
    left = g.apply("subtract", x, g.apply("multiply", nearest, y))
    return g.apply("subtract", nearest, g.apply("less", g.apply("multiply", left, y), 0))


def _sine(g: GraphBuilder, x: Tensor, phase: float = 0) -> Tensor:
    """Taylor's series, on the angle folded into the half turn around 0."""
    turns = g.apply("add", g.apply("multiply", x, 1 / math.tau), phase - 0.25)
    folded = g.apply("abs", g.apply("remainder", turns))
    angle = g.apply("add", g.apply("multiply", folded, -math.tau), math.tau / 4)
    terms = [(-1) ** n / math.factorial(2 * n + 1) for n in range(5, -1, -1)]
    series = functions.polynomial(g, g.apply("multiply", angle, angle), terms)
    return g.apply("multiply", series, angle)


def _logaddexp(g: GraphBuilder, x: Tensor, y: Tensor) -> Tensor:
    # Equal infinities have no difference.
    gap = g.apply("select", g.apply("equal", x, y), 0, g.apply("abs", g.apply("subtract", x, y)))
    smaller = functions.exp(g, functions.negative(g, gap))
    return g.apply("add", functions.log1p(g, smaller), g.apply("max", x, y))


_SAME_NAME = "add subtract multiply exp2 log2 normal_cdf"
_COMPARISONS = "less less_equal greater greater_equal equal not_equal"

UFUNCS: dict[str, Rule] = {
    **{name: _step(name) for name in f"{_SAME_NAME} {_COMPARISONS}".split()},
    "maximum": _step("max"),
    "minimum": _step("min"),
    "absolute": _step("abs"),
    "fabs": _step("abs"),
    "where": _step("select"),
    "positive": lambda g, x: x,
    "negative": functions.negative,
    "square": lambda g, x: g.apply("multiply", x, x),
    "sign": lambda g, x: g.apply("select", g.apply("equal", x, x), _sign(g, x), x),
    "reciprocal": _reciprocal,
    "divide": _divide,
    "power": _power,
    "sqrt": functions.sqrt,
    "exp": _exp,
    "expm1": functions.expm1,
    "log": functions.log,
    "log10": lambda g, x: g.apply("multiply", g.apply("log2", x), math.log10(2)),
    "log1p": functions.log1p,
    "logaddexp": _logaddexp,
    "tanh": functions.tanh,
    "sin": _sine,
    "cos": functools.partial(_sine, phase=0.25),
    "rint": _rounding(functions.rint),
    "floor": _rounding(floor),
    "ceil": _rounding(lambda g, x: functions.negative(g, floor(g, functions.negative(g, x)))),
    "trunc": _rounding(trunc),
    "floor_divide": _floor_divide,
    "remainder": lambda g, x, y: g.apply(
        "subtract", x, g.apply("multiply", _floor_divide(g, x, y), y)
    ),
    "isnan": lambda g, x: g.apply("not_equal", x, x),
    "isinf": lambda g, x: g.apply("equal", g.apply("abs", x), np.inf),
    "isfinite": lambda g, x: g.apply("less", g.apply("abs", x), np.inf),
    "logical_and": _logical("min"),
    "logical_or": _logical("max"),
    "logical_xor": _logical("not_equal"),
    "logical_not": lambda g, x: g.apply("equal", x, 0),
}
#: Those that mean something else, or only anything here, when their result is a bool.
ON_BOOLS: dict[str, Rule] = {
    "add": _step("max"),
    "bitwise_or": _step("max"),
    "bitwise_and": _step("min"),
    "bitwise_xor": _step("not_equal"),
    "invert": UFUNCS["logical_not"],
}
