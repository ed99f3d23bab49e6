"""Products of integers wider than 8 bits: long multiplication in base 256, modulo 2**64."""

import numpy as np

from ..dtypes import is_native
from ..launch import Launcher
from ..matmul.shapes import Geometry, Shape
from ..operand import Operand
from .pairs import multiply_pairs
from .slices import Slices


def multiply_integers(launcher: Launcher, geometry: Geometry, a: Operand, b: Operand) -> np.ndarray:
    """The int64 product, which wraps as NumPy's does."""
    left, a_numbers = a.derive(("bytes", geometry.a_stack), lambda: _bytes(a, geometry.a_stack))
    right, b_numbers = b.derive(("bytes", geometry.b_stack), lambda: _bytes(b, geometry.b_stack))
    # A pair that is shifted by 64 bits or more adds nothing.
    pairs = [(s, t) for s in a_numbers for t in b_numbers if s + t < 8]
    total = np.zeros(geometry.c_stack, np.int64)
    for level, product in multiply_pairs(launcher, geometry, left, right, pairs):
        total += product.astype(np.int64) << 8 * level
    return total


def _bytes(operand: Operand, stack: Shape) -> tuple[Slices, list[int]]:
    """An operand's bytes as slices, lowest first, and the numbers of those not all zero."""
    if is_native(operand.dtype):
        return Slices.whole(operand.matrix(stack[-1])), [0]

    values = operand.values().astype("<i8", order="C").reshape(stack)
    low, high = int(values.min()), int(values.max())
    # Only the top byte of a two's complement number is signed, and only if a sign is needed.
    signed = low < 0
    count = -(-(max(high, ~low).bit_length() + signed) // 8)
    unsigned = range(count - signed)
    digits = values[..., None].view(np.uint8)[..., :count].copy()

    def cut(number: int) -> np.ndarray:
        return digits[..., number].view(np.uint8 if number in unsigned else np.int8)

    slices = Slices(cut, unsigned, operand.format)
    return slices, [number for number in range(count) if cut(number).any()]
