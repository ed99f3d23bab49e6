"""Sliding windows: their padding, the two pools, and MEAN."""

import math

from tilemac_spec.vector import Combine, Rounding

from ...compiler.graph.nodes import Pool, Reshape, Tensor
from ...compiler.tile.windows import NO_PADDING, Padding, Pair, Window
from ...compiler.vector.arithmetic import Arithmetic
from . import scaling
from .layout import axis_of, reshaped
from .model import Operator, Steps, require, supported

#: A Vector command counts the taps on each axis in 8 bits.
_MOST_TAPS = 255
#: The bytes of a larger window could overflow their 32-bit sum.
_MAX_POOL_TAPS = 2**23
#: Up to here, a 31-bit reciprocal divides a sum of 16-bit values exactly.
_MAX_WIDE_TAPS = 2**14
#: An average has a divisor for each way in which its window overlaps the padding.
_MAX_OVERLAPS = 2**18


def sliding(operator: Operator, taps: Pair) -> tuple[Window, Padding, Pair]:
    """An operator's window over its first input, its padding, and the output's size."""
    options, shape = operator.options, operator.input().shape
    require(len(shape) == 4, f"its input of shape {shape} is not an image")
    window = Window(
        taps,
        (options.get("StrideH", 0), options.get("StrideW", 0)),
        (options.get("DilationHFactor", 1), options.get("DilationWFactor", 1)),
    )
    require(min(min(pair) for pair in window) > 0, f"its window is {window}")
    size, padding = (shape[1], shape[2]), NO_PADDING
    require(options["Padding"] in ("SAME", "VALID"), f"its padding is {options['Padding']}")
    if options["Padding"] == "SAME":
        padding = window.same_padding(0, size[0]), window.same_padding(1, size[1])
    output_size = window.output_size(size, padding)
    require(min(output_size), f"its window of {taps} is larger than its image of {size}")
    return window, padding, output_size


def pool_2d(operator: Operator) -> Steps:
    """Both pools work on the integers as they are, and leave the padding out."""
    x, options = operator.input(), operator.options
    taps = options.get("FilterHeight", 0), options.get("FilterWidth", 0)
    window, padding, output_size = sliding(operator, taps)
    require(window.size <= _MAX_POOL_TAPS, f"its window of {taps} has over {_MAX_POOL_TAPS:,} taps")
    supported(x.type != "int16" or window.size < _MAX_WIDE_TAPS, f"its window is {taps}")
    by_count = {}
    if operator.op == "MAX_POOL_2D":
        arithmetic = Arithmetic(combine=Combine.MAX, **scaling.fused_clamp(operator))
    else:
        multiplier, shift = _reciprocal(window.size)
        arithmetic = Arithmetic(
            output_multiplier=multiplier,
            output_shift=shift,
            output_rounding=Rounding.HALF_AWAY,
            **scaling.fused_clamp(operator),
        )
        overlaps = math.prod(sum(padding[axis]) // window.stride[axis] + 1 for axis in (0, 1))
        require(overlaps <= _MAX_OVERLAPS, f"its window overlaps its padding in {overlaps:,} ways")
        heights, widths = (
            _tap_counts(x.shape[1 + axis], taps[axis], window.stride[axis], padding[axis])
            for axis in (0, 1)
        )
        by_count = {a * b: _reciprocal(a * b) for a in heights for b in widths}
    pool = Pool(
        name=operator.name,
        inputs=(x.tensor,),
        output=operator.result((x.shape[0], *output_size, x.shape[3])),
        window=window,
        padding=padding,
        arithmetic=arithmetic,
        by_count=by_count,
    )
    return operator.on_device(pool)


def _tap_counts(size: int, taps: int, stride: int, padding: Pair) -> set[int]:
    """How many of an axis's taps lie inside the image. Only windows at its ends can differ."""
    starts = range(-padding[0], size + padding[1] - taps + 1, stride)
    edge = max(padding) // stride + 2
    ends = (*starts[:edge], *starts[-edge:])
    return {min(start + taps, size) - max(start, 0) for start in ends}


def _reciprocal(count: int) -> tuple[int, int]:
    """1 / count, rounded up, so that an exact tie still goes away from zero."""
    shift = 30 + (count - 1).bit_length()
    return -(-(1 << shift) // count), shift


def mean(operator: Operator) -> Steps:
    """A mean over neighbouring axes is a pool with one window. The host computes any other."""
    x, output, name = operator.input(), operator.output, operator.name
    axes = sorted({axis_of(axis, len(x.shape)) for axis in operator.input(1).integers()})
    keep = operator.options.get("KeepDims")
    shape = [1 if i in axes else size for i, size in enumerate(x.shape) if keep or i not in axes]
    count, source = math.prod(x.shape[axis] for axis in axes), x.tensor

    # The kernel folds the division into the multiplier, and truncates.
    multiplier, shift = scaling.fixed_point(float(x.scale) / float(output.scale))
    spare = min(count.bit_length() - 1, 62 - shift)
    scale = (multiplier << spare) // count, shift + spare

    supported(x.type != "int16" or count < _MAX_WIDE_TAPS, f"it adds up {count:,} values")
    neighbours = bool(axes) and axes[-1] - axes[0] == len(axes) - 1
    taps = _as_window(count, x.shape[axes[-1]]) if neighbours else None
    if taps is None:
        zeros = (x.zero, output.zero)
        return operator.on_host(shape, axes=tuple(axes), keep=bool(keep), scale=scale, zeros=zeros)
    batch, channels = math.prod(x.shape[: axes[0]]), math.prod(x.shape[axes[-1] + 1 :])
    # As one tall image, so that a command covers many of the batch.
    before, image = reshaped(source, (1, batch * taps[0], taps[1], channels), f"{name} (image)")
    result = operator.result(shape)
    pooled = Tensor(f"{name} (pooled)", (1, batch, 1, channels), result.type)
    pool = Pool(
        name=name,
        inputs=(image,),
        output=pooled,
        window=Window(taps, stride=taps),
        arithmetic=scaling.ending(output, scale, first_offset=-x.zero),
    )
    return operator.on_device(*before, pool, Reshape(name=name, inputs=(pooled,), output=result))


def _as_window(count: int, width: int) -> Pair | None:
    """A kernel of `count` elements whose sides fit a command, `width` wide if possible."""
    for side in width, *range(_MOST_TAPS, 0, -1):
        if count % side == 0 and max(side, count // side) <= _MOST_TAPS:
            return count // side, side
    return None
