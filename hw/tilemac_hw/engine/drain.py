"""The store unit's data path: accumulator rows in, bus-wide pieces with their bias out."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.commands import INDEX_BITS
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause

from ..pipeline import Queue, delay, fires
from . import accumulators, scratchpad
from .interface import FAULT
from .loops import Loop, LoopNest
from .packer import piece_layout
from .records import LOCAL_BITS, ROW_BITS, Check, Reach, beat_bits, record_fault


def _label_layout(config: Config) -> data.StructLayout:
    return data.StructLayout(
        {
            "last_column": range(config.cols),
            "first": 1,
            "last": 1,
            "offset": beat_bits(config),
            "add_bias": 1,
            "bias": LOCAL_BITS,
        }
    )


def vector_layout(config: Config) -> data.StructLayout:
    """One accumulator row, and a label that says which part of a row of memory it is."""
    return data.StructLayout({"values": 32 * config.cols, "label": _label_layout(config)})


class AccumulatorReader(wiring.Component):
    """For each row of memory, reads the accumulator row of each of its tiles of columns.

    Its output is a stream, so a stage of any latency can follow. Latency: 6 cycles.
    """

    def __init__(self, config: Config, reach: Reach) -> None:
        self._config = config
        self._tiles = LoopNest(
            loops={"tile": Loop(16, config.cols)},
            addresses={"accumulator": ROW_BITS, "bias": reach.local},
            carry=data.StructLayout(
                {"offset": beat_bits(config), "add_bias": 1, "index": INDEX_BITS}
            ),
        )
        super().__init__(
            {
                "row": self._tiles.signature.members["plan"],
                "read": Out(accumulators.read_signature(config)),
                "vector": Out(stream.Signature(vector_layout(config))),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, latency = self._config, accumulators.READ_LATENCY
        m.submodules.tiles = tiles = self._tiles
        m.submodules.vectors = vectors = Queue(vector_layout(config), depth=16, slack=latency)
        wiring.connect(m, wiring.flipped(self.row), tiles.plan)
        wiring.connect(m, vectors.o, wiring.flipped(self.vector))

        tile = tiles.step.p
        label = Signal(_label_layout(config))
        m.d.comb += [
            self.read.valid.eq(tiles.step.valid & vectors.room),
            self.read.row.eq(tile.at.accumulator),
            tiles.step.ready.eq(self.read.ready & vectors.room),
            label.last_column.eq(Mux(tile.final, tile.left.tile - 1, config.cols - 1)),
            label.first.eq(tile.first.tile),
            label.last.eq(tile.final),
            label.offset.eq(tile.carry.offset),
            label.add_bias.eq(tile.carry.add_bias),
            label.bias.eq(tile.at.bias),
            vectors.i.valid.eq(delay(m, fires(self.read), latency, name="reading", reset=True)),
            vectors.i.p.label.eq(delay(m, label, latency, name="label")),
            vectors.i.p["values"].eq(self.read.values),
        ]
        row, index = tile.at.accumulator, tile.carry.index
        beyond = tiles.step.valid & (row >= config.accumulator_rows)
        record_fault(m, self.fault, Check(beyond, Cause.OUTSIDE_ACCUMULATORS, index, row))
        return m


class BiasAdder(wiring.Component):
    """Cuts each vector into pieces as wide as the bus, and adds each column's bias.

    Latency: 6 cycles. Throughput: a piece a cycle, which is all that the bus can take.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "vector": In(stream.Signature(vector_layout(config))),
                "parameters": Out(scratchpad.read_signature(config.bus_bytes)),
                "piece": Out(stream.Signature(piece_layout(config))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config, latency = self._config, scratchpad.READ_LATENCY
        lanes = config.bus_bytes // 4
        m.submodules.pieces = pieces = Queue(piece_layout(config), depth=16, slack=latency)
        wiring.connect(m, pieces.o, wiring.flipped(self.piece))

        label = self.vector.p.label
        place = Signal(range(-(-config.cols // lanes)))
        last_place = label.last_column >> exact_log2(lanes)
        # `place` steers a wide multiplexer, so the end is tracked in flags of its own.
        starts, following_ends = Signal(init=1), Signal()
        ends = Mux(starts, last_place == 0, following_ends)
        cutting = self.vector.valid & pieces.room
        m.d.comb += self.vector.ready.eq(pieces.room & ends)
        with m.If(cutting):
            m.d.sync += place.eq(Mux(ends, 0, place + 1))
            m.d.sync += [starts.eq(ends), following_ends.eq(place + 1 == last_place)]

        cut = Signal(piece_layout(config))
        m.d.comb += [
            cut.data.eq(self.vector.p["values"].word_select(place, config.bus_bits)),
            cut.count.eq(4 * Mux(ends, (label.last_column & (lanes - 1)) + 1, lanes)),
            cut.first.eq(label.first & starts),
            cut.last.eq(label.last & ends),
            cut.offset.eq(label.offset),
            self.parameters.enable.eq(cutting & label.add_bias),
            self.parameters.address.eq(label.bias + place * config.bus_bytes),
        ]

        late = delay(m, cut, latency, name="cut")
        bias = Mux(delay(m, label.add_bias, latency, name="add_bias"), self.parameters.data, 0)
        totals = (late.data.word_select(n, 32) + bias.word_select(n, 32) for n in range(lanes))
        m.d.comb += [
            pieces.i.valid.eq(delay(m, cutting, latency, name="cutting", reset=True)),
            pieces.i.payload.eq(late),
            pieces.i.p.data.eq(Cat(total[:32] for total in totals)),
        ]
        return m
