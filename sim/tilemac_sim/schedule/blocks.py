"""Placing each operation in the innermost branch that holds all of its uses.

A cycle first runs the logic that several modules read, and then each module's updates. What only
one module reads runs inside that module, and under its registers' enables where it can.

A variable's letter tells its kind: r is a register and m a memory, s is a shared value that lasts
from cycle to cycle, and t is a temporary.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .expressions import Expressions
from .graph import RESETS, Bits, Graph, Guard

#: An expression of more operations gets a variable, since compilers limit their nesting.
_MOST_OPERATIONS = 150
_VARIABLE = re.compile(r"\b[rmst]\d+\b")
_UNGUARDED = Guard(1)


@dataclass(eq=False)
class Statement:
    """`variable[index] = value`. Only a memory has an index."""

    variable: str
    word: int
    value: str
    index: str = ""

    def __post_init__(self) -> None:
        self.reads = set(_VARIABLE.findall(f"{self.index} {self.value}"))
        self.writes = {self.variable}

    def rename(self, names: Mapping[str, str]) -> None:
        """Read other variables in place of these."""
        if not self.reads.isdisjoint(names):
            self.value, self.index = (
                _VARIABLE.sub(lambda found: names.get(found[0], found[0]), text)
                for text in (self.value, self.index)
            )
            self.reads = {names.get(name, name) for name in self.reads}


@dataclass(eq=False)
class Block:
    """If `test` is true, the `prologue` runs, and then `updates`, and then `resets`.

    One with no parent is a task, which can be skipped as a whole. A task of shared logic is only a
    prologue, and runs before those of a lower `level`.
    """

    module: str
    parent: "Block | None" = None
    guard: Guard = _UNGUARDED
    level: int = 0
    test: Statement | None = None
    prologue: list[Statement] = field(default_factory=list)
    updates: list["Block | Statement"] = field(default_factory=list)
    resets: list["Block | Statement"] = field(default_factory=list)

    def __post_init__(self) -> None:
        #: The blocks from its task down to itself.
        self.path: tuple[Block, ...] = (*(self.parent.path if self.parent else ()), self)

    def statements(self) -> Iterator[Statement]:
        """All that are in it, its own test first."""
        if self.test:
            yield self.test
        for item in (*self.prologue, *self.updates, *self.resets):
            yield from item.statements() if isinstance(item, Block) else (item,)

    @property
    def reads(self) -> set[str]:
        """The variables that it reads."""
        return set().union(*(statement.reads for statement in self.statements()))

    @property
    def writes(self) -> set[str]:
        """The variables that it writes."""
        return {statement.variable for statement in self.statements()}

    def rename(self, names: Mapping[str, str]) -> None:
        """Read other variables in place of these."""
        for statement in self.statements():
            statement.rename(names)


def place(graph: Graph) -> tuple[list[Block], list[Block]]:
    """The tasks of shared logic, in order and the inputs' first, and the tasks of updates."""
    return _Placement(graph).run()


class _Placement:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._expressions = graph, Expressions(graph)
        self._inputs = Block("inputs", level=len(graph.nodes))
        self._tasks: dict[tuple[str, int], Block] = {}
        self._branches: dict[tuple[Block, Guard], Block] = {}
        #: The block of each use of each node.
        self._uses: dict[int, list[Block]] = defaultdict(list)

    def run(self) -> tuple[list[Block], list[Block]]:
        graph, expressions = self._graph, self._expressions
        blocks = []
        for update in graph.updates:
            block = self._task(update.module, 0)
            for guard in update.guards:
                block = self._branch(block, guard)
            self._use(block, update.value, update.address or ())
            blocks.append(block)
        homes = {}
        for index in reversed(range(len(graph.nodes))):
            if graph.nodes[index].op == "register":
                expressions.texts[index] = f"r{index}"
            elif index in self._uses:
                homes[index] = self._home(index)
                self._use(homes[index], *graph.nodes[index].operands)

        for index, block in reversed(homes.items()):
            self._write(index, block)
        for update, block in zip(graph.updates, blocks, strict=True):
            row = "" if update.address is None else expressions.value(update.address)
            value = expressions.value(update.value, update.word)
            block.updates.append(Statement(update.variable, update.word, value, row))
        for block in self._branches.values():
            if block.guard.bit != 1:
                block.test = Statement("", 32, expressions.value((block.guard.bit,)))
        tasks = sorted([self._inputs, *self._tasks.values()], key=lambda it: (-it.level, it.module))
        return [task for task in tasks if task.level], [task for task in tasks if not task.level]

    def _task(self, module: str, level: int) -> Block:
        if (module, level) not in self._tasks:
            self._tasks[module, level] = Block(module, level=level)
        return self._tasks[module, level]

    def _branch(self, parent: Block, guard: Guard) -> Block:
        if (parent, guard) not in self._branches:
            block = self._branches[parent, guard] = Block(parent.module, parent, guard)
            (parent.resets if guard == RESETS else parent.updates).append(block)
            self._use(parent, (guard.bit,))
        return self._branches[parent, guard]

    def _use(self, block: Block, *values: Bits) -> None:
        for bits in values:
            for run in self._expressions.runs(bits)[0]:
                self._uses[run.node].append(block)

    def _home(self, index: int) -> Block:
        op, (first, *others) = self._graph.nodes[index].op, self._uses[index]
        if op == "pin":
            return self._inputs
        common = first.path
        for block in others:
            while block.path[: len(common)] != common:
                common = common[:-1]
        # An asynchronous read goes before every update, so that no write can overtake it.
        if common and (op != "read_now" or common[0].level):
            return common[-1]
        module = self._graph.modules[index]
        readers = [block.path[0] for block in (first, *others)]
        level = max(task.level + (task.module != module or not task.level) for task in readers)
        return self._task(module, level)

    def _write(self, index: int, home: Block) -> None:
        node, uses = self._graph.nodes[index], self._uses[index]
        text = self._expressions.operation(node)
        shared = any(block.path[0] is not home.path[0] for block in uses)
        if shared or len(uses) > 1 or text.count("(") > _MOST_OPERATIONS:
            variable = f"{'s' if shared else 't'}{index}"
            home.prologue.append(Statement(variable, node.word, text))
            text = variable
        self._expressions.texts[index] = text
