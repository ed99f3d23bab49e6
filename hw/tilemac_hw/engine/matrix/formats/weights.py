"""The reader that expands a tile of stored weights, in any format, on its way into the array."""

from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.formats import Format

from ....pipeline import delay, fires
from ... import scratchpad
from ...interface import FAULT
from ...loops import Loop, LoopNest
from ...records import Check, Reach, record_fault
from ..array import OPERAND
from ..feeders import LATENCY
from .operands import by_format, pair_layout, unpack_float


class Group(NamedTuple):
    """The fewest reads that give whole pairs of weights."""

    reads: int
    stored_rows: int
    #: The bytes of the activation vector that those weights meet.
    reach: int


GROUPS = {
    Format.INT8: Group(reads=2, stored_rows=2, reach=2),
    Format.BF16: Group(reads=2, stored_rows=1, reach=2),
    Format.INT4: Group(reads=1, stored_rows=1, reach=2),
    Format.SPARSE: Group(reads=5, stored_rows=5, reach=8),
}


class PairFeeder(wiring.Component):
    """A `WeightFeeder` that shifts in two rows at once. It still reads a byte a column a cycle.

    So a tile of 4-bit weights takes half the cycles of an 8-bit one, and a sparse tile, which is
    twice as deep, a quarter more. Rows that meet none of the vector's `length` bytes are not used.
    """

    def __init__(self, config: Config, reach: Reach) -> None:
        self._config = config
        bits = (2 * config.rows).bit_length()
        self._reads = LoopNest(
            loops={"read": Loop(3), "group": Loop(bits)},
            addresses={"weight": reach.local, "meets": bits, "number": bits},
            carry=data.StructLayout(
                {"format": 2, "length": bits, "zero": signed(8), "index": INDEX_BITS}
            ),
        )
        super().__init__(
            {
                "tile": self._reads.signature.members["plan"],
                "read": Out(scratchpad.read_signature(config.cols)),
                "loaded": Out(1),
                "swap": In(1),
                "shift": Out(1),
                "weights": Out(data.ArrayLayout(pair_layout(config), config.cols)),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reads = reads = self._reads
        wiring.connect(m, wiring.flipped(self.tile), reads.plan)
        config, read, reading = self._config, reads.step.p, fires(reads.step)
        format, first = read.carry.format, read.first.as_value().all()

        free = Signal(init=1)
        m.d.comb += reads.step.ready.eq(free | ~first)
        with m.If(reading & first):
            m.d.sync += free.eq(0)
        last_but_one = by_format(config, format, lambda f: max(0, f.load_cycles(config.rows) - 2))
        with m.If(reading & (read.at.number == last_but_one)):
            m.d.sync += self.loaded.eq(1)
        with m.If(self.swap):
            m.d.sync += [free.eq(1), self.loaded.eq(0)]

        used = reading & (read.at.meets < read.carry.length)
        # A sparse group has a pair in its third read too.
        has_pair = read.last.read | (read.left.read == 3)
        m.d.comb += [
            self.read.enable.eq(reading),
            self.read.address.eq(read.at.weight),
            self.shift.eq(delay(m, reading & has_pair, LATENCY, name="shift", reset=True)),
        ]
        self._expand(m, read, used)

        # A bfloat16 row is two reads, and the first answers for both.
        room = Scratchpad.WEIGHT.size(config) - config.cols
        highest = by_format(config, format, lambda f: room - (f.nbytes - 1) * config.cols)
        beyond = used & (read.at.weight > Mux(read.first.read, highest, room))
        check = Check(beyond, Cause.OUTSIDE_SCRATCHPAD, read.carry.index, read.at.weight)
        record_fault(m, self.fault, check)
        return m

    def _expand(self, m: Module, read: Any, used: Any) -> None:
        """Make each column's pair from the bytes that have just come, and those before them."""

        def on_arrival(value: Any, name: str) -> Any:
            return delay(m, value, scratchpad.READ_LATENCY, name=name)

        config = self._config
        format, zero = on_arrival(read.carry.format, "format"), on_arrival(read.carry.zero, "zero")
        latest = Mux(on_arrival(used, "used"), self.read.data, 0)
        before = delay(m, latest, 1, name="before")
        if config.sparse:
            positions = Signal.like(before, reset_less=True)
            with m.If(on_arrival(read.first.read, "opens")):
                m.d.sync += positions.eq(latest)
            second_pair = on_arrival(read.last.read, "closes")

        for n in range(config.cols):
            byte = latest.word_select(n, 8)
            values = [before.word_select(n, 8).as_signed(), byte.as_signed()]
            if config.int4:
                nibbles = byte[:4].as_signed(), byte[4:].as_signed()
                values = [Mux(format == Format.INT4, nibbles[j], values[j]) for j in range(2)]
            weights = Cat((value - zero)[: OPERAND.width] for value in values)
            if config.bf16:
                bits = Cat(before, latest).word_select(n, 16)
                weights = Mux(format == Format.BF16, unpack_float(bits), weights)

            pair = Signal(pair_layout(config), name=f"pair_{n}", reset_less=True)
            m.d.comb += self.weights[n].eq(pair)
            m.d.sync += pair.weights.eq(weights)
            if config.sparse:
                places = positions.word_select(n, 8).word_select(second_pair, 4)
                in_order = Cat(Const(0, 2), Const(1, 2))
                m.d.sync += pair.places.eq(Mux(format == Format.SPARSE, places, in_order))
