"""A layer's operands and result as 8-bit integers with constant scales, if they are that."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from .draft import Draft
from .layers import Layer
from .layouts import Shape
from .ops import Op

BYTES = np.dtype(np.int8), np.dtype(np.uint8)
#: At this ratio of scales, every input but zero is far out of the result's range.
_LARGEST_RATIO = 2.0**20
_ADDRESSES = 2**32


class Unsupported(Exception):
    """The graph IR cannot express this layer, or tilemac cannot spell out this operator."""


def require(condition: object) -> None:
    """Leave the layer to the next way of running it, unless this holds."""
    if not condition:
        raise Unsupported


class Quantised(NamedTuple):
    """The value `name`, whose integers stand for (integer - zero) x scale."""

    name: str
    dtype: np.dtype
    shape: Shape
    scale: float = 1.0
    zero: int = 0

    def same_steps(self, other: "Quantised") -> bool:
        """Whether each integer means the same in both."""
        return (self.dtype, self.scale, self.zero) == (other.dtype, other.scale, other.zero)

    def integer(self, real: float) -> int:
        """As QuantizeLinear."""
        limits = np.iinfo(self.dtype)
        with np.errstate(over="ignore"):
            steps = np.rint(np.float32(real) / np.float32(self.scale))
        return int(np.clip(steps + self.zero, limits.min, limits.max))


def operand(draft: Draft, layer: Layer, place: int) -> Quantised:
    """One of the core's inputs. Without any QuantizeLinear, the layer works on plain integers."""
    name = layer.core.input(place)
    require((name in layer.sources) == (layer.quantize is not None))
    return per_tensor(draft, layer.stored(name), layer.sources.get(name))


def result(draft: Draft, layer: Layer) -> Quantised:
    """The layer's output."""
    return per_tensor(draft, layer.outputs[0], layer.quantize)


def limits(draft: Draft, layer: Layer, y: Quantised) -> dict[str, Any]:
    """The fields of an Arithmetic that give the result its zero point and its clamps."""
    low, high = -math.inf, math.inf
    for op in layer.core, layer.clamp:
        if op and op.type in ("Relu", "Clip"):
            least, most = (0.0, math.inf) if op.type == "Relu" else _bounds(draft, op)
            low, high = (min(max(bound, least), most) for bound in (low, high))
    return {"output_offset": y.zero, "low": y.integer(low), "high": y.integer(high)}


def weights(draft: Draft, layer: Layer, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The second operand less its zero points, and a scale for each output channel along `axis`."""
    op = layer.sources.get(layer.core.input(1))
    if op is None or op.get("block_size"):
        raise Unsupported
    values, scale = known(draft, op.input(0)), known(draft, op.input(1))
    zero = known(draft, op.input(2)) if op.input(2) else np.zeros((), np.int8)
    require(values.size and values.ndim > axis and is_integer(values.dtype))
    require(values.itemsize == 1 and {scale.size, zero.size} <= {1, values.shape[axis]})
    require(scale.size == zero.size == 1 or op.get("axis", 1) % values.ndim == axis)
    if zero.any() or values.dtype not in BYTES:
        along = [-1 if n == axis else 1 for n in range(values.ndim)]
        values = values.astype(np.int16) - zero.astype(np.int16).reshape(along)
    return values, np.broadcast_to(scale.astype(np.float64).ravel(), values.shape[axis])


def known(draft: Draft, name: str) -> np.ndarray:
    """A value that must be a constant."""
    value = draft.constant(name)
    if value is None:
        raise Unsupported
    return value


def ratio(value: float) -> float:
    """A ratio of scales that the vector unit can multiply by."""
    require(abs(value) < _LARGEST_RATIO)
    return value


def tie_bits(numerator: float, denominator: float) -> int:
    """The bits to round off early, so that exact ties of a product by this ratio go to even.

    No multiplier equals a ratio such as 1/6, and its error would decide each tie. These bits hold
    that error, for any result that fits a byte. It is 0 if there is no such error or no such tie.
    """
    p, q = abs(Fraction(numerator) / Fraction(denominator)).as_integer_ratio()
    # The first tie is at p / 2. With a larger q, the bits would also hide what is not a tie.
    if q % 2 or q.bit_count() == 1 or p >= 512 or q >= 2**19:
        return 0
    return (256 * q // p).bit_length() + 1


def is_integer(dtype: np.dtype | None) -> bool:
    """NumPy's own integers, and those of 2 and 4 bits."""
    return dtype is not None and dtype.name.startswith(("int", "uint"))


def per_tensor(draft: Draft, name: str, op: Op | None) -> Quantised:
    """A value of bytes, with the steps of this QuantizeLinear or DequantizeLinear, if any."""
    dtype, shape = draft.kind(name)
    if dtype is None or dtype not in BYTES or shape is None or min(shape, default=1) < 1:
        raise Unsupported
    require(math.prod(shape) < _ADDRESSES)
    if op is None:
        return Quantised(name, dtype, shape)
    scale = known(draft, op.input(1))
    zero = known(draft, op.input(2)) if op.input(2) else np.zeros(())
    require(scale.size == zero.size == 1 and 0 < scale.item() < math.inf)
    return Quantised(name, dtype, shape, float(scale.item()), int(zero.item()))


def _bounds(draft: Draft, clip: Op) -> tuple[float, float]:
    low, high = clip.get("min", -math.inf), clip.get("max", math.inf)
    low = known(draft, clip.input(1)).item() if clip.input(1) else low
    high = known(draft, clip.input(2)).item() if clip.input(2) else high
    require(not math.isnan(low) and not math.isnan(high))
    return low, high
