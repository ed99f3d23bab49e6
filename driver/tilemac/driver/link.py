"""The driver's end of the protocol: it posts entries, polls fences and restarts a dead firmware.

Ctrl-C can arrive between any two lines. So each step either changes one thing, or can be repeated
by the next poll without harm, which the device's idempotent registers allow.
"""

import contextlib
import copy
import os
import secrets
import threading
import time
from collections.abc import Sequence
from typing import NoReturn

from tilemac.errors import DeviceFault, DeviceNotFound, DeviceTimeout, TilemacError
from tilemac.transport.base import Transport
from tilemac_spec.mailbox import ENTRY_BYTES, RING_ENTRIES, Entry, Request
from tilemac_spec.registers import HOST, STOPPED, Status

from .core import Core
from .identity import ALL_ONES
from .ring import Fence, Ring, position, reply_error
from .timeout import Patience

_SESSION, _STATUS = HOST["session"].address, HOST["status"].address
_NOTICES, _NOTICED = HOST["notices"].address, HOST["noticed"].address
_PROGRESS = HOST["progress"].address
_OUTCOME = 4 * Entry._fields.index("outcome")
_STOPPED, _QUIET = int(STOPPED), int(Status.QUIET)


class Link:
    """All of a device's rings, and the lock under which its transport is used."""

    def __init__(self, transport: Transport, contexts: int, watchdog: int) -> None:
        self.transport = transport
        #: Whoever holds this gives up on a device that makes no progress, so taking it needs no
        #: timeout of its own; and only a plain `with` is sure to release a lock on Ctrl-C.
        self.lock = threading.RLock()
        self.rings = [Ring(index) for index in range(contexts)]
        self.core = Core(transport, self.read, watchdog)
        self._pid = os.getpid()
        self._session = 1 + secrets.randbelow(ALL_ONES - 1)
        #: Why the device can no longer be used, if it cannot.
        self._ended: Exception | None = None
        self._closed = False
        self._restarting = True
        self._noticed: int | None = None
        self._progress = 0
        #: Faulted submissions whose last writes may still be on their way to memory.
        self._unsettled: list[Fence] = []
        transport.write(_SESSION, [self._session])
        self._restart()

    @property
    def usable(self) -> bool:
        """Whether `check` would pass."""
        return os.getpid() == self._pid and not self._ended

    def check(self) -> None:
        """Raise unless the device can be used. This needs no lock, which a fork may have lost."""
        if os.getpid() != self._pid:
            raise TilemacError(
                f"{self.transport.uri} was opened by process {self._pid} and cannot be used after "
                "a fork. Open a device in the child, or start workers with the 'spawn' method."
            )
        if self._ended:
            raise copy.copy(self._ended)

    def read(self, addresses: Sequence[int]) -> list[int]:
        """Read registers in one round trip, and make sure that the device is still this one's."""
        self.check()
        with self.lock:
            self.check()
            *values, session = self.transport.read([*addresses, _SESSION])
        if session == self._session:
            return values
        what = {0: "was reset or reprogrammed", ALL_ONES: "reads all ones, so it has gone away"}
        self._end(
            DeviceNotFound(
                f"{self.transport.uri} {what.get(session, 'was opened by another driver')}, and "
                "its device arrays are lost. Open it again."
            )
        )

    def make_room(self, ring: Ring) -> None:
        """Wait until the ring can take an entry."""
        if len(ring.pending) == RING_ENTRIES:
            # Half a ring keeps the engine busy, and saves a round trip for each entry after this.
            with contextlib.suppress(IndexError):
                self.wait(ring.pending[RING_ENTRIES // 2 - 1])

    def post(self, fence: Fence) -> None:
        """Write a fence's entry and ring the doorbell. The caller has the lock, and made room."""
        if self._restarting:
            self._restart()
        self.transport.write(fence.address, fence.entry)
        fence.ring.pending.append(fence)
        self._ring_doorbell(fence.ring)

    def wait(self, fence: Fence) -> None:
        """Wait until a fence is reached, for as long as the device makes progress."""
        if fence.reached:
            return
        self.check()
        with self.lock:
            self.check()
            patience = Patience(self.transport, f"Waiting for {self.transport.uri}")
        with patience:
            while not fence.reached:
                with self.lock:
                    self.check()
                    before = self._fences_reached()
                    if not fence.reached:
                        self.transport.wait()
                        self.poll()
                    after = self._fences_reached()
                    if not fence.reached and patience.exhausted((after, self._progress)):
                        self._time_out(fence)
                if after == before and not fence.reached and threading.active_count() > 1:
                    # Python's locks are not fair: without a pause, no other thread would get in.
                    time.sleep(0.001)

    def poll(self) -> None:
        """Learn which fences have been reached. Unless something failed, it is one round trip."""
        self.check()
        with self.lock:
            self.check()
            if self._restarting:
                self._restart()
            if self._collect() & _STOPPED:
                self._recover(self.core.failure())

    def close(self) -> None:
        """Stop the device and let go of it. In a forked child, the parent's device is left be."""
        if os.getpid() != self._pid:
            return
        with self.lock:
            if self._closed:
                return
            ours, self._ended = not self._ended, ValueError(f"{self.transport.uri} is closed")
            try:
                if ours:
                    with contextlib.suppress(TilemacError):
                        self.core.hold()
            finally:
                self.transport.close()
                self._closed = True

    def _fences_reached(self) -> int:
        return sum(ring.reached for ring in self.rings)

    def _collect(self) -> int:
        busy = [(ring, list(ring.pending)) for ring in self.rings if ring.pending]
        # The order matters. A fence after `notices` was read leaves the interrupt high, a reply is
        # complete before its fence, and QUIET after a fence speaks for that submission's writes.
        addresses = [_NOTICES, _PROGRESS]
        for ring, fences in busy:
            self._ring_doorbell(ring)
            addresses += [ring.fence, *(fence.address + _OUTCOME for fence in fences)]
        notices, self._progress, *values, status = self.read([*addresses, _STATUS])
        words = iter(values)
        for ring, fences in busy:
            last = ring.number_at(next(words))
            if last > ring.submitted:
                self._end(
                    DeviceFault(
                        f"the firmware signalled fence {last} of context {ring.index}, but only "
                        f"{ring.submitted} were submitted"
                    )
                )
            for fence, outcome in zip(fences, words, strict=False):
                if fence.number <= last:
                    if outcome or fence.entry.request == Request.TIMESTAMP:
                        self._read_reply(fence)
                    ring.retire()
        if status & _QUIET:
            self._settle()
        if notices != self._noticed:
            self.transport.write(_NOTICED, [notices])
            self._noticed = notices
        return status

    def _read_reply(self, fence: Fence) -> None:
        reply = Entry(*self.read(range(fence.address, fence.address + ENTRY_BYTES, 4)))
        if reply.outcome:
            fence.error = reply_error(reply, self.transport.remark(fence.address))
            self._unsettled.append(fence)
        elif self.transport.measures_cycles:
            fence.clock = reply.second << 32 | reply.first

    def _settle(self) -> None:
        for fence in self._unsettled:
            fence.settled = True
        self._unsettled.clear()

    def _ring_doorbell(self, ring: Ring) -> None:
        if (submitted := ring.submitted) != ring.rung:
            self.transport.write(ring.doorbell, [position(submitted)])
            ring.rung = submitted

    def _time_out(self, fence: Fence) -> NoReturn:
        error = DeviceTimeout(
            f"{self.transport.uri} made no progress for {self.transport.patience:,.10g} "
            f"{self.transport.tick}: wanted fence {fence.number} of context {fence.ring.index}, "
            f"saw {fence.ring.reached}. The firmware was last at {self.core.whereabouts()}."
        )
        self._recover(error)
        raise copy.copy(error)

    def _recover(self, error: TilemacError) -> None:
        """Fail the submissions that a dead firmware had started, and run the rest on a new one."""
        self._collect()
        heads = [ring.head for ring in self.rings]
        status, staged, *heads = self.read([_STATUS, HOST["staged_context"].address, *heads])
        started: list[Fence] = []
        for ring, head in zip(self.rings, heads, strict=True):
            last = ring.number_at(head) - bool(status & Status.STAGED and staged == ring.index)
            started += [fence for fence in ring.pending if fence.number <= last]
        # Something must fail, or an entry that kills the firmware would be retried for ever.
        for fence in started or [ring.pending[0] for ring in self.rings if ring.pending][:1]:
            fence.error = error
        self._restarting = True
        try:
            self._restart()
        except TilemacError as second:
            self._end(type(error)(f"{error} Restarting it failed too: {second}"))

    def _restart(self) -> None:
        self.core.stop()
        for ring in self.rings:
            while ring.pending and ring.pending[0].error:
                self._unsettled.append(ring.pending[0])
                ring.retire()
            # While the core is held, the head and the fence follow the doorbell.
            ring.rung = ring.reached
            self.transport.write(ring.doorbell, [position(ring.reached)])
            for fence in ring.pending:
                self.transport.write(fence.address, fence.entry)
        self._settle()
        self._noticed = None
        self.core.start()
        self._restarting = False
        for ring in self.rings:
            self._ring_doorbell(ring)

    def _end(self, error: Exception) -> NoReturn:
        self._ended = error
        raise copy.copy(error)
