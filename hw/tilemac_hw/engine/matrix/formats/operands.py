"""What the array's rows hold in each format. They go in pairs, and a pair is loaded at once.

format  a pair of weights                          a pair of activations
INT8    two stored rows                            two bytes
INT4    the two nibbles of one stored row          two bytes
SPARSE  the two weights kept of four, and where    chosen from four bytes by those places
BF16    one value: its significand, its exponent   one value, likewise
"""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import data

from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from ....pipeline import delay
from ...scratchpad import READ_LATENCY
from ..interface import OPERAND

#: A bfloat16 in the bits of two operands, so that the first row's multiplier takes its significand.
#: That has its leading one, or is zero. NaN is a zero that is `infinite`, so that it needs no case
#: of its own: infinity times zero is NaN too.
FLOAT = data.StructLayout({"significand": 8, "infinite": 1, "exponent": 8, "negative": 1})


def unpack_float(bits: Any) -> Any:
    """A bfloat16 as a FLOAT. A subnormal becomes zero."""
    fraction, exponent, negative = bits[:7], bits[7:15], bits[15]
    zero = (exponent == 0) | (exponent.all() & fraction.any())
    return Cat(Mux(zero, 0, Cat(fraction, 1)), exponent.all(), exponent, negative)


def unpack_activations(m: Module, config: Config, found: Any, vector: Any, valid: Any) -> Any:
    """The operands in the bytes `found` by a read, OPERAND_LATENCY after its `vector` was `valid`.

    Bytes past the vector's `length` go in as zeros, since a weight of zero cannot cancel a NaN.
    """
    format = delay(m, vector.format, READ_LATENCY, name="format")
    zero = delay(m, vector.zero, READ_LATENCY, name="zero")
    length = delay(m, Mux(valid, vector.length, 0), READ_LATENCY - 1, name="length")
    used = delay(m, Cat(length > n for n in range(config.activation_bytes)), 1, name="used")
    operands = [
        Mux(inside, found.word_select(n, 8).as_signed() - zero, 0)[: OPERAND.width]
        for n, inside in enumerate(used)
    ]
    pairs = []
    for n in range(0, config.rows, 2):
        pair = Cat(operands[n : n + 2])
        if config.bf16:
            value = Mux(used[n], unpack_float(found.word_select(n // 2, 16)), 0)
            pair = Mux(format == Format.BF16, value, pair)
        if config.sparse:
            # A dense pair takes the first two of the four places that its weights can pick.
            four = Cat(operands[2 * n : 2 * n + 4])
            pair = Cat(Mux(format == Format.SPARSE, four[: len(pair)], pair), four[len(pair) :])
        pairs.append(delay(m, pair, 1, name=f"operands_{n}"))
    return Cat(pairs)
