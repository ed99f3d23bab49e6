"""The reader that expands a tile of stored weights, in any format, on its way into the array."""

import functools
from typing import Any, NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring

from tilemac_spec.commands import INDEX_BITS, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from ....pipeline import delay, fires, link
from ... import scratchpad
from ...loops import Loop, LoopNest
from ...records import Reach
from ..interface import OPERAND, by_format
from ..weights import reader_signature
from .operands import unpack_float


class Group(NamedTuple):
    """The fewest reads that give whole pairs of weights."""

    reads: int
    stored_rows: int
    #: The bytes of the activation vector that those weights multiply.
    covers: int


GROUPS = {
    Format.INT8: Group(reads=2, stored_rows=2, covers=2),
    Format.BF16: Group(reads=2, stored_rows=1, covers=2),
    Format.INT4: Group(reads=1, stored_rows=1, covers=2),
    Format.SPARSE: Group(reads=5, stored_rows=5, covers=8),
}


class PairReader(wiring.Component):
    """A reader that shifts in two rows at once. It still reads a byte a column a cycle.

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
        super().__init__(reader_signature(config, reach))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reads = reads = self._reads
        config, step, read = self._config, reads.step.p, self.read.p
        self._plan(m, self.tile.p, reads.plan.p)

        used = step.at.meets < step.carry.length
        last_but_one = by_format(
            config, step.carry, lambda f: max(0, f.load_cycles(config.rows) - 2)
        )
        # A bfloat16 row is two reads, and the first answers for both.
        room = Scratchpad.WEIGHT.size(config) - config.cols
        highest = by_format(config, step.carry, lambda f: room - (f.nbytes - 1) * config.cols)
        m.d.comb += [
            *link(self.tile, reads.plan),
            *link(reads.step, self.read),
            read.address.eq(step.at.weight),
            read.index.eq(step.carry.index),
            read.first.eq(step.first.as_value().all()),
            read.loaded.eq(step.at.number == last_but_one),
            # A sparse group has a pair in its third read too.
            read.shifts.eq(step.last.read | (step.left.read == 3)),
            read.beyond.eq(used & (step.at.weight > Mux(step.first.read, highest, room))),
        ]
        self._expand(m, step, fires(self.read) & used)
        return m

    def _plan(self, m: Module, tile: Any, plan: Any) -> None:
        command, config, stride = tile.command, self._config, tile.command.weight_row_stride
        each = functools.partial(by_format, config, command)

        def rows_on(count: int) -> Any:
            """`stride` times `count`, by shifts and adds."""
            return sum(stride.shift_left(bit) for bit in range(3) if count >> bit & 1)

        reads = each(lambda f: GROUPS[f].reads)
        m.d.comb += [
            plan.start.weight.eq(tile.at.weight),
            plan.read.count.eq(reads),
            plan.read.stride.weight.eq(each(lambda f: config.cols if f is Format.BF16 else stride)),
            plan.read.stride.meets.eq(command.format == Format.INT8),
            plan.read.stride.number.eq(1),
            plan.group.count.eq(each(lambda f: f.load_cycles(config.rows) // GROUPS[f].reads)),
            plan.group.stride.weight.eq(each(lambda f: rows_on(GROUPS[f].stored_rows))),
            plan.group.stride.meets.eq(each(lambda f: GROUPS[f].covers)),
            plan.group.stride.number.eq(reads),
            plan.carry.format.eq(command.format),
            plan.carry.length.eq(tile.length),
            plan.carry.zero.eq(command.weight_zero),
            plan.carry.index.eq(tile.index),
        ]

    def _expand(self, m: Module, read: Any, used: Any) -> None:
        """Make each column's pair from the bytes that have just come, and those before them."""

        def on_arrival(value: Any, name: str) -> Any:
            return delay(m, value, scratchpad.READ_LATENCY, name=name)

        config = self._config
        format, zero = on_arrival(read.carry.format, "format"), on_arrival(read.carry.zero, "zero")
        # Past the depth the activations are zeros, except in the depthwise mode.
        unused = (
            Mux(format == Format.INT8, zero.replicate(config.cols), 0) if config.depthwise else 0
        )
        latest = Mux(on_arrival(used, "used"), self.data, unused)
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

            pair = Signal(self.weights.shape().elem_shape, name=f"pair_{n}", reset_less=True)
            m.d.comb += self.weights[n].eq(pair)
            m.d.sync += pair.weights.eq(weights)
            if config.sparse:
                places = positions.word_select(n, 8).word_select(second_pair, 4)
                in_order = Cat(Const(0, 2), Const(1, 2))
                m.d.sync += pair.places.eq(Mux(format == Format.SPARSE, places, in_order))
