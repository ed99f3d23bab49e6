"""Where the window of a convolution or a pool goes, by ONNX's attributes. Any rank."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler.tile.windows import Padding, Window
from ...runtime.limits import check_fits_host
from .ops import Op

WINDOW_ATTRIBUTES = (
    "auto_pad",
    "ceil_mode",
    "count_include_pad",
    "dilations",
    "group",
    "kernel_shape",
    "pads",
    "strides",
)


class Axis(NamedTuple):
    """The window along one axis of the input."""

    size: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    #: How far past the padding the last place reaches, because of `ceil_mode`.
    overhang: int = 0

    @property
    def span(self) -> int:
        """The input that one place covers."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def padding(self) -> tuple[int, int]:
        """All that the window needs around the input."""
        return self.before, self.after + self.overhang

    @property
    def places(self) -> int:
        """The output's size."""
        return max(0, (self.size + sum(self.padding) - self.span) // self.stride + 1)

    def counts(self, places: np.ndarray, with_padding: bool = False) -> np.ndarray:
        """For each of these places, its taps in the input, or in the input and its padding."""
        low, high = (-self.before, self.size + self.after) if with_padding else (0, self.size)
        at = (places * self.stride - self.before)[:, None] + np.arange(self.taps) * self.dilation
        return np.count_nonzero((low <= at) & (at < high), axis=1)

    def edge_places(self) -> np.ndarray:
        """The first place, and each at which a tap crosses an edge. They have all the counts."""
        edges = np.array([0, self.size, self.size + self.after])[:, None] + self.before
        crossings = -((np.arange(self.taps) * self.dilation - edges) // self.stride)
        return np.union1d(0, crossings.clip(0, self.places - 1))


def axes_of(options: Mapping[str, Any], sizes: Sequence[int]) -> list[Axis]:
    """One Axis for each of the input's spatial sizes. `options` must have `kernel_shape`."""
    rank, kernel = len(sizes), options["kernel_shape"]
    strides = options.get("strides") or (1,) * rank
    dilations = options.get("dilations") or (1,) * rank
    pads = options.get("pads") or (0,) * 2 * rank
    if not len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank:
        raise ValueError(f"the window {dict(options)} does not suit {rank} spatial axes")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise ValueError(f"the window {dict(options)} has a size that is out of range")
    mode, axes = options.get("auto_pad", "NOTSET"), []
    for n, size in enumerate(sizes):
        axis = Axis(size, kernel[n], strides[n], dilations[n])
        if mode in ("SAME_UPPER", "SAME_LOWER"):
            total = max(0, (size - 1) // axis.stride * axis.stride + axis.span - size)
            before = (total + (mode == "SAME_LOWER")) // 2
            axis = axis._replace(before=before, after=total - before)
        elif mode != "VALID":
            axis = axis._replace(before=pads[n], after=pads[rank + n])
        overhang = -(size + sum(axis.padding) - axis.span) % axis.stride
        # A place that would begin after the input is left out.
        if options.get("ceil_mode") and axis.places * axis.stride < size + axis.before:
            axis = axis._replace(overhang=overhang)
        axes.append(axis)
    return axes


def transposed_padding(
    op: Op, x: Sequence[int], w: Sequence[int], y: Sequence[int]
) -> list[tuple[int, int]]:
    """What a ConvTranspose of these shapes cuts from each end of each axis. Less than 0 adds."""
    rank, pairs = len(x) - 2, []
    strides, dilations = (op.get(name) or (1,) * rank for name in ("strides", "dilations"))
    pads, more = op.get("pads") or (0,) * rank, op.get("output_padding") or (0,) * rank
    mode = op.get("auto_pad", "NOTSET")
    for n in range(rank):
        excess = (x[n + 2] - 1) * strides[n] + (w[n + 2] - 1) * dilations[n] + 1 - y[n + 2]
        before = 0 if mode == "VALID" else pads[n]
        if mode.startswith("SAME") or op.get("output_shape"):
            before = (max(excess + more[n], 0) + (mode != "SAME_UPPER")) // 2
        pairs.append((before, excess - before))
    return pairs


def planar(axes: Sequence[Axis]) -> tuple[Window, Padding]:
    """The device's form of the last two axes. A single axis is an image of one line."""
    down, across = [Axis(1), *axes][-2:]
    window = Window(
        (down.taps, across.taps), (down.stride, across.stride), (down.dilation, across.dilation)
    )
    return window, (down.padding, across.padding)


def padded(x: np.ndarray, widths: Sequence[tuple[int, int]], fill: Any) -> np.ndarray:
    """np.pad, if the result fits the host. A model's attributes can ask for any amount."""
    sizes = (size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))
    check_fits_host(x.itemsize * math.prod(sizes), "the padded input")
    return np.pad(x, widths, constant_values=fill)


def windows(x: np.ndarray, axes: Sequence[Axis], fill: Any) -> np.ndarray:
    """[batch, channels, *sizes] as [batch, channels, *places, *other sizes, *taps].

    `axes` may be only the first few spatial axes.
    """
    others = [(0, 0)] * (x.ndim - 2 - len(axes))
    x = padded(x, [(0, 0), (0, 0), *(a.padding for a in axes), *others], fill)
    for n, axis in enumerate(axes, start=2):
        x = np.lib.stride_tricks.sliding_window_view(x, axis.span, n)[..., :: axis.dilation]
        x = x[(slice(None),) * n + (slice(None, None, axis.stride),)]
    return x
