"""A digest of all that a kernel's Python can see, so that a change to any of it takes effect."""

import dis
import functools
import hashlib
import itertools
import sys
import types
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

_PLAIN = (
    *(types.NoneType, types.EllipsisType, types.NotImplementedType),
    *(bool, int, float, complex, str, bytes, range),
)
_OURS = {"tilemac", "tilemac_hw", "tilemac_spec"}
#: Their functions and classes depend only on their arguments, so a name is enough.
_PURE = _OURS | {"abc", "array", "builtins", "cmath", "collections", "copyreg", "dataclasses"}
_PURE |= {"enum", "fractions", "functools", "itertools", "math", "ml_dtypes", "numbers", "numpy"}
_PURE |= {"operator", "re", "types", "typing", "_collections", "_functools", "_operator"}
#: The exceptions, which read files, clocks, or variables that no code names.
_IMPURE = {
    "builtins": {"__import__", "eval", "exec", "globals", "input", "open"},
    "numpy": {"datetime64", "fromfile", "fromregex", "genfromtxt", "load", "loadtxt", "memmap"},
}
#: Attributes that lead to such variables too.
_REFLECTIVE = {"__builtins__", "__globals__", "__subclasses__", "f_globals"}
_ATTRIBUTE_LOADS = "LOAD_ATTR", "LOAD_METHOD"
_SLOTS = types.MemberDescriptorType, types.GetSetDescriptorType
_MEMOISED = type(functools.cache(len))
_MOST_VALUES = 50_000


class _Unknown(Exception):
    """There is no telling whether a value has changed."""


def fingerprint(*values: Any) -> str | None:
    """The same in every process for the same code and data. None if that cannot be known."""
    walk = _Walk()
    try:
        walk.add(values)
    except Exception:  # Looking at a value runs its own code, which may raise anything.
        return None
    return walk.state.hexdigest()


class _Walk:
    def __init__(self) -> None:
        self.state = hashlib.sha256()
        self._count = 0
        #: By identity. Each entry holds its value, so that the identity is not given to another.
        self._seen: dict[int, tuple[int, Any]] = {}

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
            for part in _parts(value):
                self.add(part)
            self.state.update(b")")


def _parts(value: Any) -> Iterator[Any]:
    if type(value) in (tuple, list):
        yield from value
    elif type(value) is dict:
        yield from value.items()
    elif type(value) in (set, frozenset):
        yield from sorted(value, key=repr)
    elif isinstance(value, np.dtype):
        yield str(value)
    elif (type(value) is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        yield value.shape, value.dtype, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, types.ModuleType):
        yield from _of_module(value)
    elif isinstance(value, types.CodeType):
        yield from _of_code(value)
    elif isinstance(value, type):
        yield from _of_class(value)
    elif hasattr(value, "unit_spec"):
        yield value.unit_spec
    elif _is_pure_function(value):
        yield _package(value.__module__), value.__name__
    elif isinstance(value, types.FunctionType):
        yield from _of_function(value)
    elif isinstance(value, types.MethodType):
        yield value.__func__, value.__self__
    elif isinstance(value, property):
        yield value.fget
    elif _is_plain_wrapper(value):
        yield value.__wrapped__
    else:
        yield from _of_object(value)


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def _home(function: types.FunctionType) -> str:
    """Where it was written. Its `__module__` may be that of a function which it wraps."""
    return _package(function.__globals__.get("__name__"))


def _is_pure(module: str | None, name: str) -> bool:
    if name in _IMPURE.get(_package(module), ()) or str(module).startswith("numpy.random"):
        raise _Unknown
    return _package(module) in _PURE


def _is_pure_function(value: Any) -> bool:
    """Whether it is a library's own. What a library makes of a user's function is not."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not callable(value) or not isinstance(name, str) or not _is_pure(module, name):
        return False
    ours = isinstance(value, types.FunctionType) and _home(value) in _OURS
    return ours or getattr(sys.modules.get(str(module)), name, None) is value


def _is_plain_wrapper(value: Any) -> bool:
    """Whether it adds nothing to the function that it wraps, as a kernel or a cache does."""
    ours = _package(type(value).__module__) in _OURS and hasattr(value, "__wrapped__")
    return ours or type(value) in (staticmethod, classmethod, _MEMOISED)


def _of_module(module: types.ModuleType) -> Iterator[Any]:
    """A module that is passed around, as to `getattr`, may have any attribute read."""
    yield module.__name__
    if _package(module.__name__) not in _OURS:
        if "__getattr__" in vars(module) or type(module) is not types.ModuleType:
            raise _Unknown
        yield from (item for item in vars(module).items() if not item[0].startswith("__"))


def _of_code(code: types.CodeType) -> Iterator[Any]:
    if dis.opmap["IMPORT_NAME"] in code.co_code[::2] or _REFLECTIVE & {*code.co_names}:
        raise _Unknown
    yield code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable
    yield code.co_consts


def _of_function(function: types.FunctionType) -> Iterator[Any]:
    code = function.__code__
    yield code, function.__defaults__, function.__kwdefaults__, vars(function)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    for is_global, name, *attributes in _reads(code):
        try:
            if not is_global:
                value = cells[name].cell_contents
            elif name in function.__globals__:
                value = function.__globals__[name]
            else:
                value = cast(Any, function).__builtins__[name]
        except (KeyError, ValueError):  # It is the function's own, or has no value yet.
            continue
        while attributes and isinstance(value, types.ModuleType):
            if _package(value.__name__) in _OURS:
                break
            value = getattr(value, attributes.pop(0))
        yield name, value


def _of_class(kind: type) -> Iterator[Any]:
    yield kind.__qualname__
    if _is_pure(kind.__module__, kind.__name__):
        return
    if _package(kind.__module__) in sys.stdlib_module_names:
        raise _Unknown  # Such as a path, a date or a generator of random numbers.
    yield type(kind), kind.__bases__
    for name, member in list(vars(kind).items()):  # Pickling adds to it.
        if isinstance(member, types.FunctionType):
            # What dataclass and its kin add from their own modules does not change.
            counts = not name.startswith("_") or _home(member) not in sys.stdlib_module_names
        else:
            # A slot's value is its object's to give, and other dunders are Python's own upkeep.
            upkeep = name.startswith(("__", "_abc_")) and not hasattr(member, "__get__")
            counts = not upkeep and not isinstance(member, _SLOTS)
        if counts:
            yield name, member


def _of_object(value: Any) -> Iterator[Any]:
    """An object's state is what pickling would save, and any attributes that it would not."""
    if isinstance(recipe := value.__reduce_ex__(2), str):
        raise _Unknown
    yield type(value)
    for part in recipe[1:]:
        yield list(part) if isinstance(part, Iterator) else part
    if _package(type(value).__module__) not in _PURE:
        yield object.__getstate__(value)


@functools.lru_cache(maxsize=1024)
def _reads(code: types.CodeType) -> tuple[tuple[Any, ...], ...]:
    """Each outer variable that some code reads, or that the functions within it do.

    An entry says whether it is a global, then its name, then the attributes read straight from it.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    # super() reads this one with no instruction.
    found: list[tuple[Any, ...]] = [(False, "__class__")]
    for at, step in enumerate(steps):
        is_global = step.opname.endswith(("GLOBAL", "GLOBALS", "NAME"))
        if step.opname.startswith("LOAD_") and (is_global or step.opname.endswith("DEREF")):
            chain = itertools.takewhile(lambda s: s.opname in _ATTRIBUTE_LOADS, steps[at + 1 :])
            found.append((is_global, step.argval, *(link.argval for link in chain)))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            found += _reads(constant)
    return tuple(dict.fromkeys(found))
