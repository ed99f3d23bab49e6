"""The vector unit's back: from the lanes' results to pieces of rows, for memory or a scratchpad."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config
from tilemac_spec.vector import Vector, Width

from ...pipeline import Queue, fires, stage
from ..packer import piece_layout
from ..records import Reach, beat_bits, command_layout
from ..scratchpad import write_layout
from .operands import by_width


def step_layout(config: Config) -> data.StructLayout:
    """The results of lanes 0 to `last_lane`, 32 bits each."""
    lanes = config.vector_lanes
    return data.StructLayout({"values": 32 * lanes, "last_lane": range(lanes), "ends_row": 1})


def destination_layout(reach: Reach) -> data.StructLayout:
    """Where a row of results starts, and whether it is its command's `final` one."""
    return data.StructLayout({"address": reach.local, "final": 1})


def scratchpad_write_layout(config: Config) -> data.StructLayout:
    """A write, and the scratchpad that it is for."""
    return data.StructLayout({"write": write_layout(config.bus_bytes), "target": 2})


class ResultWriter(wiring.Component):
    """Narrows each step's results to their width, and sends them where their row belongs.

    `done` marks the last piece of a command. Latency: 1 cycle. Throughput: a piece a cycle, which
    is a whole step unless that is wider than the bus. It remembers where `in_flight` rows go.
    """

    def __init__(self, config: Config, reach: Reach, *, in_flight: int) -> None:
        self._config, self._in_flight = config, in_flight
        super().__init__(
            {
                "command": In(command_layout(Vector)),
                "destination": In(stream.Signature(destination_layout(reach))),
                "step": In(stream.Signature(step_layout(config))),
                "piece": Out(stream.Signature(piece_layout(config))),
                "write": Out(stream.Signature(scratchpad_write_layout(config))),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.rows = rows = Queue(self.destination.p.shape(), depth=self._in_flight)
        wiring.connect(m, wiring.flipped(self.destination), rows.i)
        pieces, row, local = self._cut(m), rows.o.p, self.command.to_scratchpad

        first, following = Signal(init=1), Signal.like(row.address, reset_less=True)
        address = Mux(first, row.address, following)
        m.d.comb += [
            pieces.ready.eq(Mux(local, self.write.ready, self.piece.ready)),
            self.piece.valid.eq(pieces.valid & ~local),
            self.piece.payload.eq(pieces.payload),
            self.piece.p.first.eq(first),
            self.piece.p.offset.eq(row.address),
            self.write.valid.eq(pieces.valid & local),
            self.write.p.target.eq(self.command.target),
            self.write.p.write.address.eq(address),
            self.write.p.write.data.eq(pieces.p.data),
            self.write.p.write.mask.eq(~((2**self._config.bus_bytes - 1) << pieces.p.count)),
        ]
        with m.If(fires(pieces)):
            m.d.sync += [first.eq(pieces.p.last), following.eq(address + pieces.p.count)]
            m.d.comb += [rows.o.ready.eq(pieces.p.last), self.done.eq(pieces.p.last & row.final)]
        return m

    def _cut(self, m: Module) -> Any:
        config, step, width = self._config, self.step.p, self.command.width
        low = beat_bits(config)
        part = Signal(range(-(-4 * config.vector_lanes // config.bus_bytes)))
        last_byte = by_width(
            width, [Cat(Const(w.nbytes - 1, w.value), step.last_lane) for w in Width]
        )
        ends = part == last_byte >> low

        def narrowed(size: Width) -> Any:
            values = range(0, len(step["values"]), 32)
            packed = Cat(step["values"][at : at + 8 * size.nbytes] for at in values)
            return packed if len(packed) <= config.bus_bits else packed.word_select(part, 8 << low)

        parts = stream.Signature(0).create(path=("parts",))
        pieces = stream.Signature(piece_layout(config)).create(path=("pieces",))
        m.d.comb += [parts.valid.eq(self.step.valid), self.step.ready.eq(parts.ready & ends)]
        with stage(m, parts, pieces, name="piece_held") as held:
            m.d.sync += [
                held.data.eq(by_width(width, [narrowed(size) for size in Width])),
                held.count.eq(Mux(ends, last_byte[:low] + 1, config.bus_bytes)),
                held.last.eq(step.ends_row & ends),
                part.eq(Mux(ends, 0, part + 1)),
            ]
        return pieces
