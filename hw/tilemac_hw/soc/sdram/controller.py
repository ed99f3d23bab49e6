"""From requests for beats to the chip's commands. It keeps their order, and leaves rows open."""

import enum
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from ...pipeline import delay, fires
from .chips import BANK_BITS, ROW_BITS, WORD_BITS, Timing
from .interface import PINS, Geometry, Op, closes_all

#: The address line that makes a PRECHARGE close every bank.
_ALL_BANKS = 1 << 10
#: Where the mode register holds the CAS latency. The rest is zero, for bursts of one word.
_LATENCY_SHIFT = 4
#: Registers between a decision to read and its word: the command, two pads, and the beat.
_ROUND_TRIP = 4


class Step(enum.Enum):
    """The chip's commands. UPKEEP is a refresh, or a write of the mode register."""

    PRECHARGE = enum.auto()
    ACTIVATE = enum.auto()
    READ = enum.auto()
    WRITE = enum.auto()
    UPKEEP = enum.auto()


def spacing(timing: Timing, words: int) -> dict[Step, dict[Step, int]]:
    """The fewest cycles from the start of one step to that of another, whatever their banks."""
    beat = dict.fromkeys(Step, words)
    return {
        # The mode is on the address lines a cycle early, so no phase of the clock can garble it.
        Step.PRECHARGE: {Step.ACTIVATE: timing.rp, Step.UPKEEP: max(2, timing.rp)},
        Step.ACTIVATE: {Step.READ: timing.rcd, Step.WRITE: timing.rcd, Step.PRECHARGE: timing.ras}
        | {Step.ACTIVATE: timing.rc, Step.UPKEEP: timing.rc},
        # The data lines rest for a cycle, while the chip lets go of them.
        Step.READ: beat | {Step.WRITE: words + timing.cas_latency + 1},
        Step.WRITE: beat | {Step.PRECHARGE: words - 1 + timing.wr},
        Step.UPKEEP: {Step.PRECHARGE: timing.rfc, Step.ACTIVATE: timing.rfc},
    }


def _looked_up(geometry: Geometry) -> stream.Signature:
    found = {"request": geometry.request, "open": 1, "same_row": 1}
    return stream.Signature(data.StructLayout(found))


class RowTable(wiring.Component):
    """Adds to each request the state in which those before it will have left its bank.

    Latency: 1 cycle. Throughput: a request in two.
    """

    def __init__(self, geometry: Geometry) -> None:
        super().__init__(
            {"i": In(stream.Signature(geometry.request)), "o": Out(_looked_up(geometry))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.rows = rows = memory.Memory(shape=ROW_BITS, depth=1 << BANK_BITS, init=[])
        write_port, read_port = rows.write_port(), rows.read_port(domain="comb")
        open_banks = Signal(1 << BANK_BITS)
        held = Signal.like(self.o.payload, reset_less=True)
        place = self.i.p.place
        m.d.comb += [
            self.i.ready.eq(~self.o.valid),
            self.o.payload.eq(held),
            read_port.addr.eq(place.bank),
            write_port.addr.eq(place.bank),
            write_port.data.eq(place.row),
            write_port.en.eq(fires(self.i)),
        ]
        with m.If(~self.o.valid):
            m.d.sync += [
                self.o.valid.eq(self.i.valid),
                held.request.eq(self.i.payload),
                held.open.eq(open_banks.bit_select(place.bank, 1)),
                held.same_row.eq(read_port.data == place.row),
            ]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(fires(self.i)):
            m.d.sync += open_banks.eq(Mux(closes_all(self.i.p.op), 0, open_banks | 1 << place.bank))
        return m


class Controller(wiring.Component):
    """Gives each request the PRECHARGE and ACTIVATE that it needs, and then a command a word.

    Beats in open rows follow each other with no gap. Every decision is one flag for what is wanted
    and one for whether it is too soon, which keeps the logic shallow. A write is answered as late
    as a read, so by then it is in the chip.
    """

    def __init__(self, geometry: Geometry, timing: Timing) -> None:
        self._geometry, self._timing = geometry, timing
        super().__init__({"port": In(geometry.port), "pins": Out(PINS)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.table = table = RowTable(self._geometry)
        wiring.connect(m, wiring.flipped(self.port.request), table.i)
        request = Signal(self._geometry.request, reset_less=True)
        wants = {step: Signal(name=f"wants_{step.name.lower()}") for step in Step}
        goes = self._pace(m, wants)
        self._plan(m, table.o, request, wants, goes)
        self._issue(m, request, wants, goes)
        return m

    def _pace(self, m: Module, wants: dict[Step, Any]) -> dict[Step, Any]:
        """Whether each step starts in this cycle. Each has a bit for every cycle yet to wait."""
        gaps = spacing(self._timing, self._geometry.words)
        longest = max(max(after.values()) for after in gaps.values())
        waits = {step: Signal(longest, name=f"{step.name.lower()}_waits") for step in Step}
        goes = {step: wants[step] & ~waits[step][0] for step in Step}
        for step, wait in waits.items():
            left = wait[1:]
            for earlier, after in gaps.items():
                left |= goes[earlier].replicate(after.get(step, 1) - 1)
            m.d.sync += wait.eq(left)
        return goes

    def _plan(
        self, m: Module, source: Any, request: Any, wants: dict[Step, Any], goes: dict[Step, Any]
    ) -> None:
        """Take a request, and want each of its steps in turn."""

        def want_access(op: Any) -> None:
            m.d.sync += [wants[Step.READ].eq(op == Op.READ), wants[Step.WRITE].eq(op == Op.WRITE)]

        empty, found = Signal(init=1), source.payload
        m.d.comb += source.ready.eq(empty)
        for step in Step:
            with m.If(goes[step]):
                m.d.sync += wants[step].eq(0)
        with m.If(empty):
            m.d.sync += [request.eq(found.request), empty.eq(~source.valid)]
        with m.If(fires(source)):
            with m.If(closes_all(found.request.op) | found.open & ~found.same_row):
                m.d.sync += wants[Step.PRECHARGE].eq(1)
            with m.Elif(~found.open):
                m.d.sync += wants[Step.ACTIVATE].eq(1)
            with m.Else():
                want_access(found.request.op)
        with m.If(goes[Step.PRECHARGE]):
            m.d.sync += wants[Step.UPKEEP].eq(closes_all(request.op))
            m.d.sync += wants[Step.ACTIVATE].eq(~closes_all(request.op))
        with m.If(goes[Step.ACTIVATE]):
            want_access(request.op)
        with m.If(goes[Step.READ] | goes[Step.WRITE] | goes[Step.UPKEEP]):
            m.d.sync += empty.eq(1)

    def _issue(
        self, m: Module, request: Any, wants: dict[Step, Any], goes: dict[Step, Any]
    ) -> None:
        pins, words, latency = self.pins, self._geometry.words, self._timing.cas_latency
        word_bits = exact_log2(words)
        # A bit for each of a beat's words after its first.
        further = Signal(words)
        m.d.sync += further.eq(
            further[1:] | (goes[Step.READ] | goes[Step.WRITE]).replicate(words - 1)
        )
        beat = Signal.like(request, name="beat", reset_less=True)
        address = Signal(ROW_BITS, reset_less=True)
        with m.If(further[0]):
            m.d.sync += [
                address[:word_bits].eq(address[:word_bits] + 1),
                beat.data.eq(beat.data[WORD_BITS:]),
                beat.strobes.eq(beat.strobes[WORD_BITS // 8 :]),
            ]
        with m.Else():
            m.d.sync += beat.eq(request)
            with m.If(closes_all(request.op)):
                mode = latency << _LATENCY_SHIFT
                m.d.sync += address.eq(Mux(wants[Step.PRECHARGE], mode | _ALL_BANKS, mode))
            with m.Elif(wants[Step.ACTIVATE]):
                m.d.sync += address.eq(request.place.row)
            with m.Else():
                m.d.sync += address.eq(Cat(Const(0, word_bits), request.place.column))

        reads = goes[Step.READ] | further[0] & (beat.op == Op.READ)
        writes = goes[Step.WRITE] | further[0] & (beat.op == Op.WRITE)
        upkeep, precharges = goes[Step.UPKEEP], goes[Step.PRECHARGE]
        m.d.sync += [
            pins.enable.eq(1),
            pins.ras.eq(precharges | goes[Step.ACTIVATE] | upkeep),
            pins.cas.eq(reads | writes | upkeep),
            pins.we.eq(precharges | writes | upkeep & (request.op == Op.MODE)),
            pins.drive.eq(writes),
        ]
        # The mask acts on a read two cycles late. At other times it keeps the chip off the lines.
        listening = delay(m, reads, latency - 1, name="listening", reset=True)
        unmasked = Mux(pins.drive, beat.strobes, listening.replicate(len(pins.mask)))
        m.d.comb += [
            pins.bank.eq(beat.place.bank),
            pins.address.eq(address),
            pins.written.eq(beat.data),
            pins.mask.eq(~unmasked),
        ]

        answer, trip = self.port.answer, latency + _ROUND_TRIP
        gathered = Signal(self._geometry.bus_bits, reset_less=True)
        m.d.sync += gathered.eq(Cat(gathered[WORD_BITS:], pins.read))
        m.d.comb += [
            answer.valid.eq(delay(m, further[0] & ~further[1], trip, name="ending", reset=True)),
            answer.p.tag.eq(delay(m, beat.tag, trip, name="tag")),
            answer.p.data.eq(gathered),
        ]
