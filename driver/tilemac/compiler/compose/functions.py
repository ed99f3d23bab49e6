"""Functions on tensors, made of the lanes' steps. The element-wise ones are shared with kernels."""

import functools
import math
from collections.abc import Sequence

from ..graph.nodes import Tensor
from ..vector import float_functions
from ..vector.float_functions import (  # noqa: F401 (front ends find every function here)
    erf,
    exp,
    gelu,
    gelu_tanh,
    log,
    negative,
    rint,
    sigmoid,
    silu,
    sqrt,
    tanh,
)
from .builder import GraphBuilder, Value

Axes = int | Sequence[int]
_LEAST_FLOAT = (2.0**-23 - 2) * 2.0**127


def divide(g: GraphBuilder, x: Value, y: Value) -> Tensor:
    """x / y, as a product with the reciprocal."""
    y = g.constant(y)
    if y.values is not None and y.values.all():
        return g.apply("multiply", x, 1 / y.values.astype(float))
    return float_functions.divide(g, x, y)


def polynomial(g: GraphBuilder, x: Tensor, terms: Sequence[float]) -> Tensor:
    """By Horner's rule, with the highest power's coefficient first."""
    return functools.reduce(
        lambda a, b: g.apply("add", g.apply("multiply", a, x), b), map(g.constant, terms)
    )


def expm1(g: GraphBuilder, x: Tensor) -> Tensor:
    """exp(x) - 1."""
    return _near_zero(g, x, [1 / 24, 1 / 6, 1 / 2, 1], g.apply("add", exp(g, x), -1))


def log1p(g: GraphBuilder, x: Tensor) -> Tensor:
    """log(x + 1)."""
    return _near_zero(g, x, [1 / 5, -1 / 4, 1 / 3, -1 / 2, 1], log(g, g.apply("add", x, 1)))


def _near_zero(g: GraphBuilder, x: Tensor, terms: Sequence[float], elsewhere: Tensor) -> Tensor:
    """Taylor's series, from its highest power down to x, where a sum with 1 would lose x."""
    series = g.apply("multiply", polynomial(g, x, terms), x)
    return g.apply("select", g.apply("less", g.apply("abs", x), 1 / 16), series, elsewhere)


def relu(g: GraphBuilder, x: Value) -> Tensor:
    """max(x, 0)."""
    return g.apply("max", x, 0)


def mean(g: GraphBuilder, x: Tensor, axes: Axes = -1, *, keepdims: bool = True) -> Tensor:
    """As np.mean."""
    total = g.reduce("sum", x, axes, keepdims=keepdims)
    return g.apply("multiply", total, math.prod(total.shape) / math.prod(x.shape))


def softmax(g: GraphBuilder, x: Tensor, axis: Axes = -1) -> Tensor:
    """What lies 88 or more below its row's largest value gives exactly 0."""
    powers = exp(g, g.apply("subtract", x, g.reduce("max", x, axis)))
    return divide(g, powers, g.reduce("sum", powers, axis))


def safe_softmax(g: GraphBuilder, x: Tensor, axis: Axes = -1) -> Tensor:
    """As softmax, but a row that is all -inf gives zeros and not NaN."""
    largest = g.apply("max", g.reduce("max", x, axis), _LEAST_FLOAT)
    powers = exp(g, g.apply("subtract", x, largest))
    # Any other row's sum is at least 1, which this leaves as it is.
    return divide(g, powers, g.apply("add", g.reduce("sum", powers, axis), 2.0**-100))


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
