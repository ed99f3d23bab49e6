"""Arithmetic and reductions on quantised tensors, as graph nodes, for any front end."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilemac_spec.vector import Combine, Rounding

from ..graph.nodes import Elementwise, Pool, Softmax, Tensor
from ..tile.ir import Type
from ..tile.windows import Window
from ..vector.arithmetic import Arithmetic
from .builder import GraphBuilder

#: The longest axis of an arg-max: an index and a 16-bit value must fit 31 bits.
LONGEST_ARG_AXIS = 1 << 15
#: A 16-bit softmax may be no longer, since its sum saturates. 8-bit results are 0 long before.
LONGEST_WIDE_SOFTMAX = 2048


def elementwise(
    g: GraphBuilder, inputs: Sequence[Tensor | np.ndarray], type: Type, **how: Any
) -> Tensor:
    """One `Arithmetic` with these fields. An array is an int32 constant."""
    tensors = [g.constant(it, Type.INT32) for it in inputs]
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return g.add_node(Elementwise, tensors, shape, type, arithmetic=Arithmetic(**how))


def times(
    g: GraphBuilder, x: Tensor, factors: np.ndarray, shift: int, type: Type = Type.INT32, **how: Any
) -> Tensor:
    """x * factors / 2**shift, where the factors may differ from column to column."""
    return elementwise(g, [x, factors], type, combine=Combine.MULTIPLY, second_shift=shift, **how)


def softmax(g: GraphBuilder, x: Tensor, exponentials: np.ndarray, type: Type, axis: int) -> Tensor:
    """A `Softmax` along any axis."""
    order = (axis, *(other for other in range(len(x.shape)) if other != axis))
    moved = permute(g, x, order)
    columns = g.reshape(moved, (x.shape[axis], -1))
    y = g.add_node(Softmax, [columns], columns.shape, type, exponentials=exponentials)
    return permute(g, g.reshape(y, moved.shape), tuple(np.argsort(order).tolist()))


def extreme(g: GraphBuilder, x: Tensor, axis: int, combine: Combine) -> Tensor:
    """The largest or the least along an axis, which is left with a size of 1."""
    outer, length = math.prod(x.shape[:axis]), x.shape[axis]
    image = g.reshape(x, (1, outer, length, -1))
    if image.shape[3] == 1:
        # The lanes work across the last axis, so it should be the long one.
        image = permute(g, image, (0, 3, 2, 1))
    shape = (*image.shape[:2], 1, image.shape[3])
    how = {"window": Window((1, length)), "arithmetic": Arithmetic(combine=combine)}
    pooled = g.add_node(Pool, [image], shape, x.type, **how)
    return g.reshape(pooled, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))


def arg_extreme(
    g: GraphBuilder, x: Tensor, axis: int, combine: Combine, *, last: bool = False
) -> Tensor:
    """The int32 index of `extreme`: of several, the first or the `last`.

    Each value gets its index as low bits, so that one reduction finds both.
    """
    length = x.shape[axis]
    bits, backwards = (length - 1).bit_length(), (combine is Combine.MAX) != last
    type = Type.INT16 if bits + 8 * x.type.nbytes <= 16 else Type.INT32
    order = np.arange(length)[:: -1 if backwards else 1]
    ranks = g.constant(order.reshape(-1, *[1] * (len(x.shape) - axis - 1)), type)
    signed = -128 * (x.type is Type.UINT8)
    keys = elementwise(g, [x, ranks], type, first_offset=signed, multiplier=1 << bits)
    best = extreme(g, keys, axis, combine)
    value = elementwise(g, [best], type, shift=bits, rounding=Rounding.FLOOR)
    sign = -1 if backwards else 1
    return elementwise(
        g,
        [best, value],
        Type.INT32,
        multiplier=sign,
        second_multiplier=-sign << bits,
        output_offset=(length - 1) * backwards,
    )


def permute(g: GraphBuilder, x: Tensor, order: tuple[int, ...]) -> Tensor:
    """A transpose, or a reshape if only axes of size 1 move."""
    long = [axis for axis in order if x.shape[axis] > 1]
    if long == sorted(long):
        return g.reshape(x, [x.shape[axis] for axis in order])
    return g.transpose(x, order)
