"""Plain numbers, in a kernel and around it."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.vector import arithmetic
from ..compiler.vector.bounds import WORD
from ..errors import CompileError
from .dtypes import int32


class constexpr:
    """Marks a kernel's parameter as a constant, even if it is given an array."""


def cdiv(count: int, size: int) -> int:
    """How many blocks of `size` cover `count`."""
    return -(-operator.index(count) // operator.index(size))


def fixed_point(scales: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Real scales as int32 multipliers and shifts, for `requantize`. It runs on the host."""
    values = np.asarray(scales, np.float64)
    pairs = np.array([arithmetic.fixed_point(scale) for scale in values.flat], int32)
    multipliers, shifts = pairs.reshape(-1, 2).T.copy()
    return multipliers.reshape(values.shape), shifts.reshape(values.shape)


def integer(value: Any, what: str, limits: tuple[int, int] | None = WORD) -> int:
    """`value` as an int within these limits, or a CompileError that calls it `what`."""
    if type(value) is not int:
        if not isinstance(value, int | np.integer | np.bool_):
            raise CompileError(f"{what} must be a plain integer, not {describe(value)}")
        value = int(value)
    if limits and not limits[0] <= value <= limits[1]:
        raise CompileError(f"{what} must be from {limits[0]} to {limits[1]}, not {value}")
    return value


def sizes(shape: Any) -> tuple[int, ...]:
    """A block's shape, from one size or from a sequence of one or two."""
    found = integers(shape, "a block's size")
    if not 1 <= len(found) <= 2 or min(found) < 1:
        raise CompileError(
            f"a block's shape is (rows, columns) or (length,), each at least 1, not {found}"
        )
    return found


def integers(values: Any, what: str) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    items = values if isinstance(values, tuple | list) else (values,)
    return tuple([integer(item, what, None) for item in items])


def describe(value: Any) -> str:
    """A few words for something that was given in the wrong place."""
    if isinstance(getattr(type(value), "description", None), property):
        return str(value.description)
    if value is None or isinstance(value, int | float | np.generic):
        return str(value)
    return "a NumPy array" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
