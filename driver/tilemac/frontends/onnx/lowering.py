"""Quantised convolutions, dense layers and pools as nodes of the graph IR.

ONNX multiplies by a float32 ratio of scales, rounds half to even and then adds the zero point.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilemac_spec.vector import INT32_MAX, Combine, Rounding

from ...compiler.graph import nodes
from ...compiler.vector.arithmetic import Arithmetic, fixed_point
from . import glue
from .draft import Draft
from .geometry import WINDOW_ATTRIBUTES, Axis, axes_of, planar
from .layers import Layer
from .layouts import Layout, Shape, channels_last
from .ops import attributes
from .quantised import (
    Quantised,
    Unsupported,
    known,
    limits,
    operand,
    ratio,
    require,
    result,
    tie_bits,
    weights,
)

#: The most taps that one vector command takes along an axis.
_LONGEST_WINDOW = 255


def conv(draft: Draft, layer: Layer) -> None:
    """Conv over one axis or two."""
    x, y = operand(draft, layer, 0), result(draft, layer)
    w, scales = weights(draft, layer, axis=0)
    options = attributes(layer.core.proto, *WINDOW_ATTRIBUTES) | {"kernel_shape": w.shape[2:]}
    groups = layer.core.get("group", 1)
    require(len(x.shape) == w.ndim in (3, 4) and x.shape[1] == w.shape[1] * groups)
    require(len(w) % groups == 0)
    window, padding = planar(axes_of(options, x.shape[2:]))
    fields = requantisation(draft, layer, x, y, scales, w.reshape(len(w), -1).T)
    draft.node(
        nodes.Conv,
        [draft.tensor(x.name, *image(x.shape))],
        draft.result(layer, *image(y.shape)),
        weights=glue.to_filters(w),
        window=window,
        padding=padding,
        groups=groups,
        **fields,
    )


def dense(draft: Draft, layer: Layer) -> None:
    """MatMul or Gemm by a constant matrix."""
    core = layer.core
    x, y = operand(draft, layer, 0), result(draft, layer)
    w, scales = weights(draft, layer, axis=0 if core.get("transB") else 1)
    require(w.ndim == 2 and x.shape)
    w = w.T if core.get("transB") else w
    fields = requantisation(draft, layer, x, y, scales * core.get("alpha", 1.0), w)

    layout, held = Layout.plain(x.shape), draft.held.get(x.name)
    if core.get("transA"):
        layout = Layout(x.shape, (*layout.axes[:-2], *layout.axes[-2:][::-1]))
    elif held and not held.layout.is_plain:
        # A flattened image stays as it lies, and the weights take its order.
        order = held.layout.row_order(len(w))
        if order is not None:
            layout, w = held.layout, w[order]
    draft.node(
        nodes.Conv,
        [draft.tensor(x.name, layout, (*y.shape[:-1], len(w)))],
        draft.result(layer, Layout.plain(y.shape)),
        weights=np.ascontiguousarray(w)[None, None],
        **fields,
    )


def requantisation(
    draft: Draft, layer: Layer, x: Quantised, y: Quantised, scales: np.ndarray, w: np.ndarray
) -> dict[str, Any]:
    """The fields of a Conv that take its sums to the result. `w` has a column for each channel."""
    steps = np.float32(x.scale) * scales.astype(np.float32)
    ratios = [ratio(step) for step in (steps / np.float32(y.scale)).tolist()]
    exact = (x.scale * scales).tolist()
    # A float32 ratio would break exact ties by its own error, so where they can occur it is exact.
    if early := max(tie_bits(step, y.scale) for step in set(exact)):
        ratios = [step / y.scale for step in exact]
    pairs = list(map(fixed_point, ratios))
    multipliers, shifts = np.array(pairs, np.int32).T.copy()
    room = INT32_MAX - 255 * np.abs(w, dtype=np.int16).sum(axis=0, dtype=np.int64)
    require(room.min() >= 0)
    return {
        "input_zero": x.zero,
        "bias": _bias(draft, layer, steps.astype(np.float64), room),
        "multipliers": multipliers,
        "shifts": shifts,
        "arithmetic": Arithmetic(
            rounding=Rounding.HALF_EVEN, early=early, **limits(draft, layer, y)
        ),
    }


def _bias(draft: Draft, layer: Layer, steps: np.ndarray, room: np.ndarray) -> np.ndarray | None:
    """The bias in the sums' own steps. Quantisers use those, but a model need not.

    A channel whose weights are all but zero may have a bias near 2**31. That is cut to the `room`
    that the sums leave.
    """
    name = layer.core.input(2)
    if not name or not layer.core.get("beta", 1.0):
        return None
    real = known(draft, name).astype(np.float64) * layer.core.get("beta", 1.0)
    require(real.size == 1 or real.size == real.shape[-1] == len(steps))
    with np.errstate(all="ignore"):
        exact = real.ravel() / steps
    bias = np.rint(exact).clip(-room, room)
    # What this loses must be small beside one step of the result.
    require((np.abs(exact - bias) * np.abs(steps) < result(draft, layer).scale / 4).all())
    return bias.astype(np.int32)


def pool(draft: Draft, layer: Layer) -> None:
    """MaxPool and AveragePool."""
    x = operand(draft, layer, 0)
    require(len(x.shape) in (3, 4) and not any(layer.core.outputs[1:]))
    options = attributes(layer.core.proto, *WINDOW_ATTRIBUTES)
    axes = axes_of(options, x.shape[2:])
    _pool(draft, layer, x, axes, bool(options.get("count_include_pad")))


def global_pool(draft: Draft, layer: Layer) -> None:
    """The global pools, and ReduceMean or ReduceMax over an image's spatial axes."""
    x, core = operand(draft, layer, 0), layer.core
    rank = len(x.shape)
    require(rank in (3, 4))
    if core.type.startswith("Reduce"):
        over = known(draft, core.input(1)).tolist() if core.input(1) else core.get("axes", ())
        require(sorted(axis % rank for axis in over) == list(range(2, rank)))
    _pool(draft, layer, x, [Axis(size, taps=size) for size in x.shape[2:]], False)


def _pool(
    draft: Draft, layer: Layer, x: Quantised, axes: Sequence[Axis], count_padding: bool
) -> None:
    y = result(draft, layer)
    window, padding = planar(axes)
    require(max(window.taps) <= _LONGEST_WINDOW)
    inside = math.prod(np.ix_(*(axis.counts(axis.edge_places()) for axis in axes)))
    require(np.all(inside))
    is_average = "Max" not in layer.core.type
    by_count: dict[int, tuple[int, int]] = {}
    early = 0 if is_average else tie_bits(x.scale, y.scale)
    if is_average:
        # The device knows only how many of a place's taps are in the image.
        divisors = math.prod(np.ix_(*(a.counts(a.edge_places(), count_padding) for a in axes)))
        for count, divisor in set(zip(np.ravel(inside), np.ravel(divisors), strict=True)):
            scale = fixed_point(ratio(x.scale / y.scale / int(divisor)))
            early = max(early, tie_bits(x.scale, y.scale * int(divisor)))
            if by_count.setdefault(int(count), scale) != scale:
                raise Unsupported
    multiplier, shift = fixed_point(ratio(x.scale / y.scale / (window.size if is_average else 1)))
    by_count = {count: scale for count, scale in by_count.items() if scale != (multiplier, shift)}
    arithmetic = Arithmetic(
        combine=Combine.ADD if is_average else Combine.MAX,
        first_offset=-x.zero,
        output_multiplier=multiplier,
        output_shift=shift,
        output_rounding=Rounding.HALF_EVEN,
        output_early=early,
        **limits(draft, layer, y),
    )
    draft.node(
        nodes.Pool,
        [draft.tensor(x.name, *image(x.shape))],
        draft.result(layer, *image((*x.shape[:2], *(axis.places for axis in axes)))),
        window=window,
        padding=padding,
        arithmetic=arithmetic,
        by_count=by_count,
    )


def image(shape: Shape) -> tuple[Layout, Shape]:
    """The layout of [batch, channels, *sizes] on the device, and its shape there."""
    batch, channels, *sizes = shape
    return Layout(shape, channels_last(len(shape))), (batch, *[1, *sizes][-2:], channels)
