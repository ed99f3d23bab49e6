"""Who gets the chip next."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .interface import Geometry, Op

#: Reads and writes take turns of up to 2 to this many cycles. Each change costs about six.
_TURN_BITS = 6
_MANAGERS = ("training", "host", "reader", "writer")


class Arbiter(wiring.Component):
    """A refresh comes first, then the host, and then the engine's reads or its writes.

    Until `trained`, only refreshes and the training pass. A manager may withdraw a request.
    Latency: 1 cycle, or 2 if another manager had the grant. Throughput: a request in two.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        managers = {name: In(geometry.port) for name in _MANAGERS}
        super().__init__(managers | {"refresh": In(1), "trained": In(1), "o": Out(geometry.port)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ports = [getattr(self, name) for name in _MANAGERS]
        output, answer = self.o.request, self.o.answer
        free = ~output.valid
        due, refreshing = Signal(), Signal()
        grants = Signal(len(ports))
        writing = self._turns(m, free, *grants[2:])

        managers = self.trained & ~due
        engine = managers & ~self.host.request.valid
        m.d.sync += [
            due.eq(self.refresh | due & ~(refreshing & free)),
            refreshing.eq(due),
            grants.eq(
                Cat(~self.trained & ~due, managers & ~engine, engine & ~writing, engine & writing)
            ),
        ]

        chosen, offered = 0, refreshing & due
        for number, (port, granted) in enumerate(zip(ports, grants, strict=True)):
            chosen |= Mux(granted, port.request.payload.as_value(), 0)
            offered |= granted & port.request.valid
            m.d.comb += [
                port.request.ready.eq(granted & free),
                port.answer.valid.eq(answer.valid & answer.p.tag.owner[number]),
                port.answer.payload.eq(answer.payload),
            ]
        held = Signal(self._geometry.request, reset_less=True)
        m.d.comb += output.payload.eq(held)
        with m.If(free):
            m.d.sync += [output.valid.eq(offered), held.eq(chosen), held.tag.owner.eq(grants)]
            with m.If(refreshing):
                m.d.sync += held.op.eq(Op.REFRESH)
        with m.Elif(output.ready):
            m.d.sync += output.valid.eq(0)
        return m

    def _turns(self, m: Module, free: Any, reader_granted: Any, writer_granted: Any) -> Any:
        """Whether it is the writer's turn. One ends when it is wasted, or the other has waited."""
        reads, writes = self.reader.request.valid, self.writer.request.valid
        writing = Signal()
        waited = Signal(_TURN_BITS + 1)
        unused = free & Mux(writing, writer_granted & ~writes, reader_granted & ~reads)
        with m.If(~Mux(writing, reads, writes)):
            m.d.sync += waited.eq(0)
        with m.Elif(unused | waited[-1]):
            m.d.sync += [writing.eq(~writing), waited.eq(0)]
        with m.Else():
            m.d.sync += waited.eq(waited + 1)
        return writing
