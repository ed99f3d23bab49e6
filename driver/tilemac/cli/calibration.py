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

#: What Windows leaves in a folder of pictures. It hides them, but not by their names.
_SYSTEM_FILES = "thumbs.db", "desktop.ini"


def read_calibration(
    ports: Sequence[Port], files: Sequence[str], normalisation: Normalisation | None
) -> list[Arrays]:
    """As the inputs of `tilemac run`. Arrays may be stacks."""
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


def count_distinct(ports: Sequence[Port], samples: Sequence[Arrays]) -> int:
    """Each item of an open batch counts. A fixed first axis could be time, or an image's rows."""
    seen, batched = set(), all(it.shape and not isinstance(it.shape[0], int) for it in ports)
    for sample in samples:
        arrays = [np.atleast_2d(array) for array in sample.values()]
        shared = batched and len(set(map(len, arrays))) == 1
        items = zip(*arrays, strict=True) if shared else [arrays]
        seen |= {hashlib.sha256(b"".join(it.tobytes() for it in item)).digest() for item in items}
    return len(seen)


def files_of(argument: str) -> list[str]:
    """A folder stands for its files and those of the folders in it, but for hidden ones."""
    if not (folder := Path(argument).expanduser()).is_dir():
        return [argument]
    files = sorted(
        it
        for it in folder.rglob("*")
        if it.is_file()
        and it.name.lower() not in _SYSTEM_FILES
        and not any(part.startswith(".") for part in it.relative_to(folder).parts)
    )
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
    """Samples may lie along a new first axis, or along the batch's."""
    columns = []
    for port in ports:
        array, shape = arrays[port.name], port.shape
        if shape is not None and array.ndim == len(shape) + 1:
            columns.append(list(array))
        elif shape and array.ndim == len(shape) > 1:
            batch = max(shape[0], 1) if isinstance(shape[0], int) else 1
            columns.append([array[start : start + batch] for start in range(0, len(array), batch)])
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
