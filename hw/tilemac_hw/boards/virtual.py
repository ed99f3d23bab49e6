"""A board's gateware as a simulator with one clock can run it."""

import dataclasses
from types import SimpleNamespace
from typing import Any

from amaranth import DomainRenamer, EnableInserter, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from .board import find_board


class VirtualTop(wiring.Component):
    """The System of the board that `find_board(board)` finds, with no PLL and no pads.

    The core's clock has half the rate and rises with the main one, so the core sees what it would
    if it took every second edge of the main clock.
    """

    rx: In(1, init=1)
    tx: Out(1, init=1)
    busy: Out(1)
    fault: Out(1)
    running: Out(1)

    def __init__(
        self,
        config: Config,
        *,
        source_hash: int | Signal,
        board: str,
        divisor: int,
        units: Any = None,
    ) -> None:
        chosen = dataclasses.replace(find_board(board), config=config)
        self._system = chosen.system(
            divisor=divisor, units=units, stamp=SimpleNamespace(value=source_hash)
        )
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        system = self._system
        core_edge = Signal(reset_less=True)
        m.d.sync += core_edge.eq(~core_edge)
        halved = EnableInserter({"core": core_edge})(system)
        m.submodules.system = DomainRenamer({"core": "sync"})(halved)
        m.d.comb += [
            system.rx.eq(self.rx),
            self.tx.eq(system.tx),
            self.busy.eq(system.busy),
            self.fault.eq(system.fault),
            self.running.eq(system.running),
        ]
        return m
