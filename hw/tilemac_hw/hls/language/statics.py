"""Values that last from one call to the next."""

import inspect
from typing import Any

from . import scope
from .arrays import Array, ArrayValue
from .scalars import Scalar

OTHER_TYPE = "one hls.static is one variable, so it needs the same type each time that it is met"


class Register:
    """A number that lasts. Assigning to `value` converts to its type."""

    __slots__ = ("_value", "type")

    def __init__(self, type: Scalar, value: Any) -> None:
        self.type, self.value = type, value

    @property
    def value(self) -> Any:
        """What it holds now."""
        return self._value

    @value.setter
    def value(self, new: Any) -> None:
        self._value = self.type(new)


def static(element: Scalar | Array, *shape: int, initial: Any = 0) -> Any:
    """A variable that keeps its value between calls, as `static` does in C.

    With a shape it is an array. Without one, its number is `.value`.
    """
    around, frame = scope.current.get(), inspect.currentframe()
    if around is None or around.is_region:
        raise TypeError("hls.static belongs inside a function that is marked with @hls.function")
    assert frame and frame.f_back
    key = around.python, frame.f_back.f_code, frame.f_back.f_lasti
    if key not in around.statics:
        around.statics[key] = first_value(element, *shape, initial=initial)
    if around.statics[key].type != type_of(element, *shape):
        raise TypeError(OTHER_TYPE)
    return around.statics[key]


def type_of(element: Scalar | Array, *shape: int) -> Scalar | Array:
    """The type that `static` makes of these arguments."""
    if isinstance(element, Scalar | Array) and not shape:
        return element
    return Array(element, *shape)  # type: ignore[arg-type]


def first_value(element: Scalar | Array, *shape: int, initial: Any = 0) -> Register | ArrayValue:
    """A static before the first call. One number fills a whole array."""
    type = type_of(element, *shape)
    if isinstance(type, Scalar):
        return Register(type, initial)
    if hasattr(initial, "__len__"):
        return type(initial)
    return type.from_raws([type.element.to_raw(initial)] * type.size)
