"""Dependency tokens, and the queue in which a unit's commands wait for them."""

from itertools import permutations
from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import INDEX_BITS

from ..pipeline import Queue, fires, holder
from .records import UNITS

#: For each unit, a set of units.
PAIRS = data.ArrayLayout(UNITS, UNITS)
QUEUE_DEPTH = 16


class TokenCounter(wiring.Component):
    """Tokens given and not yet taken. `available` follows a give or a take by one cycle."""

    give: In(1)
    take: In(1)
    available: Out(1)

    def __init__(self, *, bits: int = INDEX_BITS) -> None:
        # A buffer has too few commands to overflow INDEX_BITS, so giving never has to wait.
        self.count = Signal(bits)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        with m.If(self.give & ~self.take):
            m.d.sync += [self.count.eq(self.count + 1), self.available.eq(1)]
        with m.If(self.take & ~self.give):
            m.d.sync += [self.count.eq(self.count - 1), self.available.eq(self.count != 1)]
        return m


class Tokens(wiring.Component):
    """A counter for each ordered pair of units. Each port is indexed by the unit that uses it."""

    give: In(PAIRS)
    take: In(PAIRS)
    available: Out(PAIRS)

    def __init__(self, *, bits: int = INDEX_BITS) -> None:
        self._bits = bits
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for giver, taker in permutations(range(UNITS), 2):
            m.submodules[f"from_{giver}_to_{taker}"] = counter = TokenCounter(bits=self._bits)
            m.d.comb += [
                counter.give.eq(self.give[giver][taker]),
                counter.take.eq(self.take[taker][giver]),
                self.available[taker][giver].eq(counter.available),
            ]
        return m


class Barrier(wiring.Component):
    """Tells the commands of two jobs apart in one queue, by a bit that alternates from job to job.

    That bit is `entering` for each new command. If the `oldest` has the next job's, it must `hold`.
    """

    ahead: In(1)
    handover: In(1)
    entering: Out(1)
    oldest: In(1)
    hold: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        odd = Signal()
        m.d.sync += odd.eq(odd ^ self.handover)
        m.d.comb += [self.entering.eq(odd ^ self.ahead), self.hold.eq(self.oldest != odd)]
        return m


class CommandQueue(wiring.Component):
    """One unit's commands: the oldest, which starts once it can take its tokens, and `depth` more.

    `lacks` is the units whose tokens it still waits for. `working` says that a command has started
    and has not yet `finished`. None starts under `hold`, which may depend on `o`'s payload.
    Latency: 3 cycles, or 1 from the last token.
    """

    def __init__(self, order: data.StructLayout, *, depth: int = QUEUE_DEPTH) -> None:
        self._order, self._depth = order, depth
        channel = stream.Signature(order)
        super().__init__(
            {"i": In(channel), "o": Out(channel)}
            | {"available": In(UNITS), "take": Out(UNITS), "lacks": Out(UNITS)}
            | {"finished": In(1), "working": Out(1), "hold": In(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        if self._depth:
            m.submodules.queue = queue = Queue(self._order, depth=self._depth)
            wiring.connect(m, wiring.flipped(self.i), queue.i)
            oldest = queue.o
        else:
            oldest = holder(m, self.i, name="oldest")

        wanted = oldest.p.command.wait
        missing = wanted & ~self.available
        m.d.comb += [
            self.o.payload.eq(oldest.payload),
            oldest.ready.eq(fires(self.o)),
        ]
        starting = Signal()
        m.d.sync += [self.take.eq(0), starting.eq(0)]
        with m.If(oldest.valid & ~self.o.valid & ~self.hold):
            m.d.comb += self.lacks.eq(missing)
            with m.If(missing == 0):
                m.d.sync += [self.o.valid.eq(1), self.take.eq(wanted), starting.eq(1)]
        with m.If(fires(self.o)):
            m.d.sync += self.o.valid.eq(0)

        # No unit's pipeline holds 255 commands, so the same counter serves.
        m.submodules.started = started = TokenCounter(bits=8)
        m.d.comb += [
            started.give.eq(starting),
            started.take.eq(self.finished),
            self.working.eq(started.available),
        ]
        return m
