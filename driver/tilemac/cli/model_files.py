"""Which file is which input of `tilemac run`, and the outputs of several runs as one."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..frontends.importer import Arrays, Port
from ..frontends.inputs import checked
from . import report
from .arrays.fitting import Normalisation, read_input
from .arrays.formats import Format, opened
from .arrays.numpy_files import names_in


class Sample(NamedTuple):
    """The inputs of one run, and the files that they came from."""

    files: list[str]
    arrays: Arrays


def parse_normalisation(mean: str | None, std: str | None) -> Normalisation | None:
    """`--mean` and `--std`, each one number or several with commas between them."""
    if mean is None and std is None:
        return None
    parsed = Normalisation(_numbers("--mean", mean or "0"), _numbers("--std", std or "1"))
    if min(parsed.std) <= 0:
        raise ValueError(f"--std must be above 0, not {std}")
    if max(parsed.std) < 1 and 0 < max(parsed.mean) < 1:
        report.warn(
            "--mean and --std apply to pixels from 0 to 255; if these are meant for pixels from "
            "0 to 1, multiply them by 255"
        )
    return parsed


def _numbers(option: str, text: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, text.strip("[]() ").replace(",", " ").split()))
    except ValueError:
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{option} takes numbers, as in 127.5 or 124,116,104, and not {text!r}")
    return numbers


def read_samples(
    ports: Sequence[Port], arguments: Sequence[str], normalisation: Normalisation | None = None
) -> list[Sample]:
    """The inputs of each run. All are checked here, before any time is spent on the device."""
    files = _by_port(ports, arguments)
    takes = f"the model takes {'; '.join(map(str, ports)) or 'no input'}"
    if not all(files.values()) or (arguments and not ports):
        raise ValueError(
            f"{takes}. Give one file for each input in each run, not {len(arguments)} in all"
        )
    columns, formats = [], set()
    for port in ports:
        columns.append(column := list[tuple[str, np.ndarray]]())
        for name in files[port.name]:
            with opened(Path(name)) as source:
                arrays = read_input(source, port, normalisation)
            formats.add(source.format)
            for row, array in enumerate(arrays, 1):
                column.append((name if len(arrays) == 1 else f"{name} (row {row})", array))
    if normalisation is not None and Format.IMAGE not in formats:
        raise ValueError("--mean and --std apply only to PNG and JPEG images, and no input is one")
    if len(set(counts := list(map(len, columns)))) > 1:
        raise ValueError(
            f"{takes}. Give one file for each input in each run, not {len(arguments)} in all, "
            f"which make {' and '.join(map(str, counts))} runs"
        )
    return [_sample(ports, run) for run in (zip(*columns, strict=True) if ports else [()])]


def _sample(ports: Sequence[Port], given: Sequence[tuple[str, np.ndarray]]) -> Sample:
    names = [name for name, _ in given]
    arrays = {port.name: array for port, (_, array) in zip(ports, given, strict=True)}
    try:
        return Sample(names, checked(ports, arrays))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{', '.join(names)}: {error}") from None


def _by_port(ports: Sequence[Port], arguments: Sequence[str]) -> dict[str, list[str]]:
    """A file without a name goes to the inputs that it names, or in turn to those with no file."""
    files: dict[str, list[str]] = {port.name: [] for port in ports}
    unnamed = []
    for argument in arguments:
        names = [name for name in files if argument.startswith(f"{name}=")]
        if len(ports) > 1 and (held := files.keys() & _archived_names(Path(argument))):
            for name in held:
                files[name].append(argument)
        elif "=" not in argument or Path(argument).expanduser().exists():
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


def _archived_names(path: Path) -> list[str]:
    if not path.expanduser().is_file():  # A pipe can be read only once.
        return []
    with opened(path) as source:
        return names_in(source) if source.format is Format.NPZ else []


def stacked(runs: Sequence[Arrays]) -> Arrays:
    """The outputs of one run, or those of several along a new first axis."""
    if len(runs) == 1:
        return runs[0]
    for name in runs[0]:
        if len({run[name].shape for run in runs}) > 1:
            raise ValueError(f"the output {name!r} differs in shape; save each run on its own")
    return {name: np.stack([run[name] for run in runs]) for name in runs[0]}
