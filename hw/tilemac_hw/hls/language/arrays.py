"""Array types, and their values in plain Python."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .scalars import Int, Scalar, whole_number

MOST_ELEMENTS = 1 << 20


@dataclass(frozen=True, init=False)
class Array:
    """The type of an array: `Array(Int(8), 4, 16)`. Calling it copies and converts a sequence."""

    element: Scalar
    shape: tuple[int, ...]

    def __init__(self, element: Scalar, *shape: int) -> None:
        if not isinstance(element, Scalar):
            raise TypeError(f"an array's elements need a type such as Int(8), not {element!r}")
        if not shape:
            raise TypeError("an array needs a length, as in Array(Int(8), 64)")
        sizes = tuple(whole_number(size, "an array's length", 1, MOST_ELEMENTS) for size in shape)
        whole_number(math.prod(sizes), "an array's size", 1, MOST_ELEMENTS)
        object.__setattr__(self, "element", element)
        object.__setattr__(self, "shape", sizes)

    @property
    def size(self) -> int:
        """How many elements it has."""
        return math.prod(self.shape)

    def __call__(self, values: Any) -> "ArrayValue":
        return _converted(self, values, writable=True)

    def from_raws(self, raws: Iterable[int]) -> "ArrayValue":
        """The array whose elements, in row-major order, have these bits."""
        items: list[Any] = [self.element.from_raw(raw) for raw in raws]
        for size in reversed(self.shape[1:]):
            items = [items[start : start + size] for start in range(0, len(items), size)]
        return self(items)

    def __repr__(self) -> str:
        return f"Array({self.element}, {', '.join(map(str, self.shape))})"


class ArrayValue:
    """An array, indexed as `a[i][j]` or `a[i, j]`. A store converts to the elements' type."""

    def __init__(self, type: Array, items: list[Any], writable: bool) -> None:
        self.type, self._items, self._writable = type, items, writable

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __getitem__(self, index: Any) -> Any:
        first, rest = self._split(index)
        return self._items[first][rest] if rest else self._items[first]

    def __setitem__(self, index: Any, value: Any) -> None:
        first, rest = self._split(index)
        if not self._writable:
            raise TypeError("a table is constant")
        if rest:
            self._items[first][rest] = value
        elif len(self.type.shape) > 1 or isinstance(first, slice):
            raise TypeError("an array is assigned one element at a time")
        else:
            self._items[first] = self.type.element(value)

    def _split(self, index: Any) -> tuple[Any, tuple[Any, ...]]:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if len(rest) >= len(self.type.shape):
            raise IndexError(f"too many indices for {self.type}")
        return first, tuple(rest)

    def tolist(self) -> list[Any]:
        """Its elements, in nested lists."""
        return [item.tolist() if isinstance(item, ArrayValue) else item for item in self._items]

    def raws(self) -> list[int]:
        """The bits of its elements, in row-major order."""
        if len(self.type.shape) > 1:
            return [raw for row in self._items for raw in row.raws()]
        return [self.type.element.to_raw(item) for item in self._items]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        import numpy as np

        whole = isinstance(self.type.element, Int)
        return np.array(self.tolist(), dtype or (None if whole else float))

    def __repr__(self) -> str:
        return f"{self.type}({self.tolist()})"


def _converted(type: Array, values: Any, *, writable: bool) -> ArrayValue:
    if not hasattr(values, "__len__") or len(values) != type.shape[0]:
        found = len(values) if hasattr(values, "__len__") else repr(values)
        raise ValueError(f"{type} needs {type.shape[0]} items, and was given {found}")
    if len(type.shape) == 1:
        return ArrayValue(type, [type.element(value) for value in values], writable)
    row = Array(type.element, *type.shape[1:])
    return ArrayValue(type, [_converted(row, v, writable=writable) for v in values], writable)


def zeros(element: Scalar, *shape: int) -> ArrayValue:
    """A new array of zeros."""
    type = Array(element, *shape)
    return type.from_raws([0] * type.size)


def table(element: Scalar, values: Any) -> ArrayValue:
    """A constant array of `values`, which may be nested lists or a NumPy array."""
    values = values if hasattr(values, "__len__") else list(values)
    shape, inner = [], values
    while hasattr(inner, "__len__") and not isinstance(inner, str):
        shape.append(len(inner))
        inner = inner[0] if len(inner) else None
    return _converted(Array(element, *shape), values, writable=False)
