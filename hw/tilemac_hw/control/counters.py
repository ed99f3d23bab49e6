"""The performance counters."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.counters import COUNTER_BITS, COUNTERS

from ..engine.interface import EVENTS


class Counters(wiring.Component):
    """Adds up the engine's events, and the cycles that are `busy`. Latency: 2 cycles.

    Both halves of a counter change on one clock edge, so a reader that takes the high half before
    and after the low one can always tell which goes with it.
    """

    def __init__(self) -> None:
        totals = wiring.Signature({name: Out(COUNTER_BITS) for name in COUNTERS})
        super().__init__({"events": In(EVENTS), "busy": In(1), "totals": Out(totals)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # The events come from all over the chip, so they get a cycle just to travel.
        events: data.View = Signal(EVENTS)
        m.d.sync += events.eq(self.events)
        steps = {"clock": 1, "cycles": self.busy} | {name: events[name] for name, _ in EVENTS}
        for name, step in steps.items():
            total = getattr(self.totals, name)
            m.d.sync += total.eq(total + step)
        return m
