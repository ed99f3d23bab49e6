"""Block RAM as device memory, shared between the accelerator and the host."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In
from amaranth.utils import ceil_log2, exact_log2

from tilemac_spec.link import ADDRESS_BYTES
from tilemac_spec.memory import PAGE_BITS, PAGE_BYTES

from ..axi import memory_signature
from ..engine.scratchpad import UNORDERED
from ..pipeline import Queue, delay
from .host_port import HOST_PORT

#: AXI's response for an address at which there is nothing.
DECODE_ERROR = 0b11
#: Cycles from a row's choice to its data: one to the RAMs, and two for them to read.
_READ_LATENCY = 3


class BlockRam(wiring.Component):
    """`size` bytes from address 0, as an AXI4 subordinate for incrementing bursts of whole beats.

    It moves a beat a cycle each way, except in a cycle that the host takes: the host comes first,
    since a serial line cannot wait. Each `ready` is a register, which costs a cycle between reads
    and two between writes. A burst never crosses a page, so its first address says whether it is
    inside. A read's first beat takes 6 cycles.
    """

    #: Whether the host may be kept waiting.
    stalls = False

    def __init__(self, *, size: int, bus_bits: int) -> None:
        if not 0 < size < 1 << 8 * ADDRESS_BYTES or size % PAGE_BYTES:
            raise ValueError(
                f"a board's memory must be a multiple of {PAGE_BYTES} bytes and under "
                f"{1 << 8 * ADDRESS_BYTES}, not {size}"
            )
        self.size, self._lanes = size, bus_bits // 8
        self._lane_bits = exact_log2(self._lanes)
        self._row_bits = ceil_log2(size // self._lanes)
        super().__init__({"bus": In(memory_signature(bus_bits)), "host": In(HOST_PORT)})

    def _row(self, address: Any) -> Any:
        return address[self._lane_bits :][: self._row_bits]

    def _outside(self, address: Any) -> Any:
        return address[PAGE_BITS:] >= self.size // PAGE_BYTES

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        request, answer, access = self.host.request, self.host.answer, self.host.request.payload
        # A request is seen in one cycle, and is taken in the next, when it has the RAMs.
        seen = request.valid & ~request.ready
        m.d.sync += request.ready.eq(seen)
        missed = delay(m, self._outside(access.address), 1, name="host_missed")
        host_reads = delay(m, seen & ~access.write, 1, name="host_reads", reset=True)

        write_row, written, enables = self._writer(m, seen & access.write, missed)
        read_row = Signal(self._row_bits, reset_less=True)
        lanes = []
        for lane in range(self._lanes):
            ram = memory.Memory(shape=8, depth=self.size // self._lanes, init=[], attrs=UNORDERED)
            m.submodules[f"lane_{lane}"] = ram
            write_port, read_port = ram.write_port(), ram.read_port()
            m.d.comb += [
                write_port.addr.eq(write_row),
                write_port.data.eq(written.word_select(lane, 8)),
                write_port.en.eq(enables[lane]),
                read_port.addr.eq(read_row),
            ]
            lanes.append(read_port.data)
        found = delay(m, Cat(lanes), 1, name="found")
        self._reader(m, host_reads, read_row, found)

        lane = delay(m, access.address[: self._lane_bits], _READ_LATENCY, name="host_lane")
        m.d.comb += [
            answer.payload.data.eq(delay(m, found.word_select(lane, 8), 1, name="host_byte")),
            answer.payload.missed.eq(delay(m, missed, _READ_LATENCY + 1, name="missed")),
            answer.valid.eq(delay(m, request.ready, _READ_LATENCY + 1, name="done", reset=True)),
        ]
        return m

    def _writer(self, m: Module, host_will_write: Any, host_missed: Any) -> tuple[Any, Any, Any]:
        """The row, data and enables of the RAMs' write ports."""
        bus, host = self.bus.write, self.host.request.payload
        host_writes = delay(m, host_will_write, 1, name="host_writes", reset=True)
        active = Signal(name="writing")
        idle = Signal(name="aw_idle", init=1)
        row = Signal(self._row_bits, name="aw_row", reset_less=True)
        outside = Signal(name="aw_outside", reset_less=True)
        tag = Signal.like(bus.awid, name="aw_id", reset_less=True)
        beat = bus.wvalid & bus.wready
        ends = beat & bus.wlast
        next_active = Mux(idle, bus.awvalid, active & ~ends)
        next_answering = Mux(bus.bvalid, ~bus.bready, ends)
        m.d.sync += [
            active.eq(next_active),
            bus.wready.eq(next_active & ~host_will_write),
            bus.bvalid.eq(next_answering),
            idle.eq(~next_active & ~next_answering),
        ]
        m.d.comb += [bus.awready.eq(idle), bus.bid.eq(tag)]
        m.d.comb += bus.bresp.eq(Mux(outside, DECODE_ERROR, 0))
        with m.If(idle):
            m.d.sync += [row.eq(self._row(bus.awaddr)), outside.eq(self._outside(bus.awaddr))]
            m.d.sync += tag.eq(bus.awid)
        with m.Elif(beat):
            m.d.sync += row.eq(row + 1)

        enables = Signal(self._lanes)
        with m.If(host_writes):
            m.d.sync += enables.eq(~host_missed << host.address[: self._lane_bits])
        with m.Else():
            m.d.sync += enables.eq(Mux(beat & ~outside, bus.wstrb, 0))
        write_row = Mux(host_writes, self._row(host.address), row)
        written = Mux(host_writes, host.data.replicate(self._lanes), bus.wdata)
        return (
            delay(m, write_row, 1, name="write_row"),
            delay(m, written, 1, name="written"),
            enables,
        )

    def _reader(self, m: Module, host_reads: Any, read_row: Any, found: Any) -> None:
        bus = self.bus.read
        flags = data.StructLayout({"last": 1, "outside": 1, "id": len(bus.arid)})
        # The RAMs' pipeline never stalls, so a manager that is not ready cannot hold up the host.
        m.submodules.beats = beats = Queue(
            data.StructLayout({"data": len(found), "flags": flags}), depth=8, slack=_READ_LATENCY
        )
        active = Signal(name="reading")
        row = Signal(self._row_bits, name="ar_row", reset_less=True)
        beats_after = Signal.like(bus.arlen, name="beats_after", reset_less=True)
        burst = Signal(flags, name="burst", reset_less=True)
        beat = active & beats.room & ~host_reads
        m.d.comb += bus.arready.eq(~active)
        with m.If(bus.arready):
            m.d.sync += [
                active.eq(bus.arvalid),
                row.eq(self._row(bus.araddr)),
                beats_after.eq(bus.arlen),
                burst.last.eq(bus.arlen == 0),
                burst.outside.eq(self._outside(bus.araddr)),
                burst.id.eq(bus.arid),
            ]
        with m.Elif(beat):
            m.d.sync += [row.eq(row + 1), beats_after.eq(beats_after - 1)]
            m.d.sync += [burst.last.eq(beats_after == 1), active.eq(~burst.last)]
        host_row = self._row(self.host.request.payload.address)
        m.d.sync += read_row.eq(Mux(host_reads, host_row, row))

        answer = beats.o.payload
        m.d.comb += [
            beats.i.valid.eq(delay(m, beat, _READ_LATENCY, name="beat", reset=True)),
            beats.i.payload.flags.eq(delay(m, burst, _READ_LATENCY, name="burst")),
            beats.i.payload.data.eq(found),
            beats.o.ready.eq(bus.rready),
            bus.rvalid.eq(beats.o.valid),
            bus.rdata.eq(answer.data),
            bus.rlast.eq(answer.flags.last),
            bus.rid.eq(answer.flags.id),
            bus.rresp.eq(Mux(answer.flags.outside, DECODE_ERROR, 0)),
        ]
