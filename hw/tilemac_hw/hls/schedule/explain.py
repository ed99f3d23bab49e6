"""Says what prevents an II, at which line, and what would help."""

from collections.abc import Iterable

from ..errors import IntervalError, Place
from ..ir.graph import Kind, Memory, Port, Region
from . import timing
from .modulo import Failure
from .problem import Edge, Problem
from .result import Resource


def unmet(
    problem: Problem, failure: Failure, multipliers: int, wanted: int, best: int
) -> IntervalError:
    reason, remedy, place = cause(problem, failure, multipliers)
    region = problem.region
    subject = f"the loop at line {region.place.line}" if region.parent else region.name
    error = IntervalError(
        f"{subject} cannot have an II of {wanted}: {reason}. What would help: {remedy}; "
        f"or an II of {best}, which can be met",
        place,
    )
    error.nest = region.nest
    return error


def cause(problem: Problem, failure: Failure, multipliers: int) -> tuple[str, str, Place]:
    """The reason, the remedy and the line."""
    found = []
    if failure.recurrence:
        found.append(_recurrence(problem, failure.recurrence))
    if failure.resource:
        found.append(_resource(problem, failure.resource, multipliers))
    if not found:
        reason = "a call starts when an input is offered, and the call before is still reading them"
        return reason, "read an argument in the function's first loop", problem.region.place
    reasons, remedies, places = zip(*found, strict=True)
    return "; and ".join(reasons), "; ".join(remedies), places[0]


def _lines(places: Iterable[Place]) -> str:
    lines = sorted({place.line for place in places})
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"


def _array(memory: Memory) -> str:
    return memory.name.partition("[")[0]


def _resource(problem: Problem, resource: Resource, multipliers: int) -> tuple[str, str, Place]:
    uses = [use for uses in problem.uses.values() for use in uses if use.resource == resource]
    cycles, where = sum(use.cycles for use in uses), _lines(use.place for use in uses)
    each = "each iteration" if problem.region.parent else "each call"
    match resource.of:
        case Memory(name) as memory:
            reason = f"{name!r} has one {resource.kind} port, and {each} needs it for {cycles:,} "
            reason += f"cycles ({where})"
            remedy = (
                f"spread those accesses over more banks, with partition={{{_array(memory)!r}: "
                "hls.cyclic(n)}, hls.block(n) or hls.complete()"
            )
        case Port(name) as port:
            reason = f"the port {name!r} moves one beat a cycle, and {each} needs it for "
            reason += f"{cycles:,} cycles ({where})"
            remedy = "partition that array, which puts more elements in a beat"
            if port.is_stream:
                remedy = "put several items in one beat, with hls.concat and hls.bits"
        case Region(implicit=True) as loop:
            reason = f"it takes {cycles:,} cycles to {loop.name} ({where})"
            remedy = "partition that array into more banks"
        case Region() as loop:
            reason = f"the loop at {where} takes {cycles:,} cycles to start its {loop.trips:,} "
            reason += "iterations"
            remedy = "unroll that loop further, and partition the arrays that it reads"
        case _:
            reason = f"{each} needs {cycles:,} cycles of a multiplier ({where}), and may have "
            reason += f"{multipliers} of them"
            remedy = "raise the limit on multipliers"
    return reason, remedy, uses[-1].place


def _recurrence(problem: Problem, path: list[Edge]) -> tuple[str, str, Place]:
    carried = next(edge for edge in reversed(path) if edge.distance)
    turn = "iteration" if problem.region.parent else "call"
    later = f"the next {turn}" if carried.distance == 1 else f"{carried.distance} {turn}s later"
    ops = [edge.after for edge in path]
    steps = [op for op in ops if op.kind is Kind.LOOP or (timing.delay(op) and not op.next)]
    through = ", ".join(dict.fromkeys(f"{op.kind.value} at line {op.place.line}" for op in steps))
    slower = "lower clock_mhz, so that more operations chain in a cycle"
    first, second = carried.accesses or (None, None)
    if first and second and isinstance(memory := first.resource.of, Memory):
        done = {"read": "read", "write": "written"}
        reason = (
            f"a dependence through memory: a word of {memory.name!r} that is "
            f"{done[first.resource.kind]} at line {first.place.line} may be "
            f"{done[second.resource.kind]} at line {second.place.line} in {later}"
        )
        remedy = f"keep it in registers, with partition={{{_array(memory)!r}: hls.complete()}}"
        place = first.place
    elif first and second and first.resource != second.resource:
        reason = (
            "no input is read in every call, so a call starts unasked and may wait for ever; it "
            "must not read until the call before has written its results"
        )
        remedy = "read one input in every call; or do the work in a pipelined loop"
        place = second.place
    elif carried.after.next:
        reason = f"a recurrence: {carried.after.detail} is needed in {later}"
        remedy = f"{slower}; or take work off that path, as by keeping several partial results"
        place = (steps or ops)[-1].place
    else:
        assert first and first.resource.of
        reason = f"the beats of the port {first.resource.of.name!r} must stay in order"
        remedy, place = slower, carried.before.place
    return f"{reason}, by way of {through}" if through else reason, remedy, place
