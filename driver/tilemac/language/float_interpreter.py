"""Float32 for the interpreter: each function is NumPy's in float64, and is then rounded.

So sums, products, comparisons and conversions have the device's bits, and the other functions are
the exact ones that the device comes near.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    # The lanes' maximum and minimum give +0 for -0.
    "maximum": lambda x, y: np.maximum(x, y) + 0.0,
    "minimum": lambda x, y: np.minimum(x, y) + 0.0,
    "where": lambda condition, x, y: np.where(condition != 0, x, y),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": np.vectorize(math.erf, otypes=[float]),
}


def rounded(x: Any) -> np.ndarray:
    """The nearest float32, with subnormals as zeros."""
    with np.errstate(all="ignore"):
        x = np.asarray(x).astype(np.float32)
        return np.where(np.abs(x) < np.finfo(np.float32).smallest_normal, np.copysign(0, x), x)


def elementwise(name: str, *operands: Any) -> np.ndarray:
    """The function of this name. A comparison gives int64."""
    function = _FUNCTIONS.get(name) or getattr(np, name)
    with np.errstate(all="ignore"):
        result = np.asarray(function(*(rounded(x).astype(float) for x in operands)))
    return result.astype(np.int64) if result.dtype == bool else rounded(result)


def reduce(name: str, x: np.ndarray, axis: int) -> np.ndarray:
    """The "sum", "max", "min" or "argmax" over an axis."""
    with np.errstate(all="ignore"):
        result = getattr(rounded(x).astype(float), name)(axis)
    return np.asarray(result, np.int64) if name == "argmax" else rounded(result + 0.0)


def to_integers(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest of a dtype's values, as int64. NaN gives 0."""
    limits = np.iinfo(dtype)
    nearest = np.rint(np.where(np.isnan(x), 0, x).astype(float))
    return np.asarray(np.clip(nearest, limits.min, limits.max)).astype(np.int64)
