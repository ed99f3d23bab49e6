"""The AXI4 manager keeps the protocol and its windows, wherever the units point, even if halted.

The subordinate is assumed to answer only what it was asked. Nothing is assumed of requests, beats,
windows or `halt`.
"""

from amaranth import Cat, Mux, Signal

from tests.formal.harness import Proof
from tilemac_hw import axi
from tilemac_hw.pipeline import fires
from tilemac_spec.config import PRESETS
from tilemac_spec.memory import BURST_BEATS, PAGE_BITS

CONFIG = PRESETS["tiny"]
BEAT_BITS = CONFIG.bus_bytes.bit_length() - 1


class PortProof(Proof):
    """What AR and AW have in common."""

    def address_channel(self, ports, prefix, right):
        """Returns whether a burst is offered for the first time, and whether one is taken."""
        m, dut = self.m, self.dut
        names = "valid", "ready", "id", "addr", "len", "size", "burst", "lock", "cache", "prot"
        pins = {name: getattr(dut.bus, prefix + name) for name in names}
        valid, ready, first = pins["valid"], pins["ready"], pins["addr"]
        offered = valid & ~self.past(valid & ~ready)
        last = first + (pins["len"] << BEAT_BITS) + CONFIG.bus_bytes - 1

        def ordered(burst):
            return burst.address[: len(burst.last_byte)][BEAT_BITS:] <= burst.last_byte[BEAT_BITS:]

        # The latest request's page, and whether a window allowed it with no halt since.
        asked = dut.request.p.burst.address[PAGE_BITS:]
        inside = Cat(
            w[right] & (w.first_page <= asked) & (asked <= w.last_page) for w in dut.windows
        )
        page, permitted = Signal.like(asked), Signal()
        with m.If(fires(dut.request)):
            m.d.sync += [page.eq(asked), permitted.eq(inside.any())]
        with m.If(dut.halt):
            m.d.sync += permitted.eq(0)

        self.claim(self.steady(*pins.values()))
        self.claim((pins["size"] == BEAT_BITS) & (pins["burst"] == axi.INCREMENTING_BURST))
        self.claim(~valid | (first[:BEAT_BITS] == 0) & (pins["len"] < BURST_BEATS))
        self.claim(~valid | (first[PAGE_BITS:] == last[PAGE_BITS:]))
        self.claim(~offered | self.past(permitted) & (first[PAGE_BITS:] == self.past(page)))
        self.claim(~(offered & self.past(dut.halt)))
        self.cover(dut.fault.cause.any() & self.ever(valid & ready))

        held = self.probe("guard.request_held", ports.request_layout(CONFIG)).burst
        allowed = self.probe("guard.allowed", len(dut.windows))
        vetted = ordered(held) & permitted & (held.address[PAGE_BITS:] == page)
        self.lemma(~(self.probe("guard.checked__valid") & allowed.any()) | vetted)
        return offered, valid & ready


class ReadProof(PortProof):
    def __init__(self, ports, **options):
        self._ports = ports
        super().__init__(ports.ReadPort(CONFIG), **options)

    def describe(self, m, dut):
        bus = dut.bus
        _, taken = self.address_channel(self._ports, "ar", "readable")
        ended = bus.rvalid & bus.rready & bus.rlast
        unanswered = self.tally(taken, ended)
        self.assume(~bus.rvalid | (unanswered != 0))

        self.claim(dut.quiet == ((unanswered == 0) & ~bus.arvalid))
        # Under halt the answers are drained, though no one takes the beats.
        self.claim(~self.lasted(dut.halt & bus.rvalid & ~bus.rready, 2))
        self.claim(~(self.past(dut.halt) & dut.beat.valid))
        self.cover(self.ever(dut.halt & (unanswered == 2) & bus.arvalid & ~bus.arready) & dut.quiet)

        level = self.queue_level("owners.", 2 * self._ports.OUTSTANDING)
        self.lemma(level == unanswered + bus.arvalid)


class WriteProof(PortProof):
    #: Of the port's queue of burst lengths.
    DEPTH = 16

    def __init__(self, ports, **options):
        self._ports = ports
        super().__init__(ports.WritePort(CONFIG), **options)

    def describe(self, m, dut):
        bus = dut.bus
        offered, taken = self.address_channel(self._ports, "aw", "writable")
        beat = bus.wvalid & bus.wready
        ended = beat & bus.wlast
        # The bursts that have been offered and still owe beats, and the AWLEN of any one of them.
        burst = self.follow(offered, bus.awlen[:4], ended)
        owing, sent = burst.length, Signal(range(BURST_BEATS))
        with m.If(beat):
            m.d.sync += sent.eq(Mux(bus.wlast, 0, sent + 1))
        addressed, filled = self.tally(taken, bus.bvalid), self.tally(ended, bus.bvalid)
        self.assume(~bus.bvalid | (addressed != 0) & (filled != 0))

        self.claim(self.steady(bus.wvalid, bus.wready, bus.wdata, bus.wstrb, bus.wlast))
        # Every beat belongs to a burst that passed the windows, and each burst gets all its beats.
        self.claim(~bus.wvalid | (owing != 0))
        self.claim(~(bus.wvalid & burst.is_first) | (bus.wlast == (sent == burst.value)))
        self.claim(bus.bready & (dut.answered == self.past(bus.bvalid)))
        self.claim(~dut.quiet | (addressed == 0) & (owing == 0) & ~bus.awvalid)
        self.claim(dut.quiet | (addressed != 0) | bus.awvalid | dut.answered)
        # Under halt the beats owed come unasked, and write nothing.
        self.claim(~self.lasted(dut.halt & (owing != 0) & ~bus.wvalid, 2))
        self.claim(~(bus.wvalid & self.past(dut.halt & (~bus.wvalid | beat))) | (bus.wstrb == 0))
        self.cover(self.ever(dut.halt & (owing == 2) & (sent == 1) & bus.wstrb.any()) & dut.quiet)

        most = 2 * self._ports.OUTSTANDING
        unanswered = self.probe("unanswered", range(most + 1))
        self.lemma((unanswered <= most) & (unanswered == addressed + bus.awvalid + dut.answered))
        self.lemma(addressed + bus.awvalid == owing + filled)
        # A burst leaves the port's queue when its last beat is offered, not when that is taken.
        closing = bus.wvalid & bus.wlast
        level = self.queue_level("lengths.", self.DEPTH)
        self.lemma(level + closing == owing)
        queued = self.queue_item("lengths.", self.DEPTH, 4, burst.place - closing)
        self.lemma(~burst.present | burst.is_first & closing | (queued == burst.value))
        loaded = self.probe("sent", range(BURST_BEATS))
        self.lemma(loaded == Mux(closing, 0, sent + bus.wvalid)[: len(loaded)])
        self.lemma(((owing != 0) | (sent == 0)) & (~burst.is_first | (sent <= burst.value)))
