"""Splits a wide multiply into ones that fit a hard multiplier, so that they can be pipelined."""

from ..ir.builder import Builder
from ..ir.graph import Kind, Op, Program, width

#: The operands of a hard multiplier, signed, on the ECP5 and on Gowin's parts.
MULTIPLIER_BITS = 18


def split_wide_multiplies(program: Program) -> None:
    b = Builder(program.body)
    for op in program.ops():
        if op.kind is Kind.MUL and not all(map(_fits, op.args)):
            op.become(_product(b.at(op.place), *op.args))


def _fits(op: Op) -> bool:
    return width(min(op.low, -1), op.high) <= MULTIPLIER_BITS


def _product(b: Builder, x: Op, y: Op) -> Op:
    if _fits(x):
        return b.mul(x, y) if _fits(y) else _product(b, y, x)
    places = MULTIPLIER_BITS - 1
    low, high = b.wrap(x, (0, (1 << places) - 1)), b.shr(x, places)
    return b.add(_product(b, low, y), b.shl(_product(b, high, y), places))
