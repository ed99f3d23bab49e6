"""The interpreter's state: where it is, under what condition, and how much it has made."""

import ast
import builtins
import contextlib
import math
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import HlsError, LimitError, Place, Refusal, TooLarge
from ..ir.builder import Builder
from ..ir.conditions import Conjunction
from ..ir.facts import Facts
from ..ir.graph import Kind, Memory, Obstacle, Op, Port, Region, Transfer
from ..language.directives import MIN, Directives
from ..unrolling import Unrolling
from .budget import MOST_OPERATIONS, Budget
from .values import Cells, Unusable

if TYPE_CHECKING:
    from ..language.function import Function

#: Copies of one statement, over all the unrolled loops around it.
MOST_COPIES = 4096

# Jumps become conditions. These variables, which no program can name, say whether one was taken.
SKIPPING = "<skipping>"  # by continue, break or return
LEAVING = "<leaving>"  # by break or return
RETURNED = "<returned>"
#: What was returned. The items of a tuple are "<result>0", "<result>1" and so on.
RESULT = "<result>"
NO_JUMP = {SKIPPING: False, LEAVING: False, RETURNED: False}


@dataclass
class Frame:
    """One call that is being inlined."""

    python: types.FunctionType
    variables: dict[str, Any]
    #: Its own, if it is an hls.function.
    directives: Directives | None = None
    caller: "Frame | None" = None
    #: Arrays that Python would have copied for it, so that it must not write to these.
    borrowed: list[Any] = field(default_factory=list)

    def chain(self) -> Iterator["Frame"]:
        """This frame and its callers."""
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.caller

    def look_up(self, name: str) -> Any:
        """A name's value, by Python's rules of scope."""
        code = self.python.__code__
        if name in self.variables:
            if isinstance(value := self.variables[name], Unusable):
                raise Refusal(f"{name!r} {value.reason}")
            return value
        if name in (*code.co_varnames, *code.co_cellvars):
            raise Refusal(f"{name!r} is used before it is given a value")
        if name in code.co_freevars:
            with contextlib.suppress(ValueError):
                return (self.python.__closure__ or ())[code.co_freevars.index(name)].cell_contents
        else:
            for scope in (self.python.__globals__, vars(builtins)):
                if name in scope:
                    return scope[name]
        raise Refusal(f"{name!r} is not defined")


class Tracer:
    """All that the front end's modules share.

    Statements and expressions nest in each other, so the modules for their parts come back to the
    top through `run` and `evaluate`.
    """

    def __init__(
        self,
        function: "Function",
        unrolling: Unrolling,
        run: Callable[..., None],
        evaluate: Callable[..., Any],
    ) -> None:
        self.function, self.unrolling = function, unrolling
        self.run: Callable[[Sequence[ast.stmt]], None] = types.MethodType(run, self)
        self.evaluate: Callable[..., Any] = types.MethodType(evaluate, self)
        self.region = Region(function.name, function.place, wanted_ii=function.directives.ii)
        self.b = Builder(self.region)
        self.frame = Frame(function.python, {})
        #: 1 when Python would be running the present statement.
        self.condition = self.b.const(1)
        self.cells: list[Cells] = []
        self.transfers: list[Transfer] = []
        #: For each memory, what is known to be at an address, so far in a region.
        self.contents: dict[Memory, dict[tuple[Region, Op], Op]] = {}
        self.guards: dict[Op, list[Op]] = {}
        self.obstacles: dict[Memory, Obstacle] = {}
        #: The latest access to each stream, and the conditions of all that were merged into it.
        self.latest: dict[Port, tuple[Op, list[Conjunction]]] = {}
        #: Each static, by where it is declared.
        self.statics: dict[Hashable, Any] = {}
        #: The `for` statements around the present one, and the loops among them that carry values.
        self.nest: tuple[Hashable, ...] = ()
        self.open_loops: list[Any] = []
        #: Errors that depend on ranges. A loop's are only guesses until its last trace.
        self.deferred: list[HlsError] = []
        #: The names that each kind of directive could have used.
        self.named: dict[str, set[str]] = {"pipeline": set(), "unroll": set(), "partition": set()}
        self._facts: dict[Op, Facts] = {}
        self.budget, self._copies = Budget(self.b), 1

    @property
    def facts(self) -> Facts:
        if self.condition not in self._facts:
            conjunction = self.condition.kind is Kind.AND
            outer = self._facts.get(self.condition.args[0]) if conjunction else None
            self._facts[self.condition] = Facts(self.condition, outer=outer)
        return self._facts[self.condition]

    def defer(self, reason: str) -> None:
        self.deferred.append(HlsError(reason, self.b.place))

    def new_cells(self, items: list[Any], type: Any = None) -> Cells:
        self.cells.append(Cells(items, type))
        return self.cells[-1]

    @contextlib.contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Work on that line of the present function. A Refusal inside gets its place here."""
        outer, self.b.place = self.b.place, Place(self.frame.python.__code__.co_filename, line)
        try:
            self.budget.step()
            yield
        except Refusal as error:
            kind = LimitError if isinstance(error, TooLarge) else HlsError
            raise kind(str(error), self.b.place) from None
        self.b.place = outer

    @contextlib.contextmanager
    def under(self, condition: Op) -> Iterator[None]:
        """Trace what Python runs only if `condition` is 1."""
        outer, self.condition = self.condition, self.b.both(self.condition, condition)
        yield
        self.condition = outer

    def copies(self, count: int) -> Iterator[int]:
        """Count the copies of something that is unrolled, and refuse too many at the start."""
        outer, total = self._copies, self._copies * max(count, 1)
        if total > MOST_COPIES:
            nested = f" ({count:,} in each of {outer:,})" if outer > 1 else ""
            raise TooLarge(
                f"this would be unrolled into {total:,} copies{nested}, and the most is "
                f"{MOST_COPIES:,}; use a loop with a smaller unroll factor, and pipeline it"
            )
        smallest = math.inf
        for index in range(count):
            self._copies, before, start = total, len(self.b), self.budget.mark()
            yield index
            self._copies, smallest = outer, min(smallest, self.budget.size_since(start))
            if index == 1 and (expected := (len(self.b) - before) * total) > MOST_OPERATIONS:
                raise TooLarge(
                    f"unrolled, this would be about {expected:,} operations, and the most is "
                    f"{MOST_OPERATIONS:,}; use a smaller unroll factor"
                )
            self.budget.forecast(smallest * count if index else 0)

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[Op]:
        """Trace a loop's body, which is given the loop's counter."""
        outer, self.region = self.region, region
        yield self.b.source(Kind.COUNTER, region)
        self.region = outer

    def add_loop(self, region: Region) -> Op:
        return self.b.effect(Kind.LOOP, [], (0, 0), self.region, region)

    @contextlib.contextmanager
    def sweep(self, name: str, trips: int) -> Iterator[Op]:
        """A loop of the compiler's own, which carries nothing from one iteration to the next."""
        if trips == 1:
            yield self.b.const(0)
            return
        region = Region(name, self.b.place, self.region, trips, MIN, implicit=True)
        with self.inside(region) as counter:
            yield counter
        self.add_loop(region)

    def directive(self, kind: str, names: Sequence[str], *, note: bool = True) -> Any:
        """The directive for a loop or an array with any of these names, or None."""
        frame = self.frame
        prefix = f"{frame.python.__code__.co_name}." if frame.caller else ""
        self.named[kind].update(prefix + name for name in names if note)
        for directives, start in ((self.function.directives, prefix), (frame.directives, "")):
            for name in names:
                if directives and start + name in getattr(directives, kind):
                    return getattr(directives, kind)[start + name]
        return None
