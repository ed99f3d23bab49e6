"""Reading a command's arrays, and writing its outputs so that a failure loses nothing."""

import io
import math
from pathlib import Path
from typing import TYPE_CHECKING

from ..tools.output import replacing as replacing

if TYPE_CHECKING:
    import numpy as np

#: What people take for a .npy file, by its first bytes.
_OTHER_FORMATS = {b"PK": "a .npz or other zip archive", b"\x80": "a pickle, which could run code"}


def check_distinct(source: Path, output: Path) -> None:
    """Refuse an output that would take the place of what it is made from."""
    if output.expanduser().is_file() and output.expanduser().samefile(source.expanduser()):
        raise ValueError(f"the output would overwrite the input, {source}; give it another name")


def load_array(path: Path) -> "np.ndarray":
    """The array in a .npy file. It never unpickles."""
    import numpy as np
    from numpy.lib import format as npy

    data = path.expanduser().read_bytes()
    if not npy.MAGIC_PREFIX.startswith(data[: len(npy.MAGIC_PREFIX)]) or not data:
        kinds = [kind for start, kind in _OTHER_FORMATS.items() if data.startswith(start)]
        kind = kinds[0] if kinds else "not a .npy file" if data else "empty"
        raise ValueError(f"{path} is {kind}; save one array with numpy.save")
    stream = io.BytesIO(data)
    try:
        first = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(stream)
    except Exception as error:  # The header is Python source, and its parser fails in many ways.
        raise ValueError(f"{path} has a truncated or damaged header: {error}") from None
    if dtype.hasobject:
        raise ValueError(f"{path} holds pickled Python objects; save an array of numbers")
    if min(shape, default=0) < 0:
        raise ValueError(f"{path} has a damaged header: its shape is {shape}")
    needed, found = math.prod(shape) * dtype.itemsize, len(data) - stream.tell()
    if found < needed:
        raise ValueError(
            f"{path} is truncated: {dtype} of shape {shape} takes {needed:,} bytes, "
            f"and it has {found:,}"
        )
    return np.ndarray(shape, dtype, data, stream.tell(), order="F" if by_columns else "C")
