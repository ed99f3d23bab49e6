"""Programs that are compiled ahead of time: what `tilemac compile` writes, and `load_program`.

contents          what a file holds
schema            the stored name of each class and field
codec, archive    from those to JSON and blobs, and from these to a ZIP file
version1          rewrites the JSON of version 1 as that of version 2
kernels, models   each save and run one kind of program
listing           a program as text
"""

import os
from pathlib import Path

from ..runtime.device import Device
from ..runtime.opening import resolve_device
from . import archive
from .contents import SavedKernel
from .kernels import KernelProgram
from .models import ModelProgram, SavedImporter


def load_program(
    path: str | os.PathLike[str],
    *,
    device: Device | str | None = None,
    precision: str | None = None,
) -> KernelProgram | ModelProgram:
    """Load what `tilemac compile` saved: a kernel to call, or a model to run as a `Network`.

    It takes the file's commands for the device's Config, or else compiles the portable IR. No code
    from the file is run.

    device: a Device or a URI, as for `matmul`.
    precision: for a model's float products, as for `matmul`.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"a program is given by its path, not as {type(path).__name__}")
    path = Path(path).expanduser()
    body = archive.read(path)
    if not isinstance(body, SavedKernel):
        return ModelProgram(body, str(path), resolve_device(device), precision)
    if precision is not None:
        raise ValueError(f"{path} is a kernel, which has no floats for precision= to apply to")
    return KernelProgram(body, str(path), resolve_device(device))


def read(path: Path, units: object = None) -> SavedImporter:
    """The model in a saved program, for whatever takes a model's file."""
    if units:
        raise ValueError(f"{path} is compiled already, so no unit can replace one of its operators")
    body = archive.read(path)
    if isinstance(body, SavedKernel):
        raise ValueError(f"{path} is a saved kernel and not a model; load it with tm.load_program")
    return SavedImporter(body, str(path))
