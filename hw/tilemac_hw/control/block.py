"""The control block's top: the host's registers, and what each of them is wired to.

host --AXI4-Lite--> bridge --+--> host registers <--> dispatcher --> engine
                             |                            ^
                             +--> RAM <-- guard ----------+
                                            ^
                                           core
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.config import Config
from tilemac_spec.counters import COUNTERS
from tilemac_spec.registers import (
    HOST,
    HOST_ADDRESS_BITS,
    HOST_RAM_BASE,
    INTERFACE_VERSION,
    MAGIC_WORD,
    RAM_BYTES,
    STOPPED,
    Status,
    config_values,
)

from .. import axi
from ..engine.interface import CONTROL
from .axi_lite import AxiLiteBridge
from .core import Core, Guard
from .counters import Counters
from .dispatcher import Dispatcher
from .ram import SharedRam
from .register_file import RegisterFile, flags
from .wishbone import request

#: Cycles after a job stops in which the engine's `quiet` may not yet know of its last burst.
_QUIET_LAG = 3


class ControlBlock(wiring.Component):
    """Everything between the register port and the engine."""

    def __init__(
        self, config: Config, *, source_hash: int | Signal, core_domain: str, assists: bool = True
    ) -> None:
        if isinstance(source_hash, int) and not 0 <= source_hash < 1 << 32:
            raise ValueError(f"source_hash must fit 32 bits, which {source_hash!r} does not")
        self._constants: dict[str, Any] = {"magic": MAGIC_WORD, "version": INTERFACE_VERSION}
        self._constants |= {"source_hash": source_hash}
        self._constants |= config_values(config)
        self._file = RegisterFile(
            HOST, contexts=config.contexts, address_bits=HOST_ADDRESS_BITS, pipelined=True
        )
        self._dispatcher = Dispatcher(config.contexts, assists=assists)
        self._core, self._ram = Core(core_domain), SharedRam()
        # Behind a clock crossing, one more cycle on each access hardly shows.
        self._guard = Guard(pipelined=core_domain != "sync")
        super().__init__(
            {
                "s_axi": In(axi.lite_signature(HOST_ADDRESS_BITS)),
                "engine": Out(CONTROL),
                "irq": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.file = self._file
        m.submodules.dispatcher = dispatcher = self._dispatcher
        m.submodules.core = core = self._core
        m.submodules.guard = guard = self._guard
        m.submodules.ram = self._ram
        wiring.connect(m, core.bus, guard.core)
        wiring.connect(m, guard.ram, self._ram.core)
        wiring.connect(m, guard.registers, dispatcher.bus)
        wiring.connect(m, dispatcher.entries, self._ram.entries)
        wiring.connect(m, dispatcher.engine, wiring.flipped(self.engine))

        registers = self._file.registers
        m.d.comb += [getattr(registers, name).value.eq(n) for name, n in self._constants.items()]
        m.d.comb += [part.run.eq(registers.core_run.value) for part in (core, guard, dispatcher)]
        m.d.comb += [
            guard.code_limit.eq(registers.code_limit.value),
            registers.core_fetch.value.eq(guard.last_fetch),
            registers.core_bad_address.value.eq(guard.bad_address),
            registers.staged_context.value.eq(dispatcher.staged_context),
        ]
        for n, doorbell in enumerate(registers.doorbell):
            m.d.comb += [
                dispatcher.doorbells[n].eq(doorbell.value),
                registers.head[n].value.eq(dispatcher.heads[n]),
                registers.fence[n].value.eq(dispatcher.fences[n]),
            ]
        self._serve_host(m)
        self._report_status(m)
        self._count(m)
        return m

    def _serve_host(self, m: Module) -> None:
        m.submodules.bridge = bridge = AxiLiteBridge(HOST_ADDRESS_BITS)
        wiring.connect(m, wiring.flipped(self.s_axi), bridge.axi)
        host, ram, file = bridge.bus, self._ram.host, self._file.bus
        to_ram = host.adr[exact_log2(RAM_BYTES // 4) :] == HOST_RAM_BASE // RAM_BYTES
        m.d.comb += [
            request(ram).eq(request(host)),
            request(file).eq(request(host)),
            ram.stb.eq(host.stb & to_ram),
            file.stb.eq(host.stb & ~to_ram),
            host.ack.eq(ram.ack | file.ack),
            host.err.eq(file.ack & file.err),
            host.dat_r.eq(Mux(ram.ack, ram.dat_r, file.dat_r)),
        ]

    def _report_status(self, m: Module) -> None:
        registers, dispatcher, guard = self._file.registers, self._dispatcher, self._guard
        was_running = Signal(_QUIET_LAG)
        m.d.sync += was_running.eq(Cat(self.engine.running, was_running))
        stopping = ~registers.core_run.value & was_running.any()
        core_state = dispatcher.state | guard.offence
        engine_state = {
            Status.QUIET: self.engine.quiet & ~stopping,
            Status.STAGED: dispatcher.staged,
            Status.ASSISTED: dispatcher.assisted,
        }
        m.d.sync += registers.status.value.eq(core_state | flags(engine_state))

        stopped, notices = (core_state & STOPPED.value).any(), registers.notices.value
        m.d.sync += dispatcher.frozen.eq(stopped)
        with m.If(dispatcher.notice | stopped & ~dispatcher.frozen):
            m.d.sync += notices.eq(notices + 1)
        m.d.sync += self.irq.eq(notices != registers.noticed.value)

    def _count(self, m: Module) -> None:
        registers = self._file.registers
        m.submodules.counters = counters = Counters()
        m.d.comb += [
            counters.events.eq(self.engine.events),
            counters.busy.eq(self._dispatcher.busy),
            self._dispatcher.clock.eq(counters.totals.clock),
        ]
        for name in COUNTERS:
            halves = (getattr(registers, f"{name}_{half}").value for half in ("low", "high"))
            m.d.comb += Cat(halves).eq(getattr(counters.totals, name))
        with m.If(self.engine.progress):
            m.d.sync += registers.progress.value.eq(registers.progress.value + 1)
