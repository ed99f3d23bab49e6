"""Functions made of the lanes' steps, each in the order that takes the fewest commands."""

import math
from typing import Any, Protocol, TypeVar

T = TypeVar("T", covariant=True)
_LOG2_E = math.log2(math.e)


class Steps(Protocol[T]):
    """What notes steps: a graph's builder, or a kernel's recorder."""

    def apply(self, step: str, /, *operands: Any) -> T:
        """One step, by the name that the fuser has for it, on earlier results and numbers."""


def negative(g: Steps[T], x: Any) -> T:
    """-x."""
    return g.apply("multiply", x, -1)


def divide(g: Steps[T], x: Any, y: Any) -> T:
    """x / y, as a product with the reciprocal."""
    if isinstance(y, float) and 2.0**-126 <= abs(y) <= 2.0**126:
        return g.apply("multiply", x, 1 / y)
    return g.apply("multiply", g.apply("reciprocal", y), x)


def exp(g: Steps[T], x: Any) -> T:
    """e to the x."""
    return g.apply("exp2", g.apply("multiply", x, _LOG2_E))


def log(g: Steps[T], x: Any) -> T:
    """The natural logarithm."""
    return g.apply("multiply", g.apply("log2", x), math.log(2))


def sqrt(g: Steps[T], x: Any) -> T:
    """As 1 / rsqrt(x), which is right at 0 and at infinity too."""
    return g.apply("reciprocal", g.apply("rsqrt", x))


def rint(g: Steps[T], x: Any) -> T:
    """The nearest integer to a finite x, with ties to even."""
    return g.apply("add", negative(g, g.apply("remainder", x)), x)


def sigmoid(g: Steps[T], x: Any, gain: float = 1) -> T:
    """1 / (1 + exp(-gain * x))."""
    powers = g.apply("exp2", g.apply("multiply", x, -gain * _LOG2_E))
    return g.apply("reciprocal", g.apply("add", powers, 1))


def tanh(g: Steps[T], x: Any) -> T:
    """Its error is absolute, as that of a value near 1."""
    return g.apply("add", g.apply("multiply", sigmoid(g, x, 2), 2), -1)


def erf(g: Steps[T], x: Any) -> T:
    """Its error is absolute, as that of a value near 1."""
    cdf = g.apply("normal_cdf", g.apply("multiply", x, math.sqrt(2)))
    return g.apply("add", g.apply("multiply", cdf, 2), -1)


def silu(g: Steps[T], x: Any) -> T:
    """x * sigmoid(x)."""
    return g.apply("multiply", sigmoid(g, x), x)


def gelu(g: Steps[T], x: Any) -> T:
    """x times the normal distribution's function."""
    return g.apply("multiply", g.apply("normal_cdf", x), x)


def gelu_tanh(g: Steps[T], x: Any) -> T:
    """GELU's approximation by tanh, as GPT-2 has it."""
    factor = g.apply("add", g.apply("multiply", g.apply("multiply", x, x), 0.044715), 1)
    inner = g.apply("multiply", factor, x)
    return g.apply("multiply", sigmoid(g, inner, 2 * math.sqrt(2 / math.pi)), x)
