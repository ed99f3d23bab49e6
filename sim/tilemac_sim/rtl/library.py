"""Loading a built simulator into this process."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilemac.errors import ToolchainError
from tilemac_build.sources import source_hash


def load(path: Path, functions: Mapping[str, tuple[Any, Any]]) -> ctypes.CDLL:
    """The library, with each of its functions given a type of result and types of arguments."""
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ToolchainError(
            f"cannot load the simulator: {error}; if its disk does not allow programs to run, "
            "set TILEMAC_CACHE to a folder on another"
        ) from None
    for name, (result, arguments) in functions.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    library.set_source_hash(ctypes.c_uint32(source_hash()))
    return library
