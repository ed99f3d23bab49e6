"""A compiled function: the passes in their order, and what came of them."""

import abc
import contextlib
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from . import frontend, passes
from .bind import bind
from .errors import IntervalError
from .ir.graph import Kind, Port, Program
from .schedule import Schedule, schedule, schedule_by, timing
from .unrolling import Loop, Unrolling

if TYPE_CHECKING:
    from amaranth.lib import wiring

    from .emit import Component
    from .language.function import Function

_DEEPEST_RECURSION = 100_000


class Compiled(abc.ABC):
    """What `Function.compile` gives."""

    function: "Function"
    inputs: list[Port]
    outputs: list[Port]
    #: The cycles from the start of one call to the start of the next.
    ii: int
    #: The cycles from offering the arguments to being offered the last beat of the results.
    latency: int
    #: Each fits one 18 x 18 hard multiplier.
    multipliers: int
    #: Whether the last beat of every call comes exactly at the latency, whatever the data.
    is_exact: bool
    #: Whether it starts calls that no input has asked for.
    runs_free: bool

    @abc.abstractmethod
    def component(self) -> "wiring.Component":
        """A new Amaranth component."""

    @abc.abstractmethod
    def report(self) -> dict[str, Any]:
        """What `tilemac hls --json` prints."""

    def verilog(self) -> str:
        """One file, whose top module has the function's name."""
        from ..convert import to_verilog

        with deep_recursion():
            return to_verilog(self.component(), self.function.name)


class Scheduled(NamedTuple):
    """A function's IR, and the schedule of its body."""

    program: Program
    body: Schedule


class Design(Compiled):
    """One function as one pipeline.

    The parameters among `constants` have no ports, and those among `endless` never run out.
    """

    def __init__(
        self,
        function: "Function",
        constants: Mapping[str, Any] | None = None,
        endless: Collection[str] = (),
    ) -> None:
        self.function, self._constants, self._endless = function, constants or {}, endless
        self.unrolling = _unrolling(function)
        with deep_recursion():
            self.program, self.schedule = self.unrolling.until_met(self._attempt)
        self.binding = bind(self.schedule)
        program = self.program
        self.inputs, self.outputs = program.inputs, program.outputs
        self.ii, self.multipliers = self.schedule.ii, len(self.binding)
        self.latency = 1 + max(map(self._last_beat, self.outputs))
        self.runs_free = not program.certain_inputs
        writes = (op for op in program.effects() if op.kind is Kind.WRITE and op.condition)
        varying = any(op.detail.is_stream for op in writes)
        self.is_exact = not varying and None not in program.last_beats.values()

    def _attempt(self) -> Scheduled:
        """With arrays connected to their ports under conditions, unless RAMs give a smaller II."""
        found, errors = list[Scheduled](), list[IntervalError]()
        for conditional_ports in True, False:
            program = frontend.trace(self.function, self.unrolling, self._constants)
            for port in program.inputs:
                port.endless = port.name in self._endless
            for port in program.outputs:
                port.endless = all(source.endless for source in program.inputs)
            connected = passes.optimise(program, conditional_ports=conditional_ports)
            self.unrolling.require_modest(program)
            try:
                body = schedule(program, self.function.directives)
                found.append(Scheduled(program, body))
            except IntervalError as error:
                errors.append(error)
            if not connected or self.unrolling.chosen:
                break
        if not found:
            raise errors[0]
        return min(found, key=lambda it: it.body.ii)

    def _last_beat(self, port: Port) -> int:
        if not (last := self.program.last_beats.get(port)):
            return max(
                use.last for use in self.schedule.spans().values() if use.resource.of is port
            )
        cycle, here = 0, self.schedule
        for region, iteration in last.iterations.items():
            loop = next(op for op in here.loops if op.detail is region)
            cycle, here = cycle + here.start[loop].cycle, here.loops[loop]
            cycle += iteration * here.ii
        return cycle + here.start[last.op].cycle

    def component(self) -> "Component":
        from .emit import Component

        return Component(self.program, self.schedule, self.binding)

    def report(self) -> dict[str, Any]:
        from .report import summary

        return summary(self)


def as_released(function: "Function") -> Scheduled:
    """The function as the released versions compiled it, or an HlsError."""
    with deep_recursion():
        program = frontend.trace(function, _unrolling(function), {})
        passes.optimise(program, conditional_ports=False)
        return Scheduled(program, schedule_by(timing.RELEASED, program, function.directives))


def _unrolling(function: "Function") -> Unrolling:
    return Unrolling(Loop(function.name, function.place, 1, function.directives.ii, rolled=False))


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """Walking back from a value recurses once for each operation before it."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEEPEST_RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
