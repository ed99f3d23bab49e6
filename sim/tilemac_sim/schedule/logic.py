"""Operations of any width, built from those on words. Constants fold and equal nodes merge."""

import functools
from collections.abc import Callable, Iterable

from .graph import (
    STRIDE,
    WORD,
    Bit,
    Bits,
    Graph,
    Node,
    constant,
    evaluate,
    is_constant,
    sign_extended,
    word_for,
    zero_extended,
)

_UNKNOWN = -1
#: What a gate gives, if that is a constant or one of its inputs.
_SHORTCUTS: dict[str, Callable[[Bit, Bit], Bit]] = {
    "&": lambda x, y: x if x in (0, y) or y == 1 else y if x == 1 or y == 0 else _UNKNOWN,
    "|": lambda x, y: x if x in (1, y) or y == 0 else y if x == 0 or y == 1 else _UNKNOWN,
    "^": lambda x, y: 0 if x == y else x if y == 0 else y if x == 0 else _UNKNOWN,
}


class Logic:
    """Adds nodes to `graph`, as part of `module`. Two operands must be equally wide."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.module = graph, ""
        self._made: dict[Node, Bits] = {}

    def node(self, node: Node) -> Bits:
        """The bits of this node, or of an equal one."""
        if (bits := self._made.get(node)) is None:
            bits = self._made[node] = self.graph.add(node, self.module)
        return bits

    def _operation(self, op: str, operands: tuple[Bits, ...], word: int, width: int) -> Bits:
        if all(map(is_constant, operands)):
            return constant(evaluate(op, [self.graph.at_start(bits) for bits in operands]), width)
        return self.node(Node(op, operands, word, width))

    def bitwise(self, op: str, a: Bits, b: Bits) -> Bits:
        """`&`, `|` or `^`."""
        if len(a) > WORD:
            return _join(self.bitwise(op, *pair) for pair in zip(_words(a), _words(b), strict=True))
        known = list(map(_SHORTCUTS[op], a, b))
        if _UNKNOWN not in known:
            return tuple(known)
        width = len(a) - known[::-1].index(_UNKNOWN)
        low = self._operation(op, tuple(sorted((a[:width], b[:width]))), word_for(width), width)
        return low + tuple(known[width:])

    def invert(self, a: Bits) -> Bits:
        """Each bit's opposite."""
        if len(a) == 1:
            node = self.graph.nodes[a[0] // STRIDE]
            if node.op == "^" and node.operands[0] == (1,):
                return node.operands[1]
        return self.bitwise("^", a, (1,) * len(a))

    def both(self, a: Bit, b: Bit) -> Bit:
        """`a and b`."""
        return self.bitwise("&", (a,), (b,))[0]

    def either(self, a: Bit, b: Bit) -> Bit:
        """`a or b`."""
        return self.bitwise("|", (a,), (b,))[0]

    def opposite(self, a: Bit) -> Bit:
        """`not a`."""
        return self.invert((a,))[0]

    def mux(self, select: Bit, a: Bits, b: Bits) -> Bits:
        """`a if select else b`."""
        if select <= 1 or a == b:
            return a if select else b
        if len(a) > WORD:
            pairs = zip(_words(a), _words(b), strict=True)
            return _join(self.mux(select, *pair) for pair in pairs)
        if a[-1] == b[-1]:
            width = _differing(a, b)
            return self.mux(select, a[:width], b[:width]) + a[width:]
        width = max(_signed_width(a), _signed_width(b))
        if width == 1:
            return (self._mux_bit(select, a[0], b[0]),) * len(a)
        tops, word = (a[-1], b[-1]), word_for(width)
        if max(tops) > 1 and all(top <= 1 or self._is_sign(top) for top in tops):
            operands = (select,), sign_extended(a, word), sign_extended(b, word)
            chosen = self.node(Node("mux", operands, word, word, width))
            return sign_extended(chosen[:width], len(a))
        return self.node(Node("mux", ((select,), a, b), word_for(len(a)), len(a)))

    def _mux_bit(self, select: Bit, a: Bit, b: Bit) -> Bit:
        if b <= 1:
            return self.either(self.opposite(select), a) if b else self.both(select, a)
        if a <= 1:
            return self.either(select, b) if a else self.both(self.opposite(select), b)
        return self.node(Node("mux", ((select,), (a,), (b,)), 32, 1))[0]

    def _is_sign(self, bit: Bit) -> bool:
        return self.graph.nodes[bit // STRIDE].signed_bits == bit % STRIDE + 1

    def any(self, a: Bits) -> Bit:
        """Whether a bit is set."""
        a = tuple(dict.fromkeys(bit for bit in a if bit))
        if len(a) <= 1 or 1 in a:
            return min(a, default=0)
        return functools.reduce(
            self.either, [self._operation("!=", (word, ()), 32, 1)[0] for word in _words(a)]
        )

    def parity(self, a: Bits) -> Bit:
        """Whether an odd number of bits are set."""
        while len(a) > 1:
            half = (len(a) + 1) // 2
            a = self.bitwise("^", a[:half], zero_extended(a[half:], half))
        return a[0] if a else 0

    def equal(self, a: Bits, b: Bits) -> Bit:
        """`a == b`."""
        if a == b:
            return 1
        if (0, 1) in (pairs := list(zip(a, b, strict=True))) or (1, 0) in pairs:
            return 0
        differing = slice(len(a) - _differing(a[::-1], b[::-1]), _differing(a, b))
        a, b = a[differing], b[differing]
        if len(a) == 1 and is_constant(b):
            return a[0] if b[0] else self.opposite(a[0])
        words = zip(_words(a), _words(b), strict=True)
        return functools.reduce(self.both, [self._operation("==", it, 32, 1)[0] for it in words])

    def less(self, a: Bits, b: Bits, *, signed: bool = False) -> Bit:
        """`a < b`."""
        if signed:
            width = max(len(a), word_for(len(a)))
            sign = constant(1 << width - 1, width)
            a, b = (self.bitwise("^", sign_extended(it, width), sign) for it in (a, b))
        below = 0
        for pair in zip(_words(a), _words(b), strict=True):
            tie = self.both(self.equal(*pair), below) if below else 0
            below = self.either(self._operation("<", pair, 32, 1)[0], tie)
        return below

    def arithmetic(self, op: str, a: Bits, b: Bits) -> Bits:
        """The low bits of `+`, `-` or `*`."""
        width = len(a)
        if not any(b) or (not any(a) and op != "-"):
            return (0,) * width if op == "*" else a if any(a) else b
        if width > WORD:
            return self._long_product(a, b) if op == "*" else self._long_sum(op, a, b)

        def needed(left: int, right: int) -> int:
            return left + right if op == "*" else max(left, right) + 1

        # A result that is sure to fit needs no mask, and a signed one no extension of its sign.
        exact = needed(_unsigned_width(a), _unsigned_width(b))
        if exact <= width and op != "-":
            result = self._operation(op, (a[:exact], b[:exact]), word_for(exact), exact)
            return zero_extended(result, width)
        exact = needed(_signed_width(a), _signed_width(b))
        if exact <= width and not is_constant(a + b):
            word = word_for(exact)
            operands = sign_extended(a, word), sign_extended(b, word)
            return sign_extended(self.node(Node(op, operands, word, word, exact))[:exact], width)
        return self._operation(op, (a, b), word_for(width), word_for(width))[:width]

    def _long_sum(self, op: str, a: Bits, b: Bits) -> Bits:
        total: Bits = ()
        carry = 0
        for left, right in zip(_words(a), _words(b), strict=True):
            partial = self.arithmetic(op, left, right)
            whole = self.arithmetic(op, partial, zero_extended((carry,), len(left)))
            # A sum that carried has fallen, and a difference that borrowed has risen.
            steps = [(partial, left), (whole, partial)][: 2 if carry else 1]
            carry = self.any(tuple(self.less(*(it if op == "+" else it[::-1])) for it in steps))
            total += whole
        return total

    def _long_product(self, a: Bits, b: Bits) -> Bits:
        width, half = len(a), WORD // 2
        total = (0,) * width
        for i in range(0, width, half):
            for j in range(0, width - i, half):
                factors = (zero_extended(it, WORD) for it in (a[i : i + half], b[j : j + half]))
                term = (0,) * (i + j) + self.arithmetic("*", *factors)
                total = self.arithmetic("+", total, zero_extended(term, width))
        # Often only the first word is used, and that takes a single multiplication.
        return self.arithmetic("*", a[:WORD], b[:WORD]) + total[WORD:]

    def shift(self, op: str, a: Bits, amount: Bits) -> Bits:
        """`<<` or `>>`, with zeros coming in."""
        if is_constant(amount):
            return _moved(op, a, self.graph.at_start(amount))
        word = word_for(len(a))
        fine, enough = word.bit_length() - 1, max(len(a) - 1, word - 1).bit_length()
        a = self.mux(self.any(amount[enough:]), (0,) * len(a), a)
        for place, bit in reversed(list(enumerate(amount[:enough]))[fine:]):
            a = self.mux(bit, _moved(op, a, 1 << place), a)

        def within(op: str, bits: Bits, steps: Bits) -> Bits:
            if not any(bits):
                return (0,) * word
            width = word if op == "<<" else len(bits)
            return zero_extended(self._operation(op, (bits, steps), word, width), word)

        amount, words = zero_extended(amount, fine), [(), *_words(a), ()]
        shifted: Bits = ()
        for below, own, above in zip(words, words[1:], words[2:], strict=False):
            # The neighbour goes the other way by `word - amount`, which is `1 + ~amount`.
            other, neighbour = (">>", below[1:]) if op == "<<" else ("<<", (0, *above[: word - 1]))
            entering = within(other, neighbour, self.invert(amount))
            shifted += self.bitwise("|", within(op, own, amount), entering)
        return shifted[: len(a)]

    def shift_signed(self, a: Bits, amount: Bits) -> Bits:
        """`>>`, with the sign coming in."""
        signs = a[-1:] * len(a)
        return self.bitwise("^", self.shift(">>", self.bitwise("^", a, signs), amount), signs)


def _words(bits: Bits) -> list[Bits]:
    return [bits[low : low + WORD] for low in range(0, len(bits), WORD)]


def _join(parts: Iterable[Bits]) -> Bits:
    return sum(parts, ())


def _moved(op: str, a: Bits, steps: int) -> Bits:
    steps = min(steps, len(a))
    return zero_extended((0,) * steps + a if op == "<<" else a[steps:], len(a))


def _differing(a: Bits, b: Bits) -> int:
    """The width above which the two are the same."""
    width = len(a)
    while width and a[width - 1] == b[width - 1]:
        width -= 1
    return width


def _unsigned_width(a: Bits) -> int:
    return _differing(a, (0,) * len(a))


def _signed_width(a: Bits) -> int:
    return _differing(a, a[-1:] * len(a)) + 1
