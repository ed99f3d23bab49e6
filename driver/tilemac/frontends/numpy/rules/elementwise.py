"""Ufuncs, and the other functions that work element by element."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ....runtime.dtypes import check_dtype
from ..special import normal_cdf
from ..trace import refusal
from ..tracer import Tracer, implements, step, traced

#: The ufuncs of scipy.special that models use, by name.
_SPECIAL = {
    "erf": lambda x: normal_cdf(x * math.sqrt(2)) * 2 - 1,
    "erfc": lambda x: normal_cdf(x * -math.sqrt(2)) * 2,
    "ndtr": normal_cdf,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
}


def _promoted(operands: Sequence[Any]) -> list[Any]:
    """A Python number takes the dtype of the arrays beside it, if it fits."""
    numbers = (bool, int, float)
    arrays = [
        it if type(it) in numbers or isinstance(it, Tracer) else np.asarray(it) for it in operands
    ]
    dtype = np.result_type(*(getattr(it, "dtype", it) for it in arrays))
    for at, operand in enumerate(arrays):
        if type(operand) in numbers:
            with contextlib.suppress(OverflowError):
                arrays[at] = np.asarray(operand, dtype)
    return arrays


@implements("__call__")
def _ufunc(ufunc: np.ufunc, *operands: Any, dtype: Any = None) -> Tracer:
    name = ufunc.__name__
    if dtype is not None:
        operands = tuple(it.astype(dtype) for it in traced(*operands))
    if name in _SPECIAL:
        return _SPECIAL[name](*operands)
    if getattr(np, name, None) is not ufunc or ufunc.nout > 1:
        raise refusal(f"tm.compile cannot trace the ufunc {name}")
    inputs = traced(*_promoted(operands))
    # With no elements NumPy gives its own dtype, and its errors for a number that does not fit.
    pairs = zip(operands, inputs, strict=True)
    empty = ufunc(*(it if type(it) is int else np.empty(0, x.dtype) for it, x in pairs))
    return step(name, inputs, np.broadcast_shapes(*(it.shape for it in inputs)), empty.dtype)


@implements("outer")
def _ufunc_outer(ufunc: np.ufunc, a: Any, b: Any) -> Tracer:
    a, b = traced(a, b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


@implements(np.where)
def _where(condition: Any, x: Any, y: Any) -> Tracer:
    condition, x, y = traced(condition, *_promoted([x, y]))
    shape = np.broadcast_shapes(condition.shape, x.shape, y.shape)
    return step("where", [condition, x, y], shape, np.result_type(x.dtype, y.dtype))


@implements(np.astype)
def _astype(x: Tracer, dtype: Any, *, copy: bool = True) -> Tracer:
    try:
        check_dtype(dtype := np.dtype(dtype).newbyteorder("="), "the result")
    except TypeError as error:
        raise refusal(str(error)) from None
    if dtype == x.dtype:
        return x.copy() if copy else x
    return step("astype", [x], x.shape, dtype, dtype=dtype)


@implements(np.copy)
def _copy(a: Tracer, order: str = "K") -> Tracer:
    return Tracer(a.__tilemac_trace__, a.value)


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, ufunc in (
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ):
        a = a if bound is None else ufunc(a, bound)
    return a


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Tracer:
    if a.dtype.kind in "biu" and decimals >= 0:
        return a.copy()
    rounded = np.rint(a * 10.0**decimals) / 10.0**decimals if decimals else np.rint(a)
    return rounded.astype(a.dtype)


@implements(normal_cdf)
def _normal_cdf(x: Tracer) -> Tracer:
    return step("normal_cdf", [x], x.shape, np.result_type(x.dtype, 1.0))


@implements(np.full_like)
def _full_like(a: Tracer, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tracer:
    filling = traced(a, fill_value)[1].astype(a.dtype if dtype is None else dtype)
    return cast(Tracer, np.broadcast_to(filling, a.shape if shape is None else shape)).copy()


@implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return _full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def _ones_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return _full_like(a, 1, dtype, shape=shape)


@implements(np.tril)
def _tril(m: Any, k: int = 0) -> Any:
    return np.where(np.tril(np.ones(m.shape[-2:], bool), k), m, np.zeros((), m.dtype))


@implements(np.triu)
def _triu(m: Any, k: int = 0) -> Any:
    return np.where(np.triu(np.ones(m.shape[-2:], bool), k), m, np.zeros((), m.dtype))


@implements(np.result_type)
def _result_type(*operands: Any) -> np.dtype:
    return np.result_type(*(it.dtype if isinstance(it, Tracer) else it for it in operands))
