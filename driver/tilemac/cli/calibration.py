"""The samples that `tilemac quantize` calibrates on."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..frontends.importer import Arrays, Port
from ..frontends.inputs import checked
from .arrays.fitting import Normalisation
from .arrays.formats import Format, opened
from .model_files import read_samples


def read_calibration(
    ports: Sequence[Port], arguments: Sequence[str], normalisation: Normalisation | None
) -> list[Arrays]:
    """As the inputs of `tilemac run`. A folder stands for its files, and arrays may be stacks."""
    files = [file for argument in arguments for file in _listed(argument)]
    if all(map(_is_numpy, files)):
        stacks = read_samples(
            [dataclasses.replace(it, shape=None) for it in ports], files, normalisation
        )
        samples = [
            (it.files, each) for it in stacks for each in _unstacked(ports, it.files, it.arrays)
        ]
    else:
        samples = [(it.files, it.arrays) for it in read_samples(ports, files, normalisation)]
    for names, arrays in samples:
        if not all(np.isfinite(it).all() for it in arrays.values() if it.dtype.kind == "f"):
            raise ValueError(f"{', '.join(names)} holds NaN or an infinity, which no range covers")
    return [arrays for _, arrays in samples]


def count_distinct(samples: Sequence[Arrays]) -> int:
    """How many different items they hold. Each of a batch counts, if all the inputs share it."""
    seen = set()
    for sample in samples:
        arrays = [np.atleast_2d(array) for array in sample.values()]
        items = zip(*arrays, strict=True) if len(set(map(len, arrays))) == 1 else [arrays]
        seen |= {hashlib.sha256(b"".join(it.tobytes() for it in item)).digest() for item in items}
    return len(seen)


def _listed(argument: str) -> list[str]:
    if not (folder := Path(argument).expanduser()).is_dir():
        return [argument]
    files = sorted(it for it in folder.iterdir() if it.is_file() and not it.name.startswith("."))
    if not files:
        raise ValueError(f"the folder {argument} has no files to calibrate on")
    return list(map(str, files))


def _is_numpy(argument: str) -> bool:
    path = Path(argument).expanduser()
    path = path if path.exists() else Path(argument.partition("=")[2]).expanduser()
    if not path.is_file():  # A pipe can be read only once.
        return False
    with opened(path) as source:
        return source.format in (Format.NPY, Format.NPZ)


def _unstacked(ports: Sequence[Port], files: Sequence[str], arrays: Arrays) -> list[Arrays]:
    """Samples may lie along a new first axis, or along the batch's where that is 1 or open."""
    columns = []
    for port in ports:
        array, shape = arrays[port.name], port.shape
        if shape is not None and array.ndim == len(shape) + 1:
            columns.append(list(array))
        elif (
            shape
            and array.ndim == len(shape) > 1
            and (shape[0] == 1 or not isinstance(shape[0], int))
        ):
            columns.append(list(array[:, None]))
        else:
            columns.append([array])
    try:
        if len(counts := set(map(len, columns))) > 1 or 0 in counts:
            raise ValueError(
                f"its inputs have {' and '.join(str(len(it)) for it in columns)} samples"
            )
        names = [port.name for port in ports]
        return [
            checked(ports, dict(zip(names, it, strict=True))) for it in zip(*columns, strict=True)
        ]
    except ValueError as error:
        raise ValueError(f"{', '.join(files)}: {error}") from None
