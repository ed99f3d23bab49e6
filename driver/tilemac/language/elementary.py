"""The functions of one float32. Each converts a block of integers, and also takes a number."""

from typing import Any

from . import float_interpreter, floats
from .machine import Operand


def _apply(name: str, x: Any) -> Any:
    if isinstance(x, Operand):
        return floats.elementwise(name, x)
    return float(float_interpreter.elementwise(name, floats.number(x, f"the operand of tl.{name}")))


def exp(x: Any) -> Any:
    """e to the power of each element."""
    return _apply("exp", x)


def exp2(x: Any) -> Any:
    """2 to the power of each element."""
    return _apply("exp2", x)


def log(x: Any) -> Any:
    """The natural logarithm."""
    return _apply("log", x)


def log2(x: Any) -> Any:
    """The logarithm to base 2."""
    return _apply("log2", x)


def sqrt(x: Any) -> Any:
    """The square root."""
    return _apply("sqrt", x)


def rsqrt(x: Any) -> Any:
    """1 / sqrt(x), which takes one step where sqrt takes two."""
    return _apply("rsqrt", x)


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    return _apply("sigmoid", x)


def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""
    return _apply("tanh", x)


def erf(x: Any) -> Any:
    """The error function."""
    return _apply("erf", x)
