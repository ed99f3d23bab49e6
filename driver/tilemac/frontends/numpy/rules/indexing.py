"""Reading and writing parts of an array, at indices that are known while it is traced."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ....runtime.array import ranges_of
from ..host import as_slices
from ..trace import refusal
from ..tracer import Tracer, implements, step, stub, traced, view

_ALL = slice(None)


def _along(a: Tracer, axis: int, cut: slice) -> Tracer:
    return a[(_ALL,) * axis + (cut,)]


def _known(index: Any) -> tuple[Any, ...]:
    """An index's items, of which none may be traced."""
    items = index if isinstance(index, tuple) else (index,)
    if any(isinstance(item, Tracer) for item in items):
        raise refusal(
            "tm.compile cannot trace an index that depends on an argument; use np.where for a "
            "mask, and look up tables outside the function"
        )
    return items


@implements("getitem")
def _getitem(a: Tracer, index: Any) -> Tracer:
    items = _known(index)
    if (ranges := ranges_of(items, a.shape)) is None:
        return _gather(a, items)
    shape = stub(a)[items].shape
    if ranges != tuple(map(range, a.shape)):
        a = view("slice", a, tuple(map(len, ranges)), ranges=ranges)
    return a.reshape(shape)


def _gather(a: Tracer, items: tuple[Any, ...]) -> Tracer:
    """An index with arrays or lists in it."""
    listed = [at for at, item in enumerate(items) if not isinstance(item, slice | type(...))]
    if len(listed) == 1 and np.ndim(items[listed[0]]) == 1:
        [at] = listed
        axis = at - len(items) + a.ndim if any(item is ... for item in items[:at]) else at
        stub(a)[items]
        rest = a[(*items[:at], _ALL, *items[at + 1 :])]
        return _take(rest, np.arange(a.shape[axis])[items[at]], axis)
    return _take(a, np.arange(a.size).reshape(a.shape)[items])


@implements(np.take)
def _take(a: Tracer, indices: Any, axis: int | None = None) -> Tracer:
    _known((indices,))
    a, axis = (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    chosen = np.arange(a.shape[axis]).take(indices)
    before, after = a.shape[:axis], a.shape[axis + 1 :]
    options = {"indices": tuple(chosen.ravel().tolist()), "axis": axis}
    taken = step("take", [a], (*before, chosen.size, *after), a.dtype, **options)
    return taken.reshape(before + chosen.shape + after)


@implements("setitem")
def _setitem(a: Tracer, index: Any, new: Any) -> Any:
    """The array as it is after `a[index] = new`."""
    new = traced(a, new)[1].astype(a.dtype)
    if not new.ndim and (mask := _as_mask(a, index)) is not None:
        return np.where(mask, new, a)
    items = _known(index)
    if (ranges := ranges_of(items, a.shape)) is None:
        if new.ndim:
            raise refusal("tm.compile traces assignment of an array only to slices")
        chosen = np.zeros(a.shape, bool)
        chosen[items] = True
        return np.where(chosen, new, a)
    shape = stub(a)[items].shape
    while new.ndim > len(shape) and len(new) == 1:
        new = new[0]
    part = np.broadcast_to(new, shape).reshape(tuple(map(len, ranges)))
    return _replaced(a, ranges, part) if part.size else a


def _as_mask(a: Tracer, index: Any) -> Any:
    """An index of one mask and whole axes, as a mask that broadcasts to `a`. Otherwise None."""
    items = index if isinstance(index, tuple) else (index,)
    whole = [item is ... or (isinstance(item, slice) and item == _ALL) for item in items]
    if whole.count(False) != 1:
        return None
    mask = items[at := whole.index(False)]
    if getattr(mask, "dtype", None) != np.bool_:
        return None
    # NumPy says whether the index fits.
    stub(a)[(*items[:at], np.zeros(mask.shape, bool), *items[at + 1 :])]
    from_end = any(item is ... for item in items[:at])
    after = len(items) - at - 1 if from_end else a.ndim - at - mask.ndim
    return mask.reshape(mask.shape + (1,) * after)


def _replaced(a: Any, ranges: Sequence[range], part: Any, axis: int = 0) -> Tracer:
    if part.shape == a.shape and all(run.step == 1 for run in ranges[axis:]):
        return part
    run, size = ranges[axis], a.shape[axis]
    inner = _replaced(_along(a, axis, *as_slices([run])), ranges, part, axis + 1)
    if run.step == 1:
        before, after = _along(a, axis, slice(run.start)), _along(a, axis, slice(run.stop, None))
        return np.concatenate([before, inner, after], axis)  # type: ignore[return-value]
    sources = np.arange(size)
    sources[run] = size + np.arange(len(run))
    return np.concatenate([a, inner], axis).take(sources, axis)  # type: ignore[return-value]


@implements(np.flip)
def _flip(m: Tracer, axis: Any = None) -> Tracer:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if at in axes else 1) for at in range(m.ndim))]


@implements(np.roll)
def _roll(a: Tracer, shift: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    for places, along in np.broadcast(shift, axis):
        a = _take(a, np.roll(np.arange(a.shape[along]), places), along)
    return a


@implements(np.diff)
def _diff(a: Tracer, n: int = 1, axis: int = -1) -> Tracer:
    axis = normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        later, earlier = _along(a, axis, slice(1, None)), _along(a, axis, slice(-1))
        a = later != earlier if a.dtype == np.bool_ else later - earlier
    return a


@implements(np.diagonal)
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    *outer, rows, columns = a.shape
    start = offset if offset >= 0 else -offset * columns
    count = stub(a).diagonal(offset, -2, -1).shape[-1]
    return a.reshape(*outer, rows * columns)[..., start :: columns + 1][..., :count]
