"""What the runtime asks of the matmul compiler."""

from dataclasses import dataclass
from typing import NamedTuple

from tilemac_spec.formats import Format

from ..tile.ir import Type

#: The slots that a compiled matrix product expects its buffers in.
A_SLOT, B_SLOT, C_SLOT, BIAS_SLOT = range(4)
#: The share of its cycles that a program may give up to halve its commands, which cost the host
#: time to compile and to send.
HALVING_COST = 0.0015

#: For each format, the types of a and of b, signed and then unsigned, and the type of c.
_BY_FORMAT = {
    Format.INT8: ((Type.INT8, Type.UINT8), (Type.INT8, Type.UINT8), Type.INT32),
    Format.INT4: ((Type.INT8, Type.UINT8), (Type.INT4,) * 2, Type.INT32),
    Format.SPARSE: ((Type.INT8, Type.UINT8), (Type.SPARSE_INT8, Type.SPARSE_UINT8), Type.INT32),
    Format.BF16: ((Type.BFLOAT16,) * 2, (Type.BFLOAT16,) * 2, Type.FLOAT32),
}
#: The types of a, b and c, by the format and by whether a and b are unsigned.
TYPES = {
    (format, a_unsigned, b_unsigned): (a[a_unsigned], b[b_unsigned], c)
    for format, (a, b, c) in _BY_FORMAT.items()
    for a_unsigned in (False, True)
    for b_unsigned in (False, True)
}


class Stack(NamedTuple):
    """Evenly spaced products: the offsets of the first a, b and c, and the bytes to the next."""

    offsets: tuple[int, ...]
    plane_pitches: tuple[int, ...] = (0, 0, 0)
    planes: int = 1


@dataclass(frozen=True, kw_only=True)
class MatmulProblem:
    """c[m, n] = a[m, k] @ b[k, n] (+ bias[n]), on 8-bit operands, into int32 that wraps.

    All are row-major in device memory; a pitch is the bytes from one row to the next. The padding
    between an operand's rows may be read, and never affects the result. That of `c` is left alone.

    Another `format` packs the rows of `b`, or makes both operands bfloat16 and `c` float32.
    """

    m: int
    n: int
    k: int
    a_pitch: int
    b_pitch: int
    c_pitch: int
    a_unsigned: bool = False
    b_unsigned: bool = False
    #: Whether to add the n int32 values in BIAS_SLOT to each row.
    bias: bool = False
    #: One product for each item: the byte offsets of its a, b and c in their slots.
    batch: tuple[tuple[int, int, int], ...] = ((0, 0, 0),)
    format: Format = Format.INT8
    halving_cost: float = HALVING_COST
