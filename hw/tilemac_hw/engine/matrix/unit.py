"""The matrix unit: from the scratchpads, through the array, into the accumulators."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS, Matmul
from tilemac_spec.config import Config

from ...pipeline import delay, fork, half_rate, holder
from .. import accumulators, scratchpad
from ..interface import FAULT
from ..loops import Loop, LoopNest
from ..records import (
    FINISH,
    FULL_REACH,
    ROW_BITS,
    Reach,
    order_layout,
    passed_on,
    record_fault,
)
from . import feeders
from .array import MacArray

#: Makes a MAC array from its rows and columns.
ArrayKind = Callable[[int, int], Any]


class MatrixUnit(wiring.Component):
    """Walks a command's tiles. One tile's weights load while the tile before it is at work.

    A pass takes a cycle for each vector, and at least one for each row of the array, with no gap
    between tiles or commands. `busy` marks each vector; `held` marks a cycle in which one waited.
    """

    def __init__(
        self, config: Config, reach: Reach = FULL_REACH, *, array: ArrayKind = MacArray
    ) -> None:
        self._config, self._reach = config, reach
        self._array = self._make_array(config, array)
        super().__init__(
            {
                "order": In(stream.Signature(order_layout(Matmul, config.formats))),
                "activations": Out(scratchpad.read_signature(config.activation_bytes)),
                "weights": Out(scratchpad.read_signature(config.cols)),
                "update": Out(accumulators.update_signature(config)),
                "finish": Out(FINISH),
                "busy": Out(1),
                "held": Out(1),
                "fault": Out(FAULT),
            }
        )

    def _make_array(self, config: Config, kind: ArrayKind) -> Any:
        return kind(config.rows, config.cols)

    def _make_feeders(self) -> tuple[Any, Any]:
        config, reach = self._config, self._reach
        return feeders.WeightFeeder(config, reach), feeders.ActivationFeeder(config, reach)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.array = array = self._array
        weights, activations = self._make_feeders()
        m.submodules.weight_feeder = weights
        m.submodules.activation_feeder = activations
        wiring.connect(m, weights.read, wiring.flipped(self.weights))
        wiring.connect(m, activations.read, wiring.flipped(self.activations))
        record_fault(m, self.fault, passed_on(weights.fault), passed_on(activations.fault))

        # The weight feeder works one tile ahead, so the tile's pass waits in a register meanwhile.
        tiles = self._walk_tiles(m)
        sweep = stream.Signature(activations.sweep.p.shape()).create(path=("sweep",))
        fork(m, tiles, weights.tile, sweep)
        self._plan_weights(m, tiles.p, weights.tile.p)
        self._plan_sweep(m, tiles.p, sweep.p)
        wiring.connect(m, holder(m, sweep, name="waiting"), activations.sweep)

        m.d.comb += [
            activations.loaded.eq(weights.loaded),
            weights.swap.eq(activations.swap),
            array.wave.activations.eq(activations.activations),
            array.wave.swap.eq(activations.swapping),
            array.wave.shift.eq(weights.shift),
            array.weights.eq(weights.weights),
            self.busy.eq(activations.sent),
            self.held.eq(activations.held),
        ]

        # The row is fetched while its sums are still in the array, and meets them as they leave.
        lead = feeders.LATENCY + array.latency - accumulators.READ_LATENCY
        destination = delay(m, activations.destination, lead, name="destination", reset=True)
        self._update(m, activations, destination, lead)
        return m

    def _update(self, m: Module, activations: Any, destination: Any, lead: int) -> None:
        settled = accumulators.UPDATE_LATENCY - 1
        m.d.comb += [
            self.update.valid.eq(destination.valid),
            self.update.accumulate.eq(destination.accumulate),
            self.update.row.eq(destination.row),
            self.update.sums.eq(self._array.sums),
            self.finish.eq(delay(m, destination.finish, settled, name="finish", reset=True)),
        ]

    def _steps(self, command: Any) -> tuple[Loop, Any, Any]:
        """The loop over the depth, its count, and its stride through the activations."""
        return Loop(16, self._config.rows), command.depth, self._config.rows

    def _walk_tiles(self, m: Module) -> Any:
        command, local = self.order.p.command, self._reach.local
        steps, depth, vector_bytes = self._steps(command)
        m.submodules.tiles = tiles = LoopNest(
            loops={"step": steps, "tap_x": Loop(8), "tap_y": Loop(8), "tile": Loop(16)},
            addresses={"activation": local, "weight": local, "accumulator": ROW_BITS},
            carry=data.StructLayout({"command": command.shape(), "index": INDEX_BITS}),
            borrow=True,
        )
        plan = tiles.plan.p
        m.d.comb += [
            tiles.plan.valid.eq(self.order.valid),
            self.order.ready.eq(tiles.plan.ready),
            plan.start.activation.eq(command.activation),
            plan.start.weight.eq(command.weight),
            plan.start.accumulator.eq(command.accumulator),
            plan.step.count.eq(depth),
            plan.step.stride.activation.eq(vector_bytes),
            plan.step.stride.weight.eq(command.weight_step_stride),
            plan.tap_x.count.eq(command.taps_x),
            plan.tap_y.count.eq(command.taps_y),
            plan.tile.count.eq(command.tiles),
            plan.tile.stride.accumulator.eq(command.accumulator_tile_stride),
            plan.carry.command.eq(command),
            plan.carry.index.eq(self.order.p.index),
        ]
        for loop in ("tap_x", "tap_y", "tile"):
            for address in ("activation", "weight"):
                m.d.comb += plan[loop].stride[address].eq(command[f"{address}_{loop}_stride"])
        return half_rate(m, tiles.step, name="tile")

    def _plan_weights(self, m: Module, tile: Any, plan: Any) -> None:
        command, rows = tile.carry.command, self._config.rows
        m.d.comb += [
            plan.start.weight.eq(tile.at.weight),
            plan.row.count.eq(rows),
            plan.row.stride.weight.eq(command.weight_row_stride),
            plan.row.stride.row.eq(1),
            plan.carry.depth.eq(Mux(tile.last.step, tile.left.step, rows)),
            plan.carry.zero.eq(command.weight_zero),
            plan.carry.index.eq(tile.carry.index),
        ]

    def _plan_sweep(self, m: Module, tile: Any, plan: Any) -> None:
        command = tile.carry.command
        opens = Cat(tile.first.step, tile.first.tap_x, tile.first.tap_y).all()
        m.d.comb += [
            plan.start.activation.eq(tile.at.activation),
            plan.start.accumulator.eq(tile.at.accumulator),
            plan.point.count.eq(command.points),
            plan.point.stride.activation.eq(command.activation_point_stride),
            plan.point.stride.accumulator.eq(1),
            plan.line.count.eq(command.lines),
            plan.line.stride.activation.eq(command.activation_line_stride),
            plan.line.stride.accumulator.eq(command.points),
            plan.carry.accumulate.eq(command.accumulate | ~opens),
            plan.carry.zero.eq(command.activation_zero),
            plan.carry.index.eq(tile.carry.index),
            plan.carry.finish.valid.eq(tile.final),
            plan.carry.finish.signal.eq(command.signal),
        ]
