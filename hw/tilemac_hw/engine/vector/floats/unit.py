"""The float lanes' blocks, and the one command that they run at a time."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS, OPCODE_BITS, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.floats import OPERANDS, WORD_BYTES, FloatVector, Result, Source
from tilemac_spec.memory import ADDRESS_BITS

from ....pipeline import Queue, delay, fork
from ... import scratchpad
from ...interface import FAULT
from ...loops import Loop, LoopNest
from ...records import ROW_BITS, Check, Reach, order_layout, record_fault
from ..scalers import register
from .lanes import FloatLanes
from .operands import ROW, FloatReader, in_accumulators, in_parameters, numbers_of, source_of
from .results import ROWS_IN_FLIGHT, FloatWriter, scratchpad_members, settled

#: A row of results for memory, and whether it is its command's `final` one.
MEMORY_ROW = data.StructLayout(
    {"address": ADDRESS_BITS, "length": 18, "index": INDEX_BITS, "final": 1}
)


def is_for_float_lanes(command: Any) -> Any:
    """Whether one of the store unit's commands is a FloatVector."""
    return (command.as_value()[:OPCODE_BITS] & FloatVector.OPCODE) == FloatVector.OPCODE


class FloatUnit(wiring.Component):
    """Runs `order`, which stays on its port from `start` until the cycle that it is `done`.

    As in the integer lanes, every stage reads the command's fields as constants. A command is done
    when its results are in a scratchpad or in the queue for memory, so the unit may still be
    `sending` rows and pieces while the next one runs. It asks for the accumulators by `sums_row`.
    """

    def __init__(self, config: Config, reach: Reach) -> None:
        self._config = config
        self._reader = reader = FloatReader(config)
        self._lanes = lanes = FloatLanes(config.vector_lanes)
        self._writer = writer = FloatWriter(config, reach)
        super().__init__(
            {"order": In(order_layout(FloatVector)), "start": In(1)}
            | {"active": Out(1), "done": Out(1), "to_memory": Out(1), "sending": Out(1)}
            | {"sums_row": Out(stream.Signature(ROW_BITS))}
            | {"memory_row": Out(stream.Signature(MEMORY_ROW))}
            | {n: reader.signature.members[n] for n in ("parameters", "promised", "accumulators")}
            | {"multipliers": lanes.signature.members["multipliers"]}
            | {"piece": writer.signature.members["piece"], **scratchpad_members(config)}
            | {"held": Out(1), "progress": Out(1), "fault": Out(FAULT)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reader = reader = self._reader
        m.submodules.lanes = lanes = self._lanes
        m.submodules.writer = writer = self._writer
        command, starting = self.order.command, self.start & ~self.active
        for block in reader, lanes, writer:
            m.d.comb += [block.command.eq(command), block.start.eq(starting)]
        inner = [*reader.parameters, *lanes.multipliers, writer.piece, reader.accumulators]
        outer = [*self.parameters, *self.multipliers, self.piece, self.accumulators]
        for port, own in zip(inner, outer, strict=True):
            wiring.connect(m, port, wiring.flipped(own))
        wiring.connect(m, reader.steps, lanes.steps)
        m.d.comb += [
            reader.promised.eq(self.promised),
            reader.room.eq(writer.room),
            writer.issued.eq(reader.issued),
            writer.computed.eq(lanes.computed),
            writer.converted.eq(lanes.converted),
            Cat(*writer.values, *writer.results).eq(Cat(*lanes.values, *lanes.results)),
            *(getattr(self, n).eq(getattr(writer, n)) for n in scratchpad_members(self._config)),
            self.sending.eq(writer.sending | self.memory_row.valid),
            self.held.eq(~writer.room),
        ]
        m.d.sync += [self.done.eq(writer.done), self.progress.eq(reader.issued)]
        with m.If(starting):
            m.d.sync += self.active.eq(1)
        with m.If(self.done):
            m.d.sync += self.active.eq(0)

        rows = self._walk_rows(m)
        outside = Check(writer.outside, Cause.OUTSIDE_SCRATCHPAD, self.order.index, writer.reduced)
        record_fault(m, self.fault, outside, *self._share_rows(m, rows, starting))
        return m

    def _walk_rows(self, m: Module) -> Any:
        m.submodules.rows = rows = LoopNest(
            loops={"row": Loop(16), "plane": Loop(16)},
            addresses={"target": ADDRESS_BITS} | {name: field.width for name, field in ROW},
            carry=0,
            borrow=True,
        )
        command, plan, walked = self.order.command, rows.plan.p, Signal()
        m.d.sync += walked.eq(self.active & (walked | rows.plan.ready))
        m.d.comb += [
            rows.plan.valid.eq(self.active & ~walked),
            plan.start.target.eq(Mux(command.to_scratchpad, 0, self.order.base) + command.offset),
            plan.row.count.eq(command.rows),
            plan.row.stride.target.eq(command.row_stride),
            plan.plane.count.eq(command.planes),
            plan.plane.stride.target.eq(command.plane_stride),
        ]
        for name in OPERANDS:
            start, stride, plane_step = numbers_of(command[name])
            if name == "a":
                stride = Mux(in_accumulators(command.a), 1, stride)
            m.d.comb += [
                plan.start[name].eq(start),
                plan.row.stride[name].eq(stride),
                plan.plane.stride[name].eq(plane_step),
            ]
        return rows.step

    def _share_rows(self, m: Module, rows: Any, starting: Any) -> list[Check]:
        """Give each row to the blocks that need it. Returns the checks that it fits."""
        command, row, destination = self.order.command, rows.p, self._writer.destination
        # Its latency gives the accumulators, which are asked at once, a start on the operands.
        m.submodules.operand_rows = operands = Queue(ROW, depth=4)
        m.submodules.memory_rows = memory = Queue(MEMORY_ROW, depth=ROWS_IN_FLIGHT)
        wiring.connect(m, operands.o, self._reader.row)
        wiring.connect(m, settled(m, memory, "memory_row"), wiring.flipped(self.memory_row))

        def setting(name: str, value: Any) -> Signal:
            return register(m, starting, name, value)

        def row_bytes(narrow: Any) -> Any:
            return Mux(narrow, command.columns, command.columns.shift_left(2))

        written = command.result != Result.NONE
        local = setting("local", written & command.to_scratchpad)
        length = setting("length", row_bytes(command.result == Result.INT8))
        m.d.comb += [
            self.to_memory.eq(setting("remote", written & ~command.to_scratchpad)),
            self._reader.rests.eq(local & command.reduction.any()),
            operands.i.p.eq(Cat(row.at[name] for name in OPERANDS)),
            self.sums_row.p.eq(row.at.a),
            destination.p.address.eq(row.at.target),
            destination.p.final.eq(row.final),
            memory.i.p.address.eq(row.at.target),
            memory.i.p.length.eq(length),
            memory.i.p.index.eq(self.order.index),
            memory.i.p.final.eq(row.final),
        ]
        skip = ~self.to_memory, setting("no_sums", ~in_accumulators(command.a))
        fork(m, rows, memory.i, self.sums_row, operands.i, destination, skip=skip)

        # Each row is checked against the highest start that it may have.
        size = scratchpad.size_of(command.target, self._config)
        spans = [(local, row.at.target, size - row_bytes(command.result == Result.INT8))]
        for name in OPERANDS:
            source = source_of(command[name])
            nbytes = Mux(source == Source.ROW, WORD_BYTES, row_bytes(source == Source.INT8))
            stored = setting(f"stored_{name}", in_parameters(command[name]))
            highest = Scratchpad.PARAMETER.size(self._config) - nbytes
            spans.append((stored, row.at[name].shift_left(2), highest))
        checks = []
        for used, start, highest in spans:
            # A row is many cycles from its first write, so its checks can take one.
            beyond = rows.valid & used & (start > setting("highest", highest))
            failed = delay(m, beyond, 1, name="beyond", reset=True)
            address = register(m, rows.valid, "checked", start)
            checks.append(Check(failed, Cause.OUTSIDE_SCRATCHPAD, self.order.index, address))
        return checks
