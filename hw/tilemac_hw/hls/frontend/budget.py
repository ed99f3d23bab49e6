"""The limit on a design's size, and a forecast of it, so that a hopeless one is refused early."""

import contextlib
import math
from collections.abc import Hashable, Iterator, Sized
from dataclasses import dataclass, field

from ..errors import TooLarge

MOST_OPERATIONS = 200_000
#: Statements and expressions evaluated. Work on constants takes steps, and makes no operations.
MOST_STEPS = 2_000_000
#: A forecast may be wrong, so it counts only after so many steps, and so many times past a limit.
_FORECAST_AFTER, _MARGIN = 30_000, 3
_DECISION = object()


@dataclass
class _Scope:
    """An inlined call, or one trace of a loop's body. A size is a fraction of the limit."""

    site: Hashable
    children: list[tuple[Hashable, float]] = field(default_factory=list)
    #: The sizes along the path to its largest leaf, from there up, at each level that branches.
    spine: list[float] = field(default_factory=list)


class Budget:
    """Counts the steps of a trace, and the `operations` that it has made."""

    def __init__(self, operations: Sized) -> None:
        self._operations, self._steps = operations, 0
        self._open = [_Scope(None)]
        #: For each site, whether a scope there is sure of siblings of a like size after it.
        self._branches: dict[Hashable, bool] = {}
        #: The size of the largest scope so far, and the whole design's by extrapolation from it.
        self._largest = self._expected = 0.0

    def step(self) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS or len(self._operations) > MOST_OPERATIONS:
            raise TooLarge("the design is too large to compile; unroll less, or inline less")
        self.forecast(self._expected)

    def mark(self) -> tuple[int, int]:
        return self._steps, len(self._operations)

    def size_since(self, mark: tuple[int, int]) -> float:
        steps, operations = self._steps - mark[0], len(self._operations) - mark[1]
        return max(steps / MOST_STEPS, operations / MOST_OPERATIONS)

    def forecast(self, size: float) -> None:
        """Refuse the design if it looks like reaching `size`."""
        if self._steps > _FORECAST_AFTER:
            self.foresee(size)

    def foresee(self, size: float) -> None:
        """The same, for a size that is no guess."""
        if size > _MARGIN:
            raise TooLarge(
                f"the design is too large to compile: it would be over {_MARGIN} times the "
                "limit, at the rate that it grows; unroll less, or inline less"
            )

    def decide(self) -> None:
        """Note a branch on constants. In another call, what follows it may not be traced."""
        self._open[-1].children.append((_DECISION, 0))

    @contextlib.contextmanager
    def scope(self, site: Hashable, *, branches: bool) -> Iterator[None]:
        """Trace a call or a loop's body. `branches` is a guess, until the site has been seen."""
        self._branches.setdefault(site, branches)
        self._open.append(scope := _Scope(site))
        start = self.mark()
        yield
        self._open.pop()
        size, later = self.size_since(start), 0.0
        for child, spent in reversed(scope.children):
            self._branches[child] = later > spent / 8
            later = 0 if child is _DECISION else later + spent
        sizes = [spent for _, spent in scope.children]
        forked = sum(sizes) > max(sizes, default=0) * 9 / 8
        spine = [*(scope.spine if forked else scope.spine[:-1]), size]
        parent = self._open[-1]
        parent.children.append((site, size))
        if not parent.spine or size > parent.spine[-1]:
            parent.spine = spine
        if size >= self._largest:
            self._largest, self._expected = size, self._extrapolate(spine, site)

    def _extrapolate(self, spine: list[float], site: Hashable) -> float:
        """Continue its growth through the levels that are still open.

        The fit is a power law, which falls short of exponential growth, and so errs on the side of
        compiling.
        """
        height, lower = len(spine), len(spine) * 3 // 4
        if lower < 3 or not spine[lower - 1]:
            return 0
        above = sum(self._branches[at] for at in [*(s.site for s in self._open[1:]), site])
        power = math.log(spine[-1] / spine[lower - 1]) / math.log(height / lower)
        return spine[-1] * math.pow(1 + above / height, power)
