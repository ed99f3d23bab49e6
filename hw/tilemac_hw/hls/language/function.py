"""`@hls.function` and `@hls.dataflow`: Python functions with types and directives."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from ..errors import HlsError, Place
from . import scope
from .arrays import Array
from .directives import Directives
from .scalars import Scalar
from .streams import Stream

if TYPE_CHECKING:
    from tilemac_spec.custom import UnitSpec

    from ..design import Compiled
    from ..unit import Unit

Type = Scalar | Array


class Function:
    """Calling it runs the Python, with the arguments and the result converted to their types."""

    DIRECTIVES: ClassVar[tuple[str, ...]] = (
        *("ii", "pipeline", "unroll", "partition", "multipliers", "clock_mhz"),
    )
    is_region: ClassVar[bool] = False

    def __init__(self, python: Callable[..., Any], name: str, directives: Directives) -> None:
        if not inspect.isfunction(python):
            raise TypeError(f"hls.function takes a function written with def, not {python!r}")
        self.python, self.name, self.directives = python, name, directives
        self._unit: Unit | None = None
        self.reset()
        self.__doc__, self.__name__ = python.__doc__, name
        self.place = Place(python.__code__.co_filename, python.__code__.co_firstlineno)
        self.signature = inspect.signature(python, follow_wrapped=False)
        self.parameters = {
            parameter.name: self._parameter_type(parameter)
            for parameter in self.signature.parameters.values()
        }
        result = self._evaluate(self.signature.return_annotation)
        has_streams = any(isinstance(type, Stream) for type in self.parameters.values())
        #: One type, or a tuple of them. A function that writes a stream may have None.
        self.result: Any = result
        listed = result if isinstance(result, tuple) and result else [result]
        if has_streams and result in (None, inspect.Signature.empty):
            self.result, listed = None, []
        self.results = [self._type(item, "the result") for item in listed]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and hasattr(args[0], "__tilemac_unit__"):
            return args[0].__tilemac_unit__(self)  # An array that is on the device, or traced.
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        around = scope.current.get()
        if around and around.connect:
            return around.connect(self, bound.arguments)
        for name, type in self.parameters.items():
            given = bound.arguments[name]
            bound.arguments[name] = (
                type.accept(given, f"{name!r} of {self.name}")
                if isinstance(type, Stream)
                else type(given)
            )
        statics = around.statics_of_callee() if around else self._statics
        result = self._run(scope.Scope(self.python, statics, self.is_region), bound)
        if isinstance(self.result, tuple):
            return tuple(type(item) for type, item in zip(self.results, result, strict=True))
        if self.result is None and result is not None:
            raise TypeError(f"{self.name} returns a value, so its result needs a type")
        return self.result and self.result(result)

    def _run(self, own: scope.Scope, bound: inspect.BoundArguments) -> Any:
        token = scope.current.set(own)
        try:
            result = self.python(*bound.args, **bound.kwargs)
        finally:
            scope.current.reset(token)
        for fifo in filter(len, own.fifos):
            raise ValueError(
                f"{self.name} ends with {len(fifo):,} unread in a {fifo} between its stages, "
                "where hardware would keep them for the next call"
            )
        return result

    def reset(self) -> None:
        """Give its statics their initial values again."""
        self._statics: dict[Hashable, Any] = {}

    def call_in_order(self, arguments: Sequence[Any]) -> Any:
        """Call it with one argument for each parameter, even if that is keyword-only."""
        bound = self.signature.bind_partial()
        bound.arguments.update(zip(self.parameters, arguments, strict=True))
        return self(*bound.args, **bound.kwargs)

    def with_directives(self, *, name: str | None = None, **directives: Any) -> "Function":
        """The same source, with these directives in place of those of the same names."""
        changed = _directives(type(self), self.directives, directives)
        return type(self)(self.python, self.name if name is None else _name(name), changed)

    def compile(self) -> "Compiled":
        """Schedule and bind it. The names that it uses from outside are read now."""
        from ..region import compile_any

        return compile_any(self)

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

    def _parameter_type(self, parameter: inspect.Parameter) -> Type | Stream:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise HlsError(f"a function has fixed ports, so it cannot take {parameter}", self.place)
        type = self._evaluate(parameter.annotation)
        return (
            type if isinstance(type, Stream) else self._type(type, f"parameter {parameter.name!r}")
        )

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


class Dataflow(Function):
    """A function that only calls others. Each call is a module, and they all run at once."""

    DIRECTIVES = ("depth", "clock_mhz")
    is_region = True


def function(python: Any = None, /, *, name: str | None = None, **directives: Any) -> Any:
    """Mark a function for synthesis: `@hls.function`, or `@hls.function(ii=1, ...)`."""
    return _marked(Function, python, name, directives)


def dataflow(python: Any = None, /, *, name: str | None = None, **directives: Any) -> Any:
    """Mark a function as a dataflow region: the functions that it calls are joined by FIFOs."""
    return _marked(Dataflow, python, name, directives)


def _marked(kind: type[Function], python: Any, name: str | None, given: dict[str, Any]) -> Any:
    checked = _directives(kind, Directives(), given)
    if python is None:
        return functools.partial(_marked, kind, name=name, given=given)
    return kind(python, getattr(python, "__name__", "") if name is None else _name(name), checked)


def _directives(kind: type[Function], base: Directives, changes: dict[str, Any]) -> Directives:
    if unknown := sorted(changes.keys() - kind.DIRECTIVES):
        hint = "; a dataflow region is marked with @hls.dataflow" * (unknown[0] == "dataflow")
        known = ", ".join(kind.DIRECTIVES)
        raise TypeError(f"there is no directive {unknown[0]!r}; there are {known}{hint}")
    return dataclasses.replace(base, **changes)


def _name(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"a name must be made of letters, digits and underscores, not {name!r}")
    return name
