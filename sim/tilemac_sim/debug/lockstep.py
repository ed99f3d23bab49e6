"""Running the model beside the RTL, and comparing what each command writes.

The RTL's units finish commands out of program order, and the model keeps to it. Where tokens leave
no race, both orders give each command the same result. The first difference in the RTL's order is
then the cause of all later ones.
"""

from typing import NamedTuple

import numpy as np

from tilemac_spec.commands import COMMAND_BYTES, Command, Load, Scratchpad, Unit
from tilemac_spec.faults import Cause, Fault
from tilemac_spec.memory import PAGE_BYTES, Window

from ..model import accesses
from ..model.engine import Engine
from ..model.grid import ADDRESS_SPACE
from ..model.memory import Memory
from ..probe.events import Job
from ..probe.timeline import command_of
from .machine import Snapshot
from .model import ModelMemories
from .rtl import RtlMachine

#: The RTL alone judges the windows, and its verdict ends the submission.
_EVERYWHERE = [Window(0, ADDRESS_SPACE // PAGE_BYTES - 1, True, True)]
_WINDOW_FAULTS = (Cause.READ_OUTSIDE_WINDOW, Cause.WRITE_OUTSIDE_WINDOW)


class Difference(NamedTuple):
    """What one command left in the RTL, what it left in the model, and where they differ."""

    found: Snapshot
    expected: Snapshot
    wrong: np.ndarray

    @classmethod
    def between(cls, found: Snapshot, expected: Snapshot) -> "Difference":
        """It compares bits, so that a NaN equals itself, and -0 is not 0."""
        bits = f"u{found.values.itemsize}"
        return cls(found, expected, found.values.view(bits) != expected.values.view(bits))

    def __str__(self) -> str:
        row, column = np.argwhere(self.wrong)[0].tolist()
        found, expected = (block.values[row, column] for block in (self.found, self.expected))
        return (
            f"{self.found.element(row, column)} is {found!s} in the RTL and {expected!s} in the "
            f"model; {np.count_nonzero(self.wrong):,} of its {self.wrong.size:,} values differ"
        )


class LockStep:
    """The model's copy of one submission. Create it in the cycle when the RTL starts it.

    The vector unit's table and column values come from the model of the submission `before`.
    """

    def __init__(self, rtl: RtlMachine, job: Job, before: "LockStep | None" = None) -> None:
        self._rtl, self._job = rtl, job
        self._count = len(job.records) // COMMAND_BYTES
        self.model = ModelMemories(Engine(rtl.config, Memory(rtl.memory_bytes)))
        bindings = rtl.transport.peek("engine.control__job__payload.bindings")
        self._copy_state(bindings)
        if before:
            self.model.engine.vector_unit.copies = before.model.engine.vector_unit.copies
        self._steps = self.model.engine.start(job.address, self._count, bindings, _EVERYWHERE)
        #: The model's results that the RTL has yet to match. A fault or a Configure has none.
        self._expected: dict[int, list[Snapshot]] = {}
        self._differences: dict[int, list[Difference]] = {}

    @property
    def race(self) -> str | None:
        """The first race so far. With one, the two may differ though both are right."""
        return next(map(str, self._steps.outcome.races), None)

    def settled(self, place: int) -> bool:
        """Compare a finished command's values, and say whether all have matched by now."""
        while place not in self._expected and (step := next(self._steps, None)):
            faulted = bool(step.outcome.faults)
            blocks = [] if faulted else self.model.written(self._job, step.command)
            self._expected[step.position] = blocks
        expected, command = self._expected.get(place), command_of(self._job, place)
        self._differences.setdefault(place, [])
        if not expected or command is None:
            return True
        latest = list(map(Difference.between, self._rtl.written(self._job, command), expected))
        # The first look is the one that is shown. A value that has matched once is right.
        differences = self._differences[place] = self._differences[place] or latest
        targets = self._rtl.targets(self._job, command)
        for difference, now, target in zip(differences, latest, targets, strict=True):
            differs = now.wrong.any() and not self._overtaken(place, command, target)
            difference.wrong[...] &= now.wrong & differs
        return not any(difference.wrong.any() for difference in differences)

    def verdict(self, place: int) -> Difference | None:
        """How a finished command's result differs, if it does."""
        if place not in self._differences:
            self.settled(place)
        self._expected.pop(place, None)
        return next((each for each in self._differences.pop(place) if each.wrong.any()), None)

    def final_verdict(self, fault: Fault | None) -> str | None:
        """How the submission's endings differ, if they do."""
        for _ in self._steps:
            pass
        faults = self._steps.outcome.faults
        if fault and (fault in faults or fault.cause in _WINDOW_FAULTS):
            return None
        if fault or faults:
            rtl, model = (
                f"has the fault {each.cause.name} at command {each.command}"
                if each
                else "has no fault"
                for each in (fault, next(iter(faults), None))
            )
            return f"the RTL {rtl}, and the model {model}"
        return self._stray_write()

    def _stray_write(self) -> str | None:
        both = self._rtl, self.model
        pairs = {accesses.Space.of(s): [each.scratchpad(s) for each in both] for s in Scratchpad}
        pairs[accesses.Space.ACCUMULATORS] = [each.accumulators() for each in both]
        for space, (found, expected) in pairs.items():
            for place in map(tuple, np.argwhere(found != expected)[:1].tolist()):
                where = "{}, column {}".format(*place) if place[1:] else hex(place[0])
                return (
                    f"each command's own result was right, but {space.value} {where} ends as "
                    f"{found[place]} in the RTL and {expected[place]} in the model"
                )
        return None

    def _overtaken(self, place: int, command: Command, own: accesses.Access) -> bool:
        """Whether the store unit wrote over a result while it waited for memory's answer."""
        if command.UNIT is not Unit.STORE:
            return False
        later = (command_of(self._job, other) for other in self._rtl.under_way() if other > place)
        stores = (other for other in later if other and other.UNIT is Unit.STORE)
        targets = (target for store in stores for target in self._rtl.targets(self._job, store))
        grids = (target.grid for target in targets if target.space is own.space)
        return any(own.grid.first_shared(grid) is not None for grid in grids)

    def _copy_state(self, bindings: int) -> None:
        """Give the model the on-chip memories, and as much of memory as the submission reads."""
        engine, job = self.model.engine, self._job
        for which in Scratchpad:
            engine.scratchpads[which][:] = self._rtl.scratchpad(which)
        engine.accumulators[:] = self._rtl.accumulators()
        spans = [
            (job.address, job.address + len(job.records)),
            (bindings, bindings + COMMAND_BYTES),
        ]
        for place in range(self._count):
            if isinstance(load := command_of(job, place), Load):
                source = accesses.load_source(load, job.bindings[load.slot])
                spans.append((source.low, source.high))
        copied = 0
        for low, high in sorted(spans):
            start, stop = max(low, copied), min(high, engine.memory.size)
            if start < stop:
                self._rtl.read_memory(start, engine.memory.array[start:stop].data)
                copied = stop
