"""The engine's reads, its writes and the host's bytes, each as requests for single beats.

An access outside the memory becomes a read, so that its answer keeps its place among the others.
"""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.link import WINDOW_ADDRESS
from tilemac_spec.memory import PAGE_BITS

from ...axi import read_signature, write_signature
from ...pipeline import Queue, delay, fires
from ..block_ram import DECODE_ERROR
from ..host_port import HOST_PORT
from .interface import Geometry, Op
from .sweep import WINDOW

#: The most beats between the arbiter and their answers: three that wait, and five on the wires.
_IN_FLIGHT = 8
_READ_BEATS = 16
#: Enough that a lane of the vector unit never waits out the reader's turn.
_WRITE_BEATS = 32


def _next_beat(geometry: Geometry, beat: Any) -> Any:
    """A burst never crosses a page, so only the bits inside one count up."""
    inside = beat[: PAGE_BITS - exact_log2(geometry.lanes)]
    return inside.eq(inside + 1)


class Reader(wiring.Component):
    """AXI4's read channels, for incrementing bursts of whole beats with the ID 0.

    It asks for a beat only when it has room for it, so a manager that stalls holds up no other.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__({"bus": In(read_signature(geometry.bus_bits)), "port": Out(geometry.port)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        geometry, bus = self._geometry, self.bus
        request, answer = self.port.request, self.port.answer
        layout = data.StructLayout({"data": geometry.bus_bits, "last": 1, "outside": 1})
        m.submodules.beats = beats = Queue(layout, depth=_READ_BEATS, slack=_IN_FLIGHT)

        idle = Signal(init=1)
        beat = Signal(geometry.place.size, reset_less=True)
        beats_after = Signal.like(bus.arlen, name="beats_after", reset_less=True)
        last, outside = Signal(reset_less=True), Signal(reset_less=True)
        with m.If(idle):
            m.d.sync += [idle.eq(~bus.arvalid), beat.eq(geometry.beat(bus.araddr))]
            m.d.sync += [beats_after.eq(bus.arlen), last.eq(bus.arlen == 0)]
            m.d.sync += outside.eq(geometry.outside(bus.araddr))
        with m.Elif(request.ready & beats.room):
            m.d.sync += [_next_beat(geometry, beat), beats_after.eq(beats_after - 1)]
            m.d.sync += [last.eq(beats_after == 1), idle.eq(last)]
        m.d.comb += [
            bus.arready.eq(idle),
            request.valid.eq(~idle & beats.room),
            request.p.place.eq(beat),
            request.p.tag.mark.eq(last),
            request.p.tag.outside.eq(outside),
            beats.i.valid.eq(answer.valid),
            beats.i.p.data.eq(answer.p.data),
            beats.i.p.last.eq(answer.p.tag.mark),
            beats.i.p.outside.eq(answer.p.tag.outside),
            beats.o.ready.eq(bus.rready),
            bus.rvalid.eq(beats.o.valid),
            bus.rdata.eq(beats.o.p.data),
            bus.rlast.eq(beats.o.p.last),
            bus.rresp.eq(Mux(beats.o.p.outside, DECODE_ERROR, 0)),
        ]
        return m


class Writer(wiring.Component):
    """AXI4's write channels, for a manager that also keeps `bready` high, as the engine does.

    Beats gather in a queue while it is the reader's turn.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        bus = write_signature(geometry.bus_bits)
        super().__init__({"bus": In(bus), "port": Out(geometry.port)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        geometry, bus = self._geometry, self.bus
        request, answer = self.port.request, self.port.answer
        written = {"data": geometry.bus_bits, "strobes": geometry.lanes}
        layout = data.StructLayout({"place": geometry.place, "last": 1, "outside": 1} | written)
        m.submodules.beats = beats = Queue(layout, depth=_WRITE_BEATS)

        idle = Signal(init=1)
        beat = Signal(geometry.place.size, reset_less=True)
        outside = Signal(reset_less=True)
        with m.If(idle):
            m.d.sync += [idle.eq(~bus.awvalid), beat.eq(geometry.beat(bus.awaddr))]
            m.d.sync += outside.eq(geometry.outside(bus.awaddr))
        with m.Elif(bus.wvalid & beats.i.ready):
            m.d.sync += [_next_beat(geometry, beat), idle.eq(bus.wlast)]
        queued = beats.o.payload
        m.d.comb += [
            bus.awready.eq(idle),
            bus.wready.eq(~idle & beats.i.ready),
            beats.i.valid.eq(~idle & bus.wvalid),
            beats.i.p.place.eq(beat),
            beats.i.p.last.eq(bus.wlast),
            beats.i.p.outside.eq(outside),
            beats.i.p.data.eq(bus.wdata),
            beats.i.p.strobes.eq(bus.wstrb),
            request.valid.eq(beats.o.valid),
            beats.o.ready.eq(request.ready),
            request.p.op.eq(Mux(queued.outside, Op.READ, Op.WRITE)),
            request.p.place.eq(queued.place),
            request.p.data.eq(queued.data),
            request.p.strobes.eq(queued.strobes),
            request.p.tag.mark.eq(queued.last),
            request.p.tag.outside.eq(queued.outside),
        ]
        m.d.sync += [
            bus.bvalid.eq(answer.valid & answer.p.tag.mark),
            bus.bresp.eq(Mux(answer.p.tag.outside, DECODE_ERROR, 0)),
        ]
        return m


class Host(wiring.Component):
    """Each of the host's bytes takes a whole beat. It can also read the training's `window`."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__({"host": In(HOST_PORT), "window": In(WINDOW), "port": Out(geometry.port)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        geometry, asked = self._geometry, self.host.request
        request, answer = self.port.request, self.port.answer
        lane_bits, window_bits = exact_log2(geometry.lanes), exact_log2(WINDOW.size // 8)

        access = Signal.like(asked.payload, name="access", reset_less=True)
        outside, window = Signal(reset_less=True), Signal(reset_less=True)
        at_window = asked.p.address[window_bits:] == WINDOW_ADDRESS >> window_bits
        with m.If(~request.valid):
            m.d.sync += [request.valid.eq(asked.valid), access.eq(asked.payload)]
            m.d.sync += outside.eq(geometry.outside(asked.p.address))
            m.d.sync += window.eq(at_window & ~asked.p.write)
        with m.If(fires(request)):
            m.d.sync += request.valid.eq(0)
        m.d.comb += [
            asked.ready.eq(~request.valid),
            request.p.op.eq(Mux(access.write & ~outside, Op.WRITE, Op.READ)),
            request.p.place.eq(geometry.beat(access.address)),
            request.p.data.eq(access.data.replicate(geometry.lanes)),
            request.p.strobes.eq(1 << access.address[:lane_bits]),
            request.p.tag.byte.eq(access.address[: max(lane_bits, window_bits)]),
            request.p.tag.outside.eq(outside),
            request.p.tag.mark.eq(window),
        ]

        tag = answer.p.tag
        stored = delay(m, answer.p.data.word_select(tag.byte[:lane_bits], 8), 1, name="stored")
        noted = self.window.as_value().word_select(tag.byte[:window_bits], 8)
        noted, tag = delay(m, noted, 1, name="noted"), delay(m, tag, 1, name="tag")
        m.d.comb += [
            self.host.answer.valid.eq(delay(m, answer.valid, 2, name="answering", reset=True)),
            self.host.answer.p.data.eq(delay(m, Mux(tag.mark, noted, stored), 1, name="byte")),
            self.host.answer.p.missed.eq(delay(m, tag.outside & ~tag.mark, 1, name="missed")),
        ]
        return m
