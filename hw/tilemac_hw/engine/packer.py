"""Packs the pieces of a row into bus beats, wherever the row starts."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from ..pipeline import fires, stage
from .ports import write_beat_layout
from .records import beat_bits
from .scratchpad import rotate_up


def piece_layout(config: Config) -> data.StructLayout:
    """The first `count` bytes of `data`. A row's `first` piece goes `offset` bytes into a beat."""
    return data.StructLayout(
        {
            "data": config.bus_bits,
            "count": range(config.bus_bytes + 1),
            "first": 1,
            "last": 1,
            "offset": beat_bits(config),
        }
    )


class Packer(wiring.Component):
    """Rotates each piece to its byte lanes, and sends a beat when one is full or its row ends.

    What spills over a beat's end is kept for the next. Latency: 1 cycle. Throughput: a piece a
    cycle, and one cycle more for a row whose last piece spills.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "piece": In(stream.Signature(piece_layout(config))),
                "beat": Out(stream.Signature(write_beat_layout(config))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width, piece = self._config.bus_bytes, self.piece.p

        layout = data.StructLayout({"data": 8 * width, "lanes": width, "spill": width, "last": 1})
        placed = stream.Signature(layout).create(path=("placed",))
        following = Signal.like(piece.offset)
        start = Mux(piece.first, piece.offset, following)
        wanted = (~((2**width - 1) << piece.count))[:width]
        with stage(m, self.piece, placed, name="placed_held") as held:
            m.d.sync += [
                held.data.eq(rotate_up(piece.data, start, unit=8)),
                Cat(held.lanes, held.spill).eq(wanted << start),
                held.last.eq(piece.last),
                following.eq(start + piece.count),
            ]

        kept = Signal(8 * width, reset_less=True)
        kept_lanes = Signal(width)
        flushing = Signal()
        complete = placed.p.last | placed.p.lanes[-1]
        from_kept = Cat(lane.replicate(8) for lane in kept_lanes)
        m.d.comb += [
            self.beat.valid.eq(flushing | (placed.valid & complete)),
            self.beat.p.data.eq((kept & from_kept) | (placed.p.data & ~from_kept)),
            self.beat.p.strobes.eq(kept_lanes | Mux(flushing, 0, placed.p.lanes)),
            placed.ready.eq(self.beat.ready & ~flushing),
        ]
        with m.If(flushing & self.beat.ready):
            m.d.sync += [flushing.eq(0), kept_lanes.eq(0)]
        with m.If(fires(placed)):
            m.d.sync += [
                kept.eq(Mux(complete, placed.p.data, self.beat.p.data)),
                kept_lanes.eq(Mux(complete, placed.p.spill, self.beat.p.strobes)),
                flushing.eq(placed.p.last & placed.p.spill[0]),
            ]
        return m
