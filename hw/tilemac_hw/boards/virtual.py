"""A board's gateware as a simulator with one clock can run it."""

import dataclasses
from types import SimpleNamespace
from typing import Any

from amaranth import DomainRenamer, EnableInserter, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config
from tilemac_spec.registers import HOST_ADDRESS_BITS

from ..accelerator import Accelerator
from ..axi import lite_signature
from ..pipeline import delay
from ..soc.host_port import HOST_PORT
from ..soc.sdram.interface import PHASE, PINS
from ..soc.sdram.memory import Sdram
from .board import find_board

#: For the model of an SDRAM. On a board with block RAM it is all zeros.
CHIP = wiring.Signature(
    {"pins": Out(PINS), "phase": Out(PHASE), "training": Out(1)}
    | {"khz": Out(32), "column_bits": Out(8)}
)


class VirtualTop(wiring.Component):
    """The System of the board that `find_board(board)` finds, with no PLL and no pads.

    The PHY's clock rises in the cycles of `rmii_edge`. Without `ethernet`, the board's Ethernet
    port is left out, and its pins do nothing.
    """

    rx: In(1, init=1)
    tx: Out(1, init=1)
    busy: Out(1)
    fault: Out(1)
    running: Out(1)
    chip: Out(CHIP)
    rmii_edge: In(1)
    address: In(32)
    crs_dv: In(1)
    rxd: In(2)
    tx_en: Out(1)
    txd: Out(2)

    def __init__(
        self,
        config: Config,
        *,
        source_hash: int | Signal,
        board: str,
        divisor: int,
        units: Any = None,
        ethernet: bool = False,
    ) -> None:
        chosen = dataclasses.replace(find_board(board), config=config)
        if not ethernet:
            chosen = dataclasses.replace(chosen, ethernet=None)
        self._system = chosen.system(
            divisor=divisor, units=units, stamp=SimpleNamespace(value=source_hash)
        )
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        system = self._system
        clocked = DomainRenamer({"rmii": "sync"})(EnableInserter({"rmii": self.rmii_edge})(system))
        m.submodules.system = _with_slow_core(m, clocked)
        join_chip(m, system.memory, self.chip)
        m.d.comb += [
            system.rx.eq(self.rx),
            self.tx.eq(system.tx),
            self.busy.eq(system.busy),
            self.fault.eq(system.fault),
            self.running.eq(system.running),
        ]
        if "ethernet" in system.signature.members:
            phy = system.ethernet
            m.d.comb += [phy.address.eq(self.address), phy.crs_dv.eq(self.crs_dv)]
            m.d.comb += [phy.rxd.eq(self.rxd), self.tx_en.eq(phy.tx_en), self.txd.eq(phy.txd)]
        return m


class DirectTop(wiring.Component):
    """A board's accelerator and memory with no link: the host has the ports that a link would."""

    s_axi: In(lite_signature(HOST_ADDRESS_BITS))
    irq: Out(1)
    host: In(HOST_PORT)
    chip: Out(CHIP)

    def __init__(
        self, config: Config, *, source_hash: int | Signal, board: str, units: Any = None
    ) -> None:
        chosen = dataclasses.replace(find_board(board), config=config)
        options = chosen.accelerator_options(units)
        self._accelerator = Accelerator(chosen.config, source_hash=source_hash, **options)
        self._memory = chosen.memory()
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        accelerator = self._accelerator
        m.submodules.accelerator = _with_slow_core(m, accelerator)
        m.submodules.memory = memory = self._memory
        wiring.connect(m, wiring.flipped(self.s_axi), accelerator.s_axi)
        wiring.connect(m, wiring.flipped(self.host), memory.host)
        wiring.connect(m, accelerator.m_axi, memory.bus)
        m.d.comb += self.irq.eq(accelerator.irq)
        join_chip(m, memory, self.chip)
        return m


def _with_slow_core(m: Module, design: Any) -> Any:
    """On a board the core's clock has half the rate and rises with the main one.

    So the core sees what it would if it took every second edge of the main clock.
    """
    core_edge = Signal(reset_less=True)
    m.d.sync += core_edge.eq(~core_edge)
    return DomainRenamer({"core": "sync"})(EnableInserter({"core": core_edge})(design))


def join_chip(m: Module, memory: Any, chip: Any) -> None:
    """Put a register on each of an SDRAM's lines, as its pads do."""
    if not isinstance(memory, Sdram):
        return
    m.d.comb += [chip.khz.eq(round(1000 * memory.mhz)), chip.column_bits.eq(memory.column_bits)]
    m.d.comb += chip.training.eq(~memory.trained)
    m.d.comb += [chip.phase.step.eq(memory.phase.step), memory.phase.steps.eq(chip.phase.steps)]
    for name, member in PINS.members.items():
        source, sink = (memory.pins, chip.pins) if member.flow == Out else (chip.pins, memory.pins)
        m.d.comb += getattr(sink, name).eq(delay(m, getattr(source, name), 1, name=f"{name}_pad"))
