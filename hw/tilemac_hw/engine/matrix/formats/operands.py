"""What the array's rows hold in each format. They go in pairs, and a pair is loaded at once.

format  a pair of weights                          a pair of activations
INT8    two stored rows                            two bytes
INT4    the two nibbles of one stored row          two bytes
SPARSE  the two weights kept of four, and where    chosen from four bytes by those places
BF16    one value: its significand, its exponent   one value, likewise
"""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Mux
from amaranth.lib import data

from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from ..array import OPERAND

#: A bfloat16 in the bits of two operands, so that the first row's multiplier takes its significand.
#: That has its leading one, or is zero. NaN is a zero that is `infinite`, so that it needs no case
#: of its own: infinity times zero is NaN too.
FLOAT = data.StructLayout({"significand": 8, "infinite": 1, "exponent": 8, "negative": 1})


def unpack_float(bits: Any) -> Any:
    """A bfloat16 as a FLOAT. A subnormal becomes zero."""
    fraction, exponent, negative = bits[:7], bits[7:15], bits[15]
    zero = (exponent == 0) | (exponent.all() & fraction.any())
    return Cat(Mux(zero, 0, Cat(fraction, 1)), exponent.all(), exponent, negative)


def pair_layout(config: Config) -> data.StructLayout:
    """Two weights of a column. Each one's `place` picks its activation, in an array that can."""
    return data.StructLayout(
        {"weights": data.ArrayLayout(OPERAND, 2), "places": data.ArrayLayout(2 * config.sparse, 2)}
    )


def by_format(config: Config, format: Any, value: Callable[[Format], Any]) -> Any:
    """`value` of the format that a signal holds. Only the Config's own formats are built."""
    chosen = value(Format.INT8)
    for other in config.formats[1:]:
        chosen = Mux(format == other, value(other), chosen)
    return chosen
