"""What a saved program holds.

The names of these classes and fields, and of all that they hold, are the stored format. A new field
needs a default that means "as before".
"""

from dataclasses import dataclass
from typing import NamedTuple

from tilemac_spec.config import Config

from ..compiler.tile.ir import Type
from ..frontends.importer import Port
from ..frontends.plan import Plan


class Program(NamedTuple):
    """An executable's commands."""

    commands: bytes
    macs: int
    estimated_cycles: int


class Parameter(NamedTuple):
    """A kernel's slot."""

    name: str
    slot: int
    shape: tuple[int, ...]
    type: Type


class Segment(NamedTuple):
    """One submission of a graph. Slot 0 takes the arena, and slot 1 takes `constants`."""

    program: Program
    constants: bytes


@dataclass(frozen=True)
class Compiled:
    """A graph's submissions, with its inputs and outputs in the arena."""

    segments: tuple[Segment, ...]
    #: The size of the arena, and then the offset in it of each input and output.
    layout: tuple[int, ...]


@dataclass(frozen=True)
class KernelBuild:
    """A kernel's commands for one Config."""

    config: Config
    program: Program


@dataclass(frozen=True)
class SavedKernel:
    """A kernel for one grid, and one shape of each array."""

    parameters: tuple[Parameter, ...]
    #: The slots that it stores to.
    written: tuple[int, ...]
    #: Texts of the tile IR in UTF-8. Autotuning gives more than one.
    variants: tuple[bytes, ...]
    builds: tuple[KernelBuild, ...] = ()


@dataclass(frozen=True)
class ModelBuild:
    """A model's commands for one Config: those of each run of device steps, in order."""

    config: Config
    graphs: tuple[Compiled, ...]


@dataclass(frozen=True)
class SavedModel:
    """A model for one shape of each input."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    plan: Plan
    builds: tuple[ModelBuild, ...] = ()


@dataclass(frozen=True)
class Saved:
    """The whole file."""

    body: SavedKernel | SavedModel
