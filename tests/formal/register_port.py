"""The AXI4-Lite subordinate answers each access once, in the protocol, with what Wishbone gave.

The manager is assumed to hold its offers steady, and Wishbone's targets to keep to their rule.
"""

from amaranth import Cat, Mux, Signal

from tests.formal.harness import Proof
from tilemac_spec.registers import HOST_ADDRESS_BITS

SLVERR = 0b10


class RegisterProof(Proof):
    def __init__(self, axi_lite, **options):
        super().__init__(axi_lite.AxiLiteBridge(HOST_ADDRESS_BITS), **options)

    def held(self, when, value):
        """`value` as it last was `when`, this cycle included."""
        kept = Signal(len(value))
        self.m.d.sync += kept.eq(Mux(when, value, kept))
        return Mux(when, value, kept)

    def describe(self, m, dut):
        port, bus = dut.axi, dut.bus
        self.assume(self.steady(port.awvalid, port.awready, port.awaddr))
        self.assume(self.steady(port.wvalid, port.wready, port.wdata, port.wstrb))
        self.assume(self.steady(port.arvalid, port.arready, port.araddr))
        self.assume(~bus.ack | self.past(bus.stb & ~bus.ack))

        aw, w, b, ar, r = (
            getattr(port, f"{name}valid") & getattr(port, f"{name}ready")
            for name in ("aw", "w", "b", "ar", "r")
        )
        writes, reads = self.tally(aw, b, bits=2), self.tally(ar, r, bits=2)
        writing, reading = bus.stb & bus.we, bus.stb & ~bus.we

        self.claim(self.steady(port.bvalid, port.bready, port.bresp))
        self.claim(self.steady(port.rvalid, port.rready, port.rresp, port.rdata))
        self.claim(self.steady(bus.stb, bus.ack, bus.adr, bus.we, bus.sel, bus.dat_w))
        # An access that was accepted is either on Wishbone or being answered, and no other is.
        self.claim((aw == w) & (writes + reads + aw + ar <= 1))
        self.claim((writes + aw == writing + port.bvalid) & (reads + ar == reading + port.rvalid))
        self.claim(~(port.bvalid & (writes == 0)) & ~(port.rvalid & (reads == 0)))

        asked = self.held(aw, Cat(port.wdata, port.wstrb, port.awaddr[2:]))
        self.claim(~writing | (Cat(bus.dat_w, bus.sel, bus.adr) == asked))
        self.claim(~reading | (bus.adr == self.held(ar, port.araddr[2:])))
        response = Mux(self.held(bus.ack, bus.err), SLVERR, 0)
        self.claim(~port.bvalid | (port.bresp == response))
        self.claim(~port.rvalid | (port.rresp == response))
        self.claim(~port.rvalid | (port.rdata == self.held(bus.ack, bus.dat_r)))

        # An idle port takes an offer at once, and neither kind can starve the other.
        busy, wants_write = bus.stb | port.bvalid | port.rvalid, port.awvalid & port.wvalid
        self.claim(~self.past(~busy & (wants_write | port.arvalid)) | aw | ar)
        both = self.past(wants_write & port.arvalid)
        wrote_last = self.held(aw | ar, aw)
        self.claim(~(both & Mux(self.past(wrote_last), aw, ar)))
        self.cover(self.ever(b & (port.bresp == SLVERR)) & r & self.past(port.rvalid) & wants_write)

        self.lemma(self.probe("fsm_state", 2) == Cat(bus.stb, port.bvalid | port.rvalid))
        self.lemma(bus.we == wrote_last)
        self.lemma(~Mux(bus.we, port.rvalid, port.bvalid))
        self.lemma((port.awready == aw) & (port.arready == ar))
