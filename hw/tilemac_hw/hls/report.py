"""What a design has and how fast it is, as plain data. Its schedule is a chart for each loop."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from .ir.graph import Kind, Op, Port, Program, width
from .schedule import Schedule, timing

if TYPE_CHECKING:
    from .design import Compiled, Design

VERSION = 1
_LOGIC = (Kind.ADD, Kind.SUB, Kind.LT, Kind.EQ, Kind.SELECT, Kind.AND, Kind.OR, Kind.XOR)


def summary(design: "Design") -> dict[str, Any]:
    function, program = design.function, design.program
    return {
        "version": VERSION,
        "name": function.name,
        "ii": design.ii,
        "latency": design.latency,
        "multipliers": design.multipliers,
        "clock_mhz": function.directives.clock_mhz,
        "estimated_mhz": round(1000 / _slowest_path(design), 1),
        "exact": design.is_exact,
        "ports": ports(design),
        "operators": _operators(design),
        "memories": _memories(program),
        "unrolled": _unrolled(design),
        "schedule": [_region(schedule) for schedule in design.schedule.walk()],
    }


def _slowest_path(design: "Design") -> float:
    starts = {op: time for each in design.schedule.walk() for op, time in each.start.items()}
    shared = [
        multiplier.early[op] + timing.LUT + timing.sharing(len(multiplier.early))
        if op in multiplier.early
        else starts[op].ns + timing.delay(op) + timing.sharing(multiplier.ways)
        for multiplier in design.binding
        for op in multiplier.ops
    ]
    return timing.REGISTER + max(design.schedule.longest_ns, timing.STALL, *shared)


def _unrolled(design: "Design") -> list[dict[str, Any]]:
    """The loops that pipelining has unrolled, and the II that needed each."""
    loops = design.unrolling.loops
    found = {(loops[nest], loops[outer]): None for nest, outer in design.unrolling.chosen.items()}
    return [
        {
            "name": loop.name,
            "line": loop.place.line,
            "copies": loop.count,
            "inside": outer.name,
            "ii": outer.wanted_ii,
        }
        for loop, outer in sorted(found, key=lambda pair: pair[0].place)
    ]


def ports(design: "Compiled") -> list[dict[str, Any]]:
    inputs = [_port(port, "in") for port in design.inputs]
    return inputs + [_port(port, "out") for port in design.outputs]


def _port(port: Port, direction: str) -> dict[str, Any]:
    return {
        "name": port.name,
        "direction": direction,
        "type": str(port.type),
        "bits": port.bits,
        "lanes": port.layout.banks,
        "beats": None if port.is_stream else port.layout.depth,
    }


def _operators(design: "Design") -> list[dict[str, Any]]:
    """For each kind: how many operations there are, on how many operators, and the widest."""
    ops: dict[Kind, list[Op]] = defaultdict(list)
    for op in design.program.ops():
        if op.kind in (Kind.MUL, *_LOGIC) and timing.delay(op):
            ops[op.kind].append(op)
    return [
        {
            "kind": kind.value,
            "operations": len(ops[kind]),
            "operators": design.multipliers if kind is Kind.MUL else len(ops[kind]),
            "bits": max(x.bits for op in ops[kind] for x in (op.args if op.bits == 1 else [op])),
        }
        for kind in (Kind.MUL, *_LOGIC)
        if kind in ops
    ]


def _memories(program: Program) -> list[dict[str, Any]]:
    """A RAM that holds an argument or a result has a `reason` and a `remedy`."""
    ops = list(program.ops())
    banks = dict.fromkeys(op.detail for op in ops if op.kind is Kind.LOAD)
    rams = Counter(
        ("RAM", b.name.partition("[")[0], b.depth, width(b.low, b.high), program.obstacles.get(b))
        for b in banks
    )
    tables = Counter(
        ("table", f"line {op.place.line}", len(op.detail), op.bits, None)
        for op in ops
        if op.kind is Kind.LOOKUP
    )
    return [
        {"kind": kind, "name": name, "count": count, "words": words, "bits": bits}
        | (obstacle._asdict() if obstacle else {})
        for (kind, name, words, bits, obstacle), count in (rams + tables).items()
    ]


def _region(schedule: Schedule) -> dict[str, Any]:
    """Each step is what one line does of one kind in one cycle, and for how many cycles."""
    region, steps = schedule.region, Counter[tuple[int, int, str, int]]()
    for op in region.ops:
        if op.kind is Kind.LOOP:
            label, cycles = op.detail.name, schedule.loops[op].latency
        elif op in schedule.held and op.kind is not Kind.MUL:
            label, cycles = f"{op.kind.value} {op.detail.name.partition('[')[0]}", 1
        elif timing.delay(op):
            label, cycles = f"carry {op.detail}" if op.next else op.kind.value, 1
        else:
            continue
        steps[schedule.start[op].cycle, op.place.line, label, cycles] += 1
    return {
        "name": region.name,
        "line": region.place.line,
        "nesting": region.depth,
        "iterations": region.trips,
        "ii": schedule.ii,
        "depth": schedule.depth,
        "latency": schedule.latency,
        "limit": schedule.limit,
        "steps": [
            {"cycle": cycle, "cycles": cycles, "line": line, "what": what, "count": count}
            for (cycle, line, what, cycles), count in sorted(steps.items(), key=lambda s: s[0][0])
        ],
    }
