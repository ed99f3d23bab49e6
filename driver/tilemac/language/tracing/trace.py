"""The tile IR of a launch, for no device in particular."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilemac_build import progress

from ...compiler.origins import Origin
from ...compiler.tile.builder import Kernel
from ...compiler.tile.inline import inline_kernel
from ...compiler.tile.ir import Load, Store, View
from ...compiler.vector.emitter import Emitter
from ..arguments import Arguments
from ..machine import Shape
from .graph import emit
from .recorder import Recorder


class Traced(NamedTuple):
    """One program. Its views see each array as dense rows."""

    kernel: Kernel
    #: For each operation, the user's line.
    origins: list[Origin]

    def views(self) -> Iterator[tuple[View, bool]]:
        """Each part of an array that it touches, and whether it writes that."""
        for op in self.kernel.ops:
            if isinstance(op, Load):
                yield op.source, False
            elif isinstance(op, Store):
                yield op.target, True


class Buffer(NamedTuple):
    """The array in one slot."""

    name: str
    shape: Shape
    dtype: np.dtype
    read: bool
    written: bool


@dataclass(frozen=True)
class Trace:
    """The programs in the order in which they run, and the buffers by slot."""

    grid: Shape
    programs: list[Traced]
    buffers: list[Buffer]

    def kernel(self) -> Kernel:
        """All the programs as one kernel."""
        return join(self.programs)


def trace(
    function: Callable[..., Any], arguments: Arguments, programs: Sequence[Shape] | None = None
) -> Trace:
    """Run a kernel's Python for these programs, or for its whole grid."""
    grid = arguments.grid
    places = list(np.ndindex(grid)) if programs is None else programs
    traced = []
    with progress.task(f"Tracing {function.__name__}", total=len(places)) as task:
        for place in places:
            recorder, emitter = Recorder(place, grid), Emitter()
            recorder.run(function, arguments.seen)
            emit(recorder.nodes, emitter)
            traced.append(Traced(emitter.kernel, emitter.origins))
            task.advance()
    touched = {(view.space, writes) for program in traced for view, writes in program.views()}
    buffers = [
        Buffer(a.name, a.shape, a.dtype, (a.slot, False) in touched, (a.slot, True) in touched)
        for a in arguments.arrays
    ]
    return Trace(grid, traced, buffers)


def join(programs: Iterable[Traced], move: Callable[[View], View] = lambda view: view) -> Kernel:
    """One program after another, with each view of an array passed through `move`."""
    joined = Kernel()
    for program in programs:
        inline_kernel(joined, program.kernel, move)
    return joined
