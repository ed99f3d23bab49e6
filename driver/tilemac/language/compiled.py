"""A traced launch as submissions for one Config."""

import dataclasses
import operator
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from tilemac_build import progress
from tilemac_spec.config import Config

from ..compiler.executable import Executable, Role, Slot
from ..compiler.passes.lower import lower
from ..compiler.tile.builder import Kernel
from ..compiler.tile.ir import Dot, Empty, Fill, FloatMap, Load, Map, Store, Type, View
from ..errors import CompileError
from .diagnostics import explain
from .dtypes import TYPES
from .tracing.trace import Trace, join

#: A submission ends at the last program that keeps it within so many operations. The pause between
#: two is small beside that, and the later submissions of a large grid are often the first again.
SUBMISSION_OPS = 4096

#: From the bytes of a row to the pitch that the device's heap gives it.
Pitch = Callable[[int], int]

_FIELDS: dict[type, Callable[[Any], Any]] = {
    kind: operator.attrgetter(*(field.name for field in dataclasses.fields(kind)))
    for kind in (Load, Fill, Empty, Dot, Map, FloatMap, Store)
}


class Box(NamedTuple):
    """A rectangle of an array's rows, in elements."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, view: View) -> "Box":
        """Where a traced view lies."""
        top, offset = divmod(view.offset, view.pitch)
        left = offset // view.type.nbytes
        return cls(top, left, top + view.rows, left + view.columns)

    @classmethod
    def around(cls, boxes: Collection["Box"]) -> "Box":
        """The least box that holds these."""
        tops, lefts, bottoms, rights = zip(*boxes, strict=True)
        return cls(min(tops), min(lefts), max(bottoms), max(rights))

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        return self.bottom - self.top, self.right - self.left

    def slices(self, within: "Box | None" = None) -> tuple[slice, slice]:
        """As an index into the array, or into a copy of a larger box."""
        top, left = within[:2] if within else (0, 0)
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)


class Reach(NamedTuple):
    """What some programs touch, by slot: a box around all of it, and each box that they store."""

    boxes: dict[int, Box]
    stored: dict[int, list[Box]]


class Step(NamedTuple):
    """One submission. Each slot is to be bound at the corner of its box."""

    programs: range
    reach: Reach
    program: Executable


class CompiledKernel:
    """`steps` run the launch on whole arrays. `lower` makes others, for parts of arrays."""

    def __init__(self, trace: Trace, config: Config, pitch: Pitch) -> None:
        self.trace, self._config = trace, config
        self.size = sum(len(program.kernel.ops) + 1 for program in trace.programs)
        self._lowered: dict[tuple[Any, ...], Executable] = {}
        pitches = {
            slot: pitch(buffer.shape[-1] * buffer.dtype.itemsize)
            for slot, buffer in enumerate(trace.buffers)
        }
        self.steps = []
        with progress.task("Compiling the kernel", total=len(trace.programs)) as task:
            for programs in self._submissions():
                if (reach := self.reach(programs)).stored:
                    self.steps.append(Step(programs, reach, self.lower(programs, reach, pitches)))
                task.advance(len(programs))

    @property
    def estimated_cycles(self) -> int:
        """The compiler's estimate for all the steps."""
        return sum(step.program.estimated_cycles for step in self.steps)

    def stored(self, slot: int) -> Iterator[Box]:
        """Each box of an array that the launch writes."""
        return (box for step in self.steps for box in step.reach.stored.get(slot, ()))

    def reach(self, programs: range) -> Reach:
        """What these programs touch."""
        touched: dict[int, list[Box]] = {}
        stored: dict[int, list[Box]] = {}
        for number in programs:
            for view, writes in self.trace.programs[number].views():
                touched.setdefault(view.slot, []).append(box := Box.of(view))
                if writes:
                    stored.setdefault(view.slot, []).append(box)
        return Reach({slot: Box.around(boxes) for slot, boxes in touched.items()}, stored)

    def lower(self, programs: range, reach: Reach, pitches: dict[int, int]) -> Executable:
        """The commands of these programs, for slots that start at their boxes' corners."""

        def move(view: View) -> View:
            box, corner, pitch = Box.of(view), reach.boxes[view.slot], pitches[view.slot]
            offset = (box.top - corner.top) * pitch + (box.left - corner.left) * view.type.nbytes
            return View(view.slot, offset, view.rows, view.columns, pitch, view.type)

        kernel = join(self.trace.programs[programs.start : programs.stop], move)
        key = _contents(kernel)
        if (program := self._lowered.get(key)) is None:
            try:
                program = self._lowered[key] = lower(kernel, self._config, self._slots(reach))
            except CompileError as error:
                raise explain(error, kernel, self.trace, programs, self._config) from None
        return program

    def _slots(self, reach: Reach) -> Iterator[Slot]:
        for index, box in reach.boxes.items():
            buffer = self.trace.buffers[index]
            role = Role.OUTPUT if index in reach.stored else Role.INPUT
            yield Slot(buffer.name, role, index, box.shape, TYPES.get(buffer.dtype, Type.UINT8))

    def _submissions(self) -> Iterator[range]:
        programs, line = self.trace.programs, self.trace.grid[-1]
        start = 0
        while start < len(programs):
            stop, ops = start + 1, len(programs[start].kernel.ops)
            while stop < len(programs):
                if (ops := ops + len(programs[stop].kernel.ops)) > SUBMISSION_OPS:
                    # Whole lines of the grid are more often alike.
                    stop -= stop % line if stop - stop % line > start else 0
                    break
                stop += 1
            yield range(start, stop)
            start = stop


def _contents(kernel: Kernel) -> tuple[Any, ...]:
    return tuple([_FIELDS[type(op)](op) for op in kernel.ops])
