"""The two halves of the AXI4 memory port.

Every burst passes the window check here. The ports are not reset with the units: under `halt` they
take no more work and finish the bursts that have begun, so a fault never breaks the protocol.
`halt` must stay set until the port is `quiet`.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.memory import BURST_BEATS, PAGE_BITS

from .. import axi
from ..pipeline import Queue, fires, stage
from .interface import EVENTS, FAULT, WINDOW_SET
from .records import Check, beat_bits, block_bits, burst_layout, record_fault

#: Bursts that a unit keeps in flight, and twice that for a port, which also carries command fetch.
OUTSTANDING = 32


def request_layout(config: Config) -> data.StructLayout:
    """A burst, and whether the command fetcher wants it."""
    return data.StructLayout({"burst": burst_layout(config), "fetch": 1})


def read_beat_layout(config: Config) -> data.StructLayout:
    return data.StructLayout({"data": config.bus_bits, "error": 1, "fetch": 1})


def write_beat_layout(config: Config) -> data.StructLayout:
    return data.StructLayout({"data": config.bus_bits, "strobes": config.bus_bytes})


def _common_members(config: Config) -> dict[str, wiring.Member]:
    return {
        "request": In(stream.Signature(request_layout(config))),
        "windows": In(WINDOW_SET),
        "halt": In(1),
        "fault": Out(FAULT),
        "bytes": Out(EVENTS["bytes_read"].shape),
    }


class WindowGuard(wiring.Component):
    """Lets a request through only if a window allows it. After a refusal nothing more passes.

    `bytes` is the size of the burst that passed a cycle ago. Latency: 1 cycle.
    """

    def __init__(self, config: Config, *, write: bool) -> None:
        self._config, self._write = config, write
        granted = stream.Signature(request_layout(config))
        super().__init__(_common_members(config) | {"granted": Out(granted)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        asked, low, high = self.request.p.burst, beat_bits(self._config), block_bits(self._config)
        page = asked.address[PAGE_BITS:]
        # A burst that ends before it begins would wrap to a length that can leave its page.
        ordered = asked.address[low:high] <= asked.last_byte[low:]
        inside = Cat(
            (window.writable if self._write else window.readable)
            & (window.first_page <= page)
            & (page <= window.last_page)
            & ordered
            for window in self.windows
        )

        checked = stream.Signature(self.request.p.shape()).create(path=("checked",))
        allowed = Signal(len(inside))
        with stage(m, self.request, checked, name="request_held") as held:
            m.d.sync += [held.eq(self.request.p), allowed.eq(inside)]

        m.d.comb += [
            self.granted.payload.eq(checked.payload),
            self.granted.valid.eq(checked.valid & allowed.any() & ~self.halt),
            checked.ready.eq(self.granted.ready & allowed.any()),
        ]
        burst = checked.p.burst
        cause = Cause.WRITE_OUTSIDE_WINDOW if self._write else Cause.READ_OUTSIDE_WINDOW
        refused = checked.valid & ~allowed.any()
        record_fault(m, self.fault, Check(refused, cause, burst.index, burst.address))
        with m.If(self.halt):
            m.d.sync += [checked.valid.eq(0), self.fault.cause.eq(Cause.NONE)]

        size = burst.last_byte - burst.address[: block_bits(self._config)] + 1
        m.d.sync += self.bytes.eq(Mux(fires(self.granted), size, 0))
        return m


def _address_channel(m: Module, port: Any, config: Config, prefix: str, room: Any) -> Any:
    """Drive AR or AW from a port's requests, while `room`. Returns the stream of those granted."""
    m.submodules.guard = guard = WindowGuard(config, write=prefix == "aw")
    wiring.connect(m, wiring.flipped(port.request), guard.request)
    m.d.comb += [guard.windows.eq(port.windows), guard.halt.eq(port.halt)]
    m.d.comb += [port.fault.eq(guard.fault), port.bytes.eq(guard.bytes)]

    def pin(name: str) -> Any:
        return getattr(port.bus, prefix + name)

    low = beat_bits(config)
    m.d.comb += [
        pin("size").eq(low),
        pin("burst").eq(axi.INCREMENTING_BURST),
        pin("cache").eq(axi.NORMAL_MEMORY),
        guard.granted.ready.eq(room & (~pin("valid") | pin("ready"))),
    ]
    with m.If(pin("ready")):
        m.d.sync += pin("valid").eq(0)
    with m.If(fires(guard.granted)):
        burst = guard.granted.p.burst
        m.d.sync += [
            pin("valid").eq(1),
            pin("addr").eq(Cat(Const(0, low), burst.address[low:])),
            pin("len").eq(_further_beats(burst, config)),
        ]
    return guard.granted


def _further_beats(burst: Any, config: Config) -> Any:
    """A burst's beats after its first, which is how AXI counts them."""
    low, high = beat_bits(config), block_bits(config)
    return (burst.last_byte[low:] - burst.address[low:high])[: high - low]


class ReadPort(wiring.Component):
    """Reads bursts, and returns their beats in order, each marked with who asked for it.

    Latency: 2 cycles from a request to AR, and 1 from R to `beat`.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            _common_members(config)
            | {"beat": Out(stream.Signature(read_beat_layout(config))), "quiet": Out(1)}
            | {"bus": Out(axi.read_signature(config.bus_bits))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus = self.bus
        m.submodules.owners = owners = Queue(1, depth=2 * OUTSTANDING)
        granted = _address_channel(m, self, self._config, "ar", owners.i.ready)
        m.d.comb += [owners.i.valid.eq(fires(granted)), owners.i.payload.eq(granted.p.fetch)]

        arriving = stream.Signature(0).create(path=("arriving",))
        m.d.comb += [
            arriving.valid.eq(bus.rvalid & owners.o.valid),
            bus.rready.eq(arriving.ready & owners.o.valid),
            owners.o.ready.eq(bus.rvalid & arriving.ready & bus.rlast),
            self.quiet.eq(owners.empty),
        ]
        with stage(m, arriving, self.beat, name="beat_held") as held:
            m.d.sync += [
                held.data.eq(bus.rdata),
                held.error.eq(bus.rresp[1]),
                held.fetch.eq(owners.o.payload),
            ]
        with m.If(self.halt):
            m.d.sync += self.beat.valid.eq(0)
        return m


class WritePort(wiring.Component):
    """Writes bursts. A beat waits until its burst has passed the window check.

    `answered` marks each burst's response, with its `error`. Under `halt` the beats still owed go
    out with no strobes. Latency: 2 cycles from a request to AW, and 1 from a beat to W.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            _common_members(config)
            | {"beat": In(stream.Signature(write_beat_layout(config))), "quiet": Out(1)}
            | {"answered": Out(1), "error": Out(1)}
            | {"bus": Out(axi.write_signature(config.bus_bits))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus = self.bus
        m.submodules.lengths = lengths = Queue(range(BURST_BEATS), depth=16)
        unanswered = Signal(range(2 * OUTSTANDING + 1))
        room = lengths.i.ready & ~unanswered[-1]
        granted = _address_channel(m, self, self._config, "aw", room)
        m.d.comb += [
            lengths.i.valid.eq(fires(granted)),
            lengths.i.payload.eq(_further_beats(granted.p.burst, self._config)),
        ]

        sent = Signal(range(BURST_BEATS))
        last = sent == lengths.o.payload
        wdata = Signal.like(bus.wdata, reset_less=True)
        m.d.comb += [
            bus.wdata.eq(wdata),
            self.beat.ready.eq(lengths.o.valid & (~bus.wvalid | bus.wready)),
        ]
        with m.If(bus.wready):
            m.d.sync += bus.wvalid.eq(0)
        with m.If(self.beat.ready & (self.beat.valid | self.halt)):
            m.d.comb += lengths.o.ready.eq(last)
            m.d.sync += [
                bus.wvalid.eq(1),
                wdata.eq(self.beat.p.data),
                bus.wstrb.eq(Mux(self.halt, 0, self.beat.p.strobes)),
                bus.wlast.eq(last),
                sent.eq(Mux(last, 0, sent + 1)),
            ]

        m.d.comb += [bus.bready.eq(1), self.quiet.eq(unanswered == 0)]
        m.d.sync += [self.answered.eq(bus.bvalid), self.error.eq(bus.bresp[1])]
        with m.If(fires(granted) & ~self.answered):
            m.d.sync += unanswered.eq(unanswered + 1)
        with m.If(self.answered & ~fires(granted)):
            m.d.sync += unanswered.eq(unanswered - 1)
        return m
