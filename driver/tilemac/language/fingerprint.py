"""A digest of all that a kernel's Python can see, so that a change to any of it takes effect."""

import contextlib
import dis
import functools
import hashlib
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

_PLAIN = (types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes, range)
#: Their functions give the same answer every time, so a name is enough.
_STEADY = {"builtins", "copyreg", "functools", "itertools", "math", "numpy", "operator"}
_STEADY |= {"_functools", "_operator", "tilemac", "tilemac_spec"}
_MOST_VALUES = 50_000


class _Unknown(Exception):
    """There is no telling whether a value has changed."""


def fingerprint(*values: Any) -> str | None:
    """The same in every process for the same code and data. None if that cannot be known."""
    walk = _Walk()
    try:
        walk.add(values)
        walk.add_attributes_of_modules()
    except Exception:  # Looking at a value runs its own code, which may raise anything.
        return None
    return walk.state.hexdigest()


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", None)).partition(".")[0]


def _home(function: types.FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


class _Walk:
    def __init__(self) -> None:
        self.state = hashlib.sha256()
        self._count = 0
        #: By identity. Each entry holds its value, so that the identity is not given to another.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._names: set[str] = set()
        self._modules: list[types.ModuleType] = []

    def add(self, value: Any) -> None:
        self._count += 1
        if self._count > _MOST_VALUES:
            raise _Unknown
        if type(value) in _PLAIN:
            self.state.update(f"{value!r},".encode(errors="surrogatepass"))
        elif id(value) in self._seen:
            self.add(f"again {self._seen[id(value)][0]}")
        else:
            if not isinstance(value, tuple | np.dtype):
                self._seen[id(value)] = len(self._seen), value
            self.state.update(f"{type(value).__name__}(".encode())
            for part in self._parts(value):
                self.add(part)
            self.state.update(b")")

    def add_attributes_of_modules(self) -> None:
        """Of a module, only the attributes that some code names count."""
        done: set[tuple[int, str]] = set()
        while found := [
            (number, name)
            for number, module in enumerate(self._modules)
            for name in sorted(self._names & vars(module).keys())
            if (number, name) not in done
        ]:
            done.update(found)
            self.add([(name, getattr(self._modules[number], name)) for number, name in found])

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (tuple, list):
            yield from value
        elif type(value) is dict:
            yield from value.items()
        elif type(value) in (set, frozenset):
            yield from sorted(value, key=repr)
        elif isinstance(value, np.dtype):
            yield str(value)
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            yield value.shape, value.dtype, hashlib.sha256(value.tobytes()).digest()
        elif isinstance(value, types.ModuleType):
            yield value.__name__
            if not value.__name__.startswith("tilemac"):
                self._modules.append(value)
        elif isinstance(value, types.CodeType):
            yield from self._of_code(value)
        elif isinstance(value, type):
            yield from self._of_class(value)
        elif hasattr(value, "unit_spec"):
            yield value.unit_spec
        elif hasattr(value, "__wrapped__") and not isinstance(value, types.FunctionType):
            yield value.__wrapped__
        elif isinstance(value, property):
            yield value.fget
        elif callable(value) and hasattr(value, "__name__") and _package(value) in _STEADY:
            yield _package(value), value.__name__
        elif isinstance(value, types.FunctionType):
            yield from self._of_function(value)
        else:
            yield from self._of_object(value)

    def _of_code(self, code: types.CodeType) -> Iterator[Any]:
        if dis.opmap["IMPORT_NAME"] in code.co_code[::2]:
            raise _Unknown
        self._names.update(code.co_names)
        yield code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable
        yield code.co_consts

    def _of_function(self, function: types.FunctionType) -> Iterator[Any]:
        yield function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # It has no value yet.
                yield cell.cell_contents
        for name in _globals_read(function.__code__):
            if name in function.__globals__:
                yield name, function.__globals__[name]

    def _of_class(self, kind: type) -> Iterator[Any]:
        yield kind.__qualname__
        if _package(kind) not in _STEADY and _package(kind) not in sys.stdlib_module_names:
            yield kind.__bases__
            for name, member in vars(kind).items():
                if isinstance(member, types.FunctionType):
                    # What a decorator such as dataclass adds from its own module does not change.
                    counts = _home(member) not in sys.stdlib_module_names
                else:
                    # A slot's value is its object's to give, and dunders are Python's own upkeep.
                    is_slot = hasattr(member, "__delete__") and not isinstance(member, property)
                    counts = not is_slot and not name.startswith(("__", "_abc_"))
                if counts:
                    yield name, member

    def _of_object(self, value: Any) -> Iterator[Any]:
        """What pickling would save is an object's state."""
        if isinstance(recipe := value.__reduce_ex__(2), str):
            raise _Unknown
        yield type(value)
        for part in recipe[1:]:
            yield list(part) if isinstance(part, Iterator) else part


@functools.lru_cache(maxsize=1024)
def _globals_read(code: types.CodeType) -> tuple[str, ...]:
    """The globals that some code reads, or that the functions within it do."""
    loads = "LOAD_GLOBAL", "LOAD_NAME"
    names = [step.argval for step in dis.get_instructions(code) if step.opname in loads]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += _globals_read(constant)
    return tuple(dict.fromkeys(names))
