"""What a saved program holds.

The names of these classes and fields, and of all that they hold, are the stored format. A new field
needs a default that means "as before".
"""

from dataclasses import dataclass

from tilemac_spec.config import Config

from ..compiler.executable import Executable
from ..compiler.graph.compiled import Compiled
from ..compiler.signature import Signature
from ..frontends.importer import Port
from ..frontends.plan import Plan


@dataclass(frozen=True)
class KernelBuild:
    """A kernel's commands for one Config."""

    config: Config
    program: Executable


@dataclass(frozen=True)
class SavedKernel:
    """A kernel for one grid, and one shape of each array."""

    parameters: Signature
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
