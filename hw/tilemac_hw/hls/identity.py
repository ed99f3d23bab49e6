"""The hash by which a custom unit is known: of what it computes, and not of how it is built.

A unit with few inputs is known by its result for each. Any other is known by its source, and that
of all that it uses, without directives, comments, places or the names of variables.
"""

import ast
import contextlib
import itertools
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tilemac_build import cache

from .design import Design, Scheduled, as_released
from .errors import HlsError, Refusal
from .frontend import source
from .frontend.tracer import Frame
from .ir.graph import Kind, Memory, Op, Port, Region
from .language.arrays import Array, ArrayValue
from .language.fixed import FixedValue
from .language.scalars import Scalar

if TYPE_CHECKING:
    from .language.function import Function

#: Every input of so many bits is tried, unless a loop could make that slow.
_MOST_TRIED_BITS = 12
_IGNORED = ("annotation", "returns", "decorator_list", "defaults", "kw_defaults", "kind", "ctx")


def of_function(design: Design, run: Callable[[np.ndarray], np.ndarray]) -> int:
    """The hash of a unit, whose Python `run` calls on rows of raw integers."""
    (port,), walk = design.inputs, _Source()
    tokens, count = list(walk.tokens(design.function)), port.layout.banks * port.layout.depth
    if count * port.element.bits <= _MOST_TRIED_BITS and not walk.has_loops:
        low, high = port.element.span
        rows = itertools.product(range(low, high + 1), repeat=count)
        tokens = run(np.array(list(rows))).tolist()
    elif not walk.is_complete:
        tokens += _circuit(Scheduled(design.program, design.schedule))
    return _hash(iter(tokens))


def of_released_circuit(function: "Function") -> int | None:
    """The hash that the released versions gave it, if they could compile it."""
    with contextlib.suppress(HlsError):
        return _hash(_circuit(as_released(function)))
    return None


def _hash(tokens: Iterator[object]) -> int:
    return int(cache.digest(*map(repr, tokens))[:8], 16)


def _circuit(design: Scheduled) -> Iterator[object]:
    """All that decides the circuit, with no names or lines."""
    numbers: dict[object, int] = {}

    def plain(value: Any) -> object:
        if isinstance(value, Op) and value.is_const:
            return str(value.low)
        if isinstance(value, Op | Memory | Port | Region):
            return numbers.setdefault(value, len(numbers)), getattr(value, "layout", None)
        return value

    for schedule in design.body.walk():
        yield schedule.ii, schedule.region.trips
        for op in schedule.region.ops:
            detail = None if op.kind is Kind.CARRY else plain(op.detail)
            yield plain(op), op.kind.name, [plain(arg) for arg in op.needs()], detail, op.range
            yield schedule.start[op].cycle, [copy for _, copy in schedule.held.get(op, [])]


class _Source:
    def __init__(self) -> None:
        self._functions: dict[types.FunctionType, int] = {}
        self.keywords: set[str] = set()
        self.is_complete, self.has_loops = True, False
        #: The lists that are being gone through, since one may hold itself.
        self._open: list[int] = []

    def tokens(self, function: "Function") -> Iterator[object]:
        yield from self.value(function)
        for python in self._functions:  # A parameter's name matters if a call uses it.
            names = python.__code__.co_varnames
            yield [(place, name) for place, name in enumerate(names) if name in self.keywords]

    def value(self, value: Any) -> Iterator[object]:
        if isinstance(value, int | float | str | bytes | range | Scalar | Array | None):
            yield hex(value) if type(value) is int else value
        elif isinstance(value, FixedValue):
            yield "fixed", value.raw, value.fraction
        elif isinstance(value, ArrayValue):
            yield value.type, value.raws()
        elif isinstance(value, np.ndarray | np.generic):
            yield "NumPy", value.tolist()
        elif isinstance(value, list | tuple) and id(value) not in self._open:
            self._open.append(id(value))
            yield type(value).__name__, len(value)
            for item in value:
                yield from self.value(item)
            self._open.pop()
        elif hasattr(value, "as_unit"):
            yield list(value.parameters.values()), value.result
            yield from self.value(value.python)
        elif isinstance(value, types.MethodType):
            yield value.__name__
            yield from self.value(value.__self__)
        elif type(value) is types.FunctionType and not _is_ours(value):
            yield from self._function(value)
        elif isinstance(value, types.ModuleType):
            # It is passed around, so which of its names are used shows only in the circuit.
            yield value.__name__
            self.is_complete = False
        elif callable(value):  # One of Python's own or of ours, or one that cannot be called.
            # math and hls both have a sqrt and an exp.
            yield "named", getattr(value, "__name__", type(value).__name__), _is_ours(value)
        else:  # A table can be made of anything that has items, and only the circuit shows those.
            yield type(value).__name__
            self.is_complete = False

    def _function(self, python: types.FunctionType) -> Iterator[object]:
        known = python in self._functions
        yield "function", self._functions.setdefault(python, len(self._functions))
        if known:
            return
        try:
            tree = source.definition(python.__code__, python.__code__.co_filename)
        except Refusal:  # The unit has compiled, so it never calls this one.
            return
        yield from self.value([python.__defaults__, list((python.__kwdefaults__ or {}).values())])
        body = tree.body[ast.get_docstring(tree) is not None :]
        yield from _Function(self, python, tree).tokens([tree.args, *body])


class _Function:
    """One definition. Its variables are numbered, and a name from outside stands for its value."""

    def __init__(self, whole: _Source, python: types.FunctionType, tree: ast.FunctionDef) -> None:
        self._whole, self._frame = whole, Frame(python, {})
        stored = (n.id for n in source.nodes(tree, ast.Name) if isinstance(n.ctx, ast.Store))
        self._own = {*stored, *(node.arg for node in source.nodes(tree, ast.arg))}
        self._others = {*python.__code__.co_names, *python.__code__.co_freevars}
        self._numbers: dict[str, int] = {}

    def tokens(self, node: Any) -> Iterator[object]:
        match node:
            case ast.Name(name) | ast.arg(name) if name in self._own:
                yield "variable", self._numbers.setdefault(name, len(self._numbers))
                # Outside a comprehension, the name of its variable may be a global's.
                if name in self._others and (found := self._outside(ast.Name(name))):
                    yield from self._whole.value(found[0])
            case ast.Name() | ast.Attribute() if found := self._outside(node):
                yield from self._whole.value(found[0])
            case ast.Constant(value):
                yield from self._whole.value(value)
            case ast.AST():
                if isinstance(node, ast.keyword) and node.arg:
                    self._whole.keywords.add(node.arg)
                self._whole.has_loops |= isinstance(node, ast.For | ast.comprehension)
                yield type(node).__name__
                # Each version of Python adds fields, which are empty here.
                for name, part in sorted(ast.iter_fields(node), key=lambda field: field[0]):
                    if name not in _IGNORED and part not in (None, []):
                        yield name
                        yield from self.tokens(part)
                yield ")"
            case list():
                yield len(node)
                for item in node:
                    yield from self.tokens(item)
            case _:
                yield node

    def _outside(self, node: ast.expr) -> list[Any]:
        """The value of a name from outside, or of a module's attribute, if `node` is one."""
        if isinstance(node, ast.Name):
            with contextlib.suppress(Refusal):
                return [self._frame.look_up(node.id)]
        elif isinstance(node, ast.Attribute):
            for owner in self._outside(node.value):
                if isinstance(owner, types.ModuleType) and hasattr(owner, node.attr):
                    return [getattr(owner, node.attr)]
        return []


def _is_ours(function: object) -> bool:
    return (getattr(function, "__module__", None) or "").startswith(f"{__package__}.language.")
