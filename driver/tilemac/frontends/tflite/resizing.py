"""The two resizes. Each finds its sources with the arithmetic of LiteRT's kernel."""

import numpy as np

from tilemac_spec.vector import Rounding

from ...compiler.compose import resize
from .model import Operator, Steps, require, supported
from .scaling import round_away

#: The fraction of the int8 kernel's positions.
_BITS = 10
#: A float32 holds a byte and this much fraction exactly.
_EXACT_BITS = 16


def _sizes(operator: Operator) -> dict[int, tuple[int, int]]:
    """The input's length and the output's, for the width and then the height."""
    shape, wanted = operator.input().tensor.shape, operator.input(1).integers()
    require(len(shape) == 4, f"its input of shape {shape} is not an image")
    require(len(wanted) == 2 and min(wanted) > 0, f"its size is {wanted}")
    operator.result((shape[0], *wanted, shape[3]))
    supported(max(wanted) <= resize.LONGEST_AXIS, f"its size is {wanted}")
    return {2: (shape[2], wanted[1]), 1: (shape[1], wanted[0])}


def _ratio(operator: Operator, old: int, new: int) -> tuple[int, int]:
    return (old - 1, new - 1) if operator.options.get("AlignCorners") and new > 1 else (old, new)


def _centres(operator: Operator, old: int, new: int) -> np.ndarray:
    """Where each output lies in the input, in float32."""
    offset = np.float32(0.5 * operator.options.get("HalfPixelCenters", False))
    above, below = map(np.float32, _ratio(operator, old, new))
    return (np.arange(new, dtype=np.float32) + offset) * (above / below)


def nearest(operator: Operator) -> Steps:
    """RESIZE_NEAREST_NEIGHBOR."""
    g, x = operator.builder(), operator.input().tensor
    whole = round_away if operator.options.get("AlignCorners") else np.floor
    for axis, (old, new) in _sizes(operator).items():
        indices = np.minimum(whole(_centres(operator, old, new)).astype(int), old - 1)
        x = resize.take(g, x, indices, axis)
    return operator.built(g, x)


def bilinear(operator: Operator) -> Steps:
    """The int8 kernel is in fixed point. That of uint8 is in floats, which are often exact."""
    g, x, options = operator.builder(), operator.input(), operator.options
    both = options.get("AlignCorners") and options.get("HalfPixelCenters")
    require(not both, "it has both aligned corners and half-pixel centres")
    find = _in_fixed_point if x.type == "int8" else _in_floats
    across, down = (find(operator, axis, *pair) for axis, pair in _sizes(operator).items())
    supported(x.type == "int8" or across.bits + down.bits <= _EXACT_BITS, "its floats round")
    # The kernel's rounded step can lead past the image.
    supported(all((it.low <= it.high).all() for it in (across, down)), "it reads past its input")
    rounding = Rounding.HALF_AWAY if x.type == "int8" else Rounding.HALF_UP
    return operator.built(g, resize.resample(g, x.tensor, [across, down], rounding))


def _in_fixed_point(operator: Operator, axis: int, old: int, new: int) -> resize.Taps:
    above, below = _ratio(operator, old, new)
    step = ((above << _BITS) + below // 2) // below
    start = step // 2 - (1 << _BITS - 1) if operator.options.get("HalfPixelCenters") else 0
    return _taps(axis, np.arange(new) * step + start, _BITS, old)


def _in_floats(operator: Operator, axis: int, old: int, new: int) -> resize.Taps:
    offset = np.float32(0.5 * operator.options.get("HalfPixelCenters", False))
    places = (_centres(operator, old, new) - offset).astype(np.float64)
    bits = next((n for n in range(_EXACT_BITS + 1) if not (places * 2**n % 1).any()), 24)
    return _taps(axis, (places * 2**bits).astype(np.int64), bits, old)


def _taps(axis: int, places: np.ndarray, bits: int, length: int) -> resize.Taps:
    low, high = np.maximum(places >> bits, 0), np.minimum(-(-places >> bits), length - 1)
    return resize.Taps(axis, low, high, places - (low << bits), bits)
