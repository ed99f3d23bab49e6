"""Nodes and values as C++ expressions, in the part of that language which is nearly Verilog.

Every expression has the type of one word, so that the two languages' rules of width agree.
"""

from typing import NamedTuple

from .graph import COMPARISONS, STRIDE, Bits, Graph, Node, word_for


class Run(NamedTuple):
    """`length` bits of a node from `low` on, sign-extended to `total`, at `place` in a value."""

    node: int
    low: int
    length: int
    total: int
    place: int


class Expressions:
    """`texts` must have a node, as a variable or an expression, before it is used in another."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = graph.nodes
        self._split: dict[Bits, tuple[list[Run], int]] = {}
        self.texts: dict[int, str] = {}

    def runs(self, bits: Bits) -> tuple[list[Run], int]:
        """The runs of a value, each of which is one use of a node, and its constant bits."""
        if (found := self._split.get(bits)) is None:
            runs, fixed, place, size = [], 0, 0, len(bits)
            while place < size:
                bit, end = bits[place], place + 1
                if bit <= 1:
                    fixed |= bit << place
                else:
                    while end < size and bits[end] == bit + end - place:
                        end += 1
                    count = end - place
                    while end < size and bits[end] == bits[end - 1]:
                        end += 1
                    index, low = divmod(bit, STRIDE)
                    if low + count == self._nodes[index].signed_bits:
                        count = min(end - place, self._nodes[index].width - low)
                    runs.append(Run(index, low, count, end - place, place))
                place = end
            found = self._split[bits] = runs, fixed
        return found

    def value(self, bits: Bits, word: int = 32) -> str:
        """The bits, extended with zeros to a word."""
        runs, fixed = self.runs(bits)
        parts = [self._run(run, word) for run in runs]
        if fixed or not parts:
            parts.append(literal(fixed, word))
        return parts[0] if len(parts) == 1 else f"({' | '.join(parts)})"

    def _run(self, run: Run, word: int) -> str:
        node, text = self._nodes[run.node], self.texts[run.node]
        if run.low:
            text = f"({text} >> {run.low})"
        if node.word != word:
            text = f"u32({text})" if word == 32 else f"u64(({text}))"
        extended, at_top = run.total > run.length, run.place + run.total == word
        if run.low + run.length < node.width and (extended or not at_top):
            text = f"({text} & {literal((1 << run.length) - 1, word)})"
        if extended:
            sign = literal(1 << run.length - 1, word)
            text = f"(({text} ^ {sign}) - {sign})"
            if not at_top:
                text = f"({text} & {literal((1 << run.total) - 1, word)})"
        return f"({text} << {run.place})" if run.place else text

    def operation(self, node: Node) -> str:
        """What a node computes."""
        op, operands, word = node.op, node.operands, node.word
        if op == "pin":
            return f"pin_{node.number}"
        if op in ("read", "read_now"):
            row = f"m{node.number}[{self.value(operands[0])}]"
            return f"u32({row})" if word == 32 else row
        if op == "mux":
            arms = (self.value(arm, word) for arm in operands[1:])
            return f"({self.value(operands[0])} ? {' : '.join(arms)})"
        if op in COMPARISONS:
            word = word_for(len(operands[0]))
        left = self.value(operands[0], word)
        right = self.value(operands[1], 32 if op in ("<<", ">>") else word)
        return f"{'u32' * (op in COMPARISONS)}({left} {op} {right})"


def literal(value: int, word: int) -> str:
    """A constant of a word's type."""
    return f"{value:#x}{'u' if word == 32 else 'ull'}"
