"""What the host does around the device's work. None of it multiplies one operand by the other.

Zero points that are known only at run time are taken out of the device's sums afterwards:

    sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b - zb) - zb * sum(a)

So both operands cross the link as they are, in one pass, and constant weights only once.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .geometry import axes_of, padded, windows

Array = np.ndarray


def transpose(
    x: Array, *, perm: Sequence[int], split: Sequence[int] = (), join: Sequence[int] = ()
) -> Array:
    """np.transpose, from the shape `split` and to the shape `join` if they are given."""
    moved = (x.reshape(split) if split else x).transpose(perm).copy()
    return moved.reshape(join) if join else moved


def swap_axes(x: Array) -> Array:
    """The last two axes change places, if there are two."""
    return x.mT.copy() if x.ndim > 1 else x


def cast(x: Array, *, dtype: str) -> Array:
    """Integers wrap."""
    return x.astype(dtype)


def to_image(x: Array, zero: Array | None, *, pad: bool, **options: Any) -> Array:
    """[batch, channels, *sizes] as the device's [batch, height, width, channels].

    With `pad`, the zero point is put around it. Beyond two spatial axes, the window's places on the
    first axes join the batch, and its taps on them join each channel.
    """
    axes = axes_of(options, x.shape[2:])
    if not all(axis.places for axis in axes):
        raise ValueError(f"a window of {options['kernel_shape']} does not fit the padded input")
    fill, outer = 0 if zero is None else zero.item(), len(axes[:-2])
    if pad:
        x = padded(x, [(0, 0)] * (2 + outer) + [a.padding for a in axes[-2:]], fill)
    if len(axes) == 1:
        x = x[:, :, None]
    if outer:
        x = windows(x, axes[:-2], fill)
    x = np.moveaxis(x, 1, 3 + outer)
    batch, image = x.shape[: 1 + outer], x.shape[1 + outer : 3 + outer]
    return np.ascontiguousarray(x).reshape(np.prod(batch), *image, np.prod(x.shape[3 + outer :]))


def to_filters(w: Array) -> Array:
    """[outputs, channels, *taps] as [down, across, channels, outputs], to suit `to_image`."""
    down, across = (1, *w.shape[2:])[-2:]
    return np.ascontiguousarray(w.reshape(len(w), -1, down, across).transpose(2, 3, 1, 0))


def from_image(y: Array, x: Array, **options: Any) -> Array:
    """The convolution of `to_image(x)`, as [batch, channels, *places]."""
    places = [axis.places for axis in axes_of(options, x.shape[2:])]
    return np.ascontiguousarray(np.moveaxis(y.reshape(len(x), *places, y.shape[-1]), -1, 1))


def ones(filters: Array, *, groups: int) -> Array:
    """Filters that add up each group's window."""
    return np.ones((*filters.shape[:3], groups), np.int8)


def filter_sums(filters: Array, zero: Array | None) -> Array:
    """sum(b - zb) for each output channel."""
    return filters.sum((0, 1, 2), np.int64) - filters[..., 0].size * _integers(zero).ravel()


def column_sums(b: Array, zero: Array | None) -> Array:
    """sum(b - zb) for each column, as a row."""
    b = b[:, None] if b.ndim == 1 else b
    return b.sum(-2, np.int64, keepdims=True) - b.shape[-2] * _integers(zero)


def conv_zero_points(
    sums: Array, za: Array | None, b_sums: Array, zb: Array | None, a_sums: Array | None
) -> Array:
    """The sums without their zero points. `a_sums` has one channel for each group."""
    sums = sums - _integers(za).ravel() * b_sums
    if a_sums is not None:
        sums -= _integers(zb).ravel() * a_sums.repeat(sums.shape[-1] // a_sums.shape[-1], axis=-1)
    return sums


def matmul_zero_points(
    sums: Array, za: Array | None, b_sums: Array, zb: Array | None, a: Array
) -> Array:
    """The sums without their zero points. Each is one number, or one for each row or column."""
    a_sums = a.sum(-1, np.int64, keepdims=True)
    excess = _by_row(_integers(za)) * b_sums + _integers(zb) * a_sums
    return sums - excess.reshape(sums.shape)


def rescale(
    y: Array,
    a_scale: Array | None,
    b_scale: Array | None,
    bias: Array | None,
    *,
    dtype: str,
    alpha: float = 1.0,
    beta: float = 1.0,
) -> Array:
    """alpha x y x both scales + beta x bias, rounded once."""
    result = y.astype(np.float64) * alpha
    if a_scale is not None and b_scale is not None:
        scales = _by_row(a_scale).astype(np.float64) * b_scale
        result = result * (scales.item() if scales.size == 1 else scales)
    if bias is not None:
        result = result + beta * bias.astype(np.float64)
    return np.asarray(result).astype(dtype)


def _integers(zero: Array | None) -> Array:
    return np.asarray(0 if zero is None else zero).astype(np.int64)


def _by_row(values: Array) -> Array:
    return values[:, None] if values.ndim == 1 and values.size > 1 else values


#: By the `op` of their steps, which is what a placement shows.
OPERATORS: dict[str, Callable[..., Array]] = {
    "Transpose": transpose,
    "SwapAxes": swap_axes,
    "Cast": cast,
    "ToImage": to_image,
    "ToFilters": to_filters,
    "FromImage": from_image,
    "Ones": ones,
    "FilterSums": filter_sums,
    "ColumnSums": column_sums,
    "ConvZeroPoints": conv_zero_points,
    "MatMulZeroPoints": matmul_zero_points,
    "Rescale": rescale,
}
