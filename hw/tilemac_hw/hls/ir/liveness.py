"""Dead code elimination, and a topological order for each region's operations."""

from .graph import Kind, Op, Program, Region


def arrange(program: Program) -> None:
    """Drop what no result depends on, and fill each region's `ops`."""
    regions = list(program.body.walk())
    effects = [op for region in regions for op in region.effects]
    loops = {op.detail: op for op in effects if op.kind is Kind.LOOP}
    stores: dict[object, list[Op]] = {}
    for op in effects:
        if op.kind is Kind.STORE:
            stores.setdefault(op.detail, []).append(op)

    live: dict[Op, None] = {}
    waiting = [op for op in effects if op.kind in (Kind.READ, Kind.WRITE)]
    while waiting:
        op = waiting.pop()
        if op in live or op.is_const:
            continue
        live[op] = None
        waiting += op.needs()
        if op.region in loops:
            waiting.append(loops[op.region])
        if op.kind is Kind.LOAD:
            waiting += stores.pop(op.detail, [])

    members: dict[Region, list[Op]] = {region: [] for region in regions}
    for op in live:
        members[op.region].append(op)
    for region in regions:
        region.effects = [op for op in region.effects if op in live]
        ordered: dict[Op, None] = {}
        for op in [*region.effects, *members[region]]:
            _after_its_arguments(op, ordered)
        region.ops = list(ordered)


def _after_its_arguments(op: Op, ordered: dict[Op, None]) -> None:
    if op not in ordered:
        for arg in op.args:
            if arg.region is op.region and not arg.is_const:
                _after_its_arguments(arg, ordered)
        ordered[op] = None
