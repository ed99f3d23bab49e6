"""`tilemac run --labels`: the names of a classifier's classes, and the best of them."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..frontends.importer import Arrays, Port

TOP_CLASSES = 5
_MAX_BYTES = 1 << 24
_NUMBERED = re.compile(r"(\d{1,6})[\s:,;]+(\S.*)", re.A)


def read_labels(path: Path) -> list[str]:
    """One on each line. Lines may begin with their classes' numbers from 0, below a heading."""
    with path.expanduser().open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ValueError(f"{path} has over {_MAX_BYTES:,} bytes, too many for a list of labels")
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, with a label on each line") from None
    if not text.strip():
        raise ValueError(f"{path} has no labels; it should have one on each line")
    lines = [line.strip() for line in re.split(r"\r{0,2}\n|\r", text.rstrip())]
    for rows in lines, lines[1:]:
        numbered = {int(it[1]): it[2] for it in map(_NUMBERED.fullmatch, rows) if it}
        if rows and sorted(numbered) == list(range(len(rows))):
            return [numbered[number] for number in range(len(rows))]
    return lines


def _has_scores(shape: Sequence[Any], count: int) -> bool:
    """Whether it is a score for each class, or a batch of those."""
    item = shape[1:] or shape
    return bool(shape) and count in item and math.prod(item) == count


def check_labels(path: Path, labels: Sequence[str], shapes: dict[str, Any]) -> None:
    """Refuse labels that fit no output. A size that is not a number could be any."""
    count = len(labels)
    for shape in shapes.values():
        is_open = shape is None or not all(isinstance(size, int) for size in shape[1:] or shape)
        if is_open or _has_scores(shape, count):
            return
    outputs = "; ".join(f"{name!r} of {tuple(shape)}" for name, shape in shapes.items())
    nearly = any(_has_scores(it, count + more) for it in shapes.values() for more in (-1, 1))
    raise ValueError(
        f"{path} has {count:,} labels, and no output has a score for each: there is {outputs}"
        + ". Some models and lists have a first class for the background" * nearly
    )


def top_classes(
    path: Path, labels: Sequence[str], ports: Sequence[Port], outputs: Arrays
) -> dict[str, list[list[dict[str, Any]]]]:
    """For each output that the labels fit, and each item of its batch, the best classes first."""
    check_labels(path, labels, {name: array.shape for name, array in outputs.items()})
    found: dict[str, list[list[dict[str, Any]]]] = {}
    for port in ports:
        if _has_scores(outputs[port.name].shape, len(labels)):
            rows = outputs[port.name].reshape(-1, len(labels)).astype(np.float64)
            found[port.name] = [
                [
                    {"index": index, "label": labels[index], "score": float(row[index])}
                    for index in np.argsort(-row, kind="stable")[:TOP_CLASSES].tolist()
                ]
                for row in (rows - (port.zero_point or 0)) * (port.scale or 1)
            ]
    return found
