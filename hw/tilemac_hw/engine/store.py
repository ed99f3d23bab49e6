"""The store unit: from the accumulators to memory, straight or through the vector unit."""

from collections.abc import Sequence
from typing import Any

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import Scratchpad, Store, Unit
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.vector import Vector

from ..pipeline import delay, fires, fork, half_rate
from . import accumulators, scratchpad
from .answers import Answers
from .bursts import BurstSplitter
from .drain import AccumulatorReader, BiasAdder
from .interface import FAULT
from .loops import Loop, LoopNest
from .packer import Packer
from .ports import write_beat_layout
from .records import (
    FINISH,
    FULL_REACH,
    ROW_BITS,
    Check,
    Reach,
    burst_layout,
    order_layout,
    passed_on,
    record_fault,
    view,
    widest_command,
)
from .tokens import TokenCounter
from .vector.floats.operands import numbers_of
from .vector.floats.unit import FloatUnit, is_for_float_lanes
from .vector.operands import operand_bits
from .vector.scalers import ScalerKind, Scalers, register
from .vector.socket import check_units
from .vector.unit import VectorUnit, is_for_vector_unit

_FLOAT_PORTS = ("parameters", "write", "write_enables", "claims")


class StoreUnit(wiring.Component):
    """Walks a command's rows. Each goes two ways: its address to bursts, and its values to beats.

    A command finishes when its last burst is `answered`. Latency: 14 cycles from an order to its
    first beat. Throughput: a beat a cycle for rows of two beats or more. Walking the rows pauses
    for 3 cycles between commands, which longer rows hide.

    The vector unit, if there is one, takes the bias adder's place for its own commands, and can
    `write` to a scratchpad. It is `computing` unless memory holds it up. So do the float
    lanes, whose ports to the scratchpads are `floats`.
    """

    def __init__(
        self,
        config: Config,
        reach: Reach = FULL_REACH,
        *,
        units: Sequence[Any] = (),
        scalers: ScalerKind = Scalers,
    ) -> None:
        check_units(config, units)
        self._config, self._reach = config, reach
        operand = operand_bits(reach)
        self._rows = LoopNest(
            loops={"row": Loop(16), "plane": Loop(16)},
            addresses={"target": max(reach.memory, reach.local), "accumulator": ROW_BITS}
            | ({"first": operand, "second": operand} if config.lanes else {}),
            carry=0,
            borrow=True,
        )
        self._splitter = BurstSplitter(config, reach)
        self._reader = AccumulatorReader(config, reach)
        self._bias = BiasAdder(config)
        self._packer = Packer(config)
        if config.lanes:
            self._unpacked = TokenCounter(bits=6)
        self._answers = Answers(config, self._splitter.piece.p.shape())
        self._vector = VectorUnit(config, reach, units, scalers) if config.lanes else None
        self._floats = FloatUnit(config, reach) if config.float_lanes else None
        members = {
            "order": In(stream.Signature(order_layout(widest_command(Unit.STORE, config)))),
            "read": Out(accumulators.read_signature(config)),
            "parameters": Out(scratchpad.read_signature(config.bus_bytes)),
            "burst": Out(stream.Signature(burst_layout(config))),
            "beat": Out(stream.Signature(write_beat_layout(config))),
            "answered": In(1),
            "error": In(1),
            "computing": Out(1),
            "finish": Out(FINISH),
            "fault": Out(FAULT),
        }
        if self._vector is not None:
            members |= {
                name: self._vector.signature.members[name] for name in ("write", "progress")
            }
        if self._floats is not None:
            ports = {name: self._floats.signature.members[name] for name in _FLOAT_PORTS}
            members["floats"] = Out(wiring.Signature(ports))
        super().__init__(members)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.rows = self._rows
        m.submodules.splitter = splitter = self._splitter
        m.submodules.reader = reader = self._reader
        m.submodules.bias = bias = self._bias
        m.submodules.packer = packer = self._packer
        m.submodules.answers = answers = self._answers
        wiring.connect(m, reader.read, wiring.flipped(self.read))
        wiring.connect(m, reader.vector, bias.vector)
        wiring.connect(m, bias.parameters, wiring.flipped(self.parameters))
        wiring.connect(m, bias.piece, packer.piece)
        wiring.connect(m, packer.beat, wiring.flipped(self.beat))
        wiring.connect(m, splitter.piece, answers.piece)
        wiring.connect(m, answers.burst, wiring.flipped(self.burst))
        m.d.comb += [
            answers.answered.eq(self.answered),
            answers.issued.valid.eq(fires(self.order)),
            answers.issued.signal.eq(self.order.p.command.signal),
            answers.to_memory.eq(1),
            self.finish.eq(answers.finish),
        ]

        store, index = view(self.order.p.command, Store), self.order.p.index
        self._walk_rows(m, store)
        self._describe_rows(m, store)
        if self._vector is None:
            fork(m, half_rate(m, self._rows.step, name="row"), splitter.row, reader.row)
            storing, checks = self._rows.step.valid, []
        else:
            checks = self._attach(m, self._vector)
            storing = self._rows.step.valid & ~self._vector.active
            if self._floats is not None:
                checks.append(self._attach_floats(m, self._floats, self._vector))

        beyond = store.bias + 4 * store.columns > Scratchpad.PARAMETER.size(self._config)
        # A row stays for two cycles and its order for one more, so this check can take one.
        no_bias = delay(m, storing & store.add_bias & beyond, 1, name="no_bias", reset=True)
        oldest = answers.oldest
        record_fault(
            m,
            self.fault,
            *checks,
            passed_on(reader.fault),
            Check(no_bias, Cause.OUTSIDE_SCRATCHPAD, index, store.bias),
            Check(self.answered & self.error, Cause.WRITE_ERROR, oldest.index, oldest.address),
        )
        return m

    def _may_start(self) -> Any:
        """Whether any command but a FloatVector could. Those leave rows and pieces behind them."""
        waiting = self.order.valid & self._answers.room
        if self._floats is None:
            return waiting
        return waiting & ~self._floats.sending & ~is_for_float_lanes(self.order.p.command)

    def _walk_rows(self, m: Module, store: Any) -> None:
        rows, plan = self._rows, self._rows.plan.p
        m.d.comb += [
            rows.plan.valid.eq(self._may_start()),
            self.order.ready.eq(rows.plan.ready),
            plan.start.target.eq(self.order.p.base + store.offset),
            plan.start.accumulator.eq(store.accumulator),
            plan.row.count.eq(store.rows),
            plan.row.stride.target.eq(store.row_stride),
            plan.row.stride.accumulator.eq(1),
            plan.plane.count.eq(store.planes),
            plan.plane.stride.target.eq(store.plane_stride),
            plan.plane.stride.accumulator.eq(store.accumulator_plane_stride),
        ]

    def _describe_rows(self, m: Module, store: Any) -> None:
        row, index = self._rows.step.p, self.order.p.index
        addresses, values = self._splitter.row.p, self._reader.row.p
        m.d.comb += [
            addresses.address.eq(row.at.target),
            addresses.length.eq(4 * store.columns),
            addresses.index.eq(index),
            addresses.finish.valid.eq(row.final),
            values.start.accumulator.eq(row.at.accumulator),
            values.start.bias.eq(store.bias),
            values.tile.count.eq(store.columns),
            values.tile.stride.accumulator.eq(store.accumulator_tile_stride),
            values.tile.stride.bias.eq(4 * self._config.cols),
            values.carry.offset.eq(row.at.target),
            values.carry.add_bias.eq(store.add_bias),
            values.carry.index.eq(index),
        ]

    def _attach(self, m: Module, vector: VectorUnit) -> list[Check]:
        """Switch the blocks above over to the vector unit while it is active."""
        m.submodules.vector = vector
        reader, bias, packer = self._reader, self._bias, self._packer
        command, index = view(self.order.p.command, Vector), self.order.p.index
        wiring.connect(m, vector.write, wiring.flipped(self.write))
        m.d.comb += [
            vector.command.eq(command),
            vector.accumulators.payload.eq(reader.vector.payload),
            vector.parameters.data.eq(self.parameters.data),
            self.computing.eq(vector.active & ~(vector.piece.valid & ~vector.piece.ready)),
            self.progress.eq(vector.progress),
        ]
        with m.If(vector.active):
            m.d.comb += [
                vector.promised.eq(fires(self.read)),
                reader.vector.ready.eq(vector.accumulators.ready),
                bias.vector.valid.eq(0),
                self.parameters.enable.eq(vector.parameters.enable),
                self.parameters.address.eq(vector.parameters.address),
                packer.piece.valid.eq(vector.piece.valid),
                packer.piece.payload.eq(vector.piece.payload),
                vector.piece.ready.eq(packer.piece.ready),
                self._answers.to_memory.eq(vector.has_rows & ~command.to_scratchpad),
            ]

        self._take_turns(m, vector)
        beyond = self._share_rows(m, vector)
        read = register(m, vector.parameters.enable, "read_at", vector.parameters.address)
        return [
            Check(beyond, Cause.OUTSIDE_SCRATCHPAD, index, self._rows.step.p.at.target),
            Check(vector.outside, Cause.OUTSIDE_SCRATCHPAD, index, read),
        ]

    def _take_turns(self, m: Module, vector: VectorUnit) -> None:
        """The vector unit starts once earlier Stores are in the packer, and holds its order."""
        rows, pieces = self._rows, self._bias.piece
        m.submodules.unpacked = unpacked = self._unpacked
        walked = Signal()
        m.d.sync += walked.eq(vector.active & (walked | rows.plan.ready))
        m.d.comb += [
            unpacked.give.eq(fires(self._reader.row) & ~vector.active),
            unpacked.take.eq(fires(pieces) & pieces.p.last),
            self.order.ready.eq(Mux(vector.active, vector.done, rows.plan.ready)),
        ]
        with m.If(is_for_vector_unit(self.order.p.command)):
            m.d.comb += [
                vector.start.eq(self._may_start() & ~unpacked.available),
                rows.plan.valid.eq(vector.active & vector.has_rows & ~walked),
            ]

    def _share_rows(self, m: Module, vector: VectorUnit) -> Any:
        """Returns whether a row of results lies outside its scratchpad."""
        command, plan, row = (
            view(self.order.p.command, Vector),
            self._rows.plan.p,
            self._rows.step.p,
        )
        local = vector.active & command.to_scratchpad
        # A row is walked a cycle after its order comes, or later.
        length = Signal.like(vector.row_bytes, reset_less=True)
        m.d.sync += length.eq(Mux(vector.active, vector.row_bytes, command.columns << 2))
        m.d.comb += [
            plan.start.target.eq(Mux(local, command.offset, self.order.p.base + command.offset)),
            self._splitter.row.p.length.eq(length),
            vector.row.p.destination.address.eq(row.at.target),
            vector.row.p.destination.final.eq(row.final),
        ]
        for name in ("first", "second"):
            m.d.comb += [
                plan.start[name].eq(command[name]),
                plan.row.stride[name].eq(command[f"{name}_row_stride"]),
                plan.plane.stride[name].eq(command[f"{name}_plane_stride"]),
                vector.row.p.operands[name].eq(row.at[name]),
            ]

        # One lane takes a cycle for each column, so it loses next to nothing at half rate.
        hurried = vector.active if self._config.vector_lanes > 1 else Const(0)
        rows = half_rate(m, self._rows.step, name="row", unless=hurried)
        skip = (local, vector.active & ~command.from_accumulators, ~vector.active)
        fork(m, rows, self._splitter.row, self._reader.row, vector.row, skip=skip)

        size = scratchpad.size_of(command.target, self._config)
        highest = register(m, vector.active, "highest", size - vector.row_bytes)
        return rows.valid & local & (row.at.target > highest)

    def _attach_floats(self, m: Module, floats: FloatUnit, vector: VectorUnit) -> Check:
        """The same for the float lanes, which walk their own rows."""
        m.submodules.floats = floats
        reader, packer, order = self._reader, self._packer, self.order
        for inner, outer in zip(floats.parameters, self.floats.parameters, strict=True):
            wiring.connect(m, inner, wiring.flipped(outer))
        for borrower, lender in zip(floats.multipliers, vector.loans, strict=True):
            wiring.connect(m, borrower, lender)
        mine = order.valid & is_for_float_lanes(order.p.command)
        m.d.comb += [
            *(getattr(self.floats, name).eq(getattr(floats, name)) for name in _FLOAT_PORTS[1:]),
            floats.order.eq(order.p),
            floats.start.eq(mine & self._answers.room & ~self._unpacked.available),
            floats.accumulators.payload.eq(reader.vector.payload),
            floats.sums_row.ready.eq(reader.row.ready),
            floats.memory_row.ready.eq(self._splitter.row.ready),
            floats.piece.ready.eq(packer.piece.ready),
        ]
        with m.If(floats.active):
            m.d.comb += [
                order.ready.eq(floats.done),
                self._answers.to_memory.eq(floats.to_memory),
                self._unpacked.give.eq(0),
                self._bias.vector.valid.eq(0),
                self.computing.eq(~floats.held),
                self.progress.eq(floats.progress),
                floats.promised.eq(fires(self.read)),
                reader.vector.ready.eq(floats.accumulators.ready),
                reader.row.valid.eq(floats.sums_row.valid),
                reader.row.p.start.accumulator.eq(floats.sums_row.p),
                reader.row.p.tile.count.eq(order.p.command.columns),
                reader.row.p.tile.stride.accumulator.eq(numbers_of(order.p.command.a)[1]),
            ]
        with m.If(floats.memory_row.valid):
            row, addresses = floats.memory_row.p, self._splitter.row
            m.d.comb += [addresses.valid.eq(1), addresses.p.finish.valid.eq(row.final)]
            m.d.comb += [addresses.p[name].eq(row[name]) for name in ("address", "length", "index")]
        with m.If(floats.piece.valid):
            m.d.comb += [packer.piece.valid.eq(1), packer.piece.payload.eq(floats.piece.payload)]
        return passed_on(floats.fault)
