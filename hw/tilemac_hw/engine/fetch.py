"""Reads a submission from memory: its bindings first, then its commands."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.commands import COMMAND_BYTES, SLOTS
from tilemac_spec.config import Config
from tilemac_spec.memory import ADDRESS_BITS

from ..pipeline import Queue, fires
from .interface import JOB
from .records import FULL_REACH, Reach, burst_layout

#: Records asked for and not yet decoded. There is room for all of them, so fetched beats never
#: hold up a load's beats behind them. More would only delay a submission's first loads.
AHEAD = 4
#: A stream of records, and in the same cycle the `base` that the bindings give to `slot`.
RECORDS = wiring.Signature(
    dict(stream.Signature(data.StructLayout({"bits": 8 * COMMAND_BYTES, "error": 1})).members)
    | {"slot": In(range(SLOTS)), "base": Out(ADDRESS_BITS)}
)
_RECORD_BITS = exact_log2(COMMAND_BYTES)


def record_address(job: Any, bound: Any, index: Any) -> Any:
    """Where command `index` lies, or the bindings until they are `bound`."""
    place = Mux(bound, job.commands[_RECORD_BITS:] + index, job.bindings[_RECORD_BITS:])
    return Cat(Const(0, _RECORD_BITS), place)[: len(job.commands)]


class Fetcher(wiring.Component):
    """Asks for each 64-byte record as one burst, and joins the beats that come back.

    It keeps the first record, the bindings, in a small RAM. It starts when it leaves reset.
    Latency: 2 cycles, and one for each beat of a record.
    """

    def __init__(self, config: Config, reach: Reach = FULL_REACH) -> None:
        self._config, self._reach = config, reach
        self._beat = data.StructLayout({"data": config.bus_bits, "error": 1})
        super().__init__(
            {
                "job": In(JOB),
                "burst": Out(stream.Signature(burst_layout(config))),
                "beat": In(stream.Signature(self._beat, always_ready=True)),
                "record": Out(RECORDS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        self._request(m)
        self._join(m)
        return m

    def _request(self, m: Module) -> None:
        bound = Signal()
        asked = Signal(self._reach.command)
        ahead = Signal(range(AHEAD + 1))
        address = Signal(self._reach.memory, reset_less=True)
        burst = self.burst.p

        # Every other cycle is quick enough, and leaves the cycles between to loads.
        ask = (ahead != AHEAD) & (~bound | (asked != self.job.count))
        with m.If(self.burst.ready):
            m.d.sync += self.burst.valid.eq(0)
        with m.If(~self.burst.valid):
            m.d.sync += self.burst.valid.eq(ask)
            m.d.sync += address.eq(record_address(self.job, bound, asked))
        m.d.comb += [
            burst.address.eq(address),
            burst.last_byte.eq(address | (COMMAND_BYTES - 1)),
            burst.index.eq(asked),
        ]
        with m.If(fires(self.burst)):
            m.d.sync += [bound.eq(1), asked.eq(asked + bound)]
        m.d.sync += ahead.eq(ahead + fires(self.burst) - fires(self.record))

    def _join(self, m: Module) -> None:
        beats = COMMAND_BYTES // self._config.bus_bytes
        m.submodules.beats = queue = Queue(self._beat, depth=AHEAD * beats)
        m.d.comb += [queue.i.valid.eq(self.beat.valid), queue.i.payload.eq(self.beat.payload)]

        bits = Signal(8 * COMMAND_BYTES, reset_less=True)
        errors = Signal(beats)
        joined = Signal(range(beats))
        m.d.comb += [
            self.record.payload.bits.eq(bits),
            self.record.payload.error.eq(errors.any()),
            queue.o.ready.eq(~self.record.valid | self.record.ready),
        ]
        with m.If(self.record.ready):
            m.d.sync += self.record.valid.eq(0)
        with m.If(fires(queue.o)):
            m.d.sync += [
                bits.eq(Cat(bits[self._config.bus_bits :], queue.o.p.data)),
                errors.eq(Cat(errors[1:], queue.o.p.error)),
                joined.eq(joined + 1),
                self.record.valid.eq(joined == beats - 1),
            ]
        self._keep_bindings(m, queue.o, joined, beats)

    def _keep_bindings(self, m: Module, beat: Any, place: Signal, beats: int) -> None:
        m.submodules.bases = bases = memory.Memory(
            shape=self._config.bus_bits, depth=beats, init=[]
        )
        write, read = bases.write_port(), bases.read_port(domain="comb")
        kept = Signal()
        with m.If(fires(beat) & (place == beats - 1)):
            m.d.sync += kept.eq(1)
        in_beat = exact_log2(SLOTS // beats)
        m.d.comb += [
            write.en.eq(~kept),
            write.addr.eq(place),
            write.data.eq(beat.p.data),
            read.addr.eq(self.record.slot[in_beat:]),
            self.record.base.eq(read.data.word_select(self.record.slot[:in_beat], ADDRESS_BITS)),
        ]
