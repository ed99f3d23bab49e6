"""Reading and writing a stream. Accesses in the arms of one `if` share a cycle of the port."""

from typing import Any

from ..errors import Refusal
from ..ir import arithmetic
from ..ir.conditions import Conjunction, any_of, conjunction, exclusive
from ..ir.graph import Kind, Op, Port
from . import numbers
from .tracer import Tracer


def call(t: Tracer, port: Port, method: str, args: list[Any]) -> Any:
    """A method of a stream."""
    match method, args:
        case "read", []:
            return _read(t, port)
        case "write", [value]:
            return _write(t, port, value)
    raise Refusal(
        "in hardware a stream has only .read() and .write(value): whether it is empty or full "
        "depends on timing, which Python does not have"
    )


def _read(t: Tracer, port: Port) -> Any:
    op, conditions = _shared(t, port, Kind.READ)
    if op and _depends_on_none(t.condition, t.region.effects[t.region.effects.index(op) :]):
        op.args = _enable(t, conditions)
    else:
        conditions = conditions[-1:]
        span = 0, (1 << port.bits) - 1
        op = t.b.effect(Kind.READ, _enable(t, conditions), span, t.region, port)
    t.latest[port] = op, conditions
    return numbers.typed(port.element, arithmetic.lanes(t.b, op, port)[0])


def _write(t: Tracer, port: Port, value: Any) -> None:
    raw = numbers.number(t, numbers.convert(t, port.element, value)).op
    beat = t.b.pack([raw], port.bits)
    op, conditions = _shared(t, port, Kind.WRITE)
    if op:
        t.region.effects.remove(op)
        beat = t.b.select(t.condition, beat, op.args[0])
    op = t.b.effect(Kind.WRITE, [beat, *_enable(t, conditions)], (0, 0), t.region, port)
    t.latest[port] = op, conditions


def _shared(t: Tracer, port: Port, kind: Kind) -> tuple[Op | None, list[Conjunction]]:
    """The access before, if it never happens together with this one; and the conditions of both."""
    own = conjunction(t.condition)
    op, earlier = t.latest.get(port, (None, []))
    if op and op.kind is not kind:
        raise Refusal(f"the stream {port.name!r} is a port, so it is read or written, not both")
    if op and op.region is t.region and all(exclusive(own, other) for other in earlier):
        return op, [*earlier, own]
    return None, [own]


def _enable(t: Tracer, conditions: list[Conjunction]) -> list[Op]:
    condition = any_of(t.b, conditions) if len(conditions) > 1 else t.condition
    return [] if condition.equals(1) else [condition]


def _depends_on_none(op: Op, effects: list[Op]) -> bool:
    later, seen, waiting = set(effects), {op}, [op]
    while waiting:
        new = {arg for arg in waiting.pop().args if arg.region is effects[0].region} - seen
        seen |= new
        waiting += new
    return later.isdisjoint(seen)
