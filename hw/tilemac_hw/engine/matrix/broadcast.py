"""A MAC array for a part so small that one wire can reach every column in a cycle."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring

from .array import Column, array_members


class BroadcastArray(wiring.Component):
    """Has the ports of `MacArray`. All its columns take a wave at once, so nothing is held back."""

    def __init__(self, rows: int, cols: int) -> None:
        self._columns = [Column(rows) for _ in range(cols)]
        self.latency = self._columns[0].latency
        super().__init__(array_members(rows, cols))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for n, column in enumerate(self._columns):
            m.submodules[f"column_{n}"] = column
            m.d.comb += [
                column.west.eq(self.wave),
                column.weight.eq(self.weights[n]),
                self.sums[n].eq(column.sum),
            ]
        return m
