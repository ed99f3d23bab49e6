"""tilemac as a LiteX core. It needs LiteX and the exported files beside it, and not tilemac itself.

SPDX-License-Identifier: Apache-2.0
"""

import json
from pathlib import Path
from typing import Any

from litex.gen import LiteXModule
from litex.soc.integration.soc import SoCRegion
from litex.soc.interconnect import axi
from litex.soc.interconnect.csr_eventmanager import EventManager, EventSourceLevel
from migen import ClockSignal, Instance, ResetSignal

FOLDER = Path(__file__).resolve().parent


class Tilemac(LiteXModule):
    """`registers` is an AXI4-Lite subordinate, `memory` an AXI4 manager, and `ev` the interrupt."""

    def __init__(self, platform: Any, clock_domain: str = "sys") -> None:
        export = json.loads((FOLDER / "tilemac.json").read_text(encoding="utf-8"))
        ports = export["ports"]
        #: The addresses that the register port takes.
        self.size = 1 << ports["s_axi_araddr"]["bits"]
        self.registers = axi.AXILiteInterface(data_width=32, clock_domain=clock_domain)
        self.memory = axi.AXIInterface(
            data_width=ports["m_axi_rdata"]["bits"], clock_domain=clock_domain
        )
        self.ev = EventManager()
        self.ev.notice = EventSourceLevel(name="notice", description="The driver has news.")
        self.ev.finalize()

        signals = {"clk": ClockSignal(clock_domain), "rst": ResetSignal(clock_domain)}
        signals["irq"] = self.ev.notice.trigger
        for name, port in ports.items():
            if name not in signals:
                signals[name] = self._axi_signal(name, port["bits"])
        connections = {f"{ports[name]['direction'][0]}_{name}": it for name, it in signals.items()}
        self.specials += Instance("tilemac", **connections)
        platform.add_source(str(FOLDER / "tilemac.v"))

    def _axi_signal(self, port: str, bits: int) -> Any:
        """`m_axi_araddr` is `memory.ar.addr`."""
        bus = self.registers if port.startswith("s_axi_") else self.memory
        name = port.rpartition("_")[2]
        letters = 2 if name.startswith(("ar", "aw")) else 1
        if bus is self.registers and name.endswith("prot"):
            return 0
        signal = getattr(getattr(bus, name[:letters]), name[letters:])
        return signal if len(signal) == bits else signal[:bits]


def add_tilemac(soc: Any, name: str = "tilemac", origin: int | None = None) -> Tilemac:
    """Put the block on an SoC's bus, as a subordinate and as a manager, and give it an interrupt.

    C then finds it by TILEMAC_BASE in mem.h, and by TILEMAC_INTERRUPT in soc.h.
    """
    core = Tilemac(soc.platform)
    soc.add_module(name=name, module=core)
    soc.bus.add_slave(name, core.registers, SoCRegion(origin, core.size, cached=False))
    soc.bus.add_master(name, _on_bus_width(soc, core.memory))
    if soc.irq.enabled:
        soc.irq.add(name, use_loc_if_exists=True)
    return core


def _on_bus_width(soc: Any, memory: Any) -> Any:
    """LiteX would change the width of whole bursts, which it does only for aligned ones."""
    if memory.data_width == soc.bus.data_width:
        return memory
    beats = axi.AXILiteInterface(data_width=memory.data_width)
    soc.submodules += axi.AXI2AXILite(memory, beats)
    return beats
