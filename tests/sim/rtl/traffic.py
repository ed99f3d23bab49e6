"""A stand-in for the accelerator that makes simple traffic, times it, and can break AXI's rules."""

import enum

from amaranth import Array, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_hw.axi import lite_signature, memory_signature

#: Registers, by address / 4. Writing `reads` or `writes` starts that many bursts of `beats` each.
SETTINGS = ("address", "beats", "strobes", "sin", "reads", "writes")
RESULTS = ("first", "last", "most_open", "errors", "total")


class Sin(enum.IntEnum):
    NONE = 0
    NO_WLAST = 1
    DROP_VALID = 2
    CHANGE_PAYLOAD = 3
    FIXED_BURST = 4
    DEAF = 5


class Traffic(wiring.Component):
    """`first` and `last` are the cycles of the first and last answers, from the first request."""

    def __init__(self, config, source_hash):
        bus = memory_signature(64)
        super().__init__({"s_axi": In(lite_signature(16)), "m_axi": Out(bus), "irq": Out(1)})

    def elaborate(self, platform):
        m = Module()
        host, read, write = self.s_axi, self.m_axi.read, self.m_axi.write
        registers = [Signal(32, name=name) for name in SETTINGS + RESULTS]
        address, beats, strobes, sin, reads, writes, first, last, most_open, errors, total = (
            registers
        )
        clock, asked, answered, bursts_sent, beat = (Signal(32) for _ in range(5))
        m.d.sync += clock.eq(clock + (reads + writes != 0))

        wanted = ~((sin == Sin.DROP_VALID) & clock[0])
        target = address + 8 * beats * asked + Mux(sin == Sin.CHANGE_PAYLOAD, clock[0] << 3, 0)
        for port, name, count in ((read, "ar", reads), (write, "aw", writes)):
            values = {"addr": target, "len": beats - 1, "size": 3, "burst": sin != Sin.FIXED_BURST}
            values["valid"] = (asked < count) & wanted
            m.d.comb += [getattr(port, name + field).eq(value) for field, value in values.items()]
        m.d.comb += [
            read.rready.eq(1),
            write.bready.eq(1),
            write.wvalid.eq(bursts_sent < writes),
            write.wdata.eq(-1),
            write.wstrb.eq(strobes),
            write.wlast.eq((beat == beats - 1) & (sin != Sin.NO_WLAST)),
            self.irq.eq((answered != 0) & (answered == reads + writes)),
        ]
        with m.If(read.arvalid & read.arready | write.awvalid & write.awready):
            m.d.sync += asked.eq(asked + 1)
        with m.If(write.wvalid & write.wready):
            m.d.sync += beat.eq(beat + 1)
            with m.If(beat == beats - 1):
                m.d.sync += [beat.eq(0), bursts_sent.eq(bursts_sent + 1)]
        with m.If(read.rvalid | write.bvalid):
            m.d.sync += [
                answered.eq(answered + (write.bvalid | read.rlast)),
                first.eq(Mux(first, first, clock)),
                last.eq(clock),
                errors.eq(errors + Mux(read.rvalid, read.rresp, write.bresp).any()),
                total.eq(total + read.rdata[:32] + read.rdata[32:]),
            ]
        with m.If(asked - answered > most_open):
            m.d.sync += most_open.eq(asked - answered)

        m.d.comb += [host.awready.eq(1), host.wready.eq(1), host.arready.eq(1)]
        m.d.sync += [
            host.bvalid.eq(host.awvalid),
            host.rvalid.eq(host.arvalid & (sin != Sin.DEAF)),
            host.rdata.eq(Array(registers)[host.araddr[2:6]]),
        ]
        with m.If(host.awvalid):
            m.d.sync += Array(registers[: len(SETTINGS)])[host.awaddr[2:6]].eq(host.wdata)
        return m
