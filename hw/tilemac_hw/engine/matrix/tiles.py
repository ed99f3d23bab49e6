"""A `Matmul` as a stream of weight tiles, each with its pass of activations."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.commands import INDEX_BITS, Matmul
from tilemac_spec.config import Config

from ...pipeline import half_rate, link
from ..loops import Loop, LoopNest
from ..records import PLAIN, ROW_BITS, Reach, command_layout, options_of, order_layout
from .interface import by_format


def tile_signature(config: Config, reach: Reach) -> stream.Signature:
    """Tiles, each with where it is `at`, and how many bytes of its vectors lie within the depth.

    One that `opens` its rows of accumulators is the first to add to them.
    """
    at = {"activation": reach.local, "weight": reach.local, "accumulator": ROW_BITS}
    tile = {"at": data.StructLayout(at), "length": config.activation_bytes.bit_length()}
    order = {"command": command_layout(Matmul, *options_of(config)), "index": INDEX_BITS}
    return stream.Signature(data.StructLayout(tile | {"opens": 1, "final": 1} | order))


class TileWalker(wiring.Component):
    """Loops over the depth, the kernel's width and height, and the tiles of output columns.

    Throughput: a tile in every other cycle.
    """

    def __init__(self, config: Config, reach: Reach) -> None:
        self._config = config
        order = stream.Signature(order_layout(Matmul, *options_of(config)))
        super().__init__({"order": In(order), "tile": Out(tile_signature(config, reach))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, command, tile = self._config, self.order.p.command, self.tile.p
        # A loop's unit is fixed, so the depth is scaled until every format's step is as long.
        rows, unit = config.rows, config.activation_bytes
        steps = Loop(16 if config.formats == PLAIN else 18, unit)
        shifts = {f: exact_log2(unit // f.step(rows)) for f in config.formats}
        depth = by_format(config, command, lambda f: command.depth.shift_left(shifts[f]))
        stride = by_format(config, command, lambda f: f.vector_bytes(rows))
        m.submodules.nest = nest = LoopNest(
            loops={"step": steps, "tap_x": Loop(8), "tap_y": Loop(8), "tile": Loop(16)},
            addresses=tile.at.shape().members,
            carry=data.StructLayout({"command": command.shape(), "index": INDEX_BITS}),
            borrow=True,
        )
        plan = nest.plan.p
        m.d.comb += [
            *link(self.order, nest.plan),
            plan.step.count.eq(depth),
            plan.step.stride.activation.eq(stride),
            plan.step.stride.weight.eq(command.weight_step_stride),
            plan.tap_x.count.eq(command.taps_x),
            plan.tap_y.count.eq(command.taps_y),
            plan.tile.count.eq(command.tiles),
            plan.tile.stride.accumulator.eq(command.accumulator_tile_stride),
            plan.carry.command.eq(command),
            plan.carry.index.eq(self.order.p.index),
        ]
        m.d.comb += [plan.start[address].eq(command[address]) for address, _ in tile.at.shape()]
        for loop in ("tap_x", "tap_y", "tile"):
            for address in ("activation", "weight"):
                m.d.comb += plan[loop].stride[address].eq(command[f"{address}_{loop}_stride"])

        step = nest.step.p
        scaled = Mux(step.last.step, step.left.step[: unit.bit_length()], unit)
        length = by_format(config, command, lambda f: scaled[f.vector_bytes(rows) < unit :])
        m.d.comb += [
            *link(half_rate(m, nest.step, name="step"), self.tile),
            tile.at.eq(step.at),
            tile.length.eq(length),
            tile.opens.eq(Cat(step.first.step, step.first.tap_x, step.first.tap_y).all()),
            tile.final.eq(step.final),
            tile.command.eq(step.carry.command),
            tile.index.eq(step.carry.index),
        ]
        return m
