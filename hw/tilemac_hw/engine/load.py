"""The load unit: from memory, or from a constant, to the scratchpads."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS, OPCODE_BITS, Fill, Load, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.memory import BURST_BEATS

from ..pipeline import Queue, delay, fires
from .bursts import LENGTH_BITS, BurstSplitter
from .interface import FAULT
from .loops import Loop, LoopNest
from .ports import OUTSTANDING
from .records import (
    FINISH,
    FULL_REACH,
    LOCAL_BITS,
    Check,
    Reach,
    beat_bits,
    block_bits,
    burst_layout,
    command_layout,
    options_of,
    order_layout,
    record_fault,
)
from .scratchpad import write_layout
from .transpose import Transposer, gap_bits

#: What to do with a burst's bytes. `value` is a fill's byte, or what a load's are XORed with.
_TREATMENT = {"target": 2, "fill": 1, "value": 8}


class LoadUnit(wiring.Component):
    """Walks a command's rows, asks for their bursts, and writes each beat as it comes back.

    Bursts wait in a queue for their beats, so the unit runs ahead of the memory's latency, from one
    command into the next. A fill goes through the same queue, without touching the bus.

    Latency: 2 cycles from an order to a burst, and 1 from a beat to `write`. Throughput: a beat a
    cycle, at any alignment. Walking the rows pauses for 3 cycles between commands.

    A transposing load's writes are each followed by their `scatter`, and it finishes a cycle later.
    With float lanes, a beat waits while they have `claims` on its scratchpad.
    """

    def __init__(self, config: Config, reach: Reach = FULL_REACH) -> None:
        self._config, self._reach = config, reach
        self._transposer = Transposer(config) if config.transpose else None
        self._treatment = dict(_TREATMENT)
        options = {"claims": In(len(Scratchpad))} if config.float_lanes else {}
        if self._transposer is not None:
            self._treatment |= {"transposes": 1, "gap": gap_bits(config), "width": 2}
            options["scatter"] = self._transposer.signature.members["scatter"]
        super().__init__(
            {
                "order": In(stream.Signature(order_layout(Load, *options_of(config)))),
                "burst": Out(stream.Signature(burst_layout(config))),
                "beat": In(
                    stream.Signature(data.StructLayout({"data": config.bus_bits, "error": 1}))
                ),
                "write": Out(write_layout(config.bus_bytes)),
                "write_enables": Out(len(Scratchpad)),
                "finish": Out(FINISH),
                "fault": Out(FAULT),
            }
            | options
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        rows = self._walk_rows(m)
        pieces = self._split(m, rows)

        entry = data.StructLayout({"piece": pieces.p.shape(), "single": 1})
        m.submodules.awaited = awaited = Queue(entry, depth=OUTSTANDING)
        low, high = beat_bits(self._config), block_bits(self._config)
        burst = pieces.p.burst
        m.d.comb += [
            self.burst.payload.eq(burst),
            self.burst.valid.eq(pieces.valid & awaited.i.ready & ~pieces.p.carry.fill),
            pieces.ready.eq(awaited.i.ready & self.burst.ready),
            awaited.i.p.piece.eq(pieces.payload),
            awaited.i.p.single.eq(burst.address[low:high] == burst.last_byte[low:]),
            awaited.i.valid.eq(fires(pieces)),
        ]
        record_fault(m, self.fault, self._check_row(rows), *self._place_beats(m, awaited.o))
        return m

    def _check_row(self, rows: Any) -> Check:
        row = rows.p
        end = row.at.local + row.carry.length
        beyond = Cat(
            (row.carry.target == target) & (end > target.size(self._config))
            for target in Scratchpad
        )
        failed = rows.valid & beyond.any()
        if self._config.transpose:
            # Such a row's end is known only as its beats are placed.
            failed &= ~row.carry.transposes
        return Check(failed, Cause.OUTSIDE_SCRATCHPAD, row.carry.index, row.at.local)

    def _walk_rows(self, m: Module) -> Any:
        length_bits = min(LENGTH_BITS, self._reach.local)
        carried = {"length": length_bits, "index": INDEX_BITS, "signal": FINISH["signal"].shape}
        m.submodules.rows = rows = LoopNest(
            loops={"row": Loop(16), "plane": Loop(16)},
            addresses={"memory": self._reach.memory, "local": self._reach.local},
            carry=data.StructLayout(carried | self._treatment),
            borrow=True,
        )
        order, plan = self.order.p, rows.plan.p
        load, bits = order.command, order.command.as_value()
        # A fill's reserved bits are zero where a load has its memory strides.
        fill = command_layout(Fill)(bits[: command_layout(Fill).size])
        is_fill = bits[:OPCODE_BITS] == Fill.OPCODE
        m.d.comb += [
            rows.plan.valid.eq(self.order.valid),
            self.order.ready.eq(rows.plan.ready),
            plan.start.memory.eq(Mux(is_fill, 0, order.base + load.offset)),
            plan.start.local.eq(load.local),
            plan.row.count.eq(load.rows),
            plan.row.stride.memory.eq(load.row_stride),
            plan.row.stride.local.eq(load.local_row_stride),
            plan.plane.count.eq(load.planes),
            plan.plane.stride.memory.eq(load.plane_stride),
            plan.plane.stride.local.eq(load.local_plane_stride),
            plan.carry.length.eq(load.length),
            plan.carry.index.eq(order.index),
            plan.carry.signal.eq(load.signal),
            plan.carry.target.eq(load.target),
            plan.carry.fill.eq(is_fill),
            plan.carry.value.eq(Mux(is_fill, fill.value, load.flip << 7)),
        ]
        if self._config.transpose:
            gap = (load.local_element_stride - (1 << load.element_width))[:LOCAL_BITS]
            gap, most = gap[beat_bits(self._config) :], len(plan.carry.gap) - 1
            m.d.comb += [
                plan.carry.transposes.eq(load.local_element_stride.any()),
                plan.carry.gap.eq(Mux(gap[most:].any(), 1 << most, gap)),
                plan.carry.width.eq(load.element_width),
            ]
        return rows.step

    def _split(self, m: Module, rows: Any) -> Any:
        # `shift` takes any byte of the row from its memory address to its scratchpad address.
        carry = data.StructLayout({"shift": LOCAL_BITS} | self._treatment)
        m.submodules.splitter = splitter = BurstSplitter(
            self._config, self._reach, carry=carry, opens=self._config.transpose
        )
        row = splitter.row.p
        m.d.comb += [
            splitter.row.valid.eq(rows.valid),
            rows.ready.eq(splitter.row.ready),
            row.address.eq(rows.p.at.memory),
            row.length.eq(rows.p.carry.length),
            row.index.eq(rows.p.carry.index),
            row.finish.valid.eq(rows.p.final),
            row.finish.signal.eq(rows.p.carry.signal),
            row.carry.shift.eq(rows.p.at.local - rows.p.at.memory),
            *(row.carry[name].eq(rows.p.carry[name]) for name in self._treatment),
        ]
        return splitter.piece

    def _place_beats(self, m: Module, awaited: Any) -> list[Check]:
        low, high = beat_bits(self._config), block_bits(self._config)
        width = self._config.bus_bytes
        piece = awaited.p.piece
        burst, carry = piece.burst, piece.carry

        first = Signal(init=1)
        following = Signal(range(BURST_BEATS))
        place = Mux(first, burst.address[low:high], following)
        following_is_last = Signal()
        last = Mux(first, awaited.p.single, following_is_last)
        from_first = (2**width - 1) << Mux(first, burst.address[:low], 0)
        after_last = (2**width - 2) << burst.last_byte[:low]

        present, settling = awaited.valid, Signal()
        if self._config.float_lanes:
            present &= ~self.claims.bit_select(carry.target, 1)
        if self._config.transpose:
            present &= ~settling

        write = Signal.like(self.write, reset_less=True)
        m.d.comb += [self.write.eq(write), self.beat.ready.eq(present & ~carry.fill)]
        m.d.sync += [
            write.address.eq(Cat(Const(0, low), place, burst.address[high:]) + carry.shift),
            write.data.eq(Mux(carry.fill, 0, self.beat.p.data) ^ carry.value.replicate(width)),
            write.mask.eq(from_first & ~Mux(last, after_last, 0)),
            self.write_enables.eq(0),
            self.finish.valid.eq(0),
            self.finish.signal.eq(piece.finish.signal),
        ]
        placing = present & (carry.fill | self.beat.valid)
        with m.If(placing):
            m.d.comb += awaited.ready.eq(last)
            m.d.sync += [
                first.eq(last),
                following.eq(place + 1),
                following_is_last.eq(place + 1 == burst.last_byte[low:]),
                self.write_enables.eq(1 << carry.target),
                self.finish.valid.eq(last & piece.finish.valid),
            ]
        failed = fires(self.beat) & self.beat.p.error
        checks = [Check(failed, Cause.READ_ERROR, burst.index, burst.address)]
        if self._transposer is not None:
            placing &= carry.transposes
            checks.append(self._transpose(m, self._transposer, piece, placing, first))
            # Its last beat's fault must reach the engine before its finish does.
            m.d.sync += settling.eq(placing & last & piece.finish.valid)
            with m.If(placing):
                m.d.sync += self.finish.valid.eq(0)
            with m.If(settling):
                m.d.sync += [self.finish.eq(self.finish), self.finish.valid.eq(1)]
        return checks

    def _transpose(
        self, m: Module, transposer: Transposer, piece: Any, placing: Any, first: Any
    ) -> Check:
        m.submodules.transposer = transposer
        wiring.connect(m, transposer.scatter, wiring.flipped(self.scatter))
        m.d.comb += [
            transposer.valid.eq(placing),
            transposer.opens.eq(first & piece.opens),
            transposer.start.eq(piece.burst.address + piece.carry.shift),
            transposer.skipped.eq(piece.burst.address),
            transposer.write.eq(self.write),
            *(getattr(transposer, n).eq(piece.carry[n]) for n in ("target", "gap", "width")),
        ]
        index = delay(m, piece.burst.index, 2, name="scattered_index")
        return Check(transposer.outside, Cause.OUTSIDE_SCRATCHPAD, index, transposer.row_start)
