"""TFLite's fixed-point scales, in the vector unit's terms and in NumPy.

A scale is a 31-bit multiplier and a shift. The kernels round twice: half up as they drop the
product's low 31 bits, and then half away from zero as they drop the rest.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.vector import Rounding

from ...compiler.vector import arithmetic
from ...compiler.vector.arithmetic import Arithmetic
from .model import Operator, Value, require

EARLY = 31
#: The real values that each fused activation lets through.
ACTIVATIONS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def round_away(values: ArrayLike) -> np.ndarray:
    """To the nearest integer, with ties away from zero, as C's `round`."""
    fraction, whole = np.modf(values)
    return whole + np.trunc(2 * fraction)


def fixed_point(scale: float | np.floating) -> tuple[int, int]:
    """The kernels' (multiplier, shift) for a scale. One below 2**-32 becomes zero."""
    require(math.fabs(scale) < 2**30, f"its scales are too far apart, by a factor of {scale:.3g}")
    multiplier, shift = arithmetic.fixed_point(float(scale))
    return (multiplier, shift) if shift < arithmetic.LARGEST_SHIFT else (0, 31)


def shift_up(values: Any, bits: Any) -> np.ndarray:
    """values / 2**bits, with ties rounded up."""
    return (values + (1 << bits >> 1)) >> bits


def shift_away(values: Any, bits: Any) -> np.ndarray:
    """values / 2**bits, with ties rounded away from zero."""
    return np.sign(values) * shift_up(np.abs(values), bits)


def rescale(values: ArrayLike, multiplier: int, shift: int, early: int = EARLY) -> np.ndarray:
    """values x multiplier / 2**shift, rounded twice."""
    first = min(early, shift)
    return shift_away(shift_up(np.asarray(values, np.int64) * multiplier, first), shift - first)


def clamp_of(output: Value, activation: str) -> dict[str, Any]:
    """The `low` and `high` that an activation is, on this output's integers."""
    require(activation in ACTIVATIONS, f"its fused activation is {activation}")
    with np.errstate(over="ignore"):
        steps = np.array(ACTIVATIONS[activation], np.float32) / output.scale
    low, high = np.clip(round_away(steps) + output.zero, *output.limits)
    return {"low": int(low), "high": int(high)}


def fused_clamp(operator: Operator) -> dict[str, Any]:
    """The clamp of an operator's own activation."""
    return clamp_of(operator.output, operator.options.get("FusedActivationFunction", "NONE"))


def ending(output: Value, scale: tuple[int, int], **fields: Any) -> Arithmetic:
    """Arithmetic whose total is scaled to this output as the kernels do it."""
    return Arithmetic(
        output_multiplier=scale[0],
        output_shift=scale[1],
        output_rounding=Rounding.HALF_AWAY,
        output_early=EARLY,
        output_offset=output.zero,
        **fields,
    )
