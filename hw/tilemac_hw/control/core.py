"""The control core: Sentinel, a microcoded RV32I, and the guard on its bus accesses."""

from typing import Any

from amaranth import Cat, DomainRenamer, Module, Mux, ResetInserter, Signal
from amaranth.lib import cdc, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2
from sentinel_cpu.top import Top as Sentinel

from tilemac_spec.registers import CORE_BASE, CORE_BYTES, RAM_BYTES, Status

from ..pipeline import delay
from .wishbone import WISHBONE, Crossing, request

_RAM_WORD_BITS = exact_log2(RAM_BYTES // 4)
_REGISTER_WORD_BITS = exact_log2(CORE_BYTES // 4)


class Core(wiring.Component):
    """The CPU, clocked by `domain`, with its bus in `sync`. It is in reset until `run`."""

    def __init__(self, domain: str) -> None:
        self._domain = domain
        super().__init__({"run": In(1), "bus": Out(WISHBONE)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        cpu, run, bus = Sentinel(), self.run, self.bus
        if self._domain != "sync":
            m.submodules.crossing = crossing = Crossing(self._domain)
            wiring.connect(m, crossing.target, wiring.flipped(self.bus))
            run, bus = Signal(), crossing.initiator
            m.submodules.run = cdc.FFSynchronizer(self.run, run, o_domain=self._domain)
        m.submodules.cpu = DomainRenamer(self._domain)(ResetInserter(~run)(cpu))
        m.d.comb += [
            bus.stb.eq(cpu.bus.stb & run),
            bus.adr.eq(cpu.bus.adr),
            bus.we.eq(cpu.bus.we),
            bus.sel.eq(cpu.bus.sel),
            bus.dat_w.eq(cpu.bus.dat_w),
            # Sentinel's ports do not tell fetches from loads, but its microcode does.
            bus.fetch.eq(cpu.control.mem.insn_fetch),
            cpu.bus.dat_r.eq(bus.dat_r),
            cpu.bus.ack.eq(bus.ack),
        ]
        return m


class Guard(wiring.Component):
    """Routes the core's accesses to its RAM or its registers, a cycle later if `pipelined`.

    An access to anything else, or a write below `code_limit`, is never answered. That freezes the
    core on the guilty instruction, whatever state its stack and its trap handler are in.
    `offence` then holds one of Status's BAD bits, until `run` falls.
    """

    def __init__(self, *, pipelined: bool = False) -> None:
        self._pipelined = pipelined
        super().__init__(
            {
                "core": In(WISHBONE),
                "ram": Out(WISHBONE),
                "registers": Out(WISHBONE),
                "run": In(1),
                "code_limit": In(range(RAM_BYTES + 1)),
                "offence": Out(max(Status).bit_length()),
                "bad_address": Out(32),
                "last_fetch": Out(range(RAM_BYTES)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        core, ram, registers = self.core, self.ram, self.registers
        to_ram = core.adr[_RAM_WORD_BITS:] == 0
        to_code = core.we & (core.adr[:_RAM_WORD_BITS] < self.code_limit[2:])
        to_registers = (core.adr[_REGISTER_WORD_BITS:] == CORE_BASE // CORE_BYTES) & ~core.fetch
        active = core.stb & self.run & ~self.offence.any()
        for target, chosen in [(ram, to_ram), (registers, to_registers)]:
            asking = active & chosen
            if self._pipelined:
                asking = delay(m, asking & ~target.ack, 1, name="asking", reset=True)
            m.d.comb += [request(target).eq(request(core)), target.stb.eq(asking)]
        # The comparison is too slow to choose the RAM's address, so it only takes the bytes away.
        with m.If(delay(m, to_code, int(self._pipelined), name="to_code")):
            m.d.comb += ram.sel.eq(0)
        allowed = to_ram & ~to_code | to_registers & ~(registers.ack & registers.err)

        # A clock crossing may still hold an access when the core is reset, and needs an answer.
        dismissed = Signal()
        m.d.sync += dismissed.eq(core.stb & ~self.run & ~core.ack)
        answered = ram.ack & ~self.offence.any() | registers.ack & ~registers.err
        m.d.comb += core.ack.eq(answered | dismissed)
        m.d.comb += core.dat_r.eq(Mux(ram.ack, ram.dat_r, registers.dat_r))

        with m.If(ram.ack & core.fetch):
            m.d.sync += self.last_fetch.eq(Cat(0, 0, core.adr))
        with m.If(~self.run):
            m.d.sync += self.offence.eq(0)
        with m.Elif(active & ~allowed):
            data_offence = Mux(core.we, Status.BAD_WRITE.value, Status.BAD_READ.value)
            m.d.sync += self.offence.eq(Mux(core.fetch, Status.BAD_FETCH.value, data_offence))
        # The frozen core holds its address, so it needs no register here.
        m.d.comb += self.bad_address.eq(Mux(self.offence.any(), core.adr << 2, 0))
        return m
