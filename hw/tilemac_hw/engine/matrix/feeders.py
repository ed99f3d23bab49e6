"""The two readers that feed the array: one with a tile of weights, one with a pass of activations.

They meet in two flags. The weight feeder says `loaded` one row early, and the activation feeder's
path is one cycle longer to match. So each flag is a register, and yet a tile follows a tile after
exactly one cycle for each row.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause

from ...pipeline import delay, fires
from .. import scratchpad
from ..accumulators import UPDATE_LATENCY
from ..interface import FAULT
from ..loops import Loop, LoopNest
from ..records import FINISH, ROW_BITS, Check, Reach, record_fault
from .array import OPERAND

#: Cycles from a scratchpad address to operands at the array's edge.
LATENCY = scratchpad.READ_LATENCY + 1

#: Where the sums of one activation vector go.
DESTINATION = data.StructLayout({"valid": 1, "accumulate": 1, "row": ROW_BITS, "finish": FINISH})


def _operands(m: Module, read: Any, zero: Any, used: Any) -> Any:
    """The bytes of a read less their zero point, or 0 if they are not `used`, LATENCY later."""
    zero = delay(m, zero, scratchpad.READ_LATENCY, name="zero")
    used = delay(m, used, scratchpad.READ_LATENCY, name="used")
    found = [read.data[at : at + 8].as_signed() for at in range(0, len(read.data), 8)]
    return Cat(
        delay(m, Mux(used, byte - zero, 0)[: OPERAND.width], 1, name=f"operand_{n}")
        for n, byte in enumerate(found)
    )


class WeightFeeder(wiring.Component):
    """Shifts each tile into the array's spare weights, as soon as a `swap` has freed them.

    Rows past the tile's `depth` go in as zeros. Once it starts a tile it never stalls.
    """

    def __init__(self, config: Config, reach: Reach) -> None:
        self._config = config
        row_bits = config.rows.bit_length()
        self._rows = LoopNest(
            loops={"row": Loop(row_bits)},
            addresses={"weight": reach.local, "row": row_bits},
            carry=data.StructLayout({"depth": row_bits, "zero": signed(8), "index": INDEX_BITS}),
        )
        super().__init__(
            {
                "tile": self._rows.signature.members["plan"],
                "read": Out(scratchpad.read_signature(config.cols)),
                "loaded": Out(1),
                "swap": In(1),
                "shift": Out(1),
                "weights": Out(data.ArrayLayout(OPERAND, config.cols)),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.rows = rows = self._rows
        wiring.connect(m, wiring.flipped(self.tile), rows.plan)
        row = rows.step.p

        free = Signal(init=1)
        m.d.comb += rows.step.ready.eq(free | ~row.first.row)
        with m.If(fires(rows.step) & row.first.row):
            m.d.sync += free.eq(0)
        # An array of two rows says so a cycle later, which keeps its passes 3 cycles apart.
        with m.If(fires(rows.step) & (row.left.row == min(2, self._config.rows - 1))):
            m.d.sync += self.loaded.eq(1)
        with m.If(self.swap):
            m.d.sync += [free.eq(1), self.loaded.eq(0)]

        used = fires(rows.step) & (row.at.row < row.carry.depth)
        m.d.comb += [
            self.read.enable.eq(fires(rows.step)),
            self.read.address.eq(row.at.weight),
            self.shift.eq(delay(m, fires(rows.step), LATENCY, name="shift", reset=True)),
            self.weights.eq(_operands(m, self.read, row.carry.zero, used)),
        ]
        address, index = row.at.weight, row.carry.index
        beyond = used & (address > Scratchpad.WEIGHT.size(self._config) - self._config.cols)
        record_fault(m, self.fault, Check(beyond, Cause.OUTSIDE_SCRATCHPAD, index, address))
        return m


class ActivationFeeder(wiring.Component):
    """Sends each pass through the array, a vector a cycle, once its weights are `loaded`.

    A pass also waits while its first rows have updates under way. `destination` comes a
    cycle after the vector is `sent`; `activations` and `swapping` come LATENCY after that.
    A subclass may name more fields to be `carried` with a pass.
    """

    def __init__(self, config: Config, reach: Reach, **carried: int) -> None:
        self._config = config
        self._points = LoopNest(
            loops={"point": Loop(16), "line": Loop(16)},
            addresses={"activation": reach.local, "accumulator": ROW_BITS},
            carry=data.StructLayout(
                {"accumulate": 1, "zero": signed(8), "index": INDEX_BITS, "finish": FINISH}
                | carried
            ),
        )
        super().__init__(
            {
                "sweep": self._points.signature.members["plan"],
                "read": Out(scratchpad.read_signature(config.activation_bytes)),
                "loaded": In(1),
                "swap": Out(1),
                "swapping": Out(1),
                "activations": Out(data.ArrayLayout(OPERAND, config.activation_bytes)),
                "destination": Out(DESTINATION),
                "sent": Out(1),
                "held": Out(1),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.points = points = self._points
        wiring.connect(m, wiring.flipped(self.sweep), points.plan)
        point, config, latest = points.step.p, self._config, self.destination

        row = point.at.accumulator
        first = point.first.as_value().all()
        m.d.comb += [
            points.step.ready.eq(~first | (self.loaded & ~self._unsettled(m))),
            self.sent.eq(fires(points.step)),
            self.held.eq(points.step.valid & ~points.step.ready),
            self.swap.eq(self.sent & first),
        ]
        m.d.sync += [
            latest.valid.eq(self.sent),
            latest.accumulate.eq(point.carry.accumulate),
            latest.finish.valid.eq(self.sent & point.final & point.carry.finish.valid),
            latest.finish.signal.eq(point.carry.finish.signal),
        ]
        with m.If(points.step.valid):
            m.d.sync += latest.row.eq(row)

        address = delay(m, point.at.activation, 1, name="address")
        zero = delay(m, point.carry.zero, 1, name="point_zero")
        m.d.comb += [
            self.read.enable.eq(latest.valid),
            self.read.address.eq(address),
            self.activations.eq(self._vector(m, zero)),
            self.swapping.eq(delay(m, self.swap, 1 + LATENCY, name="swap", reset=True)),
        ]

        index = delay(m, point.carry.index, 1, name="index")
        no_bytes = latest.valid & (address > self._highest_address(m))
        no_row = latest.valid & (latest.row >= config.accumulator_rows)
        record_fault(
            m,
            self.fault,
            Check(no_bytes, Cause.OUTSIDE_SCRATCHPAD, index, address),
            Check(no_row, Cause.OUTSIDE_ACCUMULATORS, index, latest.row),
        )
        return m

    def _vector(self, m: Module, zero: Any) -> Any:
        return _operands(m, self.read, zero, self.destination.valid)

    def _highest_address(self, m: Module) -> Any:
        return Scratchpad.ACTIVATION.size(self._config) - self._config.rows

    def _unsettled(self, m: Module) -> Any:
        return self._overlaps(m, UPDATE_LATENCY)

    def _overlaps(self, m: Module, latency: int) -> Any:
        """Whether this pass starts on rows that the last one is still updating.

        Rows rise by one within a pass, and passes start 3 cycles apart or more. So only the last
        few rows of the pass just before can be in the way, and that is known as the pass is taken.
        """
        points, reach = self._points, latency - 1
        last_row = Mux(points.step.valid, points.step.p.at.accumulator, self.destination.row)
        bits = (self._config.accumulator_rows - 1).bit_length()
        overlaps = Signal()
        with m.If(points.plan.ready):
            m.d.sync += overlaps.eq((last_row - points.plan.p.start.accumulator)[:bits] < reach)

        # One bit for each cycle that the latest update still needs.
        under_way = Signal(reach)
        m.d.sync += under_way.eq(Mux(self.sent, -1, under_way[1:]))
        return overlaps & under_way[0]
