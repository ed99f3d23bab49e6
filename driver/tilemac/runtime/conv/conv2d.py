"""`tilemac.conv2d`: its arguments and their checks."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...compiler.tile.windows import NO_PADDING, Padding, Pair, Window
from .. import dtypes
from ..array import DeviceArray
from ..device import Device, launcher_of
from ..matmul.shapes import per_column
from ..opening import chosen_device
from ..operand import Operand
from .methods import Convolution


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
    w: [kernel height, kernel width, channels / groups, output channels].
    bias: one value for each output channel.
    stride, dilation: a number, or (down, across).
    padding: zeros around the image: a number, (down, across), ((top, bottom), (left, right)),
        "valid" for none, or "same" for ceil(size / stride) outputs with any odd one at the end.
    precision, device: as for `matmul`.

    The result is a DeviceArray if an operand is one, and otherwise a NumPy array.
    """
    with chosen_device(device, (x, w)) as opened:
        launcher = launcher_of(opened)
        images, weights = Operand.of(x, "x", launcher), Operand.of(w, "w", launcher)
        dtypes.check_precision(precision)
        groups = _check_shapes(images.shape, weights.shape, groups)
        size, channels = (weights.shape[0], weights.shape[1]), weights.shape[3]
        window = Window(size, _pair(stride, "stride"), _pair(dilation, "dilation"))
        widths = _padding(padding, window, images.shape)
        row = None if bias is None else per_column(Operand.of(bias, "bias").values(), channels)
        with launcher.using():
            method = Convolution(launcher, weights, row, window, groups)
            result = method.run(images, widths, precision)
            return (
                DeviceArray(launcher, result) if images.owner or weights.owner else result.values()
            )


def _check_shapes(x: tuple[int, ...], w: tuple[int, ...], groups: Any) -> int:
    if len(x) != 4:
        raise ValueError(f"x must be [batch, height, width, channels], not of shape {x}")
    if len(w) != 4 or 0 in w[:2]:
        raise ValueError(f"w must be [height, width, inputs, outputs], not of shape {w}")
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
    if 0 in window.output_size((shape[1], shape[2]), (down, across)):
        raise ValueError(
            f"a window that spans {window.span(0)} x {window.span(1)} does not fit an image of "
            f"{shape[1]} x {shape[2]} with padding {(down, across)}"
        )
    return down, across
