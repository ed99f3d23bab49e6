"""Writing arrays in the format that the file's suffix names."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .formats import SUFFIXES, Format, is_foreign

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def check_output(path: Path, count: int) -> None:
    """Refuse a name that could not stand for a file of `count` arrays."""
    suffix = path.suffix.lower()
    if is_foreign(suffix) or SUFFIXES.get(suffix) in (Format.IMAGE, Format.WAV):
        raise ValueError(f"cannot write {path} as {suffix}; name a .npy, .npz or .csv file")
    if count != 1 and suffix != ".npz":
        raise ValueError(f"there are {count} outputs, so {path} must end in .npz")


def write_arrays(file: BinaryIO, path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Only a .npz file keeps the names. A suffix that names no format gets a .npy file."""
    suffix = path.suffix.lower()
    if suffix == ".npz":
        # np.savez takes the names as keywords, and so cannot save one called "file".
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        return
    [array] = arrays.values()
    if suffix in _SEPARATORS:
        # A NumPy float prints as the shortest text that reads back as the same value.
        np.savetxt(file, _as_table(path, array), "%s", _SEPARATORS[suffix])
    else:
        np.save(file, array, allow_pickle=False)


def _as_table(path: Path, array: np.ndarray) -> np.ndarray:
    """A vector is a column. Otherwise the last axis runs along each row."""
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{path} cannot hold {array.dtype} as plain numbers; name a .npy file")
    columns = array.shape[-1] if array.ndim > 1 else 1
    table = array.reshape(-1, columns) if array.size else np.empty((0, 1))
    return table.astype(np.uint8) if table.dtype == bool else table
