"""The search for the best phase of the chip's clock."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import Window

from ...pipeline import delay
from .interface import PHASE, PHASE_BITS

WINDOW = data.StructLayout(dict.fromkeys(Window._fields, 16))


class Sweep(wiring.Component):
    """Has every phase tried, and stops in the middle of the longest run of those that work.

    It goes round twice, so that a run across its start is seen whole. If no phase works, as with a
    broken data line, it ends where it began. Each pulse of `tried` is answered by one of `moved`,
    and the last of those comes with `settled`.
    """

    tried: In(1)
    failed: In(1)
    moved: Out(1)
    settled: Out(1)
    phase: Out(PHASE)
    window: Out(WINDOW)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        position, start, best = (Signal(PHASE_BITS, name=n) for n in ("position", "start", "best"))
        run, longest = (Signal(PHASE_BITS + 1, name=n) for n in ("run", "longest"))
        to_middle, turns, arrived = Signal(PHASE_BITS), Signal(2), Signal()
        # A step takes 16 cycles, so these can all be late.
        wraps = delay(m, position == self.phase.steps - 1, 1, name="wraps")
        at_best = delay(m, position == best, 1, name="at_best")
        centred = delay(m, to_middle == 0, 1, name="centred")
        with m.If(delay(m, run > longest, 1, name="beaten", reset=True)):
            m.d.sync += [longest.eq(run), best.eq(start), to_middle.eq(run[1:])]
        m.d.comb += [self.window.steps.eq(self.phase.steps), self.window.first.eq(best)]
        m.d.comb += [self.window.width.eq(longest), self.window.chosen.eq(position)]

        pulse = Signal(4)
        m.d.sync += self.moved.eq(0)
        with m.FSM():
            with m.State("wait"), m.If(self.tried):
                m.d.sync += run.eq(Mux(self.failed, 0, run + 1))
                with m.If(run == 0):
                    m.d.sync += start.eq(position)
                m.next = "count"
            with m.State("count"):
                m.d.sync += [position.eq(Mux(wraps, 0, position + 1))]
                m.d.sync += turns.eq(turns + (wraps & ~turns[1]))
                m.next = "pulse"
            with m.State("pulse"):
                m.d.sync += [pulse.eq(pulse + 1), self.phase.step.eq(~pulse[-1])]
                with m.If(pulse.all()):
                    m.next = "decide"
            with m.State("decide"):
                m.next = "count"
                with m.If(~turns[1] | (arrived | at_best) & centred):
                    m.d.sync += [self.moved.eq(1), self.settled.eq(turns[1])]
                    m.next = "wait"
                with m.Elif(arrived | at_best):
                    m.d.sync += [arrived.eq(1), to_middle.eq(to_middle - 1)]
        return m
