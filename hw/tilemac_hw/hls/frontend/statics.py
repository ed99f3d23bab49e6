"""`hls.static`: registers and RAMs whose contents one call leaves for the next."""

import ast
from collections.abc import Hashable
from typing import Any, NamedTuple

from ..errors import Place, Refusal
from ..ir.graph import Kind, Op, Static
from ..ir.layout import Layout
from ..language import statics
from ..language.arrays import Array, ArrayValue
from . import arrays, numbers, sequences
from .tracer import Tracer
from .values import Banked, Boxed, Cells


class Declaration(NamedTuple):
    """One `hls.static` in the source."""

    name: str
    place: Place
    first: statics.Register | ArrayValue
    layout: Layout
    #: What `first` was made of.
    initial: Any


class Variable(NamedTuple):
    """A static in a trace. If it is in registers, `states` are their values as a call starts."""

    declaration: Declaration
    value: Banked | Boxed | Cells
    states: list[Op]


class DeclaredInLoop(Exception):
    """A loop carries only what it finds at its start, so the trace must begin again with this."""

    def __init__(self, key: Hashable, declaration: Declaration) -> None:
        self.key, self.declaration = key, declaration


def call(t: Tracer, node: ast.Call, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """The variable that this place in the source stands for."""
    owner = next(f for f in t.frame.chain() if f.directives or not f.caller).python
    key = owner, t.frame.python.__code__, node.lineno, node.col_offset
    type = numbers.in_python(statics.type_of, *args)
    layout = arrays.layout_of(t, type, name) if isinstance(type, Array) else Layout.spread(())
    initial = keywords.get("initial", 0)
    if key not in t.statics:
        first = numbers.in_python(statics.first_value, *args, **keywords)
        declaration = Declaration(name, t.b.place, first, layout, initial)
        if t.region.parent:
            raise DeclaredInLoop(key, declaration)
        declare(t, key, declaration)
    declared = t.statics[key].declaration
    if declared.first.type != type:
        raise Refusal(statics.OTHER_TYPE)
    if initial is not declared.initial:
        again = numbers.in_python(statics.first_value, *args, **keywords)
        if _as_array(again).raws() != _as_array(declared.first).raws():
            raise Refusal(
                "one hls.static is one variable, so it needs the same initial value each time "
                "that it is met"
            )
    return t.statics[key].value


def _as_array(first: statics.Register | ArrayValue) -> ArrayValue:
    return first if isinstance(first, ArrayValue) else Array(first.type, 1)([first.value])


def declare(t: Tracer, key: Hashable, declaration: Declaration) -> None:
    name, place, first, layout, _ = declaration
    array = _as_array(first)
    element, raws = array.type.element, array.raws()
    if layout.dim is not None:
        banked, order = arrays.in_memories(array.type, layout, name), layout.order()
        for number, bank in enumerate(banked.banks):
            bank.initial = [raws[index] for index in order[number :: layout.banks]]
        t.statics[key] = Variable(declaration, banked, [])
        return
    states = [
        Op(Kind.STATE, [], *element.limits, t.region, place, Static(repr(name), raw))
        for raw in raws
    ]
    cells = arrays.in_registers(t, array.type, (numbers.typed(element, op) for op in states))
    t.statics[key] = Variable(declaration, cells if array is first else Boxed(cells), states)


def finish(t: Tracer) -> None:
    """Give each register what the call leaves in it."""
    for _, value, states in t.statics.values():
        if states:
            rows = sequences.storage(value.cells if isinstance(value, Boxed) else value)
            items = [item for row in rows for item in row.items if not isinstance(item, Cells)]
            for state, item in zip(states, items, strict=True):
                state.next = numbers.number(t, item).op


def storage(t: Tracer) -> list[Any]:
    """The memories and cells of the static arrays."""
    return [part for variable in t.statics.values() for part in sequences.storage(variable.value)]
