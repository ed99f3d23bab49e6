"""A sweep's TOML file: the Configs, the workloads, and where each figure is to come from."""

import dataclasses
import difflib
import itertools
import math
import tomllib
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from tilemac_spec.config import MEMORY_PARAMETERS, PRESETS, Config

from ..asic.mapping import library_name
from ..shape_text import parse_shape

VERSION = 1
MOST_POINTS = 100_000
#: The methods of each figure. The first is the default.
METHODS = {"cycles": ("estimate", "rtl"), "area": ("estimate", "synthesis", "layout", "cells")}
FORMATS = ("int8", "bf16", "int4", "sparse")
MODEL_SUFFIXES = (".onnx", ".tflite")
#: A file cannot give custom units, which are Python functions, and the memory is the board's.
_UNLISTED = ("units", *MEMORY_PARAMETERS)
PARAMETERS = {name: n for name, n in dataclasses.asdict(Config()).items() if name not in _UNLISTED}
_CHIP_KEYS = ("liberty", "ram_um2_per_bit", "most_mm2")
_KEYS = ("version", "board", "workloads", "configs", *METHODS, *_CHIP_KEYS)


@dataclasses.dataclass(frozen=True)
class File:
    """A file that travels with its content, since a worker may not see this machine's disk."""

    name: str
    content: bytes = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class Product:
    """M, N and K, and the format that the operands allow, which not every Config has."""

    shape: tuple[int, int, int]
    format: str = "int8"


@dataclasses.dataclass(frozen=True)
class Workload:
    """A product, or a model."""

    name: str
    what: Product | File


@dataclasses.dataclass(frozen=True)
class Design:
    """One combination of parameters. They need not make a valid Config."""

    name: str
    parameters: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Chip:
    """Standard cells in place of a board, with what a bit of RAM costs and how much area fits."""

    liberty: File
    ram_um2_per_bit: float
    most_mm2: float


@dataclasses.dataclass(frozen=True)
class Space:
    """Everything that a sweep's file says. `board` is a built-in board's name, or a board file."""

    designs: list[Design]
    workloads: list[Workload]
    board: str | File
    cycles: str
    area: str
    chip: Chip | None = None


def read_space(path: Path) -> Space:
    """The space in this file. Paths in it are relative to its folder."""
    path = path.expanduser()
    try:
        return _space(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None


def read_board(text: str, folder: Path) -> str | File:
    """A built-in board's name, or a board file with its content."""
    return _file(text, folder) if text.endswith(".py") else text


def _space(top: dict[str, Any], folder: Path) -> Space:
    if (version := top.get("version", VERSION)) != VERSION:
        raise ValueError(f"this tilemac reads sweeps of version {VERSION}, not {version!r}")
    _check_keys(top, _KEYS, "the file")
    chip = _chip(top, folder)
    top = {"area": "cells"} | top if chip else top
    methods = {key: _choice(key, top.get(key, known[0]), known) for key, known in METHODS.items()}
    grids = [_grid(table) for table in _some(top.get("configs", []), "configs")]
    workloads = [_workload(item, folder) for item in _some(top.get("workloads", []), "workloads")]
    points = len(workloads) * sum(math.prod(map(len, axes.values())) for *_, axes in grids)
    if points > MOST_POINTS:
        raise ValueError(f"it has {points:,} points, and a sweep takes at most {MOST_POINTS:,}")

    designs = [design for grid in grids for design in _designs(*grid)]
    for kind, names in [
        ("configs", [design.name for design in designs]),
        ("workloads", [workload.name for workload in workloads]),
    ]:
        [(name, count)] = Counter(names).most_common(1)
        if count > 1:
            raise ValueError(f"{count} {kind} are called {name!r}; drop one, or give it a name")
    board = read_board(_text(top.get("board", "ulx3s-85f"), "board"), folder)
    return Space(designs, workloads, board, chip=chip, **methods)


def _chip(top: dict[str, Any], folder: Path) -> Chip | None:
    area = _text(top.get("area", "cells" if "liberty" in top else "estimate"), "area").lower()
    if "liberty" not in top:
        if area == "cells" or top.keys() & _CHIP_KEYS:
            raise ValueError('an area in standard cells needs their file, as liberty = "cells.lib"')
        return None
    if area != "cells" or "board" in top:
        raise ValueError("liberty takes the place of a board, and of any other source of area")
    numbers = {"ram_um2_per_bit": 0, "most_mm2": math.inf}
    for key in numbers.keys() & top.keys():
        if type(top[key]) not in (int, float) or not 0 <= top[key] < math.inf:
            raise ValueError(f"{key} must be a number that is not negative, unlike {top[key]!r}")
        numbers[key] = top[key]
    name = _text(top["liberty"], "liberty")
    liberty = _file(name, folder)
    library_name(folder / Path(name).expanduser())
    return Chip(liberty, **numbers)


def _grid(table: Any) -> tuple[str, Config, dict[str, list[Any]]]:
    """A table's name, the Config that it starts from, and the values of each parameter."""
    if isinstance(table, str):
        table = {"preset": table}
    if not isinstance(table, dict):
        raise ValueError(f"each of configs must be a table or a preset's name, not {table!r}")
    _check_keys(table, ["name", "preset", *PARAMETERS], "configs")
    preset = _choice("preset", table.get("preset", "default"), PRESETS)
    axes = {key: _some(table[key], key) for key in PARAMETERS if key in table}
    for key, values in axes.items():
        for value in values:
            if type(value) is not type(PARAMETERS[key]):
                kind = "true or false" if isinstance(PARAMETERS[key], bool) else "whole numbers"
                raise ValueError(f"{key} takes {kind}, not {value!r}")
    if "name" not in table:
        fixed = [_setting(key, values[0]) for key, values in axes.items() if len(values) == 1]
        table = {"name": ",".join([preset, *fixed])}
    return _text(table["name"], "name"), PRESETS[preset], axes


def _designs(name: str, base: Config, axes: dict[str, list[Any]]) -> list[Design]:
    designs, unchanged = [], {key: getattr(base, key) for key in PARAMETERS}
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        varied = [_setting(key, value) for key, value in chosen.items() if len(axes[key]) > 1]
        designs.append(Design(",".join([name, *varied]), unchanged | chosen))
    return designs


def _setting(key: str, value: int) -> str:
    """One parameter in the syntax of `--config`, so that a design's name can be given to that."""
    return f"{key}={value:d}"


def _workload(item: Any, folder: Path) -> Workload:
    if isinstance(item, str):
        item = {"model" if "." in item else "shape": item}
    elif not isinstance(item, dict):
        item = {"shape": item}
    _check_keys(item, ("name", "shape", "format", "model"), "a workload")
    if ("shape" in item) == ("model" in item):
        raise ValueError(f"a workload needs either a shape or a model, unlike {item!r}")
    if "shape" in item:
        text = item["shape"]
        shape = parse_shape(",".join(map(str, text)) if isinstance(text, list) else str(text))
        format = _choice("format", item.get("format", "int8"), FORMATS)
        name = "x".join(map(str, shape)) + f" {format}" * (format != "int8")
        return Workload(_text(item.get("name", name), "name"), Product(shape, format))
    if "format" in item:
        raise ValueError("a model has its own formats; only a shape takes one")
    path = _text(item["model"], "model")
    if not path.lower().endswith(MODEL_SUFFIXES):
        raise ValueError(f"a model's name ends in {' or '.join(MODEL_SUFFIXES)}, unlike {path!r}")
    model = _file(path, folder)
    return Workload(_text(item.get("name", model.name), "name"), model)


def _file(text: str, folder: Path) -> File:
    path = folder / Path(text).expanduser()
    try:
        return File(path.name, path.read_bytes())
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def _some(value: Any, key: str) -> list[Any]:
    """A list that is not empty. A single value counts as a list of one."""
    if value == []:
        raise ValueError(f"{key} needs at least one value")
    return value if isinstance(value, list) else [value]


def _text(value: Any, key: str) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ValueError(f"{key} must be one line of text in quotes, not {value!r}")
    return value.strip()


def _choice(key: str, value: Any, known: Collection[str]) -> str:
    if (choice := _text(value, key).lower()) not in known:
        raise ValueError(f"{key} must be one of {', '.join(known)}, not {value!r}")
    return choice


def _check_keys(table: dict[str, Any], known: Collection[str], where: str) -> None:
    for key in table:
        if key in known:
            continue
        # In TOML a key belongs to the last heading above it, which is easy to forget.
        if key in _KEYS:
            raise ValueError(f"{key!r} is no key of {where}; move it above the first [heading]")
        if where == "the file" and key in PARAMETERS:
            raise ValueError(f"{key!r} is no key of the file; move it under [configs]")
        [nearest] = difflib.get_close_matches(key.lower(), list(known), n=1, cutoff=0)
        raise ValueError(
            f"{where} has an unknown key {key!r}; the nearest is {nearest!r}, of {', '.join(known)}"
        )
