"""Functions of one byte, as the 256 results that LiteRT's kernels give."""

from collections.abc import Callable

import numpy as np

from .model import Operator, Value, require
from .scaling import fixed_point, rescale, round_away, shift_away, shift_up

_INT16 = (-(2**15), 2**15 - 1)


def _bytes(x: Value) -> np.ndarray:
    """Every value of x's type, in the order of their bytes."""
    x.check_quantised()
    return np.arange(256, dtype=np.uint8).view(x.type).astype(np.int64)


def _table(steps: np.ndarray, output: Value) -> np.ndarray:
    return np.clip(steps + output.zero, *output.limits).astype(output.type)


def in_float32(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """A function, correctly rounded. NumPy's own float32 ones vary with the processor."""
    with np.errstate(over="ignore"):
        return function(values.astype(np.float64)).astype(np.float32)


def _real(operator: Operator, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    x, output = operator.input(), operator.output
    results = function((_bytes(x) - x.zero).astype(np.float32) * x.scale)
    return _table(round_away(results * (1 / output.scale)), output)


def logistic(operator: Operator) -> np.ndarray:
    """1 / (1 + exp(-x))."""
    return _real(operator, lambda x: 1 / (1 + in_float32(np.exp, -x)))


def tanh(operator: Operator) -> np.ndarray:
    """tanh(x)."""
    return _real(operator, lambda x: in_float32(np.tanh, x))


def leaky_relu(operator: Operator) -> np.ndarray:
    """x, or alpha x below zero."""
    x, output = operator.input(), operator.output
    values, alpha = _bytes(x) - x.zero, operator.options.get("Alpha", 0.0)
    above = rescale(values, *fixed_point(float(x.scale) / float(output.scale)))
    below = rescale(values, *fixed_point(float(x.scale) * alpha / float(output.scale)))
    return _table(np.where(values >= 0, above, below), output)


def hard_swish(operator: Operator) -> np.ndarray:
    """x times a ramp from 0 at -3 to 1 at 3, all in 16-bit fixed point."""
    x, output = operator.input(), operator.output
    values, fine_scale = (_bytes(x) - x.zero) << 7, x.scale / 128

    multiplier, exponent = _sixteen_bits(fine_scale / np.float32(3 / 32768))
    ramp = shift_up(np.clip(values << max(exponent - 1, 0), *_INT16) * multiplier, 15)
    ramp = np.clip(2 * ramp, *_INT16) if exponent > 0 else shift_away(ramp, -exponent)
    ramp = (ramp + 2**15) >> 1

    multiplier, exponent = _sixteen_bits(fine_scale / output.scale)
    require(exponent <= 0, "its output's scale is over 128 times finer than its input's")
    product = ramp * shift_up(values * multiplier, 15)
    return _table(shift_away(np.sign(product) * (np.abs(product) >> 15), -exponent), output)


def _sixteen_bits(scale: np.float32) -> tuple[int, int]:
    multiplier, shift = fixed_point(scale)
    return min(int(shift_up(multiplier, 16)), _INT16[1]), 31 - shift


def joining(x: Value, output: Value) -> np.ndarray:
    """From one scale to another, as CONCATENATION does it."""
    ratio = x.scale * (1 / output.scale)
    return _table(round_away(_bytes(x).astype(np.float32) * ratio + -x.zero * ratio), output)


FUNCTIONS = {"LOGISTIC": logistic, "TANH": tanh, "LEAKY_RELU": leaky_relu, "HARD_SWISH": hard_swish}
