"""What co-simulation gives a function: random values, or the user's own."""

import math
import random
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tilemac_hw.hls import Array, Int, Stream
from tilemac_hw.hls.design import Compiled
from tilemac_hw.hls.ir.graph import Port

from ..python_file import run_file

#: Numbers, over all the ports and calls. Each takes some hundred bytes while it is simulated.
MOST_NUMBERS = 1 << 22


@dataclass
class Vectors:
    """By port: a value for each call, or all of a stream's items. Outputs are what is expected."""

    source: str
    values: dict[str, list[Any]]
    #: None if the function is called until its streams are empty.
    calls: int | None


def random_value(type: Any, rng: random.Random) -> Any:
    """A value from the whole range, a small one, or one of the range's ends."""
    element = type.element if isinstance(type, Array) else type
    low, high = element.limits

    def raw(style: int) -> int:
        if style == 0:
            return max(low, min(high, rng.choice((low, low + 1, -1, 0, 1, high - 1, high))))
        return rng.randint(low, high) >> (rng.randrange(element.bits) if style == 1 else 0)

    if not isinstance(type, Array):
        return type.from_raw(raw(rng.randrange(4)))
    if (style := rng.randrange(6)) == 5:
        return type.from_raws([raw(0)] * type.size)
    return type.from_raws(raw(rng.randrange(4) if style == 4 else style) for _ in range(type.size))


def load_vectors(target: str, design: Compiled) -> Vectors:
    """Those of a `.npz` file, or those that `FILE:FUNCTION` returns."""
    if target.strip().lower().endswith(".npz"):
        return vectors_of(target, _read_npz(Path(target.strip()).expanduser()), design)
    file, _, name = (part.strip() for part in target.rpartition(":"))
    if not file or not Path(file).expanduser().is_file():
        raise ValueError(f"vectors come from a .npz file or from FILE:FUNCTION, not {target!r}")
    if not callable(make := run_file(Path(file).expanduser()).get(name)):
        raise ValueError(f"{file} has no function {name!r} to give the vectors")
    try:
        given = make()
        given = given if isinstance(given, Mapping) else _by_port(given, design)
    except Exception as error:
        raise ValueError(f"{target} gives no vectors: {type(error).__name__}: {error}") from None
    return vectors_of(target, given, design)


def vectors_of(source: str, given: Mapping[str, Any], design: Compiled) -> Vectors:
    """Arrays by the names of the ports, with a first axis of calls unless there is only one."""
    ports = {port.name: port for port in (*design.inputs, *design.outputs)}
    inputs, outputs = (", ".join(p.name for p in side) for side in (design.inputs, design.outputs))
    known = f"{design.function.name} takes {inputs or 'nothing'}, and gives {outputs}"
    for name in given.keys() - ports.keys():
        raise ValueError(f"{source} has {name!r}, which is no port: {known}")
    for port in design.inputs:
        if port.name not in given:
            raise ValueError(f"{source} lacks {port.name!r}: {known}")
    if (size := sum(np.size(value) for value in given.values())) > MOST_NUMBERS:
        raise ValueError(f"{source} has {size:,} numbers, and the most is {MOST_NUMBERS:,}")
    values = {name: _values(f"{name!r} of {source}", ports[name], given[name]) for name in given}
    counts = {name: len(found) for name, found in values.items() if not ports[name].is_stream}
    if len(set(counts.values())) > 1:
        raise ValueError(f"the arrays of {source} are for different numbers of calls: {counts}")
    if not any(values[port.name] for port in design.inputs):
        raise ValueError(f"{source} has nothing to call {design.function.name} with")
    return Vectors(source, values, next(iter(counts.values()), None))


def _read_npz(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > 16 * MOST_NUMBERS:
            raise ValueError(f"it holds {size:,} bytes, and the most is {MOST_NUMBERS:,} numbers")
        with np.load(path) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be read as vectors: {error}") from None


def _by_port(calls: Iterable[Any], design: Compiled) -> dict[str, list[Any]]:
    """Each call is a dict by port, a tuple of the inputs, or the only input."""
    streams = {port.name for port in (*design.inputs, *design.outputs) if port.is_stream}
    names, found, size = [port.name for port in design.inputs], dict[str, list[Any]](), 0
    for call in calls:
        if isinstance(call, Mapping):
            named = call
        else:
            named = dict(zip(names, call if type(call) is tuple else [call], strict=True))
        for name, value in named.items():
            items = np.asarray(list(value) if isinstance(value, Stream) else value, object)
            found.setdefault(name, []).extend(items.ravel() if name in streams else [items])
            size += items.size
        if (size := size + (not named)) > MOST_NUMBERS:
            raise ValueError(f"it has over {MOST_NUMBERS:,} numbers")
    return found


def _values(what: str, port: Port, given: Any) -> list[Any]:
    array = np.asarray(list(given) if isinstance(given, Stream) else given, object)
    shape: Sequence[int] = port.layout.shape
    if not port.is_stream and shape not in (array.shape, array.shape[1:]):
        calls = ", ".join(map(str, ["calls", *shape]))
        raise ValueError(f"{what} has shape {array.shape}, and a {port.type} needs ({calls})")
    element, (low, high) = port.element, port.element.span
    below, above = element.from_raw(low - 1), element.from_raw(high + 1)
    try:
        raws = [element.to_raw(item) for item in array.flat]
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what}: {error}") from None
    wraps, saturating = element.overflow.startswith("wrap"), replace(element, overflow="sat")
    for item, raw in zip(array.flat, raws, strict=True):
        # Rounding can take a value that is just outside the range to its other end.
        wrapped = wraps and (not below < item < above or saturating.to_raw(item) != raw)
        if wrapped or (isinstance(element, Int) and item != int(item)):
            raise ValueError(f"{what} has {item}, which a {element} cannot hold")
    if not isinstance(port.type, Array):
        return list(map(element.from_raw, raws))
    size = math.prod(shape)
    return [port.type.from_raws(raws[at : at + size]) for at in range(0, len(raws), size)]
