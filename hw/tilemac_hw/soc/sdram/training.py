"""Starting the chip up, and trying it at each phase of its clock."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out
from amaranth.utils import exact_log2

from ...pipeline import delay, fires
from .chips import START_UP_REFRESHES, WORD_BITS, Timing
from .interface import PHASE, Geometry, Op
from .sweep import WINDOW, Sweep

#: A trial writes and reads as many beats as it makes refreshes, so that one counter serves.
_COUNT_BITS = exact_log2(START_UP_REFRESHES)


class Training(wiring.Component):
    """Runs a trial for each phase of the sweep, and sets `trained` when the chip is fit for use.

    A trial starts the chip afresh, since a bad phase garbles commands too, and then writes eight
    beats and reads them back. `refresh` pulses at the chip's interval after the power-up pause.
    """

    def __init__(self, geometry: Geometry, timing: Timing) -> None:
        self._geometry, self._timing = geometry, timing
        results = {"window": Out(WINDOW), "trained": Out(1), "refresh": Out(1)}
        super().__init__({"port": Out(geometry.port), "phase": Out(PHASE)} | results)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.sweep = sweep = Sweep()
        wiring.connect(m, sweep.phase, wiring.flipped(self.phase))
        m.d.comb += self.window.eq(sweep.window)
        awake = self._keep_time(m)
        self._check(m, sweep)

        request, count = self.port.request, Signal(_COUNT_BITS)
        m.d.comb += [
            # So the beats differ in their banks and rows too. The mode's bank is 0, as it must be.
            request.p.place.eq(count.replicate(self._geometry.place.size)),
            request.p.data.eq(self._pattern(count, sweep)),
            request.p.strobes.eq(-1),
            request.p.tag.mark.eq(request.p.op == Op.READ),
        ]

        def ask(op: Any) -> Any:
            m.d.sync += [request.valid.eq(~fires(request)), request.p.op.eq(op)]
            return fires(request)

        def eight_times(state: str, op: Any, then: str) -> None:
            with m.State(state), m.If(ask(op)):
                m.d.sync += count.eq(count + 1)
                with m.If(count.all()):
                    m.next = then

        with m.FSM() as fsm:
            with m.State("pause"), m.If(awake):
                m.next = "refresh"
            eight_times("refresh", Op.REFRESH, then="mode")
            with m.State("mode"), m.If(ask(Op.MODE)):
                m.next = "write"
                with m.If(sweep.settled):
                    m.next = "trained"
            eight_times("write", Op.WRITE, then="read")
            eight_times("read", Op.READ, then="move")
            with m.State("move"), m.If(sweep.moved):
                m.next = "refresh"
            with m.State("trained"):
                m.d.sync += self.trained.eq(1)
        fsm.state.attrs["fsm_encoding"] = "one-hot"
        return m

    def _keep_time(self, m: Module) -> Any:
        """Whether the pause is over. Both counters count down to a borrow."""
        interval, intervals = self._timing.refi, -(-self._timing.pause // self._timing.refi)
        cycles = Signal(interval.bit_length() + 1, init=interval - 2)
        pause = Signal(intervals.bit_length() + 1, init=intervals)
        m.d.sync += cycles.eq(Mux(cycles[-1], interval - 2, cycles - 1))
        with m.If(cycles[-1] & ~pause[-1]):
            m.d.sync += pause.eq(pause - 1)
        m.d.sync += self.refresh.eq(cycles[-1] & pause[-1])
        return pause[-1]

    def _pattern(self, number: Any, sweep: Sweep) -> Any:
        """Every line turns over with every word, either with its neighbours or against them.

        It also turns over with each phase, so a write that was lost cannot pass on the last one's.
        """
        first = number[1] ^ sweep.window.chosen[0]
        word = Cat(first, first ^ number[0]).replicate(WORD_BITS // 2)
        return Cat(word, ~word).replicate(self._geometry.words // 2)

    def _check(self, m: Module, sweep: Sweep) -> None:
        """Compare the beats that come back, and tell the sweep after each trial's last."""
        answer, number = self.port.answer, Signal(_COUNT_BITS)
        reading = answer.valid & answer.p.tag.mark
        with m.If(reading):
            m.d.sync += number.eq(number + 1)
        difference = answer.p.data ^ self._pattern(number, sweep)
        wrong = Cat(difference.word_select(n, 8).any() for n in range(self._geometry.lanes))
        wrong = delay(m, wrong, 1, name="wrong")
        with m.If(delay(m, reading, 1, name="compared", reset=True) & wrong.any()):
            m.d.sync += sweep.failed.eq(1)
        with m.If(sweep.tried):
            m.d.sync += sweep.failed.eq(0)
        m.d.comb += sweep.tried.eq(delay(m, reading & number.all(), 2, name="tried", reset=True))
