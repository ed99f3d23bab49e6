"""Streams: the type of a port that a function reads or writes itself, and a queue in Python."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import Refusal
from . import scope
from .arrays import MOST_ELEMENTS
from .scalars import Scalar, whole_number

#: The least with which a FIFO moves a beat in every cycle.
DEFAULT_DEPTH = 2


class Stream:
    """As `hls::stream`. It is also a parameter's type, and calling it makes another, with items.

    `depth` is that of its FIFO in a dataflow region. In Python it holds any number of items.
    """

    def __init__(self, element: Scalar, *, depth: int = DEFAULT_DEPTH) -> None:
        if not isinstance(element, Scalar):
            raise TypeError(f"a stream's items need a type such as Int(8), not {element!r}")
        self.element = element
        self.depth = whole_number(depth, "a stream's depth", 1, MOST_ELEMENTS)
        self._items: collections.deque[Any] = collections.deque()
        if (around := scope.current.get()) and around.is_region:
            around.fifos.append(self)

    def __call__(self, items: Iterable[Any] = ()) -> "Stream":
        made = Stream(self.element, depth=self.depth)
        for item in items:
            made.write(item)
        return made

    def read(self) -> Any:
        """Take its oldest item. Hardware waits for one, where Python raises EOFError."""
        _require_stage()
        if not self._items:
            raise EOFError(f"a {self} is read when it is empty, so hardware would wait for ever")
        return self._items.popleft()

    def write(self, value: Any) -> None:
        """Add an item, converted to its type."""
        _require_stage()
        self._items.append(self.element(value))

    def __len__(self) -> int:
        _require_stage()
        return len(self._items)

    def __iter__(self) -> Iterator[Any]:
        """Its items, which stay in it."""
        _require_stage()
        return iter(self._items)

    def __repr__(self) -> str:
        return f"Stream({self.element})"

    def accept(self, given: Any, what: str) -> "Stream":
        """An argument for a parameter of this type. It is not copied, since the call changes it."""
        if not isinstance(given, Stream) or given.element != self.element:
            found = given if isinstance(given, Stream) else type(given).__name__
            raise TypeError(f"{what} takes a {self}, not a {found}; make one as hls.{self}(items)")
        return given


def _require_stage() -> None:
    if (around := scope.current.get()) and around.connect:
        raise Refusal("a dataflow region only joins its stages; use this stream in one of them")
