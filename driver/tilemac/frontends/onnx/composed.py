"""Quantised operators that `compiler.compose` builds from several nodes of the graph IR."""

import math
from collections.abc import Sequence

import numpy as np

from tilemac_spec.vector import INT32_MAX, Combine, Rounding

from ...compiler.compose import GraphBuilder, convolutions, integers, resize
from ...compiler.graph.nodes import TYPES, Elementwise, Tensor
from ...compiler.tile.ir import Type
from ...compiler.tile.windows import Padding, Window
from . import host
from .draft import Draft
from .elementwise import rescaling, shared_axes
from .geometry import transposed_padding
from .layers import Layer
from .layouts import Layout, Shape, inverse
from .lowering import image, requantisation
from .quantised import Quantised, known, limits, operand, per_tensor, require, result, weights

#: The bits of each weight of a linear resize.
_WEIGHT_BITS = 11
#: What a linear resize keeps below the point, if its result has other steps than its input.
_FRACTION_BITS = 7
#: The host resizes a ramp to find the sources, so the tensors must be of a size that it holds.
_MOST_RESIZED = 1 << 26
_MOST_PHASES = 1024


def _input(draft: Draft, layer: Layer) -> Quantised:
    """The first operand. Plain integers that are not on the device have no reason to go there."""
    name = layer.core.input(0)
    x = per_tensor(draft, layer.stored(name), layer.sources.get(name))
    require(name in layer.sources or not layer.quantize)
    dequantised = (op.inputs[0] for op in draft.model.ops if op.type == "DequantizeLinear")
    require(x.name not in draft.constants and (x.name in draft.held or x.name in dequantised))
    return x


def _begin(draft: Draft, layer: Layer, x: Quantised) -> tuple[GraphBuilder, Tensor, Shape]:
    """A builder, and the operand in the order of axes that it has already."""
    axes = shared_axes(draft, [x], x)
    return draft.own_builder(layer), draft.tensor(x.name, Layout(x.shape, axes)), axes


def _finish(
    draft: Draft, layer: Layer, g: GraphBuilder, made: Tensor, steps: Quantised, axes: Shape
) -> None:
    """`made` is the layer's result, but in these `steps`."""
    y = result(draft, layer)
    if not steps.same_steps(y) or layer.clamp:
        change = rescaling(steps, y, limits(draft, layer, y))
        made = g.add_node(Elementwise, [made], made.shape, TYPES[y.dtype], arithmetic=change)
    draft.take_nodes(g, {draft.result(layer, Layout(y.shape, axes)): made})


def _result(draft: Draft, layer: Layer, steps: Quantised) -> Quantised:
    """The result, once it is sure that `_finish` can make it."""
    y = result(draft, layer)
    rescaling(steps, y, limits(draft, layer, y))
    return y


def softmax(draft: Draft, layer: Layer) -> None:
    """In 16 bits first, unless the result's steps are those of the node's own 8."""
    x, y, core = operand(draft, layer, 0), result(draft, layer), layer.core
    flattens = core.version(core.own(draft.model.opsets)) < 13
    axis = core.get("axis", 1 if flattens else -1) % len(x.shape)
    length = math.prod(x.shape[axis:]) if flattens else x.shape[axis]
    # The node's own error must be small beside a step of the result.
    require(y.scale >= (2**-14 if length <= integers.LONGEST_WIDE_SOFTMAX else 2**-10))
    steps = y._replace(scale=2**-8, zero=int(np.iinfo(y.dtype).min))
    if not steps.same_steps(y):
        steps = y._replace(dtype=np.dtype(np.int16), scale=2**-16, zero=-(2**15))
    _result(draft, layer, steps)
    table = np.rint(np.exp(-x.scale * np.arange(256)) * INT32_MAX).astype(np.int32)
    if length == x.shape[axis]:
        g, source, axes = _begin(draft, layer, x)
        made = integers.softmax(g, source, table, TYPES[steps.dtype], axes.index(axis))
    else:
        g, plain = draft.own_builder(layer), Layout.plain(x.shape)
        rows = draft.tensor(x.name, plain, (math.prod(x.shape[:axis]), length))
        made, axes = integers.softmax(g, rows, table, TYPES[steps.dtype], 1), plain.axes
    _finish(draft, layer, g, made, steps, axes)


def slice_(draft: Draft, layer: Layer) -> None:
    """Slice, with constant bounds."""
    x, core = _input(draft, layer), layer.core
    y = _result(draft, layer, x)
    starts, ends, named, steps = (
        known(draft, core.input(place)).tolist() if core.input(place) else core.get(name)
        for place, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    )
    cuts = [slice(None)] * len(x.shape)
    for n, axis in enumerate(named or range(len(starts))):
        cuts[axis] = slice(starts[n], ends[n], steps[n] if steps else 1)
    # Python and ONNX differ on a backward slice that starts before its axis.
    require(np.broadcast_to(0, x.shape)[tuple(cuts)].shape == y.shape)
    g, source, axes = _begin(draft, layer, x)
    _finish(draft, layer, g, g.slice(source, [cuts[axis] for axis in axes]), x, axes)


def split(draft: Draft, layer: Layer) -> None:
    """Split of integers. `layers` moves a DequantizeLinear from before it to after it."""
    x = _input(draft, layer)
    require(not layer.quantize and all(layer.outputs))
    parts = [per_tensor(draft, name, None) for name in layer.outputs]
    g, source, axes = _begin(draft, layer, x)
    axis, made, end = layer.core.get("axis", 0) % len(axes), {}, 0
    for place, part in enumerate(parts):
        cuts = [*[slice(None)] * axes.index(axis), slice(end, end := end + part.shape[axis])]
        made[draft.result(layer, Layout(part.shape, axes), place=place)] = g.slice(source, cuts)
    draft.take_nodes(g, made)


def gather(draft: Draft, layer: Layer) -> None:
    """Gather, at constant indices."""
    x, indices = _input(draft, layer), known(draft, layer.core.input(1)).ravel()
    y, axis = _result(draft, layer, x), layer.core.get("axis", 0) % len(x.shape)
    length, plain = x.shape[axis], Layout.plain(x.shape)
    require(
        len(indices) <= resize.LONGEST_AXIS and -length <= indices.min() <= indices.max() < length
    )
    g, source = draft.own_builder(layer), draft.tensor(x.name, plain)
    made = resize.take(g, source, indices.astype(int) % length, axis)
    _finish(draft, layer, g, made, x, Layout.plain(y.shape).axes)


def resized(draft: Draft, layer: Layer) -> None:
    """Resize and Upsample: nearest along any axes, or linear along one or two."""
    x, core = _input(draft, layer), layer.core
    y, mode = _result(draft, layer, x), core.get("mode", "nearest")
    require(mode == "nearest" or (mode == "linear" and layer.quantize))
    require(not core.get("antialias"))
    require(core.get("coordinate_transformation_mode") != "tf_crop_and_resize")
    require(max(math.prod(x.shape), math.prod(y.shape)) <= _MOST_RESIZED)
    places = {axis: _sources(draft, layer, x.shape, axis) for axis in range(len(x.shape))}
    places = {n: it for n, it in places.items() if not np.array_equal(it, np.arange(x.shape[n]))}
    require(all(max(x.shape[n], y.shape[n]) <= resize.LONGEST_AXIS for n in places))
    require(mode == "nearest" or len(places) <= 2)

    fixed = {
        axis: np.divmod(np.rint(it * 2**_WEIGHT_BITS).astype(int), 2**_WEIGHT_BITS)
        for axis, it in places.items()
    }
    steps, fraction = x, 0
    if not x.same_steps(y) and any(weight.any() for _, weight in fixed.values()):
        # A weight's own error must be small beside a step of the result.
        require(y.scale >= x.scale / 8)
        fraction = _FRACTION_BITS
        steps = x._replace(
            dtype=np.dtype(np.int16), scale=x.scale / 2**fraction, zero=x.zero << fraction
        )
        _result(draft, layer, steps)

    g, source, axes = _begin(draft, layer, x)
    taps = [
        resize.Taps(axes.index(axis), low, low + (weight > 0), weight, _WEIGHT_BITS)
        for axis, (low, weight) in fixed.items()
    ]
    taps.sort(key=lambda it: -it.axis)
    made = resize.resample(g, source, taps, Rounding.HALF_EVEN, fraction)
    _finish(draft, layer, g, made, steps, axes)


def _sources(draft: Draft, layer: Layer, shape: Shape, axis: int) -> np.ndarray:
    """Where along an axis each output lies in the input: what the operator makes of a ramp."""
    core = layer.core
    values = {name: known(draft, name) for name in core.reads if name != core.inputs[0]}
    ramp = np.arange(shape[axis], dtype=np.float32).reshape(-1, *[1] * (len(shape) - axis - 1))
    values[core.inputs[0]] = np.ascontiguousarray(np.broadcast_to(ramp, shape))
    [made] = host.runner([host.step_of(core, draft.model.opsets)], core.outputs)(values).values()
    return made[tuple(slice(None) if n == axis else 0 for n in range(len(shape)))].astype(float)


def arg_extreme(draft: Draft, layer: Layer) -> None:
    """ArgMax and ArgMin. A positive scale keeps the order of the integers."""
    x, core = _input(draft, layer), layer.core
    axis, shape = core.get("axis", 0) % len(x.shape), draft.kind(core.outputs[0]).shape
    require(shape is not None and x.shape[axis] <= integers.LONGEST_ARG_AXIS)
    g, source, axes = _begin(draft, layer, x)
    combine, last = Combine[core.type[3:].upper()], bool(core.get("select_last_index"))
    indices = integers.arg_extreme(g, source, axes.index(axis), combine, last=last)
    output = Tensor(core.outputs[0], shape or (), Type.INT32)
    draft.take_nodes(g, {output: integers.permute(g, indices, inverse(axes))})
    draft.widen(output.name)


def conv_transpose(draft: Draft, layer: Layer) -> None:
    """ConvTranspose over one axis or two, with no groups or dilation."""
    x, y, core = operand(draft, layer, 0), result(draft, layer), layer.core
    w, scales = weights(draft, layer, axis=1)
    require(len(x.shape) == w.ndim in (3, 4) and x.shape[1] == len(w) and core.get("group", 1) == 1)
    require(set(core.get("dilations", ())) <= {1})
    strides = core.get("strides") or (1,) * (w.ndim - 2)
    before = [pair[0] for pair in transposed_padding(core, x.shape, w.shape, y.shape)]
    require(min(before) >= 0 and 0 < min(strides) <= math.prod(strides) <= _MOST_PHASES)
    filters = np.moveaxis(w, (0, 1), (-2, -1)).reshape(*_pair(w.shape[2:], 1), *w.shape[:2])
    fields = requantisation(draft, layer, x, y, scales, filters.reshape(-1, w.shape[1]))
    g, source = draft.own_builder(layer), draft.tensor(x.name, *image(x.shape))

    def convolve(part: np.ndarray, window: Window, padding: Padding) -> Tensor:
        type = TYPES[y.dtype]
        return convolutions.conv(g, source, type, part, window=window, padding=padding, **fields)

    sizes = _pair(x.shape[2:], 1), _pair(y.shape[2:], 1)
    made = convolutions.transposed(g, filters, sizes, _pair(strides, 1), _pair(before, 0), convolve)
    draft.take_nodes(g, {draft.result(layer, *image(y.shape)): made})


def _pair(values: Sequence[int], missing: int) -> tuple[int, int]:
    """A single axis is the width of an image of one line."""
    down, across = [missing, *values][-2:]
    return down, across
