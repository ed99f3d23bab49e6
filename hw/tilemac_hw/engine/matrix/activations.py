"""The feeder of activations, and the interlock that keeps a pass off rows still being updated."""

from typing import Any

from amaranth import Const, Module, Mux, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.formats import Format

from ...pipeline import delay, fires, holder, link
from .. import scratchpad
from ..accumulators import FLOAT_UPDATE_LATENCY, UPDATE_LATENCY
from ..interface import FAULT
from ..loops import Loop, LoopNest
from ..records import FINISH, PLAIN, ROW_BITS, Check, Reach, record_fault
from . import depthwise
from .formats.column import float_lag
from .formats.operands import unpack_activations
from .interface import HANDSHAKE, OPERAND_LATENCY, by_format, operands_signature
from .tiles import tile_signature
from .weights import less_zero


class ActivationFeeder(wiring.Component):
    """Sends each tile's pass through the array, a vector a cycle, once its weights are `loaded`.

    A pass also waits while its first rows have updates under way. `destination` comes a cycle after
    the vector is `sent`, and all of its `wave` but `shift` comes OPERAND_LATENCY after that.
    """

    def __init__(self, config: Config, reach: Reach) -> None:
        self._config, self._plain = config, config.formats == PLAIN
        carry = {"accumulate": 1, "zero": signed(8), "index": INDEX_BITS, "finish": FINISH}
        if not self._plain:
            carry |= {"format": 2, "length": config.activation_bytes.bit_length()}
        carry |= depthwise.CARRY if config.depthwise else {}
        self._points = LoopNest(
            loops=dict.fromkeys(("point", "line"), Loop(16 + config.depthwise)),
            addresses={"activation": reach.local, "accumulator": ROW_BITS},
            carry=data.StructLayout(carry),
        )
        destination = {"valid": 1, "accumulate": 1, "row": ROW_BITS, "finish": FINISH}
        super().__init__(
            {
                "tile": In(tile_signature(config, reach)),
                "read": Out(scratchpad.read_signature(config.activation_bytes)),
                "handshake": In(HANDSHAKE),
                "wave": operands_signature(config).members["wave"],
                "destination": Out(data.StructLayout(destination | {"floats": int(config.bf16)})),
                "sent": Out(1),
                "held": Out(1),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.points = points = self._points
        # The weight feeder works one tile ahead, so the tile's pass waits in a register meanwhile.
        wiring.connect(m, holder(m, self._plan(m), name="waiting"), points.plan)
        point, latest, swap = points.step.p, self.destination, self.handshake.swap

        first = point.first.as_value().all()
        floats = by_format(self._config, point.carry, lambda f: f is Format.BF16)
        m.d.comb += [
            points.step.ready.eq(~first | (self.handshake.loaded & ~self._hazard(m, floats))),
            self.sent.eq(fires(points.step)),
            self.held.eq(points.step.valid & ~points.step.ready),
            swap.eq(self.sent & first),
            self.wave.swap.eq(delay(m, swap, 1 + OPERAND_LATENCY, name="swap", reset=True)),
        ]
        updates, row, reading = self.sent, point.at.accumulator, latest.valid
        if self._config.depthwise:
            updates, row = depthwise.walk_sums(m, point, self.sent)
            reading = delay(m, self.sent, 1, name="reading", reset=True)
            filtering = self.sent & point.carry.depthwise
            entering = delay(m, filtering, 1 + OPERAND_LATENCY, name="depthwise", reset=True)
            m.d.comb += self.wave.depthwise.eq(entering)
        m.d.sync += [
            latest.valid.eq(updates),
            latest.accumulate.eq(point.carry.accumulate),
            latest.finish.valid.eq(self.sent & point.final & point.carry.finish.valid),
            latest.finish.signal.eq(point.carry.finish.signal),
        ]
        with m.If(points.step.valid):
            m.d.sync += latest.row.eq(row)
        if self._config.bf16:
            m.d.sync += latest.floats.eq(self.sent & floats)
            entering = delay(m, latest.floats, OPERAND_LATENCY, name="floats", reset=True)
            m.d.comb += self.wave.floats.eq(entering)
        self._read(m, delay(m, point.at.activation, 1, name="address"), reading)
        return m

    def _plan(self, m: Module) -> Any:
        """Each tile's loops over its output positions."""
        plans = stream.Signature(self._points.plan.p.shape()).create(path=("pass",))
        plan, tile, command = plans.p, self.tile.p, self.tile.p.command
        points, lines, length = command.points, command.lines, tile.length
        if self._config.depthwise:
            points, lines = points + command.lead_points, lines + command.lead_lines
            length = Mux(command.depthwise, self._config.rows, length)
            m.d.comb += [plan.carry[name].eq(command[name]) for name in depthwise.CARRY]
        m.d.comb += [
            *link(self.tile, plans),
            plan.start.activation.eq(tile.at.activation),
            plan.start.accumulator.eq(tile.at.accumulator),
            plan.point.count.eq(points),
            plan.point.stride.activation.eq(command.activation_point_stride),
            plan.point.stride.accumulator.eq(1),
            plan.line.count.eq(lines),
            plan.line.stride.activation.eq(command.activation_line_stride),
            plan.line.stride.accumulator.eq(command.points),
            plan.carry.accumulate.eq(command.accumulate | ~tile.opens),
            plan.carry.zero.eq(command.activation_zero),
            plan.carry.index.eq(tile.index),
            plan.carry.finish.valid.eq(tile.final),
            plan.carry.finish.signal.eq(command.signal),
        ]
        if not self._plain:
            m.d.comb += [plan.carry.format.eq(command.format), plan.carry.length.eq(length)]
        return plans

    def _read(self, m: Module, address: Any, reading: Any) -> None:
        """Read the vector that was sent a cycle ago, and check its addresses."""
        config, latest = self._config, self.destination
        carry = delay(m, self._points.step.p.carry, 1, name="carry")
        if self._plain:
            vector = less_zero(m, self.read.data, carry.zero, reading)
        else:
            vector = unpack_activations(m, config, self.read.data, carry, reading)
        m.d.comb += [self.read.enable.eq(reading), self.read.address.eq(address)]
        m.d.comb += self.wave.activations.eq(vector)

        size = Scratchpad.ACTIVATION.size(config)
        highest = by_format(config, carry, lambda f: Const(size - f.vector_bytes(config.rows)))
        no_bytes = reading & (address > highest)
        no_row = latest.valid & (latest.row >= config.accumulator_rows)
        record_fault(
            m,
            self.fault,
            Check(no_bytes, Cause.OUTSIDE_SCRATCHPAD, carry.index, address),
            Check(no_row, Cause.OUTSIDE_ACCUMULATORS, carry.index, latest.row),
        )

    def _hazard(self, m: Module, floats: Any) -> Any:
        """Whether the next pass would read an accumulator row before the last has written it."""

        def too_soon(latency: int, spacing: int) -> Any:
            # A plain tile's weights take long enough to space the passes by themselves.
            close = 0 if self._plain else _within(m, self.handshake.swap, spacing - 1, "started")
            return self._overlaps(m, latency) | close

        integers = too_soon(UPDATE_LATENCY, 3)
        unordered = self._unordered(m) if self._config.depthwise else None
        if not self._config.bf16:
            return integers if unordered is None else integers | unordered
        # An integer pass also waits for all float sums to land, since it would overtake them.
        landing = float_lag(self._config) + FLOAT_UPDATE_LATENCY - 1
        integers |= _within(m, self.sent & floats, landing, "landing")
        either = Mux(floats, too_soon(FLOAT_UPDATE_LATENCY, FLOAT_UPDATE_LATENCY), integers)
        return either if unordered is None else either | unordered

    def _unordered(self, m: Module) -> Any:
        """A depthwise pass skips rows, so at either end of one all updates must have landed.

        One with both leads need not wait, since its first sum comes late enough.
        """
        carry, window = self._points.step.p.carry, UPDATE_LATENCY - 1
        after_one = _within(m, self.sent & carry.depthwise, window, "filtering")
        before_one = _within(m, self.sent, window, "sending") & carry.depthwise
        return (after_one | before_one) & ~(carry.lead_points.any() & carry.lead_lines.any())

    def _overlaps(self, m: Module, latency: int) -> Any:
        """Whether this pass starts on rows that the last one is still updating.

        Rows rise by one within a pass, and passes start 3 cycles apart or more. So only the last
        few rows of the pass just before can be in the way, and that is known as the pass is taken.
        """
        points, window = self._points, latency - 1
        last_row = Mux(points.step.valid, points.step.p.at.accumulator, self.destination.row)
        bits = (self._config.accumulator_rows - 1).bit_length()
        overlaps = Signal()
        with m.If(points.plan.ready):
            m.d.sync += overlaps.eq((last_row - points.plan.p.start.accumulator)[:bits] < window)
        return overlaps & _within(m, self.sent, window, "under_way")


def _within(m: Module, event: Any, cycles: int, name: str) -> Any:
    """Whether `event` came in any of the last `cycles`."""
    left = Signal(cycles, name=name)
    m.d.sync += left.eq(Mux(event, -1, left[1:]))
    return left[0]
