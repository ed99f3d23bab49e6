"""What a saved program holds. `schema` says how each class is stored."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from tilemac_spec.config import Config

from ..compiler.executable import Executable, Slot
from ..frontends.importer import Port
from ..frontends.plan import Plan

T = TypeVar("T")


@dataclass(frozen=True)
class SavedKernel:
    """A kernel for one grid, and one shape of each array."""

    #: Its arrays, in the order in which a call takes them.
    slots: tuple[Slot, ...]
    #: Texts of the tile IR in UTF-8. Autotuning gives more than one.
    variants: tuple[bytes, ...]
    #: At most one for each Config.
    builds: tuple[Executable, ...]

    @property
    def commands(self) -> dict[Config, tuple[Executable, ...]]:
        """The submissions for each Config."""
        return {build.config: (build,) for build in self.builds if build.config}


@dataclass(frozen=True)
class ModelBuild:
    """A model's commands for one Config."""

    config: Config
    #: The submissions of each run of device steps. A slot has the name of its tensor.
    graphs: tuple[tuple[Executable, ...], ...]


@dataclass(frozen=True)
class SavedModel:
    """A model for one shape of each input."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    plan: Plan
    builds: tuple[ModelBuild, ...]

    @property
    def commands(self) -> dict[Config, tuple[Executable, ...]]:
        """The submissions for each Config, in order."""
        return {build.config: sum(build.graphs, ()) for build in self.builds}


Saved = SavedKernel | SavedModel


def built_for(builds: Mapping[Config, tuple[T, ...]], config: Config) -> tuple[T, ...]:
    """The build that a device runs. Commands that never use an option also suit one with it.

    Those that were tuned for the reference memory are as correct on any other.
    """
    memories = config, replace(config, memory_bits=0, memory_latency=0)
    choices = itertools.product(memories, (config.transpose, False), (config.depthwise, False))
    plainer = (replace(it, transpose=one, depthwise=other) for it, one, other in choices)
    return next(filter(None, map(builds.get, plainer)), ())
