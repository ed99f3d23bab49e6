"""Making arrays: new ones, and copies."""

from collections.abc import Iterator
from typing import Any

from ..errors import Refusal, TooLarge
from ..ir.graph import Memory, Transfer
from ..ir.layout import Layout
from ..language.arrays import Array
from . import numbers, sequences
from .tracer import MOST_COPIES, Tracer
from .values import Banked, Cells, Number


def layout_of(t: Tracer, type: Array, name: str) -> Layout:
    """The layout that the directives give to the array of that name."""
    layout = Layout.of(type.shape, t.directive("partition", [name]), name)
    if layout.banks > MOST_COPIES:
        raise TooLarge(
            f"{name!r} would be partitioned into {layout.banks:,} parts, and the most is "
            f"{MOST_COPIES:,}"
        )
    return layout


def in_memories(type: Array, layout: Layout, name: str) -> Banked:
    """An array that still holds whatever the call before left in it."""
    names = [f"{name}[bank {n}]" if layout.banks > 1 else name for n in range(layout.banks)]
    banks = [Memory(bank, layout.depth, *type.element.limits) for bank in names]
    return Banked(type.element, layout, banks)


def in_registers(t: Tracer, type: Array, elements: Iterator[Any]) -> Cells:
    """An array of those elements, which come in row-major order."""
    if len(type.shape) == 1:
        return t.new_cells([next(elements) for _ in range(type.shape[0])], type)
    row = Array(type.element, *type.shape[1:])
    return t.new_cells([in_registers(t, row, elements) for _ in range(type.shape[0])], type)


def zeros(t: Tracer, type: Array, name: str) -> Cells | Banked:
    layout = layout_of(t, type, name)
    if layout.dim is None:
        return in_registers(t, type, iter([type.element(0)] * type.size))
    array = in_memories(type, layout, name)
    with t.sweep(f"clear {name}", layout.depth) as word:
        for bank in array.banks:
            sequences.store(t, bank, word, t.b.const(0), t.b.const(1))
    t.transfers.append(Transfer(t.region.effects[-1], array.banks, None))
    return array


def elements(t: Tracer, type: Array, source: Any) -> Iterator[Any]:
    """The elements of `source` in row-major order, converted. It must have the type's shape."""
    _require_length(type, source)
    for index in t.copies(type.shape[0]):
        item = sequences.get(t, source, index)
        if len(type.shape) == 1:
            yield numbers.convert(t, type.element, item)
        else:
            yield from elements(t, Array(type.element, *type.shape[1:]), item)


def copy(t: Tracer, type: Array, source: Any, name: str, layout: Layout) -> Cells | Banked:
    """`type(source)`."""
    if layout.dim is None:
        return in_registers(t, type, iter(list(elements(t, type, source))))
    array = in_memories(type, layout, name)
    if isinstance(source, Banked) and not source.prefix and source.layout == layout:
        with t.sweep(f"copy to {name}", layout.depth) as word:
            for old, new in zip(source.banks, array.banks, strict=True):
                value = numbers.typed(source.element, sequences.load(t, old, word))
                raw = numbers.convert(t, type.element, value).op
                sequences.store(t, new, word, raw, t.b.const(1))
    else:
        _copy_rows(t, array, source, name)
    return array


def _copy_rows(t: Tracer, target: Banked, source: Any, name: str) -> None:
    _require_length(target.type, source)
    with t.sweep(f"copy to {name}", target.type.shape[0]) as counter:
        item = sequences.get(t, source, Number(counter))
        if len(target.type.shape) == 1:
            sequences.put(t, target, Number(counter), item)
        else:
            _copy_rows(t, sequences.get(t, target, Number(counter)), item, name)


def _require_length(type: Array, source: Any) -> None:
    if (found := sequences.length(source)) != type.shape[0]:
        raise Refusal(f"{type} needs {type.shape[0]} items, and this has {found}")
