"""What the debugger needs of a device: an event for each command, and a view of the memories."""

import abc
from collections.abc import Collection
from typing import NamedTuple, Protocol

import numpy as np

from tilemac.transport import Transport
from tilemac_spec.commands import Command, Scratchpad, Store
from tilemac_spec.config import Config
from tilemac_spec.faults import Fault
from tilemac_spec.floats import FloatVector, Result
from tilemac_spec.vector import Vector

from ..model import accesses
from ..model.accesses import Access, Space
from ..model.grid import Grid
from ..model.vector import dtype_of
from ..probe.events import Job


class Snapshot(NamedTuple):
    """Values from one space as a matrix, with the address of each of its rows."""

    space: Space
    starts: list[int]
    values: np.ndarray

    def element(self, row: int, column: int) -> str:
        """Describe where one value lies."""
        if self.space is Space.ACCUMULATORS:
            return f"accumulator row {self.starts[row]}, column {column}"
        address = self.starts[row] + column * self.values.itemsize
        return f"{self.space.value} {address:#x} (row {row}, column {column})"


class Listener(Protocol):
    """Receives a machine's events. The machine is paused during each call."""

    def started(self, job: Job) -> None:
        """The engine has taken a submission."""

    def finished(self, place: int) -> None:
        """One of its commands has had its whole effect."""

    def ended(self, fault: Fault | None) -> None:
        """The submission is over."""


class Memories(abc.ABC):
    """A device's scratchpads, accumulators and memory."""

    def __init__(self, config: Config, memory_bytes: int) -> None:
        self.config, self.memory_bytes = config, memory_bytes

    @abc.abstractmethod
    def scratchpad(self, which: Scratchpad) -> np.ndarray:
        """A scratchpad's bytes, as int8."""

    @abc.abstractmethod
    def accumulators(self) -> np.ndarray:
        """The accumulators, as rows of int32."""

    @abc.abstractmethod
    def read_memory(self, address: int, into: memoryview) -> None:
        """As in Transport."""

    def size(self, space: Space) -> int:
        """How many addresses a space has."""
        if space is Space.MEMORY:
            return self.memory_bytes
        if space is Space.ACCUMULATORS:
            return self.config.accumulator_rows
        return Scratchpad[space.name].size(self.config)

    def snapshot(self, space: Space, grid: Grid, dtype: str = "i1") -> Snapshot:
        """A copy of a grid's rows. `dtype` is what to take bytes as."""
        if grid.low < 0 or grid.high > self.size(space):
            last, end = (f"{n - 1:#x}" for n in (grid.high, self.size(space)))
            raise ValueError(f"that reaches {space.value} {last}, and the last is {end}")
        starts = np.concatenate(list(grid.runs())).tolist()
        if space is Space.ACCUMULATORS:
            return Snapshot(space, starts, self.accumulators()[starts])
        if space is Space.MEMORY:
            values = np.empty((len(starts), grid.width), np.int8)
            for start, row in zip(starts, values, strict=True):
                self.read_memory(start, row.view(np.uint8).data)
        else:
            rows = grid.view(self.scratchpad(Scratchpad[space.name]))
            values = np.array(rows, order="C").reshape(-1, grid.width)
        return Snapshot(space, starts, values.view(dtype))

    def targets(self, job: Job, command: Command) -> list[Access]:
        """What a command writes: nothing for a Configure, and any reductions after the results."""
        return [a for a in accesses.of(command, self.config, job.bindings) if a.writes]

    def written(self, job: Job, command: Command) -> list[Snapshot]:
        """What is now in each of those places."""
        dtype = "<i4" if isinstance(command, Store) else "i1"
        if isinstance(command, Vector):
            dtype = dtype_of(command.width)
        if isinstance(command, FloatVector):
            dtype = {Result.INT8: "i1", Result.INT32: "<i4"}.get(command.result, "<f4")
        pairs = zip(self.targets(job, command), (dtype, "<f4"), strict=False)
        return [self.snapshot(target.space, target.grid, kind) for target, kind in pairs]


class Machine(Memories):
    """A device that sends its events to a listener."""

    transport: Transport

    @abc.abstractmethod
    def attach(self, listener: Listener) -> None:
        """Send events to `listener` from now on. The engine must be idle."""

    @abc.abstractmethod
    def detach(self) -> None:
        """Stop sending events. It may be called at any time."""

    def under_way(self) -> Collection[int]:
        """The places of the commands that have started and not finished."""
        return ()
