"""The register port: AXI4-Lite outside, Wishbone inside."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from .. import axi
from .wishbone import WISHBONE

OKAY, SLVERR = 0b00, 0b10


class AxiLiteBridge(wiring.Component):
    """Serves one access at a time. When both kinds wait, reads and writes take turns.

    Every output is a register. A write is accepted once both its address and its data are offered,
    as AXI allows. The response follows the Wishbone `ack` by a cycle, and is SLVERR after `err`.
    """

    def __init__(self, address_bits: int) -> None:
        super().__init__({"axi": In(axi.lite_signature(address_bits)), "bus": Out(WISHBONE)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        port, bus = self.axi, self.bus
        data, response = Signal(32, reset_less=True), Signal(2)
        m.d.comb += [bus.dat_w.eq(data), port.rdata.eq(data)]
        m.d.comb += [port.bresp.eq(response), port.rresp.eq(response)]
        m.d.comb += port.wready.eq(port.awready)
        m.d.sync += [port.awready.eq(0), port.arready.eq(0)]

        with m.FSM():
            with m.State("idle"):
                # `we` still says what the last access was.
                with m.If(port.awvalid & port.wvalid & ~(port.arvalid & bus.we)):
                    m.d.sync += [port.awready.eq(1), bus.stb.eq(1), bus.we.eq(1)]
                    m.d.sync += [bus.adr.eq(port.awaddr[2:]), bus.sel.eq(port.wstrb)]
                    m.d.sync += data.eq(port.wdata)
                    m.next = "access"
                with m.Elif(port.arvalid):
                    m.d.sync += [port.arready.eq(1), bus.stb.eq(1), bus.we.eq(0)]
                    m.d.sync += bus.adr.eq(port.araddr[2:])
                    m.next = "access"

            with m.State("access"), m.If(bus.ack):
                m.d.sync += [bus.stb.eq(0), port.bvalid.eq(bus.we), port.rvalid.eq(~bus.we)]
                m.d.sync += [data.eq(bus.dat_r), response.eq(Mux(bus.err, SLVERR, OKAY))]
                m.next = "respond"

            with m.State("respond"), m.If(Mux(bus.we, port.bready, port.rready)):
                m.d.sync += [port.bvalid.eq(0), port.rvalid.eq(0)]
                m.next = "idle"
        return m
