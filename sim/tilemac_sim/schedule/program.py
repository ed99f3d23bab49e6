"""The program that runs one cycle, as JSON for the cache, as C++, and as Verilog.

Its inputs and outputs are the variables pin_0, pin_1 and so on, of 32 bits each. The outputs are
those from before the clock's edge, as a flip-flop would sample them.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .graph import Memory, Port

_GROUP = 8


class Task(NamedTuple):
    """Lines that run while the variable `counter` is not zero, or always if there is none."""

    module: str
    counter: str
    first_count: int
    #: The bits of each variable that does not outlast the task.
    temporaries: dict[str, int]
    lines: list[str]


class Program(NamedTuple):
    """`variables` gives the bits and the first value of each that lasts from cycle to cycle."""

    ports: list[Port]
    variables: dict[str, tuple[int, int]]
    memories: list[Memory]
    tasks: list[Task]

    @classmethod
    def from_json(cls, text: str) -> "Program":
        """The inverse of `json.dumps`."""
        ports, variables, memories, tasks = json.loads(text)
        ports, tasks = [Port(*it) for it in ports], [Task(*it) for it in tasks]
        return cls(ports, variables, [Memory(*it) for it in memories], tasks)

    def pins(self) -> list[tuple[Port, int, str]]:
        """Each pin's port, its place there in words, and its variable."""
        return [(it, n, f"pin_{it.first_pin + n}") for it in self.ports for n in range(it.words)]

    def _state(self) -> list[tuple[str, int, int]]:
        counters = [(task.counter, 32, task.first_count) for task in self.tasks if task.counter]
        return counters + [(name, bits, first) for name, (bits, first) in self.variables.items()]

    def _contents(self) -> list[tuple[str, int]]:
        return [
            (f"m{number}[{row}]", value)
            for number, memory in enumerate(self.memories)
            for row, value in enumerate(memory.contents)
            if value
        ]

    def _step(self, body: Callable[[int, Task], list[str]]) -> Iterator[str]:
        """One cycle. Most tasks are idle, so one branch skips several."""
        for first in range(0, len(self.tasks), _GROUP):
            group = self.tasks[first : first + _GROUP]
            yield f"if ({' | '.join(task.counter or '1' for task in group)}) {{"
            for number, task in enumerate(group, first):
                yield f"if ({task.counter or 1}) {{ // {task.module}"
                yield from (*body(number, task), "}")
            yield "}"

    def cxx(self) -> str:
        """`struct Model`, which must start as zeros, with the functions `start` and `step`."""
        lines = ["struct Model {", *(f"u32 {pin};" for _, _, pin in self.pins())]
        lines += [f"u{bits} {name};" for name, bits, _ in self._state()]
        for number, memory in enumerate(self.memories):
            lines.append(f"u{_storage(memory)} m{number}[{memory.depth + _padding(memory)}];")
        first = [(name, value) for name, _, value in self._state() if value] + self._contents()
        lines += ["[[clang::optnone]] void start() {", *(f"{at} = {v}ull;" for at, v in first), "}"]
        for number, task in enumerate(self.tasks):
            lines.append(f"[[gnu::noinline]] void task_{number}() {{ // {task.module}")
            lines += [f"u{bits} {name};" for name, bits in task.temporaries.items()]
            lines += [*task.lines, "}"]
        calls = self._step(lambda number, _: [f"task_{number}();"])
        return "\n".join([*lines, "void step() {", *calls, "}", "};\n"])

    def verilog(self, name: str) -> str:
        """A module that runs a cycle at each edge of `clk`, rising or falling."""
        sides = {True: "input", False: "output reg"}
        ports = (f"{sides[port.is_input]} [31:0] {pin}" for port, _, pin in self.pins())
        lines = [f"module {name}(input clk, {', '.join(ports)});"]
        temporaries = {it: bits for task in self.tasks for it, bits in task.temporaries.items()}
        lines += [f"reg [{bits - 1}:0] {it};" for it, bits in temporaries.items()]
        lines += [f"reg [{bits - 1}:0] {it};" for it, bits, _ in self._state()]
        for number, memory in enumerate(self.memories):
            lines.append(
                f"reg [{_storage(memory) - 1}:0] m{number} [0:{max(memory.depth - 1, 1)}];"
            )
        first = [(it, value) for it, _, value in self._state() if value] + self._contents()
        lines += ["initial begin", *(f"{at} = 64'd{value};" for at, value in first), "end"]
        lines.append("always @(edge clk) begin")
        lines += self._step(lambda _, task: task.lines)
        text = "\n".join([*lines, "end", "endmodule\n"]).replace("{", "begin").replace("}", "end")
        text = re.sub(r"0x(\w+?)u(ll)?\b", lambda it: f"{64 if it[2] else 32}'h{it[1]}", text)
        # A cast alone would widen the operands inside it too.
        return text.replace("u32(", "32'(").replace("u64((", "64'($unsigned(")


def _storage(memory: Memory) -> int:
    return next(bits for bits in (8, 16, 32, 64) if memory.width <= bits)


def _padding(memory: Memory) -> int:
    """Rows that keep the lanes of a RAM from all falling in one set of the processor's cache."""
    return 512 // _storage(memory) if memory.depth * _storage(memory) >= 8 * 1024 else 0
