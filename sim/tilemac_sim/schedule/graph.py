"""A circuit of one clock, as a graph of operations on words of 32 or 64 bits."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

#: 0, 1, or `node * STRIDE + place`. Slicing and joining are therefore no operations.
Bit = int
#: A value, lowest bit first.
Bits = tuple[Bit, ...]
STRIDE = 128
WORD = 64

#: Operators that C++ and Verilog write alike. Operands are extended with zeros.
ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"<<": operator.lshift, ">>": operator.rshift},
}
COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
}


class Node(NamedTuple):
    """One of the operators above, "mux", "register", "pin", "read" or "read_now" (asynchronous)."""

    op: str
    operands: tuple[Bits, ...]
    #: The bits of the word that holds it, and how many of them can be other than zero.
    word: int
    width: int
    #: If not 0, the word is a signed number of so many bits, with its sign extended.
    signed_bits: int = 0
    #: A register's first value, or the number of a pin or a memory.
    number: int = 0


class Guard(NamedTuple):
    """A condition on updates. Those with equal guards share a branch, unless `group` differs."""

    bit: Bit
    group: str = ""


#: The updates under this guard follow all others of their module, and so override them.
RESETS = Guard(1, "resets")


class Update(NamedTuple):
    """At the clock's edge, if every guard holds, a variable or a word of a memory takes `value`."""

    module: str
    guards: tuple[Guard, ...]
    variable: str
    word: int
    value: Bits
    address: Bits | None = None


class Memory(NamedTuple):
    """A column of a memory, at most a word wide. Rows past `contents` start as zero."""

    width: int
    depth: int
    contents: list[int]


class Port(NamedTuple):
    """A port of the design. Its words of 32 bits are the pins from `first_pin` on."""

    name: str
    is_input: bool
    words: int
    first_pin: int


@dataclass
class Graph:
    """Each node comes after its operands. Node 0 stands for the constants."""

    nodes: list[Node] = field(default_factory=lambda: [Node("constant", (), 32, 2)])
    #: The module that each node belongs to.
    modules: list[str] = field(default_factory=lambda: [""])
    updates: list[Update] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    ports: list[Port] = field(default_factory=list)
    _first_values: dict[int, int] = field(default_factory=lambda: {0: 0b10})

    def add(self, node: Node, module: str) -> Bits:
        """Append a node, and return its bits."""
        first = len(self.nodes) * STRIDE
        self.nodes.append(node)
        self.modules.append(module)
        return tuple(range(first, first + node.width))

    def at_start(self, bits: Bits) -> int:
        """The value at power-up, taking inputs and memories as zeros."""
        return sum(
            (self._first(bit // STRIDE) >> bit % STRIDE & 1) << n for n, bit in enumerate(bits)
        )

    def _first(self, index: int) -> int:
        if index not in self._first_values:
            node = self.nodes[index]
            if node.op in ("register", "pin", "read", "read_now"):
                value = node.number if node.op == "register" else 0
            else:
                value = evaluate(node.op, [self.at_start(bits) for bits in node.operands])
            self._first_values[index] = value
        return self._first_values[index]


def evaluate(op: str, operands: list[int]) -> int:
    """An operation on numbers. The caller drops the bits that do not fit."""
    if op == "mux":
        return operands[1] if operands[0] else operands[2]
    return int((ARITHMETIC.get(op) or COMPARISONS[op])(*operands))


def word_for(width: int) -> int:
    """The smaller word that holds so many bits."""
    return 32 if width <= 32 else WORD


def constant(value: int, width: int) -> Bits:
    """The low bits of a number."""
    return tuple([value >> place & 1 for place in range(width)])


def is_constant(bits: Bits) -> bool:
    """Whether every bit is 0 or 1."""
    return max(bits, default=0) <= 1


def zero_extended(bits: Bits, width: int) -> Bits:
    """Cut or filled to `width`."""
    return bits[:width] + (0,) * (width - len(bits))


def sign_extended(bits: Bits, width: int) -> Bits:
    """Cut or filled to `width`."""
    return bits[:width] + (bits[-1:] or (0,)) * (width - len(bits))
