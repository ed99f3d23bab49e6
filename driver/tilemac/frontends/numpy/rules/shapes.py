"""Reshaping, transposing, joining and splitting."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..trace import refusal
from ..tracer import FUNCTIONS, Tracer, implements, step, stub, traced, view


@implements(np.reshape)
def _reshape(a: Tracer, shape: Any, order: str = "C") -> Tracer:
    if order == "F":
        return _reshape(a.T, stub(a).reshape(shape).shape[::-1]).T
    if order != "C":
        raise refusal(f"tm.compile cannot trace order={order!r}; use 'C' or 'F'")
    shape = stub(a).reshape(shape).shape
    return a if shape == a.shape else view("reshape", a, shape, shape=shape)


@implements(np.ravel)
def _ravel(a: Tracer, order: str = "C") -> Tracer:
    return _reshape(a, -1, order)


@implements(np.transpose)
def _transpose(a: Tracer, axes: Any = None) -> Tracer:
    shape = stub(a).transpose(axes).shape
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return a if list(order) == sorted(order) else view("transpose", a, shape, axes=order)


@implements(np.broadcast_to)
def _broadcast_to(array: Tracer, shape: Any) -> Tracer:
    shape = np.broadcast_to(stub(array), shape).shape
    return array if shape == array.shape else view("broadcast_to", array, shape, shape=shape)


def _reshaping(function: Callable[..., Any], a: Tracer, *args: Any, **options: Any) -> Tracer:
    return _reshape(a, function(stub(a), *args, **options).shape)


def _transposing(function: Callable[..., Any], a: Tracer, *args: Any, **options: Any) -> Tracer:
    # Each axis of this empty array has its own number for a size.
    return _transpose(a, function(np.empty(range(a.ndim)), *args, **options).shape)


def _asking(function: Callable[..., Any], a: Tracer, *args: Any, **options: Any) -> Any:
    return function(stub(a), *args, **options)


for _rule, _functions in {
    _reshaping: (np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d),
    _transposing: (np.swapaxes, np.moveaxis, np.matrix_transpose),
    _asking: (np.shape, np.ndim, np.size),
}.items():
    FUNCTIONS.update({function: partial(_rule, function) for function in _functions})


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Tracer:
    parts = traced(*arrays)
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    first, axis = parts[0].shape, normalize_axis_index(axis, parts[0].ndim)
    if len({(it.ndim, it.shape[:axis], it.shape[axis + 1 :]) for it in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise ValueError(f"arrays of shapes {shapes} cannot be joined along axis {axis}")
    shape = (*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :])
    dtype = np.result_type(*(part.dtype for part in parts))
    parts = [part.astype(dtype) for part in parts if part.size or not math.prod(shape)]
    return step("concatenate", parts, shape, dtype, axis=axis) if parts[1:] else parts[0]


@implements(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0) -> Tracer:
    parts = traced(*arrays)
    if len(shapes := {part.shape for part in parts}) > 1:
        raise ValueError(f"all input arrays must have the same shape, not {sorted(shapes)}")
    return _concatenate([_reshaping(np.expand_dims, part, axis) for part in parts], axis)


@implements(np.vstack)
def _vstack(tup: Sequence[Any]) -> Tracer:
    return _concatenate([_reshaping(np.atleast_2d, part) for part in traced(*tup)])


@implements(np.hstack)
def _hstack(tup: Sequence[Any]) -> Tracer:
    parts = [_reshaping(np.atleast_1d, part) for part in traced(*tup)]
    return _concatenate(parts, int(parts[0].ndim > 1))


def _split(function: Any, ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    axis = normalize_axis_index(axis, ary.ndim)
    runs = function(np.arange(ary.shape[axis]), indices_or_sections)
    cuts = (slice(run[0], run[-1] + 1) if run.size else slice(0) for run in runs)
    return [ary[(slice(None),) * axis + (cut,)] for cut in cuts]


FUNCTIONS.update({it: partial(_split, it) for it in (np.split, np.array_split)})


@implements(np.repeat)
def _repeat(a: Tracer, repeats: Any, axis: int | None = None) -> Tracer:
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    if np.ndim(repeats):
        return a.take(np.arange(a.shape[axis]).repeat(repeats), axis)
    before, size, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    spread = _broadcast_to(a.reshape(*before, size, 1, *after), (*before, size, repeats, *after))
    return spread.reshape(*before, size * repeats, *after).copy()


@implements(np.tile)
def _tile(A: Tracer, reps: Any) -> Tracer:
    counts = np.atleast_1d(reps).tolist()
    counts = [1] * (A.ndim - len(counts)) + counts
    sizes = [1] * (len(counts) - A.ndim) + list(A.shape)
    pairs = list(zip(counts, sizes, strict=True))
    single = A.reshape([n for size in sizes for n in (1, size)])
    spread = _broadcast_to(single, [n for pair in pairs for n in pair])
    return spread.reshape([count * size for count, size in pairs]).copy()


@implements(np.pad)
def _pad(array: Tracer, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Tracer:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise refusal(f"tm.compile cannot trace np.pad with mode={mode!r}")
    widths, fills = (np.broadcast_to(it, (array.ndim, 2)) for it in (pad_width, constant_values))
    for axis, size in enumerate(array.shape):
        if mode != "constant":
            array = array.take(np.pad(np.arange(size), widths[axis], mode), axis)  # type: ignore[call-overload]
            continue
        before, after = (
            np.full((*array.shape[:axis], width, *array.shape[axis + 1 :]), fill, array.dtype)
            for width, fill in zip(widths[axis], fills[axis], strict=True)
        )
        array = _concatenate([before, array, after], axis)
    return array
