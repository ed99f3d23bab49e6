"""One ring's pointers: the host's doorbell, the firmware's head and the engine's fence."""

from typing import Any

from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.mailbox import ENTRY_BYTES
from tilemac_spec.registers import POSITION_BITS

#: Positions are whole entries, so these low bits are always 0.
_ENTRY_BITS = exact_log2(ENTRY_BYTES)


class RingPositions(wiring.Component):
    """One context's head and fence, and how they stand to its doorbell, a cycle later.

    `waiting` says that there is an entry to take, and `busy` that one is not finished. Until `run`,
    both positions follow the doorbell, which empties the ring at any position the host likes.
    """

    def __init__(self) -> None:
        inputs = {"run": 1, "doorbell": POSITION_BITS, "data": POSITION_BITS}
        inputs |= {"advance_head": 1, "advance_fence": 1, "set_head": 1, "set_fence": 1}
        outputs = {"head": POSITION_BITS, "fence": POSITION_BITS, "waiting": 1, "busy": 1}
        super().__init__(
            {name: In(width) for name, width in inputs.items()}
            | {name: Out(width) for name, width in outputs.items()}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        doorbell, head, fence, data = (
            position[_ENTRY_BITS:] for position in (self.doorbell, self.head, self.fence, self.data)
        )
        with m.If(self.advance_head):
            m.d.sync += head.eq(head + 1)
        with m.If(self.set_head):
            m.d.sync += head.eq(data)
        with m.If(self.advance_fence):
            m.d.sync += fence.eq(fence + 1)
        with m.If(self.set_fence):
            m.d.sync += fence.eq(data)
        m.d.sync += [self.waiting.eq(doorbell != head), self.busy.eq(doorbell != fence)]
        with m.If(~self.run):
            m.d.sync += [head.eq(doorbell), fence.eq(doorbell), Cat(self.waiting, self.busy).eq(0)]
        return m
