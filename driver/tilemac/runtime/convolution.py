"""Convolution from NumPy."""

import math
import operator
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.graph.nodes import TYPES, Conv, Graph, Tensor
from ..compiler.tile.ir import Type
from ..compiler.tile.windows import NO_PADDING, Padding, Pair, Window
from ..errors import OutOfDeviceMemory
from . import dtypes
from .array import DeviceArray
from .device import Device
from .graphs import LoadedGraph
from .limits import check_fits_host
from .matmul.product import per_column
from .opening import resolve_device
from .operand import Operand

#: The weights are packed to suit each shape of image, and so many such copies are kept.
_KEPT_SHAPES = 8


def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    *,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    precision: str | None = None,
    device: Device | str | None = None,
) -> Any:
    """The cross-correlation that neural networks call convolution, with `matmul`'s dtypes.

    x: [batch, height, width, channels].
    w: [taps down, taps across, channels / groups, output channels].
    bias: one value for each output channel.
    stride, dilation: a number, or (down, across).
    padding: zeros round the image: a number, (down, across), ((top, bottom), (left, right)),
        "valid" for none, or "same" for ceil(size / stride) places with any odd one at the end.
    precision, device: as for `matmul`.

    The result is a DeviceArray if an operand is one, and otherwise a NumPy array.
    """
    owners = [operand.device for operand in (x, w) if isinstance(operand, DeviceArray)]
    opened = resolve_device(owners[0] if owners and device is None else device)
    images, weights = opened._operand(x, "x"), opened._operand(w, "w")
    dtypes.check_precision(precision)
    groups = _check_shapes(images.shape, weights.shape, groups)
    taps = weights.shape[0], weights.shape[1]
    window = Window(taps, _pair(stride, "stride"), _pair(dilation, "dilation"))
    widths = _padding(padding, window, images.shape)
    row = None if bias is None else per_column(Operand.of(bias, "bias").values(), weights.shape[3])
    with opened._using():
        result = _Convolution(opened, weights, row, window, groups).run(
            images.values(), widths, precision
        )
    return opened.asarray(result) if owners else result


def _check_shapes(x: tuple[int, ...], w: tuple[int, ...], groups: Any) -> int:
    if len(x) != 4:
        raise ValueError(f"x must be [batch, height, width, channels], not of shape {x}")
    if len(w) != 4 or 0 in w[:2]:
        raise ValueError(f"w must be [taps down, taps across, inputs, outputs], not of shape {w}")
    groups = _whole(groups, "groups", 1)
    if x[3] != w[2] * groups:
        raise ValueError(
            f"x of shape {x} has {x[3]} channels, and w of shape {w} takes {w[2] * groups} with "
            f"groups={groups}; channels come last in x, and inputs then outputs last in w"
        )
    if w[3] % groups:
        raise ValueError(f"w has {w[3]} output channels, which {groups} groups cannot share")
    return groups


def _whole(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value):
        raise TypeError(f"{name} takes whole numbers, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def _two(value: Any, name: str) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list) and np.ndim(value) == 0:
        return value, value
    if len(value) != 2:
        raise ValueError(f"{name} must be one value or two, not {value!r}")
    return value[0], value[1]


def _pair(value: Any, name: str, least: int = 1) -> Pair:
    first, second = _two(value, name)
    return _whole(first, name, least), _whole(second, name, least)


def _padding(padding: Any, window: Window, shape: tuple[int, ...]) -> Padding:
    if not isinstance(padding, str):
        down, across = (_pair(side, "padding", 0) for side in _two(padding, "padding"))
    elif padding.lower() == "same":
        down, across = (window.same_padding(axis, shape[1 + axis]) for axis in (0, 1))
    elif padding.lower() == "valid":
        down, across = NO_PADDING
    else:
        raise ValueError(f"padding must be numbers, 'same' or 'valid', not {padding!r}")
    if 0 in window.places((shape[1], shape[2]), (down, across)):
        raise ValueError(
            f"a window that spans {window.span(0)} x {window.span(1)} does not fit an image of "
            f"{shape[1]} x {shape[2]} with padding {(down, across)}"
        )
    return down, across


class _Convolution:
    def __init__(
        self, device: Device, weights: Operand, bias: np.ndarray | None, window: Window, groups: int
    ) -> None:
        self._device, self._weights, self._bias = device, weights, bias
        self._window, self._groups = window, groups

    def run(self, x: np.ndarray, padding: Padding, precision: str | None) -> np.ndarray:
        w = self._weights
        depth = math.prod(w.shape[:3])
        dtype = dtypes.product_dtype(x.dtype.newbyteorder("="), w.dtype, depth, self._bias)
        check_fits_host(8 * math.prod(self._shape(x, padding)), "the convolution's result")
        if dtype == np.int32:
            return self._slide(x, padding)
        return self._multiply_windows(x, padding, precision)

    def _shape(self, x: np.ndarray, padding: Padding) -> tuple[int, ...]:
        return (
            len(x),
            *self._window.places((x.shape[1], x.shape[2]), padding),
            self._weights.shape[3],
        )

    def _slide(self, x: np.ndarray, padding: Padding) -> np.ndarray:
        """The device slides the window. What does not fit its memory goes in halves."""
        shape = self._shape(x, padding)
        if not (x.size and math.prod(shape)):
            return np.zeros(shape, np.int32) + (
                0 if self._bias is None else self._bias.astype("i4")
            )
        x = x.astype(np.uint8) if x.dtype == bool else x
        bias = None if self._bias is None else self._bias.astype("<i4")
        key = x.shape, x.dtype, self._window, padding, self._groups, bias is None or bias.tobytes()
        # In the order of their last use.
        kept: dict[Hashable, LoadedGraph] = self._weights.derive("convolutions", dict)
        try:
            kept[key] = kept.pop(key) if key in kept else self._load(x, shape, padding, bias)
            if len(kept) > _KEPT_SHAPES:
                del kept[next(iter(kept))]
            return kept[key].run({"x": x})["y"]
        except OutOfDeviceMemory:
            if math.prod(shape[:3]) == 1:
                return self._multiply_windows(x, padding, None)
        if len(x) > 1:
            return np.concatenate([self._slide(half, padding) for half in np.array_split(x, 2)])
        axis = int(shape[2] > shape[1])
        places = shape[1 + axis]
        halves = range(places // 2), range(places // 2, places)
        parts = [self._slide(*self._seen(x, padding, axis, half)) for half in halves]
        return np.concatenate(parts, 1 + axis)

    def _seen(
        self, x: np.ndarray, padding: Padding, axis: int, places: range
    ) -> tuple[np.ndarray, Padding]:
        """The part of the padded image that the window sees from these places."""
        start = places.start * self._window.stride[axis] - padding[axis][0]
        span = self._window.span(axis, len(places))
        inside = slice(max(0, start), max(0, start + span))
        part = x[:, :, inside] if axis else x[:, inside]
        before = min(span, max(0, -start))
        sides = before, span - before - part.shape[1 + axis]
        return part, (padding[0], sides) if axis else (sides, padding[1])

    def _load(
        self, x: np.ndarray, shape: tuple[int, ...], padding: Padding, bias: np.ndarray | None
    ) -> LoadedGraph:
        source, result = Tensor("x", x.shape, TYPES[x.dtype]), Tensor("y", shape, Type.INT32)
        node = Conv(
            name="conv2d",
            inputs=(source,),
            output=result,
            weights=self._weights.values().astype(np.int16),
            window=self._window,
            padding=padding,
            groups=self._groups,
            bias=bias,
        )
        return LoadedGraph(self._device, Graph((source,), (result,), (node,)))

    def _multiply_windows(
        self, x: np.ndarray, padding: Padding, precision: str | None
    ) -> np.ndarray:
        """Wider values are sliced with a scale for each window, so the host lists the windows."""
        window, groups, shape = self._window, self._groups, self._shape(x, padding)
        places, depth = math.prod(shape[:3]), math.prod(self._weights.shape[:3])
        inputs, outputs = x.shape[3] // groups, shape[3] // groups
        check_fits_host(places * groups * depth * x.itemsize, "the convolution's windows")
        padded = np.pad(x, ((0, 0), *padding, (0, 0)))
        seen = np.lib.stride_tricks.sliding_window_view(
            padded, (window.span(0), window.span(1)), axis=(1, 2)
        )
        (down, across), (gap_y, gap_x) = window.stride, window.dilation
        seen = seen[:, ::down, ::across, :, ::gap_y, ::gap_x]
        rows = seen.reshape(places, groups, inputs, window.size).transpose(1, 0, 3, 2)

        def by_group() -> Operand:
            stack = self._weights.values().reshape(depth, groups, outputs).transpose(1, 0, 2)
            return Operand.of(stack, "w")

        right = DeviceArray(self._device, self._weights.derive(("groups", groups), by_group))
        left = rows.reshape(groups, places, depth)
        # A product takes one bias for all its matrices, so several groups get theirs afterwards.
        bias = self._bias if groups == 1 else None
        product = np.asarray(self._device.matmul(left, right, bias=bias, precision=precision))
        result = product.transpose(1, 0, 2).reshape(shape)
        if self._bias is None or groups == 1:
            return result
        dtype = dtypes.product_dtype(x.dtype.newbyteorder("="), right.dtype, depth, self._bias)
        dtype = result.dtype if dtypes.is_float(dtype) else dtype
        return result.astype(dtype) + self._bias.astype(dtype)
