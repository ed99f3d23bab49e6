"""The timer behind the firmware's watchdog."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.registers import WATCHDOG_BITS


class Watchdog(wiring.Component):
    """Sets `expired` after `limit` cycles without `feed`.

    It counts down to a borrow, so that no wide comparison is needed.
    """

    def __init__(self) -> None:
        super().__init__({"limit": In(WATCHDOG_BITS), "feed": In(1), "expired": Out(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        left = Signal(WATCHDOG_BITS + 1)
        m.d.comb += self.expired.eq(left[-1])
        with m.If(self.feed):
            m.d.sync += left.eq(self.limit)
        with m.Elif(~self.expired):
            m.d.sync += left.eq(left - 1)
        return m
