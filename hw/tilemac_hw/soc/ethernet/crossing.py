"""Bytes from one clock to another, either of which may stop."""

from typing import Any

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from migen.genlib.fifo import AsyncFIFOBuffered

from ..from_migen import translate


class Crossing(wiring.Component):
    """A queue with Gray-coded pointers, whose two domains are reset together.

    It is Migen's, since Amaranth's has an asynchronous reset, which a virtual board cannot run.
    """

    i: In(stream.Signature(8))
    o: Out(stream.Signature(8))

    def __init__(self, *, i_domain: str, o_domain: str) -> None:
        self._domains = {"write": i_domain, "read": o_domain}
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        queue = AsyncFIFOBuffered(width=8, depth=16)
        copy = translate(m, queue, self._domains)
        m.d.comb += [
            copy(queue.din).eq(self.i.payload),
            copy(queue.we).eq(self.i.valid),
            self.i.ready.eq(copy(queue.writable)),
            self.o.payload.eq(copy(queue.dout)),
            self.o.valid.eq(copy(queue.readable)),
            copy(queue.re).eq(self.o.ready),
        ]
        return m
