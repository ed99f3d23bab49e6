"""The feeder of weights, and its reader for plain int8 ones."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause

from ...pipeline import delay, fires, link
from .. import scratchpad
from ..interface import FAULT
from ..loops import Loop, LoopNest
from ..records import Check, Reach, record_fault
from .interface import HANDSHAKE, OPERAND, OPERAND_LATENCY, weights_layout
from .tiles import tile_signature


def reader_signature(config: Config, reach: Reach) -> wiring.Signature:
    """A reader lists a tile's reads, and makes `weights` of the `data` that they return.

    Each read says whether it is the tile's `first`, whether the tile counts as `loaded` with it,
    whether it `shifts` weights into the array, and whether it wants bytes `beyond` the scratchpad.
    """
    flags = dict.fromkeys(("first", "loaded", "shifts", "beyond"), 1)
    read = data.StructLayout({"address": reach.local, "index": INDEX_BITS} | flags)
    return wiring.Signature(
        {"tile": In(tile_signature(config, reach)), "read": Out(stream.Signature(read))}
        | {"data": In(8 * config.cols), "weights": Out(weights_layout(config))}
    )


class WeightFeeder(wiring.Component):
    """Shifts each tile into the array's spare weights, as soon as a `swap` has freed them.

    `reader` has `reader_signature`. Once a tile starts it never stalls.
    """

    def __init__(self, config: Config, reader: wiring.Component) -> None:
        self._reader = reader
        super().__init__(
            {name: reader.signature.members[name] for name in ("tile", "weights")}
            | {"read": Out(scratchpad.read_signature(config.cols)), "handshake": Out(HANDSHAKE)}
            | {"shift": Out(1), "fault": Out(FAULT)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reader = reader = self._reader
        wiring.connect(m, wiring.flipped(self.tile), reader.tile)
        read, reading, loaded = reader.read.p, fires(reader.read), self.handshake.loaded

        free = Signal(init=1)
        with m.If(reading & read.first):
            m.d.sync += free.eq(0)
        with m.If(reading & read.loaded):
            m.d.sync += loaded.eq(1)
        with m.If(self.handshake.swap):
            m.d.sync += [free.eq(1), loaded.eq(0)]

        m.d.comb += [
            reader.read.ready.eq(free | ~read.first),
            self.read.enable.eq(reading),
            self.read.address.eq(read.address),
            reader.data.eq(self.read.data),
            self.weights.eq(reader.weights),
            self.shift.eq(
                delay(m, reading & read.shifts, OPERAND_LATENCY, name="shift", reset=True)
            ),
        ]
        check = Check(reading & read.beyond, Cause.OUTSIDE_SCRATCHPAD, read.index, read.address)
        record_fault(m, self.fault, check)
        return m


class RowReader(wiring.Component):
    """Reads a row of bytes for each row of the array. Those past the depth go in as zeros."""

    def __init__(self, config: Config, reach: Reach) -> None:
        self._config, self._reach = config, reach
        super().__init__(reader_signature(config, reach))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, tile, read, bits = self._config, self.tile.p, self.read.p, len(self.tile.p.length)
        m.submodules.rows = rows = LoopNest(
            loops={"row": Loop(bits)},
            addresses={"weight": self._reach.local, "row": bits},
            carry=data.StructLayout({"depth": bits, "zero": signed(8), "index": INDEX_BITS}),
        )
        plan, row = rows.plan.p, rows.step.p
        used = row.at.row < row.carry.depth
        m.d.comb += [
            *link(self.tile, rows.plan),
            plan.start.weight.eq(tile.at.weight),
            plan.row.count.eq(config.rows),
            plan.row.stride.weight.eq(tile.command.weight_row_stride),
            plan.row.stride.row.eq(1),
            plan.carry.depth.eq(tile.length),
            plan.carry.zero.eq(tile.command.weight_zero),
            plan.carry.index.eq(tile.index),
            *link(rows.step, self.read),
            read.address.eq(row.at.weight),
            read.index.eq(row.carry.index),
            read.first.eq(row.first.row),
            # An array of two rows says so a cycle later, which keeps its passes 3 cycles apart.
            read.loaded.eq(row.left.row == min(2, config.rows - 1)),
            read.shifts.eq(1),
            read.beyond.eq(used & (row.at.weight > Scratchpad.WEIGHT.size(config) - config.cols)),
            self.weights.eq(less_zero(m, self.data, row.carry.zero, fires(self.read) & used)),
        ]
        return m


def less_zero(m: Module, found: Any, zero: Any, used: Any) -> Any:
    """The bytes `found` by a read less their zero point, or 0 if they are not `used`.

    `zero` and `used` come with the read's address, and the operands OPERAND_LATENCY later.
    """
    zero = delay(m, zero, scratchpad.READ_LATENCY, name="zero")
    used = delay(m, used, scratchpad.READ_LATENCY, name="used")
    values = [found[at : at + 8].as_signed() for at in range(0, len(found), 8)]
    return Cat(
        delay(m, Mux(used, value - zero, 0)[: OPERAND.width], 1, name=f"operand_{n}")
        for n, value in enumerate(values)
    )
