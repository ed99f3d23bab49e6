"""The small bus inside the control block, and a clock crossing for it."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import cdc, wiring
from amaranth.lib.wiring import In, Out

#: Wishbone Classic as the initiator sees it, with `stb` standing for `cyc` too. `adr` counts words.
#: A request is steady until the one cycle of `ack`, which is never the request's first. `err` comes
#: with `ack`, for an access that was refused. `fetch` marks the read of an instruction.
WISHBONE = wiring.Signature(
    {
        "stb": Out(1),
        "adr": Out(30),
        "we": Out(1),
        "sel": Out(4),
        "dat_w": Out(32),
        "fetch": Out(1),
        "ack": In(1),
        "err": In(1),
        "dat_r": In(32),
    }
)


def request(bus: Any) -> Any:
    """All that an initiator drives but `stb`, as one value that can be read or assigned."""
    return Cat(bus.adr, bus.we, bus.sel, bus.dat_w, bus.fetch)


class Crossing(wiring.Component):
    """Carries accesses from `domain` to `sync`, whatever the two clocks are.

    Each side flips one bit when it has put something in its registers, and only those two bits are
    synchronised. They have no reset, so resetting one side alone cannot invent an access. An access
    takes three more cycles of each clock.
    """

    def __init__(self, domain: str) -> None:
        self._domain = domain
        super().__init__({"initiator": In(WISHBONE), "target": Out(WISHBONE)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        near, far, near_clock = self.initiator, self.target, m.d[self._domain]
        asked, answered = Signal(reset_less=True), Signal(reset_less=True)
        asked_far, answered_near = Signal(), Signal()
        m.submodules.ask = cdc.FFSynchronizer(asked, asked_far)
        m.submodules.answer = cdc.FFSynchronizer(answered, answered_near, o_domain=self._domain)

        question = Signal(len(request(near)), reset_less=True)
        waiting = Signal(reset_less=True)
        m.d.comb += near.ack.eq(waiting & (asked == answered_near))
        with m.If(near.ack):
            near_clock += waiting.eq(0)
        with m.Elif(near.stb & ~waiting):
            near_clock += [question.eq(request(near)), asked.eq(~asked), waiting.eq(1)]

        reply = Signal(33, reset_less=True)
        m.d.comb += [request(far).eq(question), Cat(near.dat_r, near.err).eq(reply)]
        m.d.comb += far.stb.eq(asked_far != answered)
        with m.If(far.stb & far.ack):
            m.d.sync += [reply.eq(Cat(far.dat_r, far.err)), answered.eq(asked_far)]
        return m
