"""NumPy's .npy and .npz files. A header is checked before memory is taken for what it claims."""

import contextlib
import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ...runtime.limits import check_fits_host
from .formats import Source

#: A compressed array may be a thousand times the size of its file.
MAX_UNPACKED_BYTES = 1 << 30
#: NumPy refuses a header that is longer.
_HEADER_BYTES = 1 << 14


def read_npy(source: Source, most: int | None = None) -> np.ndarray:
    """The array in a .npy file, unless it has over `most` elements. Nothing is unpickled."""
    return _read(source.stream, source.size, str(source.path), most)


def names_in(source: Source) -> list[str]:
    """The names of the arrays in a .npz file."""
    with _archive(source) as archive:
        return _names(archive)


def read_npz(source: Source, preferred: str = "", most: int | None = None) -> np.ndarray:
    """One array of a .npz file: that which its path names, or `preferred`, or the only one."""
    with _archive(source) as archive:
        names = _names(archive)
        name = source.member or (names[0] if len(names) == 1 else preferred)
        if name not in names:
            lacks = f", and none named {name!r}" if name else ""
            advice = f"; choose one, as in {source.path}:{names[0]}" if names else ""
            raise ValueError(f"{source.path} has the arrays {names}{lacks}{advice}")
        entry, label = archive.getinfo(f"{name}.npy"), f"{name!r} in {source.path}"
        if entry.compress_type != zipfile.ZIP_STORED and entry.file_size > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"{label} unpacks to {entry.file_size:,} bytes, and the limit is "
                f"{MAX_UNPACKED_BYTES:,}; save it without compression"
            )
        stored = entry.compress_type == zipfile.ZIP_STORED
        with archive.open(entry) as stream:
            size = min(entry.file_size, source.size) if stored else entry.file_size
            return _read(stream, size, label, most)


@contextlib.contextmanager
def _archive(source: Source) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(source.stream) as archive:
            yield archive
    # zipfile reports a password, or an unknown compression, as a RuntimeError.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{source.path} is truncated, or not a .npz archive: {error}") from None


def _names(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _read(stream: IO[bytes], size: int, label: str, most: int | None) -> np.ndarray:
    head = io.BytesIO(start := stream.read(_HEADER_BYTES))
    if not npy.MAGIC_PREFIX.startswith(start[: len(npy.MAGIC_PREFIX)]):
        raise ValueError(f"{label} is not a .npy file; save one array with numpy.save")
    try:
        first = npy.read_magic(head) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(head)
    except Exception as error:  # The header is Python source, and its parser fails in many ways.
        raise ValueError(f"{label} has a truncated or damaged header: {error}") from None
    if dtype.hasobject:
        raise ValueError(f"{label} holds pickled Python objects; save an array of numbers")
    if min(shape, default=0) < 0 or max(shape, default=0) >= 2**63:
        raise ValueError(f"{label} has a damaged header: its shape is {shape}")
    needed, found = math.prod(shape) * dtype.itemsize, size - head.tell()
    if found < needed:
        raise ValueError(
            f"{label} is truncated: {dtype} of shape {shape} takes {needed:,} bytes, "
            f"and it has {found:,}"
        )
    if most is not None and math.prod(shape) > most:
        raise ValueError(f"{label} has the shape {shape}, and the input takes {most:,} values")
    check_fits_host(needed, f"reading {label}")
    stream.seek(0)
    try:
        return npy.read_array(stream, allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"{label} is truncated or damaged: {error}") from None
