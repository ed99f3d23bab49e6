"""Functions made of the lanes' steps, each in the order that takes the fewest commands."""

import math
from collections.abc import Sequence

from ..graph.nodes import Tensor
from .builder import GraphBuilder, Value

_LOG2_E = math.log2(math.e)
Axes = int | Sequence[int]


def negative(g: GraphBuilder, x: Value) -> Tensor:
    """-x."""
    return g.apply("multiply", x, -1)


def divide(g: GraphBuilder, x: Value, y: Value) -> Tensor:
    """x / y, as a product with the reciprocal."""
    y = g.constant(y)
    if y.values is not None and y.values.all():
        return g.apply("multiply", x, 1 / y.values.astype(float))
    return g.apply("multiply", g.apply("reciprocal", y), x)


def exp(g: GraphBuilder, x: Value) -> Tensor:
    """e to the x."""
    return g.apply("exp2", g.apply("multiply", x, _LOG2_E))


def log(g: GraphBuilder, x: Value) -> Tensor:
    """The natural logarithm."""
    return g.apply("multiply", g.apply("log2", x), math.log(2))


def sqrt(g: GraphBuilder, x: Value) -> Tensor:
    """As 1 / rsqrt(x), which is right at 0 and at infinity too."""
    return g.apply("reciprocal", g.apply("rsqrt", x))


def rint(g: GraphBuilder, x: Value) -> Tensor:
    """The nearest integer to a finite x, with ties to even."""
    return g.apply("add", negative(g, g.apply("remainder", x)), x)


def relu(g: GraphBuilder, x: Value) -> Tensor:
    """max(x, 0)."""
    return g.apply("max", x, 0)


def sigmoid(g: GraphBuilder, x: Value, gain: float = 1) -> Tensor:
    """1 / (1 + exp(-gain * x))."""
    powers = g.apply("exp2", g.apply("multiply", x, -gain * _LOG2_E))
    return g.apply("reciprocal", g.apply("add", powers, 1))


def tanh(g: GraphBuilder, x: Value) -> Tensor:
    """Its error is absolute, as that of a value near 1."""
    return g.apply("add", g.apply("multiply", sigmoid(g, x, 2), 2), -1)


def erf(g: GraphBuilder, x: Value) -> Tensor:
    """Its error is absolute, as that of a value near 1."""
    cdf = g.apply("normal_cdf", g.apply("multiply", x, math.sqrt(2)))
    return g.apply("add", g.apply("multiply", cdf, 2), -1)


def silu(g: GraphBuilder, x: Value) -> Tensor:
    """x * sigmoid(x)."""
    return g.apply("multiply", sigmoid(g, x), x)


def gelu(g: GraphBuilder, x: Value) -> Tensor:
    """x times the normal distribution's function."""
    return g.apply("multiply", g.apply("normal_cdf", x), x)


def gelu_tanh(g: GraphBuilder, x: Value) -> Tensor:
    """GELU's approximation by tanh, as GPT-2 has it."""
    factor = g.apply("add", g.apply("multiply", g.apply("multiply", x, x), 0.044715), 1)
    inner = g.apply("multiply", factor, x)
    return g.apply("multiply", sigmoid(g, inner, 2 * math.sqrt(2 / math.pi)), x)


def mean(g: GraphBuilder, x: Tensor, axes: Axes = -1, *, keepdims: bool = True) -> Tensor:
    """As np.mean."""
    total = g.reduce("sum", x, axes, keepdims=keepdims)
    return g.apply("multiply", total, math.prod(total.shape) / math.prod(x.shape))


def softmax(g: GraphBuilder, x: Tensor, axis: Axes = -1) -> Tensor:
    """What lies 88 or more below its row's largest value gives exactly 0."""
    powers = exp(g, g.apply("subtract", x, g.reduce("max", x, axis)))
    return divide(g, powers, g.reduce("sum", powers, axis))


def log_softmax(g: GraphBuilder, x: Tensor, axis: Axes = -1) -> Tensor:
    """The logarithm of softmax, without its underflow."""
    shifted = g.apply("subtract", x, g.reduce("max", x, axis))
    return g.apply("subtract", shifted, log(g, g.reduce("sum", exp(g, shifted), axis)))


def rms_norm(
    g: GraphBuilder, x: Tensor, weight: Value | None, epsilon: float, axes: Axes = -1
) -> Tensor:
    """x / sqrt(mean(x ** 2) + epsilon) * weight."""
    power = g.apply("add", mean(g, g.apply("multiply", x, x), axes), epsilon)
    x = g.apply("multiply", x, g.apply("rsqrt", power))
    return x if weight is None else g.apply("multiply", x, weight)


def layer_norm(
    g: GraphBuilder,
    x: Tensor,
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    axes: Axes = -1,
) -> Tensor:
    """The RMS norm of x less its mean, plus a bias."""
    x = rms_norm(g, g.apply("subtract", x, mean(g, x, axes)), weight, epsilon, axes)
    return x if bias is None else g.apply("add", x, bias)
