"""The accelerator: the control block, which the host talks to, and the engine that it feeds."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config
from tilemac_spec.registers import HOST_ADDRESS_BITS

from . import axi
from .control.block import ControlBlock
from .engine.engine import Engine


class Accelerator(wiring.Component):
    """The whole design: registers in, memory out, and a level interrupt.

    `source_hash` is shown in a register. `core_domain` names a slower clock domain for the control
    core alone, on a part where it cannot keep up with the array. Without `overlap`, jobs run
    strictly in turn and the firmware has no assistance. Other options go to the Engine.
    """

    def __init__(
        self,
        config: Config,
        *,
        source_hash: int | Signal = 0,
        core_domain: str = "sync",
        overlap: bool = True,
        **options: Any,
    ) -> None:
        self._control = ControlBlock(
            config, source_hash=source_hash, core_domain=core_domain, assists=overlap
        )
        self._engine = Engine(config, overlap=overlap, **options)
        #: For a board's LEDs. They are no part of the signature, so an export has no such ports.
        self.running, self.faulted = Signal(), Signal()
        super().__init__(
            {
                "s_axi": In(axi.lite_signature(HOST_ADDRESS_BITS)),
                "m_axi": Out(axi.memory_signature(config.bus_bits)),
                "irq": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.control = control = self._control
        m.submodules.engine = engine = self._engine
        wiring.connect(m, wiring.flipped(self.s_axi), control.s_axi)
        wiring.connect(m, control.engine, engine.control)
        wiring.connect(m, engine.bus, wiring.flipped(self.m_axi))
        m.d.comb += self.irq.eq(control.irq)
        m.d.comb += self.running.eq(engine.control.running)
        m.d.comb += self.faulted.eq(engine.control.fault.cause.any())
        return m
