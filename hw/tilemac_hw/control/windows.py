"""The table of every context's windows."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.memory import ADDRESS_BITS, PAGE_BITS, WINDOWS
from tilemac_spec.registers import WindowRight

from ..engine.interface import WINDOW_SET

_WINDOW_BITS = exact_log2(WINDOWS)


class WindowTable(wiring.Component):
    """The firmware sets half a window at a time, from `data`, at the `index` it set before.

    In the cycle after `select`, `windows` are those of `context`, and they stay so until the next.
    """

    def __init__(self, contexts: int) -> None:
        self._contexts = contexts
        strobes = {name: In(1) for name in ("set_index", "set_first", "set_last", "select")}
        super().__init__(
            strobes
            | {"data": In(ADDRESS_BITS), "context": In(range(contexts)), "windows": Out(WINDOW_SET)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        index = Signal(range(self._contexts * WINDOWS))
        with m.If(self.set_index):
            m.d.sync += index.eq(self.data)

        page = self.data[PAGE_BITS:]
        rights = [
            (self.data & right.value).any() for right in (WindowRight.READ, WindowRight.WRITE)
        ]
        for number, window in enumerate(self.windows):
            first = Cat(window.first_page, window.readable, window.writable)
            halves = {
                "first": (self.set_first, Cat(page, *rights), first),
                "last": (self.set_last, page, window.last_page),
            }
            for name, (strobe, value, output) in halves.items():
                # A memory of one row would have an address of no bits.
                table = memory.Memory(shape=len(value), depth=max(self._contexts, 2), init=[])
                m.submodules[f"{name}_{number}"] = table
                write, read = table.write_port(), table.read_port()
                m.d.comb += [
                    write.addr.eq(index[_WINDOW_BITS:]),
                    write.data.eq(value),
                    write.en.eq(strobe & (index[:_WINDOW_BITS] == number)),
                    read.addr.eq(self.context),
                    read.en.eq(self.select),
                    output.eq(read.data),
                ]
        return m
