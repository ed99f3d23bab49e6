"""What the proofs share: a base class for them, and checkers for channels and queues."""

from typing import NamedTuple

from amaranth import Array, Assert, Assume, Cat, Cover, Module, Mux, Signal, Value
from amaranth.hdl import Elaboratable
from amaranth.lib import wiring


class Followed(NamedTuple):
    """An ideal queue and one item in it, with this cycle's push and before its pop."""

    length: Value
    present: Value
    #: How many items are before it.
    place: Value
    value: Value

    @property
    def is_first(self):
        return self.present & (self.place == 0)


class Proof(Elaboratable):
    """Claims about `dut`. The solver drives its inputs and the reset, within what is assumed.

    A claim says what the block promises at its ports. A lemma ties the block's registers to the
    checker's, which induction needs; it is proved like any claim. Lemmas are left out when a bug is
    planted, so that only a claim can catch it.
    """

    #: Cycles that the induction step looks back.
    induction_depth = 3
    #: Cycles in which to reach each cover, or a planted bug.
    trace_depth = 20

    def __init__(self, dut, *, lemmas=True):
        self.dut, self.m, self._lemmas = dut, Module(), lemmas
        #: Signals that the solver drives.
        self.inputs = [
            Value.cast(value)
            for _, member, value in dut.signature.flatten(dut)
            if member.flow is wiring.In
        ]
        #: Signals that Yosys joins to wires inside `dut`, by their flattened names.
        self.probes = {}
        self.m.submodules.dut = dut
        self.describe(self.m, dut)

    def describe(self, m, dut):
        raise NotImplementedError

    def elaborate(self, platform):
        return self.m

    def claim(self, condition):
        self.m.d.comb += Assert(condition, src_loc_at=1)

    def lemma(self, condition):
        if self._lemmas:
            self.m.d.comb += Assert(condition, src_loc_at=1)

    def assume(self, condition):
        self.m.d.comb += Assume(condition, src_loc_at=1)

    def cover(self, condition):
        self.m.d.comb += Cover(condition, src_loc_at=1)

    def probe(self, path, shape=1):
        """A wire or a memory word inside `dut`."""
        return self.probes.setdefault(path, Signal(shape, name=f"probe_{len(self.probes)}"))

    def past(self, value):
        """`value` a cycle ago, or 0 just after a reset."""
        earlier = Signal(len(Value.cast(value)))
        self.m.d.sync += earlier.eq(value)
        return earlier

    def lasted(self, condition, cycles):
        """Whether `condition` holds now, and did in each of so many cycles before."""
        return condition & self.past(self.lasted(condition, cycles - 1)) if cycles else condition

    def ever(self, condition):
        """Whether `condition` held in some earlier cycle since reset."""
        seen = Signal()
        self.m.d.sync += seen.eq(seen | condition)
        return seen

    def tally(self, up, down, bits=8):
        """How many more cycles had `up` than `down`, before this one."""
        count = Signal(bits)
        self.m.d.sync += count.eq(count + up - down)
        return count

    def steady(self, valid, ready, *payload):
        """The rule of every channel: what is offered stays, unchanged, until it is taken."""
        payload = Cat(payload)
        return ~self.past(valid & ~ready) | valid & (payload == self.past(payload))

    def follow(self, push, value, pop):
        """An ideal queue, in which the solver picks one item to follow. It may pick any."""
        pick = Signal()
        self.inputs.append(pick)
        kept, kept_place, kept_value = Signal(), Signal(8), Signal(len(value))
        stored, picking = self.tally(push, pop), push & pick & ~kept
        now = Followed(
            length=stored + push,
            present=kept | picking,
            place=Mux(picking, stored, kept_place),
            value=Mux(picking, value, kept_value),
        )
        self.m.d.sync += [
            kept.eq(now.present & ~(pop & now.is_first)),
            kept_place.eq(now.place - pop),
            kept_value.eq(now.value),
        ]
        self.lemma(~kept | (kept_place < stored))
        return now

    def queue_level(self, path, depth):
        """How many items the pipeline.Queue at `path` holds, with lemmas on its pointers."""
        produce, consume = (
            self.probe(f"{path}fifo.{name}", range(depth)) for name in ("produce", "consume")
        )
        inner = self.probe(f"{path}fifo.inner_level", range(depth + 1))
        self.lemma((produce < depth) & (consume < depth) & (inner <= depth))
        self.lemma((produce == consume + inner) | (produce + depth == consume + inner))
        front = self.probe(f"{path}fifo.r_rdy")
        self.lemma(front | (inner <= 1))
        return inner + front

    def queue_item(self, path, depth, width, place):
        """That queue's item with `place` others before it. The first may be in its register."""
        words = Array(self.probe(f"{path}fifo.storage[{row}]", width) for row in range(depth))
        full, front = self.probe(f"{path}fifo.r_rdy"), self.probe(f"{path}fifo.r_data", width)
        row = Signal(range(2 * depth))
        self.m.d.comb += row.eq(self.probe(f"{path}fifo.consume", range(depth)) + place - full)
        return Mux(full & (place == 0), front, words[Mux(row < depth, row, row - depth)])
