"""Nested loops in hardware. Every unit walks its addresses with one of these."""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out


class Loop(NamedTuple):
    """One level of a nest. Its count falls by `unit` a step, so the last step may be ragged."""

    count_bits: int
    unit: int = 1


class LoopNest(wiring.Component):
    """Turns each plan into one step for every iteration of its loops, innermost named first.

    A plan gives each address its `start`, and each loop a `count` and a `stride` for each address.
    A step gives the addresses it is `at`, whether each loop is on its `first` or `last` iteration
    and how much of its count is `left`, whether this is the `final` step of all, and the plan's
    `carry`, untouched.

    It needs no multiplier: each loop remembers the addresses at which its present iteration began.

    Latency: 1 cycle. Throughput: a step a cycle, with no gap between plans. A nest that may
    `borrow` keeps no copy: it leaves the plan waiting on its stream, and takes it a cycle after the
    final step. That saves registers for a wide plan, and costs a gap of 2 cycles. Where all plans
    have the same counts and strides, a nest told that they are `steady` saves those with no gap.
    """

    def __init__(
        self,
        *,
        loops: dict[str, Loop],
        addresses: dict[str, int],
        carry: Any,
        borrow: bool = False,
        steady: bool = False,
    ) -> None:
        self._loops, self._borrow, self._steady = loops, borrow, steady
        self._addresses = at = data.StructLayout(addresses)
        levels = {
            name: data.StructLayout({"count": loop.count_bits, "stride": at})
            for name, loop in loops.items()
        }
        flags = data.StructLayout(dict.fromkeys(loops, 1))
        left = data.StructLayout({name: loop.count_bits for name, loop in loops.items()})
        plan = data.StructLayout({"start": at, **levels, "carry": carry})
        step = data.StructLayout(
            {"at": at, "first": flags, "last": flags, "left": left, "final": 1, "carry": carry}
        )
        super().__init__({"plan": In(stream.Signature(plan)), "step": Out(stream.Signature(step))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        names = list(self._loops)
        plan = self.plan.p if self._borrow else Signal(self.plan.p.shape(), reset_less=True)
        levels = self.plan.p if self._steady else plan

        def registers(what: str, shape_of: Any) -> dict[str, Any]:
            return {n: Signal(shape_of(n), name=f"{n}_{what}", reset_less=True) for n in names}

        began = registers("began", lambda _: self._addresses)
        left = registers("left", lambda name: self._loops[name].count_bits)
        first = registers("first", lambda _: 1)
        last = registers("last", lambda _: 1)

        # What comes next depends on registers alone. `ready` only says when.
        moving = ~self.step.valid | self.step.ready
        exhausted = Signal(init=1)
        next_last = {name: Signal(name=f"{name}_next_last") for name in names}
        m.d.comb += [next_last[name].eq(last[name]) for name in names]

        def go(name: str, at: Any, count: Any, *, is_first: int, is_last: Any) -> None:
            m.d.comb += next_last[name].eq(is_last)
            with m.If(moving):
                m.d.sync += [began[name].eq(at), left[name].eq(count)]
                m.d.sync += [first[name].eq(is_first), last[name].eq(is_last)]

        def restart(name: str, at: Any, count: Any) -> None:
            go(name, at, count, is_first=1, is_last=_at_most(count, self._loops[name].unit))

        with m.If(exhausted):
            for name in names:
                restart(name, self.plan.p.start, self.plan.p[name].count)
        for level, name in enumerate(names):
            with m.Elif(~last[name]):
                at = Cat(
                    (began[name][address] + levels[name].stride[address])[: field.width]
                    for address, field in self._addresses
                )
                unit = self._loops[name].unit
                go(name, at, left[name] - unit, is_first=0, is_last=_at_most(left[name], 2 * unit))
                for inner in names[:level]:
                    restart(inner, at, levels[inner].count)

        starting = self.plan.valid
        if self._borrow:
            starting &= ~self.step.valid & ~self.plan.ready
            m.d.sync += self.plan.ready.eq(self.step.valid & self.step.ready & exhausted)
        else:
            m.d.comb += self.plan.ready.eq(exhausted & moving)
            with m.If(self.plan.ready):
                m.d.sync += plan.eq(self.plan.p)
        next_valid = ~exhausted | starting
        with m.If(moving):
            m.d.sync += self.step.valid.eq(next_valid)
            m.d.sync += exhausted.eq(~next_valid | Cat(next_last.values()).all())

        step = self.step.p
        m.d.comb += [
            step.at.eq(began[names[0]]),
            step.first.eq(Cat(first.values())),
            step.last.eq(Cat(last.values())),
            step.left.eq(Cat(left.values())),
            step.final.eq(exhausted),
            step.carry.eq(plan.carry),
        ]
        return m


def _at_most(count: Any, limit: int) -> Any:
    """`count <= limit`, without a carry chain through the bits that only need to be zero."""
    bits = limit.bit_length()
    return (count[bits:] == 0) & (count[:bits] <= limit)
