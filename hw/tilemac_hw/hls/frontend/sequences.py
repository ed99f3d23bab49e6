"""Reading and writing the items of arrays, lists, tuples and tables."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import Refusal
from ..ir import arithmetic
from ..ir.builder import Builder
from ..ir.graph import Kind, Memory, Op
from ..language.arrays import MOST_ELEMENTS, ArrayValue
from ..language.fixed import FixedValue
from . import numbers
from .tracer import Tracer
from .values import Banked, Boxed, Cells, Choice, Number, Sort, describe, is_number, is_sequence


def length(sequence: Any) -> int:
    if not is_sequence(sequence):
        raise Refusal(f"an array, a list or a tuple is needed here, not {describe(sequence)}")
    if isinstance(sequence, Choice):
        if len(lengths := set(map(length, sequence.options))) > 1:
            raise Refusal("the rows that this index chooses between have different lengths")
        return lengths.pop()
    if isinstance(sequence, Banked):
        return sequence.type.shape[0]
    return int(numbers.in_python(len, sequence.items if isinstance(sequence, Cells) else sequence))


def unpack(t: Tracer, sequence: Any) -> list[Any]:
    """All its items."""
    return [get(t, sequence, index) for index in t.copies(length(sequence))]


def get(t: Tracer, sequence: Any, index: Any) -> Any:
    """`sequence[index]`."""
    if type(index) is tuple:
        return get(t, *_last_step(t, sequence, index))
    if type(index) is slice:
        if type(sequence) is tuple:
            return numbers.in_python(sequence.__getitem__, index)
        if not is_sequence(sequence) or isinstance(sequence, Choice):
            raise Refusal(f"{describe(sequence)} cannot be sliced here")
        chosen = numbers.in_python(range(length(sequence)).__getitem__, index)
        if type(sequence) in (range, bytes):
            return sequence[index]
        return t.new_cells([get(t, sequence, chosen[at]) for at in t.copies(len(chosen))])
    position = _position(t, sequence, index)
    if isinstance(sequence, Choice):
        rows = [get(t, option, Number(position)) for option in sequence.options]
        return _pick(t, sequence.index, rows)
    if isinstance(sequence, Banked):
        part = replace(sequence, prefix=(*sequence.prefix, position))
        return part if len(part.prefix) < len(part.layout.shape) else _load_element(t, part)
    items = sequence.items if isinstance(sequence, Cells) else sequence
    return (
        numbers.refine(t, items[position.low]) if position.is_const else _pick(t, position, items)
    )


def put(t: Tracer, sequence: Any, index: Any, value: Any) -> None:
    """`sequence[index] = value`."""
    if type(index) is tuple:
        return put(t, *_last_step(t, sequence, index), value)
    if type(index) is slice:
        raise Refusal("a slice cannot be assigned to; write a loop")
    if not isinstance(sequence, Cells | Banked | Choice):
        raise Refusal(
            f"{describe(sequence)} from outside the function, or a tuple, cannot be changed: "
            "the hardware keeps nothing from one call to the next, but what hls.static makes"
        )
    position = _position(t, sequence, index)
    if isinstance(sequence, Choice):
        for number in range(sequence.index.low, sequence.index.high + 1):
            with t.under(t.b.eq(sequence.index, t.b.const(number))):
                put(t, sequence.options[number], Number(position), value)
        return None
    _require_own(t, sequence)
    if sequence.type:
        if len(sequence.type.shape) > 1:
            raise Refusal("an array is assigned one element at a time")
        value = numbers.convert(t, sequence.type.element, value)
    raw = numbers.number(t, value).op
    if isinstance(sequence, Banked):
        return _store_element(t, replace(sequence, prefix=(*sequence.prefix, position)), raw)
    for number in range(position.low, position.high + 1):
        numbers.number(t, old := sequence.items[number])
        written = t.b.both(t.condition, t.b.eq(position, t.b.const(number)))
        sequence.items[number] = _overwrite(t, written, value, old)
    return None


def assign(t: Tracer, target: ast.expr, value: Any) -> None:
    """`target = value`, which may unpack the value or write to an item."""
    match target:
        case ast.Name(name):
            t.frame.variables[name] = value
        case ast.Subscript() | ast.Attribute() if where := item_of(t, target):
            put(t, *where, value)
        case ast.Tuple(targets) | ast.List(targets):
            if any(isinstance(part, ast.Starred) for part in targets):
                raise Refusal("* is not supported here; name each item")
            if (found := length(value)) != len(targets):
                raise Refusal(f"in Python this raises ValueError: {found} values to unpack")
            items = [get(t, value, index) for index in range(found)]
            for part, item in zip(targets, items, strict=True):
                assign(t, part, item)
        case _:
            raise Refusal(
                "only variables, items of arrays and lists, and a static's .value can be set"
            )


def item_of(t: Tracer, target: ast.expr) -> tuple[Any, Any] | None:
    """The sequence and the index that a target stands for, if it is an item or a static's value."""
    match target:
        case ast.Subscript(sequence, index):
            return t.evaluate(sequence), t.evaluate(index)
        case ast.Attribute(owner, "value") if isinstance(box := t.evaluate(owner), Boxed):
            return box.cells, 0
    return None


def _overwrite(t: Tracer, written: Op, new: Any, old: Any) -> Any:
    # The old value lives on outside the present condition, which therefore says nothing of it.
    if written.is_const:
        return new if written.low else old
    ops, fraction, sort = numbers.align(t, [new, old])
    return Number(t.b.select(written, *ops), fraction, sort)


def storage(value: Any) -> list[Any]:
    """The memories and lists of cells that writing to `value` or its rows could change."""
    if isinstance(value, Banked):
        return list(value.banks)
    if isinstance(value, Cells):
        return [value, *(part for item in value.items for part in storage(item))]
    return []


def _require_own(t: Tracer, sequence: Cells | Banked) -> None:
    target = sequence.banks[0] if isinstance(sequence, Banked) else sequence
    for frame in t.frame.chain():
        if any(target is part for part in frame.borrowed):
            raise Refusal(
                f"{frame.python.__name__} is an hls.function, so in Python it writes to a copy of "
                "its argument; make that copy by calling the array's type, or drop the decorator"
            )


def _last_step(t: Tracer, array: Any, indices: tuple[Any, ...]) -> tuple[Any, Any]:
    """`a[i, j]` as the row `a[i]` and the index `j`."""
    first = array
    while isinstance(first, Choice):
        first = first.options[0]
    type_ = first.type if isinstance(first, Cells | Banked | ArrayValue) else None
    if type_ is None or not 0 < len(indices) <= len(type_.shape):
        raise Refusal(f"{describe(array)} does not take {len(indices)} indices")
    for index in indices:
        numbers.number(t, index)
    for index in indices[:-1]:
        array = get(t, array, index)
    return array, indices[-1]


def _position(t: Tracer, sequence: Any, index: Any) -> Op:
    """An index from the start, where Python also takes one from the end."""
    size, at = length(sequence), numbers.integer(t, index, "an index")
    if size == 0 or size > MOST_ELEMENTS:
        raise Refusal(f"a sequence of {size:,} items cannot be indexed")
    if at.low < -size or at.high >= size:
        reach = f"is {at.low}" if at.is_const else f"can be from {at.low:,} to {at.high:,}"
        t.defer(
            f"this index {reach}, and Python raises IndexError outside a length of {size}; "
            f"test it with `if`, or write it as i % {size}"
        )
    if at.low < 0:
        at = t.b.select(t.b.lt(at, t.b.const(0)), t.b.add(at, t.b.const(size)), at)
    return t.b.narrow(at, (0, size - 1))


def _pick(t: Tracer, index: Op, items: Any) -> Any:
    """`items[index]`. An item out of the index's reach is replaced by the nearest within it."""
    options = [items[max(number, index.low)] for number in range(index.high + 1)]
    if all(map(is_sequence, options)):
        return Choice(index, options)
    formats = {(type(item), getattr(item, "fraction", 0)) for item in options}
    if formats == {(int, 0)}:
        return Number(t.b.lookup(index, tuple(options)))
    if len(formats) == 1 and type(options[0]) is FixedValue:
        entries = tuple(item.raw for item in options)
        return Number(t.b.lookup(index, entries), options[0].fraction, Sort.FIXED)
    if odd := [item for item in options if not is_number(item) and type(item) is not float]:
        raise Refusal(
            f"an index that is known only at run time cannot choose {describe(odd[0])}; "
            "if it is a loop's, unroll that loop fully"
        )
    ops, fraction, sort = numbers.align(t, options)
    return Number(t.b.choose(index, ops), fraction, sort)


@dataclass(frozen=True)
class _Index:
    """An operation, with the operators that `Layout.locate` uses."""

    b: Builder
    op: Op

    def __add__(self, other: Any) -> "_Index":
        return _Index(self.b, self.b.add(self.op, _op(self.b, other)))

    def __mul__(self, factor: int) -> "_Index":
        return _Index(self.b, self.b.scale(self.op, factor))

    def __floordiv__(self, divisor: int) -> "_Index":
        return _Index(self.b, arithmetic.divide(self.b, self.op, self.b.const(divisor))[0])

    def __mod__(self, divisor: int) -> "_Index":
        return _Index(self.b, arithmetic.divide(self.b, self.op, self.b.const(divisor))[1])


def _op(b: Builder, index: Any) -> Op:
    return index.op if isinstance(index, _Index) else b.const(index)


def _locate(t: Tracer, element: Banked) -> tuple[Op, Op]:
    bank, word = element.layout.locate([_Index(t.b, op) for op in element.prefix])
    return (
        t.b.narrow(_op(t.b, bank), (0, element.layout.banks - 1)),
        t.b.narrow(_op(t.b, word), (0, element.layout.depth - 1)),
    )


def _load_element(t: Tracer, element: Banked) -> Number:
    bank, word = _locate(t, element)
    banks: Sequence[Memory] = [element.banks[max(n, bank.low)] for n in range(bank.high + 1)]
    words = [load(t, memory, word) for memory in banks]
    raw = words[-1] if bank.is_const else t.b.choose(bank, words)
    found: Number = numbers.refine(t, numbers.typed(element.element, raw))
    return found


def _store_element(t: Tracer, element: Banked, raw: Op) -> None:
    bank, word = _locate(t, element)
    for number in range(bank.low, bank.high + 1):
        written = t.b.both(t.condition, t.b.eq(bank, t.b.const(number)))
        store(t, element.banks[number], word, raw, written)


def load(t: Tracer, memory: Memory, address: Op) -> Op:
    """A word of a memory. One that this iteration has just read or written is not read again."""
    known = t.contents.setdefault(memory, {})
    if (t.region, address) not in known:
        span = memory.low, memory.high
        known[t.region, address] = t.b.effect(Kind.LOAD, [address], span, t.region, memory)
    t.guards.setdefault(known[t.region, address], []).append(t.condition)
    return known[t.region, address]


def store(t: Tracer, memory: Memory, address: Op, value: Op, condition: Op) -> None:
    if not condition.equals(0):
        t.b.effect(Kind.STORE, [address, value, condition], (0, 0), t.region, memory)
        t.contents[memory] = {(t.region, address): value} if condition.is_const else {}
