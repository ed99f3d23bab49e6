"""The int32 accumulators, which the array adds to while the store unit reads."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from ..pipeline import delay
from . import float32
from .matrix.interface import sums_layout
from .records import ROW_BITS
from .scratchpad import UNORDERED

#: Cycles from a row's number to its values. An update's sums come this much later, too.
READ_LATENCY = 3
#: Cycles from an update until its row holds the new values. Two updates of one row must be at
#: least this far apart.
UPDATE_LATENCY = 4
#: The same for an update of float32 sums, which only a Config with `bf16` has.
FLOAT_UPDATE_LATENCY = READ_LATENCY + float32.ADD_LATENCY


def update_signature(config: Config) -> wiring.Signature:
    """Set a row to `sums`, or with `accumulate` add them to it: as `floats`, if it says so."""
    sums = sums_layout(config)
    return wiring.Signature(
        {"valid": Out(1), "accumulate": Out(1), "row": Out(ROW_BITS), "sums": Out(sums)}
        | ({"floats": Out(1)} if config.bf16 else {})
    )


def read_signature(config: Config) -> wiring.Signature:
    """Read a row, in a cycle when `ready`. That depends on `row`, but not on `valid`."""
    return wiring.Signature(
        {"valid": Out(1), "ready": In(1), "row": Out(ROW_BITS), "values": In(32 * config.cols)}
    )


class Accumulators(wiring.Component):
    """Even rows are in one bank and odd rows in the other, each with one read and one write port.

    An update never waits. The array walks rows in order, so it leaves each bank free in every other
    cycle, and a read waits one cycle at most while a pass lasts.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {"update": In(update_signature(config)), "read": In(read_signature(config))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        update, read, cols = self.update, self.read, self._config.cols
        adds = update.valid & update.accumulate
        m.d.comb += read.ready.eq(~adds | (update.row[0] != read.row[0]))

        row = delay(m, update.row, READ_LATENCY, name="row")
        written_row = delay(m, row, 1, name="written_row")
        summing = delay(m, update.valid, READ_LATENCY, name="summing", reset=True)
        writing = delay(m, summing, 1, name="writing", reset=True)
        totals = [Signal(signed(32), name=f"total_{n}", reset_less=True) for n in range(cols)]

        found = []
        for bank in range(2):
            depth = self._config.accumulator_rows // 2
            ram = memory.Memory(shape=32 * cols, depth=depth, init=[], attrs=UNORDERED)
            m.submodules[f"bank_{bank}"] = ram
            write_port, read_port = ram.write_port(), ram.read_port()
            wanted = Mux(adds & (update.row[0] == bank), update.row, read.row)
            m.d.comb += [
                read_port.addr.eq(delay(m, wanted[1:], 1, name=f"place_{bank}")),
                write_port.addr.eq(written_row[1:]),
                write_port.data.eq(Cat(totals)),
                write_port.en.eq(writing & (written_row[0] == bank)),
            ]
            found.append(delay(m, read_port.data, 1, name=f"found_{bank}"))

        read_bank = delay(m, read.row[0], READ_LATENCY, name="read_bank")
        m.d.comb += read.values.eq(Mux(read_bank, found[1], found[0]))

        accumulate = delay(m, update.accumulate, READ_LATENCY, name="accumulate")
        before = Mux(accumulate, Mux(row[0], found[1], found[0]), 0)
        with m.If(summing):
            for n, total in enumerate(totals):
                m.d.sync += total.eq(before.word_select(n, 32) + update.sums[n])
        if self._config.bf16:
            self._add_floats(m, row, before, totals, written_row, writing)
        return m

    def _add_floats(
        self, m: Module, row: Any, before: Any, totals: list[Signal], written_row: Any, writing: Any
    ) -> None:
        """A float update passes up its turn at the registers before the RAM, for a later one."""
        adding = delay(m, self.update.floats, READ_LATENCY, name="adding", reset=True)
        with m.If(adding):
            m.d.sync += writing.eq(0)

        lag = float32.ADD_LATENCY - 1
        late_row = delay(m, row, lag, name="late_row")
        sums = [
            float32.add(m, before.word_select(n, 32), addend.as_unsigned(), name=f"float_{n}")
            for n, addend in enumerate(self.update.sums)
        ]
        with m.If(delay(m, adding, lag, name="added", reset=True)):
            m.d.sync += [writing.eq(1), written_row.eq(late_row)]
            m.d.sync += [total.eq(value) for total, value in zip(totals, sums, strict=True)]
