"""What a variable can hold while a function is traced, besides Python's own constants."""

import enum
from dataclasses import dataclass
from typing import Any

from ..ir.graph import Memory, Op, Port
from ..ir.layout import Layout
from ..language.arrays import Array, ArrayValue
from ..language.fixed import FixedValue
from ..language.scalars import Scalar


class Sort(enum.Enum):
    """What a Number is when the function runs as Python."""

    INT = enum.auto()
    FIXED = enum.auto()
    #: That depends on the path taken, or the number of its fraction bits does.
    MIXED = enum.auto()


@dataclass(frozen=True)
class Number:
    """A number that is known only at run time: `op` / 2**`fraction`."""

    op: Op
    fraction: int = 0
    sort: Sort = Sort.INT


@dataclass(frozen=True)
class Unusable:
    """A value that hardware cannot hold. That is an error only if the variable is read."""

    reason: str


@dataclass(frozen=True)
class Several:
    """Stands for a tuple that was returned, whose items are kept in variables of their own."""

    count: int


@dataclass(eq=False)
class Cells:
    """A list, or a fully partitioned array of `type`. Its items are values, or rows of Cells."""

    items: list[Any]
    type: Array | None = None


@dataclass(frozen=True, eq=False)
class Banked:
    """An array in memories, or the part of one under the indices `prefix`."""

    element: Scalar
    layout: Layout
    banks: list[Memory]
    prefix: tuple[Op, ...] = ()

    @property
    def type(self) -> Array:
        return Array(self.element, *self.layout.shape[len(self.prefix) :])


@dataclass(frozen=True, eq=False)
class Choice:
    """`options[index]`, where the options are sequences and the index is known only at run time."""

    index: Op
    options: list[Any]


@dataclass(frozen=True, eq=False)
class Streamed:
    """A parameter that is a stream."""

    port: Port


@dataclass(frozen=True, eq=False)
class Boxed:
    """A static number. Its `.value` is the only item of `cells`."""

    cells: Cells


@dataclass(frozen=True)
class Method:
    """`owner.name`, which is about to be called."""

    owner: Any
    name: str


# Types are compared exactly. A subclass, or a NumPy scalar, has arithmetic of its own.
def is_constant_number(value: Any) -> bool:
    return type(value) in (int, bool, float, FixedValue)


def is_number(value: Any) -> bool:
    """Whether hardware can hold it."""
    return type(value) in (int, bool, FixedValue, Number)


def is_sequence(value: Any) -> bool:
    return type(value) in (tuple, list, range, bytes, ArrayValue, Cells, Banked, Choice)


def is_traced(value: Any) -> bool:
    """Whether any of it exists only in the trace."""
    if type(value) is tuple:
        return any(map(is_traced, value))
    return isinstance(
        value, Number | Unusable | Cells | Banked | Choice | Streamed | Boxed | Method
    )


def same(a: Any, b: Any) -> bool:
    """Whether no program could tell the two apart."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is FixedValue:
        return (a.raw, a.fraction) == (b.raw, b.fraction)
    if type(a) is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    return type(a) in (int, Number, Several) and bool(a == b)


def describe(value: Any) -> str:
    """What it is, for an error."""
    if isinstance(value, Number):
        return "an integer" if value.sort is Sort.INT else "a fixed-point number"
    if isinstance(value, Cells | Banked | Choice | ArrayValue):
        return "an array" if getattr(value, "type", None) else "a list"
    if isinstance(value, Streamed):
        return "a stream (whose items are taken with .read())"
    if isinstance(value, Boxed):
        return "a static (whose number is its .value)"
    if isinstance(value, Method):
        return f"the method .{value.name}, which must be called"
    if isinstance(value, Several):
        return f"a tuple of {value.count}"
    kind = type(value)
    if kind.__module__ == "numpy":
        return f"a NumPy {kind.__name__}, which overflows in its own way (use hls.table or int)"
    return "None" if value is None else f"a value of type {kind.__name__}"
