"""Resource sharing: multipliers and memories, with their operands multiplexed by stage."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import memory

from ..ir.graph import Memory, width


class Turn(NamedTuple):
    """One operation's use of something shared."""

    when: Value
    operands: list[Value]
    result: Signal


def any_turn(turns: Sequence[Turn]) -> Value:
    return Cat(turn.when for turn in turns).any()


def by_turn(turns: Sequence[Turn], operand: int) -> Value:
    """That operand of whichever operation has its turn. Between turns it is anything."""
    if all(turn.operands[operand] is turns[0].operands[operand] for turn in turns):
        return turns[0].operands[operand]
    if len(turns) == 2:
        return Mux(turns[0].when, *(turn.operands[operand] for turn in turns))
    # Only one has its turn, so AND and OR select it, in fewer levels than multiplexers would.
    return _either([Mux(turn.when, turn.operands[operand], 0) for turn in turns])


def _either(values: Sequence[Value]) -> Value:
    half = len(values) // 2
    return _either(values[:half]) | _either(values[half:]) if half else values[0]


def multiplier(m: Module, turns: list[Turn], early: list[Turn], name: str) -> None:
    """A shared multiplier. A product comes one cycle after its turn, or two after an early one."""
    turns = _narrower_first(turns)
    if early:
        turns.append(_registered(m, _narrower_first(early), f"{name}_early"))
    product = _operand(m, turns, 0, name) * _operand(m, turns, 1, name)
    held = Signal(product.shape(), name=name, reset_less=True)
    m.d.sync += held.eq(product)
    m.d.comb += [turn.result.eq(held) for turn in turns]


def _narrower_first(turns: list[Turn]) -> list[Turn]:
    return [turn._replace(operands=sorted(turn.operands, key=len)) for turn in turns]


def _registered(m: Module, turns: list[Turn], name: str) -> Turn:
    """One turn that stands for all of these, a cycle after each."""
    chosen = [by_turn(turns, operand) for operand in range(2)]
    when = Signal(name=f"{name}_turn")
    operands = [Signal(x.shape(), name=f"{name}_operand", reset_less=True) for x in chosen]
    m.d.sync += when.eq(any_turn(turns))
    m.d.sync += [register.eq(x) for register, x in zip(operands, chosen, strict=True)]
    product = Signal((operands[0] * operands[1]).shape(), name=f"{name}_product")
    m.d.comb += [turn.result.eq(product) for turn in turns]
    return Turn(when, [*operands], product)


def _operand(m: Module, turns: list[Turn], operand: int, name: str) -> Value:
    """Synthesis does not time a hard multiplier, and would deepen the logic in front of it."""
    if len(turns) <= 2 or all(t.operands[operand] is turns[0].operands[operand] for t in turns):
        return by_turn(turns, operand)
    pairs = []
    for start in range(0, len(turns), 2):
        pair = _either([Mux(t.when, t.operands[operand], 0) for t in turns[start : start + 2]])
        pairs.append(Signal(pair.shape(), name=f"{name}_pair", attrs={"keep": 1}))
        m.d.comb += pairs[-1].eq(pair)
    return _either(pairs)


def ram(m: Module, bank: Memory, loads: list[Turn], stores: list[Turn]) -> None:
    """A read-first RAM. A word comes in the cycle after its turn."""
    shape = Shape(width(bank.low, bank.high), signed=bank.low < 0)
    m.submodules += (words := memory.Memory(shape=shape, depth=bank.depth, init=bank.initial or []))
    read = words.read_port()
    m.d.comb += read.addr.eq(by_turn(loads, 0))
    m.d.comb += [turn.result.eq(read.data) for turn in loads]
    if not stores:
        return
    write = words.write_port()
    m.d.comb += [write.addr.eq(by_turn(stores, 0)), write.data.eq(by_turn(stores, 1))]
    m.d.comb += write.en.eq(Cat(turn.when & turn.operands[2] for turn in stores).any())


def table(m: Module, entries: Sequence[int], index: Value, bits: int, *, registered: bool) -> Value:
    """The low `bits` of `entries[index]`."""
    words = [entry & ((1 << bits) - 1) for entry in entries[: 1 << len(index)]]
    m.submodules += (rom := memory.Memory(shape=bits, depth=1 << len(index), init=words))
    port = rom.read_port(domain="sync" if registered else "comb")
    m.d.comb += port.addr.eq(index)
    return Value.cast(port.data)


def resized(value: Value, bits: int) -> Value:
    """`value` truncated or sign-extended to `bits`."""
    fill = value[-1] if value.shape().signed else Const(0, 1)
    return Cat(value[:bits], fill.replicate(max(bits - len(value), 0)))
