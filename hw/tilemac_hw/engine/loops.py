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

    Latency: 1 cycle. Throughput: a step a cycle, with no gap between plans. It needs no multiplier:
    each loop remembers the addresses at which its present iteration began.
    """

    def __init__(self, *, loops: dict[str, Loop], addresses: dict[str, int], carry: Any) -> None:
        self._loops = loops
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
        plan = Signal(self.plan.p.shape(), reset_less=True)

        def registers(what: str, shape_of: Any) -> dict[str, Any]:
            return {n: Signal(shape_of(n), name=f"{n}_{what}", reset_less=True) for n in names}

        began = registers("began", lambda _: self._addresses)
        left = registers("left", lambda name: self._loops[name].count_bits)
        first = registers("first", lambda _: 1)
        last = registers("last", lambda _: 1)

        def restart(name: str, count: Any, at: Any) -> None:
            m.d.sync += [began[name].eq(at), left[name].eq(count), first[name].eq(1)]
            m.d.sync += last[name].eq(count <= self._loops[name].unit)

        def advance(name: str, inner: list[str]) -> None:
            unit = self._loops[name].unit
            at = Cat(
                (began[name][address] + plan[name].stride[address])[: field.width]
                for address, field in self._addresses
            )
            m.d.sync += [began[name].eq(at), left[name].eq(left[name] - unit), first[name].eq(0)]
            m.d.sync += last[name].eq(left[name] <= 2 * unit)
            for other in inner:
                restart(other, plan[other].count, at)

        step = self.step.p
        m.d.comb += [step.at.eq(began[names[0]]), step.carry.eq(plan.carry)]
        m.d.comb += [
            step.first.eq(Cat(first.values())),
            step.last.eq(Cat(last.values())),
            step.left.eq(Cat(left.values())),
            step.final.eq(Cat(last.values()).all()),
        ]

        # Which value comes next depends on registers alone; `ready` only says when.
        exhausted = ~self.step.valid | step.final
        moving = ~self.step.valid | self.step.ready
        m.d.comb += self.plan.ready.eq(exhausted & moving)
        with m.If(moving):
            with m.If(exhausted):
                m.d.sync += self.step.valid.eq(self.plan.valid)
                with m.If(self.plan.valid):
                    m.d.sync += plan.eq(self.plan.p)
                    for name in names:
                        restart(name, self.plan.p[name].count, self.plan.p.start)
            for level, name in enumerate(names):
                with m.Elif(~last[name]):
                    advance(name, names[:level])
        return m
