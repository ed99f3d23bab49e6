"""Makes each loop take what it needs from outside as arguments, which it holds while it runs."""

from ..ir.graph import Kind, Op, Program, Region
from ..ir.linear import linear


def import_outer_values(program: Program) -> None:
    _close_loops_of(program.body)


def _close_loops_of(region: Region) -> None:
    for op in region.effects:
        if op.kind is Kind.LOOP:
            _close_loops_of(op.detail)
            op.args = _close(op.detail)


def _close(body: Region) -> list[Op]:
    imports: dict[Op, Op] = {}

    def inside(op: Op) -> Op:
        if op.is_const or op.region is body:
            return op
        if op not in imports:
            imports[op] = Op(Kind.IMPORT, [], *op.range, body, op.place, len(imports))
            imports[op].bits, imports[op].form = op.bits, linear(op)
        return imports[op]

    for op in body.ops:
        op.args = [inside(arg) for arg in op.args]
        op.next = op.next and inside(op.next)
    return list(imports)
