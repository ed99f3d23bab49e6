"""Everything on a board between its pins: the links, the accelerator and its memory."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from ..accelerator import Accelerator
from .ethernet.interface import RMII
from .host_link import HostLink

#: The heartbeat's period is 2 to this many cycles: about a second at 67 MHz.
_HEARTBEAT_BITS = 26


class System(wiring.Component):
    """An accelerator and its `memory`, a BlockRam or an Sdram, behind the links to a host.

    `heartbeat` blinks while the clock runs. A job or a fault can be over in microseconds, so `busy`
    and `fault` stay lit for long enough to see: about 20 ms, and about a second.
    """

    def __init__(
        self,
        config: Config,
        *,
        memory: Any,
        divisor: int,
        source_hash: int | Signal,
        ethernet: bool = False,
        **accelerator_options: Any,
    ) -> None:
        #: The top joins an Sdram's pins to the chip.
        self.memory = memory
        self._port = HostLink(
            memory_bytes=memory.size,
            divisor=divisor,
            memory_stalls=memory.stalls,
            ethernet=ethernet,
        )
        self._accelerator = Accelerator(config, source_hash=source_hash, **accelerator_options)
        #: Whether a job runs in this very cycle. It is no port.
        self.running = self._accelerator.running
        lights = {"heartbeat": Out(1), "busy": Out(1), "fault": Out(1)}
        network = {"ethernet": Out(RMII)} if ethernet else {}
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1)} | lights | network)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.port = port = self._port
        m.submodules.accelerator = accelerator = self._accelerator
        m.submodules.memory = memory = self.memory
        m.d.comb += [port.rx.eq(self.rx), self.tx.eq(port.tx), port.irq.eq(accelerator.irq)]
        if "ethernet" in self.signature.members:
            wiring.connect(m, port.ethernet, wiring.flipped(self.ethernet))
        wiring.connect(m, port.registers, accelerator.s_axi)
        wiring.connect(m, port.memory, memory.host)
        wiring.connect(m, accelerator.m_axi, memory.bus)

        clock = Signal(_HEARTBEAT_BITS)
        m.d.sync += clock.eq(clock + 1)
        m.d.comb += [
            self.heartbeat.eq(clock[-1]),
            self.busy.eq(_stretched(m, accelerator.running, clock[-7], "busy")),
            self.fault.eq(_stretched(m, accelerator.faulted, clock[-1], "fault")),
        ]
        return m


def _stretched(m: Module, event: Any, wave: Any, name: str) -> Any:
    """High from `event` until the square `wave` has changed three times without one."""
    lit = Signal(3, name=f"{name}_lit")
    before = Signal(name=f"{name}_wave")
    m.d.sync += before.eq(wave)
    with m.If(event):
        m.d.sync += lit.eq(0b111)
    with m.Elif(wave != before):
        m.d.sync += lit.eq(lit[1:])
    return lit[0]
