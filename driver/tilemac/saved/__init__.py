"""Programs that are compiled ahead of time: what `tilemac compile` writes, and `load_program`.

`contents` is what a file holds, and `codec` and `archive` make bytes of it. `kernels` and `models`
each save and run one kind of program.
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
    body = archive.read(path).body
    if not isinstance(body, SavedKernel):
        return ModelProgram(body, str(path), resolve_device(device), precision)
    if precision is not None:
        raise ValueError(f"{path} is a kernel, which has no floats for precision= to apply to")
    return KernelProgram(body, str(path), resolve_device(device))


def read(path: Path) -> SavedImporter:
    """The model in a saved program, for whatever takes a model's file."""
    body = archive.read(path).body
    if isinstance(body, SavedKernel):
        raise ValueError(f"{path} is a saved kernel and not a model; load it with tm.load_program")
    return SavedImporter(body, str(path))
