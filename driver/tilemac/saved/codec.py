"""Plain data to JSON and back, with bulk bytes kept apart as numbered blobs.

A file can name only what `schema` declares, and each field must suit its annotation. Nothing is
imported, looked up or called by a name from the file.

    None, bool, int, float, str     themselves; a float that is not finite is {"float": "nan"}
    tuple, dict                     a list; {"dict": [[key, value], ...]}
    bytes, np.dtype                 {"bytes": blob}; {"dtype": name}
    np.ndarray, NumPy's scalars     {"array": [blob, dtype, shape]}; {"scalar": [blob, dtype, []]}
    an enum                         {kind: value}
    a dataclass or a NamedTuple     {kind: {field: value, ...}}
"""

import functools
import math
import reprlib
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .schema import ENUMS, RECORDS

_KINDS = {cls: kind for kind, cls in ENUMS.items()} | {r.cls: kind for kind, r in RECORDS.items()}
_DTYPES = {
    dtype.name: dtype.newbyteorder("<")
    for dtype in map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())  # noqa: SIM905
}
_hints = functools.cache(typing.get_type_hints)


def to_json(root: object) -> tuple[Any, list[bytes]]:
    """The JSON of `root`, and the blobs that it numbers. Equal blobs are kept once."""
    blobs: dict[bytes, int] = {}

    def blob(data: bytes) -> int:
        return blobs.setdefault(data, len(blobs))

    def convert(value: Any) -> Any:
        if (kind := _KINDS.get(type(value))) in ENUMS:
            return {kind: value.value}
        if kind:
            fields = RECORDS[kind].attributes.items()
            return {kind: {name: convert(getattr(value, attribute)) for name, attribute in fields}}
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


def from_json(data: Any, blobs: Sequence[bytes]) -> Any:
    """Undo `to_json`. Whatever is not well formed is a ValueError or a TypeError."""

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
            case [(kind, int() | str() as value)] if kind in ENUMS:
                return ENUMS[kind](value)
            case [(kind, dict(fields))] if kind in RECORDS:
                fields = RECORDS[kind].added | fields
                return _build(kind, {name: convert(value) for name, value in fields.items()})
        raise ValueError(f"{reprlib.repr(item)} stands for nothing in this tilemac")

    return convert(data)


def _dtype(name: str) -> np.dtype:
    if name not in _DTYPES:
        raise ValueError(f"a saved program cannot hold arrays of {reprlib.repr(name)}")
    return _DTYPES[name]


def _build(kind: str, fields: dict[str, Any]) -> Any:
    cls, attributes = RECORDS[kind].cls, RECORDS[kind].attributes
    for name, value in fields.items():
        if name not in attributes:
            raise ValueError(f"{kind} has no field {reprlib.repr(name)} in this tilemac")
        if not _suits(value, _hints(cls)[attributes[name]]):
            raise ValueError(f"{kind}.{name} cannot be {reprlib.repr(value)}")
    if missing := attributes.keys() - fields.keys():
        raise ValueError(f"{kind} lacks its field {min(missing)!r}")
    return cls(**{attributes[name]: value for name, value in fields.items()})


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
