"""The core's RAM, which the host reaches too."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.registers import RAM_BYTES

from .wishbone import WISHBONE

#: Reads of the rings, by the number of a word. Its `data` comes in the next cycle.
ENTRY_PORT = wiring.Signature(
    {"enable": Out(1), "address": Out(range(RAM_BYTES // 4)), "data": In(32)}
)


class SharedRam(wiring.Component):
    """One port, which every FPGA family's block RAM has, shared by two buses. Latency: 1 cycle.

    The core always goes first, so nothing that the host does can change a cycle count. The host
    waits one cycle at most, since the core cannot ask in the cycle in which it is answered.
    `entries` are read in the core's stead, while it waits for a register, three words at a time.
    """

    def __init__(self) -> None:
        super().__init__({"core": In(WISHBONE), "host": In(WISHBONE), "entries": In(ENTRY_PORT)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core, host, entries = self.core, self.host, self.entries
        m.submodules.words = words = memory.Memory(shape=32, depth=RAM_BYTES // 4, init=[])
        read, write = words.read_port(), words.write_port(granularity=8)

        for_core, for_host = Signal(), Signal()
        m.d.comb += for_core.eq(core.stb & ~core.ack)
        m.d.comb += for_host.eq(host.stb & ~host.ack & ~for_core & ~entries.enable)
        m.d.sync += [core.ack.eq(for_core), host.ack.eq(for_host)]

        writing = Mux(for_core, core.we, for_host & host.we)
        m.d.comb += [
            read.addr.eq(Mux(for_core, core.adr, Mux(entries.enable, entries.address, host.adr))),
            read.en.eq((for_core | for_host | entries.enable) & ~writing),
            write.addr.eq(read.addr),
            write.data.eq(Mux(for_core, core.dat_w, host.dat_w)),
            write.en.eq(Mux(writing, Mux(for_core, core.sel, host.sel), 0)),
            core.dat_r.eq(read.data),
            host.dat_r.eq(read.data),
            entries.data.eq(read.data),
        ]
        return m
