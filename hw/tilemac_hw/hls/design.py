"""A compiled function: the passes in their order, and what came of them."""

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import frontend, passes
from .bind import bind
from .schedule import schedule

if TYPE_CHECKING:
    from .emit import Component
    from .language.function import Function

_DEEPEST_RECURSION = 100_000


class Design:
    """What `Function.compile` gives."""

    def __init__(self, function: "Function") -> None:
        self.function = function
        with _deep_recursion():
            self.program = frontend.trace(function)
            passes.optimise(self.program)
            self.schedule = schedule(self.program, function.directives)
        self.binding = bind(self.schedule)

    @property
    def ii(self) -> int:
        """The cycles from the start of one call to the start of the next."""
        return self.schedule.ii

    @property
    def latency(self) -> int:
        """The cycles from offering the arguments to being offered the last beat of the results."""
        spans = self.schedule.spans().values()
        return 1 + max(use.last for use in spans if use.resource.of in self.program.outputs)

    @property
    def multipliers(self) -> int:
        """Each fits one 18 x 18 hard multiplier."""
        return len(self.binding)

    def component(self) -> "Component":
        """A new Amaranth component."""
        from .emit import Component

        return Component(self.program, self.schedule, self.binding)

    def verilog(self) -> str:
        """One file, whose top module has the function's name."""
        from ..convert import to_verilog

        with _deep_recursion():
            return to_verilog(self.component(), self.function.name)

    def report(self) -> dict[str, Any]:
        """What `tilemac hls --json` prints."""
        from .report import summary

        return summary(self)


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    """Walking back from a value recurses once for each operation before it."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEEPEST_RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
