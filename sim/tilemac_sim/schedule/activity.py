"""Skipping idle tasks: one runs only while a variable that it reads may have changed.

Task n has a counter, an, of the cycles for which it must still run. Whoever changes a variable
sets the counters of the tasks that watch it. Comparing old and new values costs as much as the
work itself, so two kinds of update go without:

- A burst is a large branch that is off while the design idles, such as a stage of a datapath.
  Taking it counts as changing all that it writes, and keeps its own task awake. What only bursts
  read therefore needs no watching.
- In a pipeline that no other task watches, a change takes a known time to pass, and the task just
  stays awake for that long.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from .blocks import Block, Statement
from .graph import Graph
from .order import order_updates
from .program import Task

#: The fewest statements in a burst.
_BURST = 8
#: The fewest comparisons that a task must save, to be worth keeping awake for longer.
_PIPELINE = 16


def with_activity(graph: Graph, tasks: Sequence[Block]) -> list[Task]:
    """The tasks' code. The first, which reads the pins, always runs."""
    activity = _Activity(graph, tasks)
    return [activity.write(task) for task in tasks]


class _Activity:
    def __init__(self, graph: Graph, tasks: Sequence[Block]) -> None:
        self._graph = graph
        self._numbers = {task: number for number, task in enumerate(tasks)}
        self._bursts: set[Block] = set()
        self._watchers: dict[str, list[int]] = defaultdict(list)
        watched = {task: list(self._outside_bursts(task, set())) for task in tasks}
        for task, statements in watched.items():
            # Shared logic has just computed what it reads of its own.
            own = task.writes if task.level else set()
            for name in set().union(*(reads for _, reads in statements)) - own:
                if name[0] != "t":
                    self._watchers[name].append(self._numbers[task])
        self._unwatched: set[str] = set()
        self._cycles = [1 + self._pipeline_depth(task, watched[task]) for task in tasks]

    def _outside_bursts(self, block: Block, tested: set[str]) -> Iterator[tuple[str, set[str]]]:
        """Each variable that is written outside of bursts, and what it and its guards read."""
        if block.test:
            tested = tested | block.test.reads
            yield "", block.test.reads
            # A memory's write counts as a change in any case.
            large = len(its := [*block.statements()]) > _BURST or any(it.index for it in its)
            if large and not self._graph.at_start((block.guard.bit,)):
                self._bursts.add(block)
                return
        for item in (*block.prologue, *block.updates, *block.resets):
            if isinstance(item, Block):
                yield from self._outside_bursts(item, tested)
            else:
                yield item.variable, item.reads | tested

    def _pipeline_depth(self, task: Block, statements: list[tuple[str, set[str]]]) -> int:
        """Choose the registers that go unwatched, and return the longest chain of them."""
        sources: dict[str, set[str]] = defaultdict(set)
        for variable, reads in statements:
            sources[variable] |= reads
        registers = [name for name in sources if name[:1] == "r"]
        alone = [self._numbers[task]]
        private = {name for name in registers if self._watchers.get(name) == alone}
        depths: dict[str, int] = {}
        entered: set[str] = set()

        def depth(name: str) -> int:
            if name not in private and name[0] != "t":
                return 0
            if name not in depths:
                if name in entered and name in private:  # Watching this one opens the loop.
                    private.remove(name)
                    return 0
                entered.add(name)
                below = max([depth(source) for source in sorted(sources[name])], default=0)
                depths[name] = below + (name in private)
            return depths[name]

        deepest = max([depth(name) for name in registers], default=0)
        if len(private) < _PIPELINE:
            return 0
        self._unwatched |= private
        return deepest

    def write(self, task: Block) -> Task:
        """A task's code, with its updates in order."""
        order_updates(task)
        number = self._numbers[task]
        changes: dict[tuple[int, ...], str] = {}
        body = list(self._lines(task, changes))
        lines = [f"a{number} = a{number} - 1;"] if number else []
        lines += [f"{name} = 0;" for name in changes.values()] + body
        for watchers, name in changes.items():
            lines += [f"if ({name}) {{", *self._wake(watchers), "}"]
        words = {it.variable: it.word for it in task.statements() if it.variable[:1] in ("t", "o")}
        words |= {"new32": 32, "new64": 64} | dict.fromkeys(changes.values(), 64)
        return Task(task.module, f"a{number}" if number else "", self._cycles[number], words, lines)

    def _lines(self, block: Block, changes: dict[tuple[int, ...], str] | None) -> Iterator[str]:
        """`changes` names a variable for each set of watchers. Inside a burst there is none."""
        if block.test:
            yield f"if ({block.test.value}) {{"
        if changes is not None and block in self._bursts:
            watchers = {number for name in block.writes for number in self._watchers.get(name, ())}
            yield from self._wake(sorted({*watchers, self._numbers[block.path[0]]}))
            changes = None
        for item in (*block.prologue, *block.updates, *block.resets):
            if isinstance(item, Block):
                yield from self._lines(item, changes)
            else:
                yield from self._assign(item, changes)
        if block.test:
            yield "}"

    def _assign(self, it: Statement, changes: dict[tuple[int, ...], str] | None) -> Iterator[str]:
        target = f"{it.variable}[{it.index}]" if it.index else it.variable
        watchers = tuple(self._watchers.get(it.variable, ()))
        if changes is None or not watchers or it.variable in self._unwatched:
            yield f"{target} = {it.value};"
            return
        changed, new = changes.setdefault(watchers, f"c{len(changes)}"), f"new{it.word}"
        if it.index:
            yield f"{target} = {it.value}; {changed} = 1;"
        else:
            yield f"{new} = {it.value}; {changed} |= {new} ^ {target}; {target} = {new};"

    def _wake(self, numbers: Iterable[int]) -> list[str]:
        return [f"a{number} = {self._cycles[number]};" for number in numbers]
