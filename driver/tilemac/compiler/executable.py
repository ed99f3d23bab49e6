"""What the compiler gives and the launcher runs: commands, constants and named slots."""

import enum
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.encoding import decode_all

from .cost.estimate import estimate_cycles
from .tile.ir import Type


class Role(enum.StrEnum):
    """What the commands do with a slot's memory, and so who must fill it and keep it."""

    #: Only read.
    INPUT = "input"
    #: Written, and perhaps read.
    OUTPUT = "output"
    #: Read and written, and kept from one run to the next. It starts as zeros.
    STATE = "state"
    #: The values between layers, which mean nothing before a run or after it.
    ARENA = "arena"
    #: The executable's own `constants`, and those that several executables share.
    CONSTANTS, WEIGHTS = "constants", "weights"
    #: The state again, from `position` rows on. Its shape is (positions, bytes in a row).
    CURSOR = "cursor"


READ_ONLY = Role.INPUT, Role.CONSTANTS, Role.WEIGHTS


class Slot(NamedTuple):
    """An array that commands address as slot `index` plus an offset.

    Several may share an index, each from its own `offset`, since a submission has only 16.
    """

    name: str
    role: Role
    index: int  # type: ignore[assignment]
    shape: tuple[int, ...] = ()
    type: Type = Type.UINT8
    offset: int = 0

    @property
    def pitch(self) -> int:
        """Bytes from one row, along the last axis, to the next, when there is no padding."""
        return math.prod(self.shape[-1:]) * self.type.nbytes

    @property
    def nbytes(self) -> int:
        """Its size with no padding."""
        *planes, rows = self.shape[:-1] or (1,)
        return math.prod(planes) * self.type.array_format.stored_rows(rows) * self.pitch


@dataclass(frozen=True, eq=False)
class Executable:
    """One submission for one Config. It runs on any memory that is bound to its slots."""

    commands: bytes
    #: Useful multiply-accumulates, without padding.
    macs: int = 0
    #: What it was compiled for. Hand-written assembly has none, and so no estimate.
    config: Config | None = None
    slots: tuple[Slot, ...] = ()
    constants: bytes = b""

    @property
    def nbytes(self) -> int:
        """The device memory that its commands and constants take."""
        return len(self.commands) + len(self.constants)

    @functools.cached_property
    def estimated_cycles(self) -> int:
        """The cost model's cycles from doorbell to fence. It is not a measurement."""
        return estimate_cycles(decode_all(self.commands), self.config) if self.config else 0
