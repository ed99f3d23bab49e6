"""`@hls.function`: a Python function with types and directives."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import HlsError, Place
from .arrays import Array
from .directives import Directives
from .scalars import Scalar

if TYPE_CHECKING:
    from tilemac_spec.custom import UnitSpec

    from ..design import Design
    from ..unit import Unit

Type = Scalar | Array


class Function:
    """Calling it runs the Python, with the arguments and the result converted to their types."""

    def __init__(self, python: Callable[..., Any], name: str, directives: Directives) -> None:
        if not inspect.isfunction(python):
            raise TypeError(f"hls.function takes a function written with def, not {python!r}")
        self.python, self.name, self.directives = python, name, directives
        self._unit: Unit | None = None
        self.__doc__, self.__name__ = python.__doc__, name
        self.place = Place(python.__code__.co_filename, python.__code__.co_firstlineno)
        self.signature = inspect.signature(python, follow_wrapped=False)
        self.parameters = {
            parameter.name: self._parameter_type(parameter)
            for parameter in self.signature.parameters.values()
        }
        result = self._evaluate(self.signature.return_annotation)
        #: One type, or a tuple of them.
        self.result: Any = result
        several = isinstance(result, tuple) and len(result) > 0
        self.results = [self._type(r, "the result") for r in (result if several else [result])]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and hasattr(args[0], "__tilemac_unit__"):
            return args[0].__tilemac_unit__(self)  # A DeviceArray, or a kernel's block.
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        for name, type in self.parameters.items():
            bound.arguments[name] = type(bound.arguments[name])
        result = self.python(*bound.args, **bound.kwargs)
        if isinstance(self.result, tuple):
            return tuple(type(item) for type, item in zip(self.results, result, strict=True))
        return self.result(result)

    def call_in_order(self, arguments: Sequence[Any]) -> Any:
        """Call it with one argument for each parameter, even if that is keyword-only."""
        bound = self.signature.bind_partial()
        bound.arguments.update(zip(self.parameters, arguments, strict=True))
        return self(*bound.args, **bound.kwargs)

    def with_directives(self, *, name: str | None = None, **directives: Any) -> "Function":
        """The same source, with these directives in place of those of the same names."""
        changed = _directives(self.directives, directives)
        return Function(self.python, self.name if name is None else _name(name), changed)

    def compile(self) -> "Design":
        """Schedule and bind it. The names that it uses from outside are read now."""
        from ..design import Design

        return Design(self)

    def as_unit(self, *, afresh: bool = False) -> "Unit":
        """It as a custom unit, compiled once unless `afresh`."""
        from ..unit import Unit

        if afresh or self._unit is None:
            self._unit = Unit(self)
        return self._unit

    @property
    def unit_spec(self) -> "UnitSpec":
        """How a Config describes it."""
        return self.as_unit().spec

    def __repr__(self) -> str:
        parameters = ", ".join(f"{name}: {type}" for name, type in self.parameters.items())
        return f"<hls.function {self.name}({parameters}) -> {self.result}>"

    def _parameter_type(self, parameter: inspect.Parameter) -> Type:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise HlsError(f"a function has fixed ports, so it cannot take {parameter}", self.place)
        return self._type(self._evaluate(parameter.annotation), f"parameter {parameter.name!r}")

    def _evaluate(self, annotation: Any) -> Any:
        if not isinstance(annotation, str):
            return annotation
        # `from __future__ import annotations` leaves them as text.
        try:
            return eval(annotation, self.python.__globals__)
        except NameError as error:
            reason = f"the annotation {annotation!r} is text, and in its module {error}"
            raise HlsError(reason, self.place) from None

    def _type(self, annotation: Any, what: str) -> Type:
        if not isinstance(annotation, Scalar | Array):
            found = "none" if annotation is inspect.Parameter.empty else repr(annotation)
            raise HlsError(
                f"{what} of {self.name} needs a type with a width, such as hls.Int(8), "
                f"hls.Fixed(16, 8) or hls.Array(hls.Int(8), 64), and has {found}",
                self.place,
            )
        return annotation


def function(python: Any = None, /, *, name: str | None = None, **directives: Any) -> Any:
    """Mark a function for synthesis: `@hls.function`, or `@hls.function(ii=1, ...)`."""
    checked = _directives(Directives(), directives)
    if python is None:
        return functools.partial(function, name=name, **directives)
    return Function(
        python, getattr(python, "__name__", "") if name is None else _name(name), checked
    )


def _directives(base: Directives, changes: dict[str, Any]) -> Directives:
    known = [field.name for field in dataclasses.fields(Directives)]
    if unknown := sorted(changes.keys() - known):
        raise TypeError(f"there is no directive {unknown[0]!r}; there are {', '.join(known)}")
    return dataclasses.replace(base, **changes)


def _name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"a name must be made of letters, digits and underscores, not {name!r}")
    return name
