"""A function that the lanes have and NumPy lacks."""

import math
from typing import Any

import numpy as np


def normal_cdf(x: Any) -> Any:
    """The standard normal distribution's function. Like NumPy's own, it can be traced."""
    if not isinstance(x, np.ndarray | np.generic):
        return x.__array_function__(normal_cdf, (type(x),), (x,), {})
    twice = np.vectorize(math.erfc, otypes=[float])(np.multiply(x, -math.sqrt(0.5)))
    return (twice / 2).astype(np.result_type(x, 1.0))
