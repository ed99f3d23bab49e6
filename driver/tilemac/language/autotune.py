"""`@tilemac.autotune`: the fastest of some values for a kernel's constants."""

import contextlib
import functools
import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilemac_build import BuildError, cache

from ..errors import CompileError
from ..runtime.device import Device, launcher_of
from ..runtime.opening import chosen_device
from . import running
from .arguments import Arguments
from .compiled import CompiledKernel
from .diagnostics import TooLarge
from .fingerprint import fingerprint
from .jit import Jit, interpreting

#: Of the file that holds a choice.
VERSION = 1
FILE = "trials.json"

Constants = dict[str, Any]
#: For each config, its cycles, or None if the device cannot run it.
Cycles = list[int | None]


class Trial(NamedTuple):
    """One config, and its cycles. They are None if it does not compile for the device."""

    config: Constants
    cycles: int | None


def autotune(
    configs: Iterable[Mapping[str, Any]] | Mapping[str, Iterable[Any]], *, measure: bool = False
) -> Callable[[Jit], "Tuned"]:
    """Launch the `@tm.jit` kernel below with whichever config takes the fewest cycles.

    configs: dicts of constants, or one dict of lists for all their combinations.
    measure: run each config and read the device's counter, in place of the compiler's estimate.
    """
    try:
        if isinstance(configs, Mapping):
            combinations = itertools.product(*configs.values())
            configs = [dict(zip(configs, values, strict=True)) for values in combinations]
        listed = [{**config} for config in configs]
    except TypeError:
        raise TypeError(
            'autotune takes dicts, as in [{"BM": 32}, {"BM": 64}], or a dict of lists, as in '
            f'{{"BM": [32, 64]}}, not {configs!r}'
        ) from None
    if not listed:
        raise ValueError("autotune needs at least one config")
    return lambda kernel: Tuned(kernel, listed, measure)


class Tuned:
    """A kernel that chooses its own constants, once for each launch that differs."""

    def __init__(self, jit: Jit, configs: list[Constants], measure: bool) -> None:
        if not isinstance(jit, Jit):
            raise TypeError(f"@tm.autotune goes directly above @tm.jit; it got {jit!r}")
        functools.update_wrapper(self, jit.function, updated=())
        self._names = {name for config in configs for name in config}
        if unknown := self._names - jit.signature.parameters.keys():
            raise TypeError(f"{jit.function.__name__} has no parameter {min(map(str, unknown))}")
        self.jit, self.configs, self._measure = jit, configs, measure
        #: Of the latest launch on a device.
        self.best_config: Constants | None = None
        self.trials: list[Trial] = []
        self._known: dict[str, Cycles] = {}

    def __repr__(self) -> str:
        return f"<kernel {self.jit.function.__name__}, tuned over {len(self.configs)} configs>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.jit(*args, **kwargs)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any, device: Device | str | None = None, **kwargs: Any) -> None:
            given = {*list(self.jit.signature.parameters)[: len(args)], *kwargs}
            if both := self._names & given:
                raise TypeError(f"autotune chooses {min(both)}, so a launch cannot give it")
            launches = [self.jit.bind(grid, args, kwargs | config) for config in self.configs]
            if interpreting():
                self.jit.launch(launches[0], device)
                return
            with chosen_device(device, launches[0].values) as opened:
                cycles = self._cycles(launches, opened, fixed_grid=not callable(grid))
                _, best = min((count, at) for at, count in enumerate(cycles) if count is not None)
                self.trials = list(map(Trial, map(dict, self.configs), cycles))
                self.best_config = dict(self.configs[best])
                self.jit.launch(launches[best], opened)

        return launch

    __iter__ = None

    def _cycles(self, launches: list[Arguments], device: Device, fixed_grid: bool) -> Cycles:
        """From this process's memory, or from the disk, or else by trying them."""
        tune = functools.cache(lambda: self._try_all(launches, device, fixed_grid))
        seen = [(launch.grid, launch.seen) for launch in launches]
        where = asdict(device.config), self._measure and device.uri
        if (key := fingerprint(self.jit.function, seen, where)) is None:
            return tune()
        if key not in self._known:
            self._known[key] = self._on_disk(key, tune) or tune()
        return self._known[key]

    def _on_disk(self, key: str, tune: Callable[[], Cycles]) -> Cycles | None:
        def save(folder: Path) -> None:
            (folder / FILE).write_text(json.dumps({"version": VERSION, "cycles": tune()}))

        label = f"the tuning of {self.jit.function.__name__}"
        # A cache that cannot be written costs only time.
        with contextlib.suppress(BuildError, OSError):
            folder = cache.entry("tuning", cache.digest(key, _our_sources()), save, label=label)
            return read_cycles((folder / FILE).read_bytes(), len(self.configs))
        return None

    def _try_all(self, launches: list[Arguments], device: Device, fixed_grid: bool) -> Cycles:
        cycles: Cycles = []
        errors, first = [], None
        for config, launch in zip(self.configs, launches, strict=True):
            try:
                compiled = self.jit.compile(launch, device)
            except CompileError as error:
                errors.append(error)
                cycles.append(None)
                continue
            coverage = _coverage(compiled) if fixed_grid else None
            first = first or (config, coverage)
            if coverage != first[1]:
                raise ValueError(
                    f"the kernel stores to other elements with {config} than with {first[0]}; make "
                    'its grid a function of the arguments, as in lambda args: tm.cdiv(n, args["B"])'
                )
            cycles.append(
                _measured(compiled, launch, device) if self._measure else compiled.estimated_cycles
            )
        if first is None:
            refusal = errors[0]
            if isinstance(refusal, TooLarge):
                refusal = self.jit.with_advice(refusal, launches[0], device.config)
            raise CompileError(f"no config compiles. With {self.configs[0]}:\n{refusal}")
        return cycles


def read_cycles(saved: bytes, count: int) -> Cycles | None:
    """The cycles of so many configs in a file, or None if it holds anything else."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        contents = json.loads(saved)
        cycles = contents["cycles"]
        known = [item for item in cycles if item is not None]
        usable = len(cycles) == count and {type(item) for item in known} == {int}
        if contents["version"] == VERSION and usable:
            return list(cycles)
    return None


@functools.cache
def _our_sources() -> str:
    """Another compiler may prefer another config."""
    package = Path(__file__).parents[1]
    return cache.digest(package / "language", package / "compiler")


def _coverage(compiled: CompiledKernel) -> str:
    written = [slot for slot, buffer in enumerate(compiled.trace.buffers) if buffer.written]
    marks = (running.stored_elements(compiled, slot).tobytes() for slot in written)
    return cache.digest(str(written), *marks)


def _measured(compiled: CompiledKernel, launch: Arguments, device: Device) -> int:
    """The cycles of a run that stores to copies, so that only the real launch changes anything."""
    values = [
        np.array(value) if buffer.written else value
        for value, buffer in zip(launch.values, compiled.trace.buffers, strict=True)
    ]
    with launcher_of(device).using(), device.profile() as profile:
        running.run(device, compiled, replace(launch, values=values))
    if profile.cycles is None:
        raise ValueError(
            f"{device.uri} has no clock, so autotune cannot measure on it; "
            "use sim or a board, or leave out measure=True"
        )
    return profile.cycles
