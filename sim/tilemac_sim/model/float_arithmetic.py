"""The float lanes' arithmetic, bit for bit, on whole float32 arrays.

Sums and products are NumPy's own, which round as IEEE 754 says. Every array that is passed in has
been flushed, and floating-point warnings are the caller's to silence.
"""

import functools
from collections.abc import Callable

import numpy as np

from tilemac_spec.floats import DIGIT_BITS, Function, Operation, Reduction, Result
from tilemac_spec.formats import NAN_BITS
from tilemac_spec.segments import PLACE_BITS, POSITION_BITS, VALUE_BITS, Curve, segments

_TINY, _ZERO = np.finfo(np.float32).tiny, np.float32(0)
_NAN = np.uint32(NAN_BITS).view(np.float32)
_ONE = 1 << POSITION_BITS
_COMPARISONS: dict[Operation, np.ufunc] = {
    Operation.LESS: np.less,
    Operation.LESS_EQUAL: np.less_equal,
    Operation.GREATER: np.greater,
    Operation.GREATER_EQUAL: np.greater_equal,
    Operation.EQUAL: np.equal,
    Operation.NOT_EQUAL: np.not_equal,
}


def flushed(x: np.ndarray) -> np.ndarray:
    """Subnormals become zeros of the same sign."""
    return x * (np.abs(x) >= _TINY)


def join(operation: Operation, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Any operation but SELECT."""
    match operation:
        case Operation.ADD:
            return flushed(a + b)
        case Operation.SUBTRACT:
            return flushed(a - b)
        case Operation.MAX:
            return np.maximum(a, b) + _ZERO
        case Operation.MIN:
            return np.minimum(a, b) + _ZERO
    return _COMPARISONS[operation](a, b).astype(np.float32)


def converted(x: np.ndarray, result: Result) -> np.ndarray:
    """The values as they are written, little-endian and in a new array."""
    if result is Result.FLOAT32:
        return np.where(x == x, x, _NAN).astype("<f4", order="C", copy=False)
    limit = 1 << 8 * result.nbytes - 1
    whole = np.rint(np.where(x == x, x, _ZERO), dtype="f8" if result is Result.INT32 else "f4")
    return np.minimum(np.maximum(whole, -limit), limit - 1).astype(f"<i{result.nbytes}", order="C")


def reduce(reduction: Reduction, x: np.ndarray) -> np.ndarray:
    """One float32 for each row, along the last axis."""
    match reduction:
        case Reduction.SUM:
            return _sum(x)
        case Reduction.MAX:
            return x.max(-1) + _ZERO
        case Reduction.MIN:
            return x.min(-1) + _ZERO
        case Reduction.ABS_MAX:
            return np.abs(x).max(-1)
    return x.argmax(-1).astype(np.float32)


def _sum(x: np.ndarray) -> np.ndarray:
    """Each digit's sum has under 53 bits, so float64 adds it exactly in any order."""
    largest = np.abs(x).max(-1, keepdims=True)
    unit = np.ldexp(1.0, (largest.view(np.int32) >> 23 & 255 & -DIGIT_BITS) - 127)
    scaled = x / unit
    upper = np.trunc(scaled)
    lower = np.trunc((scaled - upper) * 2.0**DIGIT_BITS)
    high, low = upper.sum(-1), lower.sum(-1) * 2.0**-DIGIT_BITS
    # Rounding to an odd float64 first keeps the second rounding, to float32, right.
    total = high + low
    part = total - high
    lost = (high - (total - part)) + (low - part)
    even = total.view(np.int64) & 1 == 0
    total = np.where(even & (lost != 0), np.nextafter(total, lost * np.inf), total)
    total = np.where(np.isfinite(largest[..., 0]), total + 0.0, scaled.sum(-1))
    return flushed((total * unit[..., 0]).astype(np.float32))


@functools.cache
def _coefficients() -> np.ndarray:
    return np.array(segments(), np.int64).T.copy()


def _read(curve: Curve, position: np.ndarray) -> np.ndarray:
    """The curve's value, as an integer."""
    position = position + curve * _ONE
    segment, t = position >> PLACE_BITS, position & (1 << PLACE_BITS) - 1
    c0, c1, c2 = (column.take(segment) for column in _coefficients())
    return c0 + ((c1 + (c2 * t >> PLACE_BITS)) * t >> PLACE_BITS)


def _scaled(value: np.ndarray, exponent: np.ndarray | int) -> np.ndarray:
    """A curve's value times 2**exponent, rounded once."""
    return flushed(np.ldexp(value.astype(np.float64), exponent - VALUE_BITS).astype(np.float32))


def _fixed(x: np.ndarray, limit: int, unit: int) -> np.ndarray:
    """x * unit, cut towards zero, with x held between -limit and limit."""
    return (np.fmin(np.fmax(x, -limit), limit) * np.float32(unit)).astype(np.int64)


def _fields(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The exponent, and the fraction as a position."""
    bits = x.view(np.int32)
    return (bits >> 23 & 255) - 127, bits << 1 & _ONE - 1


def _ordinary(x: np.ndarray) -> np.ndarray:
    return (x > 0) & (x < np.inf)


def _exp2(x: np.ndarray) -> np.ndarray:
    fixed = _fixed(x, 128, _ONE)
    y = _scaled(_read(Curve.EXP2, fixed & _ONE - 1), (fixed >> POSITION_BITS).astype(np.int32))
    return np.where(x == x, y, x)


def _log2(x: np.ndarray) -> np.ndarray:
    exponent, position = _fields(x)
    y = _scaled((exponent.astype(np.int64) << VALUE_BITS) + _read(Curve.LOG2, position), 0)
    return np.where(_ordinary(x), y, np.log2(x))


def _reciprocal(x: np.ndarray) -> np.ndarray:
    exponent, position = _fields(x)
    y = _scaled(_read(Curve.RECIPROCAL, position), -exponent)
    return np.where(_ordinary(np.abs(x)), np.copysign(y, x), 1 / x)


def _rsqrt(x: np.ndarray) -> np.ndarray:
    exponent, position = _fields(x)
    y = _scaled(_read(Curve.RSQRT, position + (exponent & 1) * _ONE), -(exponent >> 1))
    return np.where(_ordinary(x), y, 1 / np.sqrt(x))


def _normal_cdf(x: np.ndarray) -> np.ndarray:
    position = _fixed(np.abs(x), 8, _ONE // 4)
    tail = np.maximum(_read(Curve.TAIL, position), 0) * (position < 2 * _ONE)
    y = _scaled(np.where(np.signbit(x), tail, (1 << VALUE_BITS) - tail), 0)
    return np.where(x == x, y, x)


#: Where NumPy's own function appears in one of these, it gives only zeros, infinities and NaNs.
FUNCTIONS: dict[Function, Callable[[np.ndarray], np.ndarray]] = {
    Function.NONE: lambda x: x,
    Function.EXP2: _exp2,
    Function.LOG2: _log2,
    Function.RECIPROCAL: _reciprocal,
    Function.RSQRT: _rsqrt,
    Function.NORMAL_CDF: _normal_cdf,
    Function.REMAINDER: lambda x: x - np.rint(x),
    Function.ABS: np.abs,
}
