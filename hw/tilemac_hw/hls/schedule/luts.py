"""The delay of logic, by mapping each of its bits to four-input LUTs.

Shifts, slices and constants are only wiring, and a gate joins the LUTs before it if they have no
more than four inputs between them. So a chain costs the depth of its logic, and not its length.
An inverter joins any LUT, so bits have no polarity here.
"""

from collections.abc import Hashable, Iterable, Mapping

from ..ir.graph import Kind, Op, width
from . import timing
from .result import Time

_INPUTS = 4
_WIRING = (Kind.NARROW, Kind.WRAP, Kind.SHL, Kind.SHR, Kind.PACK)
_GATES = (Kind.AND, Kind.OR, Kind.XOR, Kind.SELECT, Kind.CARRY, Kind.EQ, Kind.LOOKUP, Kind.LT)
#: Mapping takes time for each bit. A region with more is timed by whole operations.
_MOST_BITS = 400_000


class _Net:
    """One bit that is not constant, and the inputs of the LUT that makes it, if one does."""

    __slots__ = ("inputs", "ns")

    def __init__(self, ns: float, inputs: frozenset["_Net"] = frozenset()) -> None:
        self.ns, self.inputs = ns, inputs


_Bit = _Net | int


class _Word:
    """A value's bits, the lowest first, and when the last of them arrives."""

    def __init__(self, bits: list[_Bit], signed: bool) -> None:
        self.bits, self.fill = bits, bits[-1] if signed and bits else 0
        self.ns = max((bit.ns for bit in bits if isinstance(bit, _Net)), default=0)

    def take(self, count: int, start: int = 0) -> list[_Bit]:
        found = self.bits[start : start + count]
        return found + [self.fill] * (count - len(found))


def _is_mapped(op: Op) -> bool:
    if op.kind is Kind.LOOKUP:
        return op.args[0].high < 1 << _INPUTS and not timing.is_rom(op)
    return op.args[1].equals(0) if op.kind is Kind.LT else op.kind in (*_WIRING, *_GATES)


class Mapper:
    """Follows the placing of one region. A placing that is met again is not mapped again."""

    def __init__(self, ops: Iterable[Op], ready: Mapping[Op, Time], *, enabled: bool) -> None:
        """`ready` is the placer's own record of the operations that it has placed."""
        mapped = {op for op in ops if _is_mapped(op)} if enabled else set()
        self._mapped = mapped if sum(op.bits for op in mapped) <= _MOST_BITS else set()
        self._ready, self._words, self._made = ready, dict[Op, _Word](), dict[Hashable, _Word]()

    def finish(self, op: Op, start: Time, delay: float) -> float:
        """How far into its cycle an operation ends. `delay` is what it takes alone."""
        if op not in self._mapped:
            return start.ns + delay
        args = [self._word(arg, start.cycle) for arg in op.args]
        if op.kind is Kind.CARRY:
            args.append(self._source(op, start.ns))
        if (key := (op, *args)) not in self._made:
            self._made[key] = _Word(_bits(op, args), op.low < 0)
        self._words[op] = self._made[key]
        return min(self._words[op].ns, start.ns + delay)

    def _source(self, op: Op, ns: float) -> _Word:
        """Bits that come from no LUT of this cycle."""
        if (op, ns) not in self._made:
            if op.is_const:
                bits: list[_Bit] = [op.low >> n & 1 for n in range(width(*op.range))]
            else:
                bits = [_Net(ns) for _ in range(op.bits)]
            self._made[op, ns] = _Word(bits, op.low < 0)
        return self._made[op, ns]

    def _word(self, op: Op, cycle: int) -> _Word:
        if op.is_const or self._ready[op].cycle < cycle:
            return self._source(op, 0)
        return self._words[op] if op in self._mapped else self._source(op, self._ready[op].ns)


def _bits(op: Op, args: list[_Word]) -> list[_Bit]:
    count, first = op.bits, args[0]
    match op.kind:
        case Kind.NARROW | Kind.WRAP:
            return first.take(count)
        case Kind.SHL:
            return [0] * min(op.detail, count) + first.take(max(count - op.detail, 0))
        case Kind.SHR:
            return first.take(count, op.detail)
        case Kind.PACK:
            return [bit for lane in args for bit in lane.take(op.detail)][:count]
        case Kind.LT:
            return [first.fill]
        case Kind.LOOKUP:
            return [_lut(first.bits) for _ in range(count)]
        case Kind.EQ:
            size = max(len(arg.bits) for arg in args)
            return [_tree(list(map(_lut, zip(*(arg.take(size) for arg in args), strict=True))))]
        case Kind.SELECT | Kind.CARRY:
            arms = zip(args[1].take(count), args[2].take(count), strict=True)
            return [a if a == b and a in (0, 1) else _lut([*first.take(1), a, b]) for a, b in arms]
    pairs = zip(first.take(count), args[1].take(count), strict=True)
    return [_gate(op.kind, a, b) for a, b in pairs]


def _gate(kind: Kind, a: _Bit, b: _Bit) -> _Bit:
    if kind is not Kind.XOR and (deciding := int(kind is Kind.OR)) in (a, b):
        return deciding
    if isinstance(a, int) and isinstance(b, int):
        return a ^ b if kind is Kind.XOR else a
    return _lut([a, b])


def _tree(bits: list[_Bit]) -> _Bit:
    """One function of many bits that may be grouped in any way, the earliest first."""
    nets = [bit for bit in dict.fromkeys(bits) if isinstance(bit, _Net)]
    while len(nets) > _INPUTS:
        nets.sort(key=lambda net: net.ns)
        size = (len(nets) - 2) % (_INPUTS - 1) + 2
        nets[:size] = [_Net(nets[size - 1].ns + timing.LUT, frozenset(nets[:size]))]
    return _lut(nets)


def _lut(bits: Iterable[_Bit]) -> _Bit:
    """Any function of up to four bits. It takes in all the LUTs before it, the latest, or none."""
    nets = frozenset(bit for bit in bits if isinstance(bit, _Net))
    if len(nets) <= 1:
        return next(iter(nets), 0)
    critical = max(net.ns for net in nets) - timing.LUT + 0.01
    cuts = [
        frozenset().union(*((net.ns > since and net.inputs) or [net] for net in nets))
        for since in (-1, critical)
    ]
    fitting = [cut for cut in cuts if len(cut) <= _INPUTS]
    best = min([*fitting, nets], key=lambda cut: (max(net.ns for net in cut), len(cut)))
    return _Net(max(net.ns for net in best) + timing.LUT, best)
