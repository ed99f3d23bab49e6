"""Queues and token counters neither lose nor invent an entry."""

from itertools import permutations

from amaranth import Cat, Module
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tests.formal.harness import Proof
from tilemac_hw.engine.records import UNITS
from tilemac_hw.pipeline import fires
from tilemac_spec.commands import INDEX_BITS

DEPTH, WIDTH, SLACK = 6, 4, 3
ORDER = data.StructLayout({"command": data.StructLayout({"wait": UNITS})})


class QueueProof(Proof):
    """Items leave in the order they came, each once, and none is held back."""

    def __init__(self, pipeline, **options):
        super().__init__(pipeline.Queue(WIDTH, depth=DEPTH, slack=SLACK), **options)

    def describe(self, m, dut):
        pushed, value = self.past(fires(dut.i)), self.past(dut.i.payload)
        item = self.follow(pushed, value, fires(dut.o))
        length = item.length

        self.claim(dut.empty == (length == 0))
        self.claim(~dut.o.valid | (length != 0))
        self.claim(~(dut.o.valid & item.is_first) | (dut.o.payload == item.value))
        self.claim(~self.lasted((length != 0) & ~dut.o.valid, 1))
        self.claim(dut.i.ready | (self.past(length) >= DEPTH))
        # An item started while there was `room` is taken when it arrives.
        room = dut.room
        for age in range(1, SLACK + 1):
            room = self.past(room)
            self.claim(~room | dut.i.ready)
            self.lemma(~room | (length < DEPTH - SLACK + age))
        self.cover(self.ever(~dut.i.ready) & fires(dut.o) & fires(dut.i) & item.is_first)

        self.lemma(self.queue_level("", DEPTH) == length)
        self.lemma(~item.present | (self.queue_item("", DEPTH, WIDTH, item.place) == item.value))


class Gates(wiring.Component):
    """The token counters, with each unit's command queue taking from them as in the engine."""

    def __init__(self, tokens):
        self._tokens = tokens.Tokens()
        self._queues = [tokens.CommandQueue(ORDER, depth=2) for _ in range(UNITS)]
        channel = stream.Signature(ORDER)
        super().__init__(
            {"i": In(channel).array(UNITS), "o": Out(channel).array(UNITS)}
            | {"give": In(tokens.PAIRS), "lacks": Out(tokens.PAIRS)}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.tokens = tokens = self._tokens
        m.d.comb += tokens.give.eq(self.give)
        for unit, queue in enumerate(self._queues):
            m.submodules[f"queue_{unit}"] = queue
            wiring.connect(m, wiring.flipped(self.i[unit]), queue.i)
            wiring.connect(m, queue.o, wiring.flipped(self.o[unit]))
            m.d.comb += [
                queue.available.eq(tokens.available[unit]),
                self.lacks[unit].eq(queue.lacks),
            ]
            m.d.comb += tokens.take[unit].eq(queue.take)
        return m


class TokenProof(Proof):
    """A command starts only with a token from each unit that it names, and waits for no other."""

    def __init__(self, tokens, **options):
        super().__init__(Gates(tokens), **options)

    def describe(self, m, dut):
        # A command starts, and takes its tokens, when it is first offered to its unit.
        offered = [self.past(order.valid) for order in dut.o]
        for giver, taker in permutations(range(UNITS), 2):
            order = dut.o[taker]
            wants = order.p.command.wait[giver]
            takes = order.valid & ~offered[taker] & wants
            owed = self.tally(dut.give[giver][taker], takes, INDEX_BITS)
            # A command gives a unit one token at most, and a buffer has fewer commands than this.
            self.assume(~owed.all())

            self.claim(~takes | (owed != 0))
            self.claim(~dut.lacks[taker][giver] | wants & (owed == 0))
            self.cover(
                self.ever(owed == 2) & self.ever(takes & (owed == 1)) & dut.lacks[taker][giver]
            )

            counter = f"tokens.from_{giver}_to_{taker}"
            self.lemma(self.probe(f"{counter}.count", INDEX_BITS) == owed)
            self.lemma(self.probe(f"{counter}.available") == (owed != 0))

        for unit, order in enumerate(dut.o):
            # The queue hands a command on exactly when the unit takes it.
            front = Cat(self.probe(f"queue_{unit}.queue.fifo.{name}") for name in ("r_rdy", "r_en"))
            unblocked = front[0] & ~order.valid & ~dut.lacks[unit].any()
            self.claim(front.all() == fires(order))
            self.claim(front[0] | ~order.valid)
            self.claim(order.valid == self.past(order.valid & ~order.ready | unblocked))
