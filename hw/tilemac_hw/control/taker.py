"""Takes a job from a ring for the firmware, which would need a hundred cycles to copy it."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.commands import COMMAND_BYTES, INDEX_BITS
from tilemac_spec.mailbox import ENTRY_BYTES, MAILBOX, RING_BYTES
from tilemac_spec.registers import CORE, MAX_CONTEXTS, OVERLAP, POSITION_BITS, Event

from ..pipeline import delay
from .ram import ENTRY_PORT

#: The words of an entry that make a job, in their order there.
WORDS = ("count", "commands", "bindings")
#: Cycles from a word's address until it is in `word`. A block RAM's output takes one to itself.
_LATENCY = 2
_NOT_OF_A_JOB = (1 << 32) - (1 << INDEX_BITS) - OVERLAP


class Taker(wiring.Component):
    """Finds the `reply` to a read of one `context`'s `take`, which is `asking` until `answered`.

    If the only one of the `events` is that context's entry, its three words are `found` in `word`,
    one after another. Then `stage` says that they make a job. Latency: 6 cycles.
    """

    def __init__(self, contexts: int) -> None:
        self._contexts = contexts
        super().__init__(
            {"asking": In(1), "answered": In(1), "reply": Out(CORE["take"].width)}
            | {"context": In(range(MAX_CONTEXTS)), "events": In(CORE["any_event"].width)}
            | {"heads": In(POSITION_BITS).array(contexts), "ram": Out(ENTRY_PORT)}
            | {"word": Out(32), "found": Out(len(WORDS)), "stage": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # One bit walks along this.
        steps, working = Signal(_LATENCY + len(WORDS) + 1), Signal()
        m.d.sync += steps.eq(steps << 1)
        m.d.comb += self.found.eq(steps[_LATENCY:])
        self._read_entry(m, steps[: len(WORDS)])
        wrong = self._check_words(m)

        with m.If(self.asking & ~working & self.events.any()):
            m.d.sync += working.eq(1)
            with m.If(self.events == 1 << self.context):
                m.d.sync += steps.eq(1)
            with m.Else():
                m.d.sync += self.reply.eq(self.events)
        with m.If(steps[-1]):
            m.d.comb += self.stage.eq(~wrong)
            m.d.sync += self.reply.eq(Mux(wrong, 1 << self.context, Event.TAKEN.value))
        with m.If(self.answered):
            m.d.sync += [working.eq(0), self.reply.eq(0)]
        return m

    def _read_entry(self, m: Module, reading: Any) -> None:
        in_ring = slice(exact_log2(ENTRY_BYTES), exact_log2(RING_BYTES))
        entry = Signal(in_ring.stop - in_ring.start, reset_less=True)
        for context, head in enumerate(self.heads):
            with m.If(self.context == context):
                m.d.sync += entry.eq(head[in_ring])
        rings, rest = divmod(MAILBOX["rings"].address, MAILBOX["rings"].nbytes)
        assert not rest, "the rings must be aligned to their size"
        m.d.comb += [
            self.ram.enable.eq(reading.any()),
            self.ram.address.eq(Cat(reading[1:], entry, self.context, Const(rings))),
            self.word.eq(delay(m, self.ram.data, 1, name="word")),
        ]

    def _check_words(self, m: Module) -> Signal:
        """Whether the entry is no job, by the rule of `Entry.is_job`."""
        word, wrong = self.word, Signal(reset_less=True)
        with m.If(self.found[0]):
            m.d.sync += wrong.eq(~word[:INDEX_BITS].any() | (word & _NOT_OF_A_JOB).any())
        with m.Elif(self.found.any() & word[: exact_log2(COMMAND_BYTES)].any()):
            m.d.sync += wrong.eq(1)
        return wrong
