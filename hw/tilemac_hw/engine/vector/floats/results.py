"""The float lanes' back: results and reductions to a scratchpad at once, or to memory in time."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.commands import Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.floats import WORD_BYTES, FloatVector, Result

from ....pipeline import Queue, fires, stage
from ...packer import piece_layout
from ...records import beat_bits, command_layout
from ...scratchpad import write_layout
from ..results import destination_layout
from ..scalers import register
from .reducer import Reducer

#: Steps that can be on their way to memory. It covers the longest pipeline twice over.
QUEUE_STEPS = 128
#: Rows that can be in the lanes at once.
ROWS_IN_FLIGHT = 64


def scratchpad_members(config: Config) -> dict[str, wiring.Member]:
    """A `write` cannot wait, so `claims` names its scratchpad a cycle before `write_enables`."""
    write = write_layout(WORD_BYTES * config.vector_lanes)
    targets = Out(len(Scratchpad))
    return {"write": Out(write), "write_enables": targets, "claims": targets}


def settled(m: Module, queue: Queue, name: str) -> Any:
    """A deep queue's output after a register, since a block RAM's own takes half a cycle."""
    sink = stream.Signature(queue.o.payload.shape()).create(path=(name,))
    with stage(m, queue.o, sink, name=f"{name}_held") as held:
        m.d.sync += held.eq(queue.o.payload)
    return sink


class FloatWriter(wiring.Component):
    """Sends each step's results where their row belongs, and reduces its values.

    A reduction is written in a cycle that the results leave free; `outside` says that its address,
    `reduced`, is past the scratchpad's end. `done` marks a command's last write to a scratchpad or
    to the queue for memory. That queue has `room` for one more step to be `issued`, and the unit
    is `sending` until it is empty. Latency: 2 cycles to a write, and 4 to a piece.
    """

    def __init__(self, config: Config, reach: Any) -> None:
        self._config, lanes = config, config.vector_lanes
        super().__init__(
            {"command": In(command_layout(FloatVector)), "start": In(1), "done": Out(1)}
            | {"destination": In(stream.Signature(destination_layout(reach)))}
            | {"computed": In(1), "values": In(32).array(lanes)}
            | {"converted": In(1), "results": In(32).array(lanes)}
            | {"issued": In(1), "room": Out(1), "sending": Out(1)}
            | {"piece": Out(stream.Signature(piece_layout(config)))}
            | {"outside": Out(1), "reduced": Out(19), **scratchpad_members(config)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        command, lanes = self.command, self._config.vector_lanes
        m.submodules.rows = rows = Queue(self.destination.p.shape(), depth=ROWS_IN_FLIGHT)
        wiring.connect(m, wiring.flipped(self.destination), rows.i)
        row = settled(m, rows, "row")
        written = command.result != Result.NONE
        local = register(m, self.start, "local", written & command.to_scratchpad)
        remote = register(m, self.start, "remote", written & ~command.to_scratchpad)
        narrow = register(m, self.start, "narrow", command.result == Result.INT8)
        last_column = register(m, self.start, "last_column", command.columns - 1, 16)

        first, ends_row, last_lane = self._follow(m, self.converted, last_column, "converted")
        step = Signal(self._step_layout())
        m.d.comb += [
            step.data.eq(Mux(narrow, Cat(value[:8] for value in self.results), Cat(self.results))),
            step.last_byte.eq(Mux(narrow, last_lane, Cat(Const(WORD_BYTES - 1), last_lane))),
            step.first.eq(first),
            step.last.eq(ends_row),
            step.offset.eq(row.p.address),
            row.ready.eq(self.converted & ends_row),
        ]
        self._send(m, step, remote)

        reductions, reducing = self._reduce(m, last_column)
        write = Signal.like(self.write, reset_less=True)
        following = Signal.like(write.address, reset_less=True)
        address = Mux(first, row.p.address, following)
        # The scratchpads and the load unit are far away, so both signals leave from registers.
        m.d.sync += [self.write_enables.eq(self.claims), self.claims.eq(0)]
        m.d.comb += self.write.eq(register(m, self.claims.any(), "written", write))
        with m.If(self.converted & local):
            m.d.sync += [
                self.claims.eq(1 << command.target),
                write.address.eq(address),
                write.data.eq(step.data),
                write.mask.eq(~(Const(2 ** len(write.mask) - 2) << step.last_byte)),
                following.eq(address + Mux(narrow, lanes, WORD_BYTES * lanes)),
            ]
        with m.Elif(reductions.valid):
            m.d.comb += reductions.ready.eq(1)
            m.d.comb += self.outside.eq(self.reduced >= Scratchpad.PARAMETER.size(self._config))
            m.d.sync += [
                self.claims.eq(1 << Scratchpad.PARAMETER),
                write.address.eq(self.reduced),
                write.data[:32].eq(reductions.p),
                write.mask.eq(2**WORD_BYTES - 1),
                self.reduced.eq(self.reduced + command.reduced_stride),
            ]

        ended = Signal()
        m.d.comb += self.done.eq(ended & ~reducing)
        with m.If(fires(row) & row.p.final):
            m.d.sync += ended.eq(1)
        with m.If(self.done):
            m.d.sync += ended.eq(0)
        with m.If(self.start):
            m.d.sync += self.reduced.eq(command.reduced)
        return m

    def _step_layout(self) -> data.StructLayout:
        nbytes = WORD_BYTES * self._config.vector_lanes
        return data.StructLayout(
            {"data": 8 * nbytes, "last_byte": range(nbytes), "first": 1, "last": 1}
            | {"offset": beat_bits(self._config)}
        )

    def _follow(self, m: Module, valid: Any, last_column: Any, name: str) -> tuple[Any, Any, Any]:
        """Whether the step that is `valid` starts its row and ends it, and its last lane."""
        low = exact_log2(self._config.vector_lanes)
        count = Signal(16 - low, name=f"{name}_count")
        ends_row = count == last_column[low:]
        with m.If(valid):
            m.d.sync += count.eq(Mux(ends_row, 0, count + 1))
        return count == 0, ends_row, Mux(ends_row, last_column[:low], 2**low - 1)[:low]

    def _reduce(self, m: Module, last_column: Any) -> tuple[Any, Any]:
        """Returns the stream of reductions, and whether any is still to be taken from it."""
        lanes = self._config.vector_lanes
        m.submodules.reducer = reducer = Reducer(lanes)
        # Each row leaves a cycle free, so only those within the reducer's latency can pile up.
        m.submodules.reductions = reductions = Queue(32, depth=16)
        reduction = register(m, self.start, "reduction", self.command.reduction)
        _, ends_row, last_lane = self._follow(m, self.computed, last_column, "computed")
        m.d.comb += [
            reducer.reduction.eq(reduction),
            reducer.valid.eq(self.computed & reduction.any()),
            reducer.ends_row.eq(ends_row),
            reducer.present.eq(~(Const(2**lanes - 2, lanes) << last_lane)),
            *(port.eq(value) for port, value in zip(reducer.values, self.values, strict=True)),
            reductions.i.valid.eq(reducer.done),
            reductions.i.payload.eq(reducer.result),
        ]
        unwritten = Signal(6)
        m.d.sync += unwritten.eq(unwritten + (reducer.valid & ends_row) - fires(reductions.o))
        return reductions.o, unwritten.any()

    def _send(self, m: Module, step: Any, remote: Any) -> None:
        """Queue the steps for memory, and cut each into pieces as wide as the bus."""
        config, low = self._config, beat_bits(self._config)
        # With these spare places, the queue never turns away a step that had room.
        m.submodules.steps = steps = Queue(step.shape(), depth=QUEUE_STEPS + 1)
        m.d.comb += [steps.i.valid.eq(self.converted & remote), steps.i.payload.eq(step)]
        queued = settled(m, steps, "queued")
        owed = Signal(range(QUEUE_STEPS + 1))
        m.d.sync += owed.eq(owed + (self.issued & remote) - fires(queued))
        m.d.comb += self.room.eq(~(owed[-1] & remote))
        m.d.comb += self.sending.eq(owed.any() | self.piece.valid)

        oldest = queued.p
        part = Signal(range(-(-len(oldest.data) // config.bus_bits)))
        ends = part == oldest.last_byte >> low
        parts = stream.Signature(0).create(path=("parts",))
        m.d.comb += [parts.valid.eq(queued.valid), queued.ready.eq(parts.ready & ends)]
        with stage(m, parts, self.piece, name="piece_held") as held:
            m.d.sync += [
                held.data.eq(oldest.data.word_select(part, config.bus_bits)),
                held.count.eq(Mux(ends, oldest.last_byte[:low] + 1, config.bus_bytes)),
                held.first.eq(oldest.first & (part == 0)),
                held.last.eq(oldest.last & ends),
                held.offset.eq(oldest.offset),
                part.eq(Mux(ends, 0, part + 1)),
            ]
