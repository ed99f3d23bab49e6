"""The files that `tilemac run` reads inputs from, and writes outputs to."""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from ..frontends.importer import Arrays, Port
from ..frontends.inputs import checked
from ..loading import LFS_POINTER
from .files import load_array


class Sample(NamedTuple):
    """The inputs of one run, and the files that they came from."""

    files: list[str]
    arrays: Arrays


def read_samples(ports: Sequence[Port], arguments: Sequence[str]) -> list[Sample]:
    """The inputs of each run. All are checked here, before any time is spent on the device."""
    files = _by_port(ports, arguments)
    counts = {len(names) for names in files.values()}
    if len(counts) > 1 or counts == {0} or (arguments and not ports):
        takes = "; ".join(map(str, ports)) or "no input"
        raise ValueError(
            f"the model takes {takes}. Give one file for each input in each run, "
            f"not {len(arguments)} in all"
        )
    samples = []
    for number in range(max(counts, default=1)):
        names = [files[port.name][number] for port in ports]
        arrays = {p.name: _read(Path(name), p) for p, name in zip(ports, names, strict=True)}
        try:
            samples.append(Sample(names, checked(ports, arrays)))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{', '.join(names)}: {error}") from None
    return samples


def _by_port(ports: Sequence[Port], arguments: Sequence[str]) -> dict[str, list[str]]:
    """Files without a name go in turn to the inputs that no argument names."""
    files: dict[str, list[str]] = {port.name: [] for port in ports}
    unnamed = []
    for argument in arguments:
        names = [name for name in files if argument.startswith(f"{name}=")]
        if "=" not in argument or Path(argument).expanduser().exists():
            unnamed.append(argument)
        elif names:
            name = max(names, key=len)
            files[name].append(argument.removeprefix(f"{name}="))
        else:
            raise ValueError(
                f"{argument} is no file, and the model has no input named "
                f"{argument.partition('=')[0]!r}; it takes {'; '.join(map(str, ports))}"
            )
    takers = [names for names in files.values() if not names] or list(files.values())
    for number, names in enumerate(takers):
        names += unnamed[number :: len(takers)]
    return files


def _read(path: Path, port: Port) -> np.ndarray:
    data = path.expanduser().read_bytes()
    if data.startswith(LFS_POINTER):
        raise ValueError(f"{path} is a Git LFS pointer; fetch the data with `git lfs pull`")
    if data.startswith(npy.MAGIC_PREFIX) or path.suffix.lower() in (".npy", ".npz"):
        return load_array(path)
    shape = [size if isinstance(size, int) else -1 for size in port.shape or ()]
    if port.shape is None or shape.count(-1) > 1:
        raise ValueError(f"raw bytes, as in {path}, do not say the shape of {port}; give a .npy")
    unit = abs(math.prod(shape)) * port.dtype.itemsize
    if not (data and unit and len(data) % unit == 0 if -1 in shape else len(data) == unit):
        needed = f"a multiple of {unit:,}" if -1 in shape else f"{unit:,}"
        raise ValueError(
            f"{path} is not a .npy file, and as raw values its {len(data):,} bytes do not fit "
            f"the input {port}, which takes {needed}"
        )
    return np.frombuffer(data, port.dtype.newbyteorder("<")).reshape(shape)


def check_output(path: Path, ports: Sequence[Port]) -> None:
    """Refuse a file that could not hold the outputs."""
    if len(ports) != 1 and not _is_archive(path):
        raise ValueError(f"the model has {len(ports)} outputs, so {path} must end in .npz")


def write_outputs(file: BinaryIO, path: Path, runs: Sequence[Arrays]) -> None:
    """Several runs are stacked along a new first axis."""
    outputs = dict(runs[0])
    for name in outputs if len(runs) > 1 else ():
        if len({run[name].shape for run in runs}) > 1:
            raise ValueError(f"the output {name!r} differs in shape; save each run on its own")
        outputs[name] = np.stack([run[name] for run in runs])
    if not _is_archive(path):
        [array] = outputs.values()
        np.save(file, array, allow_pickle=False)
        return
    # np.savez takes the names as keywords, and so cannot save one called "file".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz"
