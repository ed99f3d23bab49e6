"""The step that gives residual adds to the array, where a few lanes would set the pace.

A convolution with a fused add takes a lane three terms for each result: one to requantise its sums,
and two for the add. With the add's `LinearForm` on the array, it takes two.
"""

import math
from dataclasses import replace

from tilemac_spec.config import Config

from ..cost import timing
from ..tile.layout import ceil_div
from ..vector.linear import linear_form
from .fuse import Fusion
from .nodes import Conv, Elementwise

#: With more lanes than one for so many columns, the array has no time to spare.
_COLUMNS_A_LANE = 8
#: The array may be busy for as long as the lanes would be with this many terms for each result.
_TERMS = 2.5


def with_array_add(layer: Fusion, config: Config) -> Fusion:
    """The layer, with the `linear` form of its add if that has one and is quicker for it."""
    conv, lanes, cols = layer.head, config.vector_lanes, config.cols
    match layer.chain:
        case [Elementwise(inputs=(x, y), table=None) as add] if isinstance(conv, Conv):
            tensors = x, y, add.output
        case _:
            return layer
    plain = x != y and all(it.shape == conv.output.shape and it.type.nbytes == 1 for it in tensors)
    if not plain or lanes * _COLUMNS_A_LANE > cols or config.rows < cols:
        return layer
    *taps, channels, columns = conv.weights.shape
    own_passes = math.prod(taps) * ceil_div(channels, config.rows)
    spare = _TERMS * min(columns, cols) / lanes - own_passes
    # Each pass has a tile of weights to load, which must cost under half of what is saved.
    affordable = add.output.nbytes / lanes / 2 * timing.rate(config) / cols**2
    if (passes := int(min(spare, affordable))) < 2:
        return layer
    return replace(
        layer, linear=linear_form(add.arithmetic, (x.type, y.type, add.output.type), passes)
    )
