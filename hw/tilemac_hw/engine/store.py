"""The store unit: from the accumulators to memory."""

from typing import Any

from amaranth import Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS, Scratchpad, Store
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause

from ..pipeline import Queue, delay, fork, half_rate
from . import accumulators, scratchpad
from .bursts import BurstSplitter
from .drain import AccumulatorReader, BiasAdder
from .interface import FAULT
from .loops import Loop, LoopNest
from .packer import Packer
from .ports import OUTSTANDING, write_beat_layout
from .records import (
    FINISH,
    FULL_REACH,
    ROW_BITS,
    Check,
    Reach,
    burst_layout,
    command_layout,
    order_layout,
    passed_on,
    record_fault,
)


class StoreUnit(wiring.Component):
    """Walks a command's rows. Each goes two ways: its address to bursts, and its values to beats.

    A command finishes when its last burst is `answered`. Latency: 14 cycles from an order to its
    first beat. Throughput: a beat a cycle for rows of two beats or more. Walking the rows pauses
    for 3 cycles between commands, which longer rows hide.
    """

    def __init__(self, config: Config, reach: Reach = FULL_REACH) -> None:
        self._config, self._reach = config, reach
        super().__init__(
            {
                "order": In(stream.Signature(order_layout(Store))),
                "read": Out(accumulators.read_signature(config)),
                "parameters": Out(scratchpad.read_signature(config.bus_bytes)),
                "burst": Out(stream.Signature(burst_layout(config))),
                "beat": Out(stream.Signature(write_beat_layout(config))),
                "answered": In(1),
                "error": In(1),
                "finish": Out(FINISH),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self._config
        m.submodules.splitter = splitter = BurstSplitter(config, self._reach)
        m.submodules.reader = reader = AccumulatorReader(config, self._reach)
        m.submodules.bias = bias = BiasAdder(config)
        m.submodules.packer = packer = Packer(config)
        wiring.connect(m, reader.read, wiring.flipped(self.read))
        wiring.connect(m, reader.vector, bias.vector)
        wiring.connect(m, bias.parameters, wiring.flipped(self.parameters))
        wiring.connect(m, bias.piece, packer.piece)
        wiring.connect(m, packer.beat, wiring.flipped(self.beat))

        rows = self._walk_rows(m)
        row, command, index = rows.p, rows.p.carry.command, rows.p.carry.index
        fork(m, rows, splitter.row, reader.row)
        addresses, values = splitter.row.p, reader.row.p
        m.d.comb += [
            addresses.address.eq(row.at.memory),
            addresses.length.eq(4 * command.columns),
            addresses.index.eq(index),
            addresses.finish.valid.eq(row.final),
            addresses.finish.signal.eq(command.signal),
            values.start.accumulator.eq(row.at.accumulator),
            values.start.bias.eq(command.bias),
            values.tile.count.eq(command.columns),
            values.tile.stride.accumulator.eq(command.accumulator_tile_stride),
            values.tile.stride.bias.eq(4 * config.cols),
            values.carry.offset.eq(row.at.memory),
            values.carry.add_bias.eq(command.add_bias),
            values.carry.index.eq(index),
        ]
        beyond = command.bias + 4 * command.columns > Scratchpad.PARAMETER.size(config)
        # A row stays for two cycles, so this check can take one.
        no_bias = delay(m, rows.valid & command.add_bias & beyond, 1, name="no_bias", reset=True)
        record_fault(
            m,
            self.fault,
            passed_on(reader.fault),
            Check(no_bias, Cause.OUTSIDE_SCRATCHPAD, index, command.bias),
            self._await_answers(m, splitter.piece),
        )
        return m

    def _walk_rows(self, m: Module) -> Any:
        m.submodules.rows = rows = LoopNest(
            loops={"row": Loop(16), "plane": Loop(16)},
            addresses={"memory": self._reach.memory, "accumulator": ROW_BITS},
            carry=data.StructLayout({"command": command_layout(Store), "index": INDEX_BITS}),
            borrow=True,
        )
        order, plan = self.order.p, rows.plan.p
        store = order.command
        m.d.comb += [
            rows.plan.valid.eq(self.order.valid),
            self.order.ready.eq(rows.plan.ready),
            plan.start.memory.eq(order.base + store.offset),
            plan.start.accumulator.eq(store.accumulator),
            plan.row.count.eq(store.rows),
            plan.row.stride.memory.eq(store.row_stride),
            plan.row.stride.accumulator.eq(1),
            plan.plane.count.eq(store.planes),
            plan.plane.stride.memory.eq(store.plane_stride),
            plan.plane.stride.accumulator.eq(store.accumulator_plane_stride),
            plan.carry.command.eq(store),
            plan.carry.index.eq(order.index),
        ]
        return half_rate(m, rows.step, name="row")

    def _await_answers(self, m: Module, pieces: Any) -> Check:
        m.submodules.unanswered = unanswered = Queue(pieces.p.shape(), depth=OUTSTANDING)
        m.d.comb += [
            self.burst.payload.eq(pieces.p.burst),
            self.burst.valid.eq(pieces.valid & unanswered.i.ready),
            pieces.ready.eq(self.burst.ready & unanswered.i.ready),
            unanswered.i.payload.eq(pieces.payload),
            unanswered.i.valid.eq(pieces.valid & self.burst.ready),
            unanswered.o.ready.eq(self.answered),
        ]
        oldest = unanswered.o.p
        m.d.sync += self.finish.valid.eq(self.answered & oldest.finish.valid)
        m.d.sync += self.finish.signal.eq(oldest.finish.signal)
        failed = self.answered & self.error
        return Check(failed, Cause.WRITE_ERROR, oldest.burst.index, oldest.burst.address)
