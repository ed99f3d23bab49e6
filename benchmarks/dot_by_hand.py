"""The dot product of examples/hls/dot_product.py, written by hand in Amaranth.

It is the baseline for the HLS compiler's area and speed, and has the same ports.
"""

from typing import Any

from amaranth import EnableInserter, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_hw.pipeline import delay

LENGTH = 64
BITS = 16
SUM_BITS = 38


class DotByHand(wiring.Component):
    """One dot product every `ii` cycles, from `ii` beats of 64 / `ii` elements on each input.

    Each multiplier has registers on both sides, and so has each adder of the tree. The whole
    pipeline waits while a result does.
    """

    def __init__(self, ii: int) -> None:
        self._beats, self._lanes = ii, LENGTH // ii
        vector = stream.Signature(BITS * self._lanes)
        result = stream.Signature(SUM_BITS)
        super().__init__({"a": In(vector), "b": In(vector), "result": Out(result)})

    def elaborate(self, platform: Any) -> Any:
        m = Module()
        advance, taken = Signal(), Signal()
        m.d.comb += [
            advance.eq(~self.result.valid | self.result.ready),
            taken.eq(self.a.valid & self.b.valid),
            self.a.ready.eq(advance & taken),
            self.b.ready.eq(advance & taken),
        ]

        def registered(value: Value) -> Value:
            return delay(m, value, 1, name="stage")

        def lane(port: Any, index: int) -> Value:
            return registered(port.payload.word_select(index, BITS).as_signed())

        terms = [registered(lane(self.a, i) * lane(self.b, i)) for i in range(self._lanes)]
        stages = 2
        while len(terms) > 1:
            terms = [registered(x + y) for x, y in zip(terms[::2], terms[1::2], strict=True)]
            stages += 1
        valid = delay(m, taken, stages, name="valid", reset=True)

        if self._beats == 1:
            m.d.comb += [self.result.payload.eq(terms[0]), self.result.valid.eq(valid)]
        else:
            beat, waking = Signal(range(self._beats)), Signal(init=1)
            # With no other reset, the total is cleared by its flip-flops' own, which takes no LUT.
            total = Signal(signed(SUM_BITS), reset_less=True)
            more, last = total + terms[0], beat == self._beats - 1
            m.d.sync += waking.eq(0)
            with m.If(valid):
                m.d.sync += beat.eq(beat + 1)
            with m.If(valid | waking):
                m.d.sync += total.eq(Mux(last | waking, 0, more))
            m.d.sync += self.result.valid.eq(valid & last)
            m.d.comb += self.result.payload.eq(registered(more))
        return EnableInserter(advance)(m)
