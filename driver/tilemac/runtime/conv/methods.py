"""A convolution: the device slides the window over 8-bit values, and the rest go by im2col."""

import functools
import math
import weakref

import numpy as np

from ...compiler.graph.nodes import TYPES, Conv, Graph, Tensor
from ...compiler.tile.ir import Type
from ...compiler.tile.windows import Padding, Window
from ...errors import CompileError, OutOfDeviceMemory
from .. import dtypes
from ..array import DeviceArray
from ..graph.loaded import LoadedGraph
from ..launch import Launcher
from ..limits import check_fits_host
from ..matmul.product import Product, multiply
from ..operand import Operand

#: The weights are packed to suit each shape of image, and so many such copies are kept.
_KEPT_SHAPES = 8
_BYTE = np.dtype(np.uint8)

Shape = tuple[int, ...]


class Convolution:
    """Weights, a bias and a window, for images of any size."""

    def __init__(
        self,
        launcher: Launcher,
        weights: Operand,
        bias: np.ndarray | None,
        window: Window,
        groups: int,
    ) -> None:
        self._launcher, self._weights, self._bias = launcher, weights, bias
        self._window, self._groups = window, groups

    def run(self, x: Operand, padding: Padding, precision: str | None) -> Operand:
        """The result. If it is int32 and fits the device, it is left there and not waited for."""
        shape, depth = self._shape(x.shape, padding), math.prod(self._weights.shape[:3])
        dtype = dtypes.product_dtype(x.dtype, self._weights.dtype, depth, self._bias)
        check_fits_host(8 * math.prod(shape), "the convolution's result")
        if dtype == np.int32:
            return self._slide(x, padding)
        return Operand(shape, self._im2col(x.values(), padding, precision))

    def _shape(self, x: Shape, padding: Padding) -> Shape:
        return (x[0], *self._window.output_size((x[1], x[2]), padding), self._weights.shape[3])

    def _slide(self, x: Operand, padding: Padding) -> Operand:
        """What does not fit the device's memory goes in halves."""
        shape, bias = self._shape(x.shape, padding), self._bias
        row = None if bias is None else bias.astype("<i4")
        if not (math.prod(x.shape) and math.prod(shape)):
            return Operand(shape, np.zeros(shape, np.int32) + (0 if row is None else row))
        if x.dtype == bool:
            # On the device, each is a byte that is 0 or 1.
            on_host = isinstance(x.storage, np.ndarray) or x.storage.host is not None
            x = Operand(x.shape, x.values().astype(_BYTE) if on_host else x.storage)
            x.dtype = _BYTE
        make = functools.partial(_load, self._launcher, weakref.proxy(self._weights))
        load = self._weights.derive("convolutions", lambda: functools.lru_cache(_KEPT_SHAPES)(make))
        key = x.shape, x.dtype, shape, self._window, padding, self._groups
        try:
            return load(*key, None if row is None else row.tobytes()).run({"x": x})["y"]
        except (OutOfDeviceMemory, CompileError) as error:
            # A stride or a padding may also be too large for any tile.
            if isinstance(error, CompileError) or math.prod(shape[:3]) == 1:
                return Operand(shape, self._im2col(x.values(), padding, None))
        values = x.values()
        if shape[0] > 1:
            axis, halves = 0, [(half, padding) for half in np.array_split(values, 2)]
        else:
            axis = 1 + (shape[2] > shape[1])
            ranges = range(shape[axis] // 2), range(shape[axis] // 2, shape[axis])
            halves = [self._receptive_field(values, padding, axis - 1, half) for half in ranges]
        parts = [self._slide(Operand(it.shape, it), sides).values() for it, sides in halves]
        return Operand(shape, np.concatenate(parts, axis))

    def _receptive_field(
        self, x: np.ndarray, padding: Padding, axis: int, outputs: range
    ) -> tuple[np.ndarray, Padding]:
        """The part of the padded image that these output positions depend on."""
        start = outputs.start * self._window.stride[axis] - padding[axis][0]
        span = self._window.span(axis, len(outputs))
        inside = slice(max(0, start), max(0, start + span))
        part = x[:, :, inside] if axis else x[:, inside]
        before = min(span, max(0, -start))
        sides = before, span - before - part.shape[1 + axis]
        return part, (padding[0], sides) if axis else (sides, padding[1])

    def _im2col(self, x: np.ndarray, padding: Padding, precision: str | None) -> np.ndarray:
        """A float window needs a scale of its own, so each window becomes a row of a matrix."""
        launcher, groups, shape = self._launcher, self._groups, self._shape(x.shape, padding)
        positions, depth = math.prod(shape[:3]), math.prod(self._weights.shape[:3])

        def by_group() -> DeviceArray:
            stack = self._weights.values().reshape(depth, groups, shape[3] // groups)
            return DeviceArray(launcher, Operand.of(stack.transpose(1, 0, 2), "w"))

        right = self._weights.derive(("groups", groups), by_group)
        # This refuses a product that is too large for the host, before any window is copied.
        rows = np.broadcast_to(np.zeros((), x.dtype), (groups, positions, depth))
        Product(Operand.of(rows, "x"), Operand.of(right, "w", launcher), None, precision)
        if rows.size and shape[3]:
            # One row and one column of zeros stand for all the padding, however wide.
            framed = np.pad(x, ((0, 0), (0, 1), (0, 1), (0, 0)))
            down, across = (self._indices(x.shape[1 + a], shape[1 + a], padding, a) for a in (0, 1))
            windows = framed[:, down[:, None, :, None], across[None, :, None, :]]
            windows = windows.reshape(positions, self._window.size, groups, -1)
            rows = windows.transpose(2, 0, 1, 3).reshape(rows.shape)
        # A product takes one bias for all its matrices, so several groups get theirs afterwards.
        bias = self._bias if groups == 1 else None
        product = multiply(launcher, rows, right, bias, precision).values()
        result = product.transpose(1, 0, 2).reshape(shape)
        if self._bias is None or groups == 1:
            return result
        dtype = dtypes.product_dtype(x.dtype.newbyteorder("="), right.dtype, depth, self._bias)
        dtype = result.dtype if dtypes.is_float(dtype) else dtype
        return result.astype(dtype) + self._bias.astype(dtype)

    def _indices(self, size: int, outputs: int, padding: Padding, axis: int) -> np.ndarray:
        """For each output position and each tap on an axis, the input there, or else `size`."""
        taps, stride, dilation = (pair[axis] for pair in self._window)
        # Python's integers hold any stride.
        starts = np.arange(outputs, dtype=object)[:, None] * stride - padding[axis][0]
        at = starts + np.arange(taps, dtype=object) * dilation
        return np.where((at >= 0) & (at < size), at, size).astype(np.intp)


def _load(
    launcher: Launcher,
    weights: Operand,
    x: Shape,
    dtype: np.dtype,
    y: Shape,
    window: Window,
    padding: Padding,
    groups: int,
    bias: bytes | None,
) -> LoadedGraph:
    source, result = Tensor("x", x, TYPES[dtype]), Tensor("y", y, Type.INT32)
    node = Conv(
        name="conv2d",
        inputs=(source,),
        output=result,
        weights=weights.values().astype(np.int16),
        window=window,
        padding=padding,
        groups=groups,
        bias=None if bias is None else np.frombuffer(bias, "<i4"),
    )
    return LoadedGraph(launcher, Graph((source,), (result,), (node,)))
