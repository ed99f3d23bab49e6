"""A context's ring of requests, and the fences that say when each is finished."""

from __future__ import annotations

import copy
from collections import deque
from typing import TYPE_CHECKING

from tilemac.errors import TilemacError
from tilemac_spec.mailbox import ENTRY_BYTES, MAILBOX, RING_BYTES, Entry
from tilemac_spec.registers import HOST, POSITION_BITS

if TYPE_CHECKING:
    from .link import Link

_POSITIONS = 1 << POSITION_BITS


def position(entries: int) -> int:
    """What a doorbell, head or fence register holds after this many entries."""
    return entries * ENTRY_BYTES % _POSITIONS


class Fence:
    """The end of one submission. A context's fences are reached in the order they were made."""

    def __init__(self, link: Link, ring: Ring, entry: Entry) -> None:
        self._link, self.ring, self.entry = link, ring, entry
        #: Counts the context's submissions from 1. Unlike the registers, it never wraps.
        self.number = ring.submitted + 1
        #: Where the host sees the entry.
        self.address = ring.base + position(self.number - 1) % RING_BYTES
        #: Whether the driver has seen the submission end, well or badly.
        self.reached = False
        #: Whether the engine is also sure to have left its buffers alone from then on.
        self.settled = False
        self.error: TilemacError | None = None
        #: For a timestamp that has been reached, the device's clock. The model has none.
        self.clock: int | None = None

    def __repr__(self) -> str:
        return f"<Fence {self.number} of context {self.ring.index}>"

    def wait(self) -> None:
        """Wait for the submission to end, and raise its fault if it had one."""
        self._link.wait(self)
        if self.error:
            # The original would collect the frames of every waiter, and keep their arrays alive.
            raise copy.copy(self.error)

    def done(self) -> bool:
        """Whether the submission has ended, well or badly. This does not wait."""
        if not self.reached:
            self._link.poll()
        return self.reached


class Ring:
    """The host's record of one ring. The link reads and writes the device's."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.doorbell = HOST["doorbell"].of(index)
        self.head = HOST["head"].of(index)
        self.fence = HOST["fence"].of(index)
        self.base = MAILBOX["rings"].host + index * RING_BYTES
        #: Fences not yet reached, oldest first. Appending to it is what makes a submission.
        self.pending: deque[Fence] = deque()
        #: The number of the last fence reached.
        self.reached = 0
        #: The number of the last entry that the doorbell is known to cover.
        self.rung = 0
        #: Whether a submission has failed since the context last looked.
        self.faulted = False
        #: Failed submissions whose last writes may still be on their way to memory.
        self.unsettled: list[Fence] = []

    @property
    def submitted(self) -> int:
        """The number of the last fence made."""
        return self.pending[-1].number if self.pending else self.reached

    def number_at(self, register: int) -> int:
        """Undo the wrap of a head or fence register, which is never far past `reached`."""
        return self.reached + (register - position(self.reached)) % _POSITIONS // ENTRY_BYTES

    def retire(self) -> None:
        """Mark the oldest pending fence as reached. If interrupted, this can be done again."""
        fence = self.pending[0]
        if fence.error:
            self.faulted = True
            self.unsettled.append(fence)
        fence.settled = fence.error is None
        self.reached = fence.number
        fence.reached = True
        self.pending.popleft()

    def settle(self) -> None:
        """Note that the engine has no write on its way to memory."""
        while self.unsettled:
            self.unsettled[-1].settled = True
            self.unsettled.pop()
