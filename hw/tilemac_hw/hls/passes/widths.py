"""Keeps only the bits that are used. The low bits of a sum need only the low bits of its terms."""

from collections.abc import Iterator

from ..ir.builder import Builder
from ..ir.graph import Kind, Op, Program, width

_LOW_BITS_ONLY = (
    *(Kind.ADD, Kind.SUB, Kind.MUL, Kind.AND, Kind.OR, Kind.XOR),
    *(Kind.WRAP, Kind.NARROW, Kind.SELECT, Kind.CARRY, Kind.STATE, Kind.RESULT),
)
_ROOTS = (Kind.READ, Kind.WRITE, Kind.STORE, Kind.LOOP)


def trim_widths(program: Program) -> None:
    """Set each operation's `bits`."""
    waiting = [(op, width(*op.range)) for op in program.ops() if op.kind in _ROOTS]
    while waiting:
        op, wanted = waiting.pop()
        bits = min(wanted, width(*op.range))
        if bits > op.bits:
            op.bits = bits
            waiting += _demands(op)
    for op in program.ops():
        if op.kind is Kind.SHL and op.bits <= op.detail:  # Only the zeros below it are used.
            op.become(Builder(program.body).const(0))


def _demands(op: Op) -> Iterator[tuple[Op, int]]:
    for arg in op.needs():
        if op.kind in _LOW_BITS_ONLY:
            yield arg, op.bits
        elif op.kind in (Kind.SHL, Kind.SHR):
            yield arg, op.bits + (op.detail if op.kind is Kind.SHR else -op.detail)
        else:
            yield arg, op.detail if op.kind is Kind.PACK else width(*arg.range)
