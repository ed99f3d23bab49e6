"""One column's sum of bfloat16 products: one alignment for all of them, and one rounding."""

from collections.abc import Sequence
from functools import reduce
from operator import add, or_
from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.utils import ceil_log2

from tilemac_spec.formats import ALIGNED_BITS

from ....pipeline import delay
from ... import float32
from ..array import reduce_tree, tree_latency

#: The product of two significands is below 4, and has this many bits after its point.
_PRODUCT_POINT = 14
_TERM_BITS = 2 + ALIGNED_BITS
_FURTHEST = 31


def latency(terms: int) -> int:
    """Cycles from the operands to their sum: multiply, compare, align, add, and round."""
    return 1 + tree_latency(terms) + 2 + tree_latency(terms + 1) + 1 + float32.ROUND_LATENCY


def fused_dot(m: Module, operands: Sequence[tuple[Any, Any]], products: Sequence[Any]) -> Any:
    """The float32 sum over pairs of FLOATs. Their significands' `products` come a cycle later.

    Each product is shifted to the largest exponent among them, and loses what falls below
    ALIGNED_BITS. The terms then add up exactly, as integers.
    """
    exponents, signs, infinities = [], [], []
    for n, (a, w) in enumerate(operands):
        zero, negative = ~(a.significand[-1] & w.significand[-1]), a.negative ^ w.negative
        exponents.append(delay(m, Mux(zero, 0, a.exponent + w.exponent), 1, name=f"exponent_{n}"))
        signs.append(negative)
        infinities.append(Mux(a.infinite | w.infinite, Cat(zero | ~negative, zero | negative), 0))

    comparing, adding = tree_latency(len(operands)), tree_latency(len(operands) + 1)
    largest = reduce_tree(m, exponents, name="largest", join=lambda a, b: Mux(a > b, a, b))
    negatives = delay(m, Cat(signs), comparing + 2, name="negatives")
    terms = []
    for n, (exponent, product) in enumerate(zip(exponents, products, strict=True)):
        gap = (largest - delay(m, exponent, comparing, name=f"waiting_{n}"))[: len(largest)]
        distance = delay(m, Mux(gap > _FURTHEST, _FURTHEST, gap[:5]), 1, name=f"distance_{n}")
        exact = delay(m, product[: 2 + _PRODUCT_POINT], comparing + 1, name=f"exact_{n}")
        aligned = exact.shift_left(ALIGNED_BITS - _PRODUCT_POINT) >> distance
        inverted = Cat(aligned ^ negatives[n].replicate(_TERM_BITS), negatives[n]).as_signed()
        terms.append(delay(m, inverted, 1, name=f"term_{n}"))
    # Negating is inverting and adding one. All the ones make one more term.
    ones = reduce(add, negatives)[: len(negatives).bit_length()]
    total = reduce_tree(m, [*terms, delay(m, ones, 1, name="ones")], name="aligned_sum")

    width = _TERM_BITS + ceil_log2(len(terms))
    exponent = delay(m, largest, 2 + adding, name="scale")
    number = float32.Unrounded(
        magnitude=abs(total)[:width],
        exponent=exponent + (width - 1 - ALIGNED_BITS) - float32.BIAS,
        negative=total < 0,
        infinities=delay(m, reduce(or_, infinities), comparing + 3 + adding, name="infinities"),
    )
    bits = float32.rounded(m, number.registered(m, "unrounded"), name="dot")
    return delay(m, bits, 1, name="float_sum")
