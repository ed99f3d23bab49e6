"""Reductions, and the statistics that are made of them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ....runtime.dtypes import is_float
from ..trace import refusal
from ..tracer import FUNCTIONS, Tracer, implements, step

_OF_UFUNC: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


def _axes(a: Tracer, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _reduce(
    op: str, a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Tracer:
    a, axes = a if dtype is None else a.astype(dtype), _axes(a, axis)
    found = getattr(np, op)(np.ones(1, a.dtype)).dtype
    shape = tuple(1 if at in axes else size for at, size in enumerate(a.shape))
    result = step(op, [a], shape, found, axis=axes, keepdims=True)
    result = result if dtype is None else result.astype(dtype)
    return result if keepdims else result.squeeze(axes)


FUNCTIONS.update({it: partial(_reduce, it.__name__) for it in _OF_UFUNC.values()})
FUNCTIONS.update({np.amax: FUNCTIONS[np.max], np.amin: FUNCTIONS[np.min]})


@implements("reduce")
def _ufunc_reduce(
    ufunc: np.ufunc, a: Tracer, axis: Any = 0, dtype: Any = None, keepdims: bool = False
) -> Tracer:
    if ufunc not in _OF_UFUNC:
        raise refusal(f"tm.compile cannot trace np.{ufunc.__name__}.reduce")
    return _reduce(_OF_UFUNC[ufunc].__name__, a, axis, dtype, keepdims=keepdims)


def _find(op: str, a: Tracer, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
    if axis is None:
        return _find(op, a.ravel(), 0).reshape((1,) * a.ndim * keepdims)
    axis = normalize_axis_index(axis, a.ndim)
    shape = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
    result = step(op, [a], shape, np.intp, axis=axis, keepdims=True)
    return result if keepdims else result.squeeze(axis)


FUNCTIONS.update({it: partial(_find, it.__name__) for it in (np.argmax, np.argmin)})


@implements(np.cumsum)
def _cumsum(a: Tracer, axis: int | None = None) -> Tracer:
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    return step("cumsum", [a], a.shape, np.ones(1, a.dtype).cumsum().dtype, axis=axis)


@implements(np.mean)
def _mean(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    dtype = np.dtype(dtype or (a.dtype if is_float(a.dtype) else np.float64))
    total = a.sum(axis, np.float32 if dtype.itemsize < 4 else dtype, keepdims=keepdims)
    return (total / math.prod(a.shape[at] for at in _axes(a, axis))).astype(dtype)


@implements(np.var)
def _var(
    a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    centred = a - _mean(a, axis, dtype, keepdims=True)
    count = math.prod(a.shape[at] for at in _axes(a, axis))
    return (centred * centred).sum(axis, keepdims=keepdims) / max(count - ddof, 0)


@implements(np.std)
def _std(
    a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    return np.sqrt(_var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = x if is_float(x.dtype) else x.astype(np.float64)
    of_vectors = len(_axes(x, axis)) == 1
    if ord is None or ord == (2 if of_vectors else "fro"):
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if not (of_vectors and ord in (1, np.inf)):
        raise refusal(f"tm.compile cannot trace np.linalg.norm with ord={ord!r} on these axes")
    return _reduce("sum" if ord == 1 else "max", abs(x), axis, keepdims=keepdims)


@implements(np.trace)
def _trace(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    return a.diagonal(offset, axis1, axis2).sum(-1)
