"""Plain data to JSON and back, with bulk bytes kept apart as numbered blobs.

A file can name only the classes that the annotations of the root class lead to, and each field must
suit its annotation. Nothing is imported, looked up or called by a name from the file.

    None, bool, int, float, str     themselves; a float that is not finite is {"float": "nan"}
    tuple, dict                     a list; {"dict": [[key, value], ...]}
    bytes, np.dtype                 {"bytes": blob}; {"dtype": name}
    np.ndarray, NumPy's scalars     {"array": [blob, dtype, shape]}; {"scalar": [blob, dtype, []]}
    an enum                         {"Class": member}
    a dataclass or a NamedTuple     {"Class": {field: value, ...}}, without what is at its default
"""

import dataclasses
import enum
import functools
import inspect
import math
import reprlib
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_DTYPES = {
    dtype.name: dtype.newbyteorder("<")
    for dtype in map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())  # noqa: SIM905
}


def to_json(root: object) -> tuple[Any, list[bytes]]:
    """The JSON of `root`, and the blobs that it numbers. Equal blobs are kept once."""
    blobs: dict[bytes, int] = {}
    classes = _classes(type(root)).values()

    def blob(data: bytes) -> int:
        return blobs.setdefault(data, len(blobs))

    def convert(value: Any) -> Any:
        kind = type(value)
        if kind in classes:
            if isinstance(value, enum.Enum):
                return {kind.__name__: value.name}
            return {kind.__name__: {name: convert(v) for name, v in _given_fields(value).items()}}
        if isinstance(value, np.ndarray | np.generic):
            data = np.asarray(value, _dtype(value.dtype.name)).tobytes()
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return {tag: [blob(data), value.dtype.name, list(value.shape)]}
        if isinstance(value, np.dtype):
            return {"dtype": _dtype(value.name).name}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, bytes):
            return {"bytes": blob(value)}
        if isinstance(value, tuple | list):
            return list(map(convert, value))
        if isinstance(value, Mapping):
            return {"dict": [convert(item) for item in value.items()]}
        raise TypeError(f"a saved program cannot hold {reprlib.repr(value)}")

    return convert(root), list(blobs)


def from_json(root: type[T], data: Any, blobs: Sequence[bytes]) -> T:
    """Undo `to_json`. Whatever is not a well-formed `root` is a ValueError or a TypeError."""
    classes = _classes(root)

    @functools.cache
    def array(blob: int, dtype: str, *shape: int) -> np.ndarray:
        return np.frombuffer(blobs[blob], _dtype(dtype)).reshape(shape)

    def convert(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(convert, item))
        if not isinstance(item, dict):
            return item
        match list(item.items()):
            case [("float", "nan" | "inf" | "-inf" as name)]:
                return float(name)
            case [("bytes", int(blob))] if 0 <= blob < len(blobs):
                return blobs[blob]
            case [("dtype", str(name))]:
                return _dtype(name)
            case [("array" | "scalar" as tag, [int(blob), str(dtype), list(shape)])]:
                if 0 <= blob < len(blobs) and all(type(n) is int and n >= 0 for n in shape):
                    values = array(blob, dtype, *shape)
                    return values if tag == "array" else values[()]
            case [("dict", list(pairs))]:
                return dict(map(convert, pairs))
            case [(name, str(member))] if member in getattr(classes.get(name), "__members__", ()):
                return classes[name][member]
            case [(name, dict(fields))] if name in classes and _hints(classes[name]):
                return _build(classes[name], {key: convert(v) for key, v in fields.items()})
        raise ValueError(f"{reprlib.repr(item)} stands for nothing")

    if not isinstance(result := convert(data), root):
        raise ValueError(f"it holds no {root.__name__}")
    return result


def _dtype(name: str) -> np.dtype:
    if name not in _DTYPES:
        raise ValueError(f"a saved program cannot hold arrays of {reprlib.repr(name)}")
    return _DTYPES[name]


def _build(kind: Any, fields: dict[str, Any]) -> Any:
    for name, value in fields.items():
        if name not in _hints(kind):
            raise ValueError(f"{kind.__name__} has no field {reprlib.repr(name)} in this tilemac")
        if not _suits(value, _hints(kind)[name]):
            raise ValueError(f"{kind.__name__}.{name} cannot be {reprlib.repr(value)}")
    return kind(**fields)


def _suits(value: Any, hint: Any) -> bool:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return any(_suits(value, part) for part in parts)
    if origin in (dict, Mapping):
        return isinstance(value, dict) and all(_suits(i, tuple[parts]) for i in value.items())  # type: ignore[valid-type]
    if origin is tuple:
        if type(value) is not tuple:
            return False
        parts = parts[:1] * len(value) if parts[-1] is ... else parts
        return len(parts) == len(value) and all(map(_suits, value, parts))
    if hint is int:
        return isinstance(value, int | np.integer) and -(1 << 63) <= int(value) < 1 << 63
    return hint is Any or isinstance(value, origin or hint)


def _given_fields(value: Any) -> dict[str, Any]:
    given = {}
    for name, parameter in inspect.signature(type(value)).parameters.items():
        field, default = getattr(value, name), parameter.default
        if type(field) is not type(default) or field != default:
            given[name] = field
    return given


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    """The fields of a dataclass or a NamedTuple. Any other class has none."""
    if not (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")):
        return {}
    hints = typing.get_type_hints(kind)
    return {name: hints[name] for name in inspect.signature(kind).parameters}


def _classes(root: type) -> dict[str, Any]:
    """All that `root` can hold, by name."""
    found: dict[str, Any] = {}
    waiting: list[Any] = [root]
    while waiting:
        hint = waiting.pop()
        if typing.get_origin(hint) or type(hint) not in (type, enum.EnumType):
            waiting += typing.get_args(hint)
        elif hint not in found.values() and (issubclass(hint, enum.Enum) or _hints(hint)):
            assert hint.__name__ not in found, f"two classes are called {hint.__name__}"
            found[hint.__name__] = hint
            waiting += [*_hints(hint).values(), *hint.__subclasses__()]
    return found
