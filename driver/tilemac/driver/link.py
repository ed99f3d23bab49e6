"""The driver's end of the protocol: it copies memory, posts entries and polls fences.

Ctrl-C can arrive between any two lines. So each step either changes one thing, or can be repeated
by the next poll without harm, which the device's idempotent registers allow.
"""

import contextlib
import copy
import os
import secrets
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import NoReturn

from tilemac.errors import DeviceFault, DeviceNotFound, TilemacError
from tilemac.transport.base import Transport
from tilemac_spec.mailbox import ENTRY_BYTES, RING_ENTRIES, Entry, Request
from tilemac_spec.registers import HOST, STOPPED, Status

from .core import Core
from .identity import ALL_ONES
from .recovery import Recovery, reply_error
from .ring import Fence, Ring, position
from .timeout import Timeout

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
        self.pid = os.getpid()
        self._session = 1 + secrets.randbelow(ALL_ONES - 1)
        #: Why the device can no longer be used, if it cannot.
        self.ended: Exception | None = None
        self.restarting = True
        self.noticed: int | None = None
        self._progress = 0
        #: Running totals, for profiles.
        self.traffic: Counter[str] = Counter()
        self.recovery = Recovery(self)
        transport.write(_SESSION, [self._session])
        self.recovery.restart()

    def check(self) -> None:
        """Raise unless the device can be used. This needs no lock, which a fork may have lost."""
        if os.getpid() != self.pid:
            raise TilemacError(
                f"{self.transport.uri} was opened by process {self.pid} and cannot be used after "
                "a fork. Open a device in the child, or start workers with the 'spawn' method."
            )
        if self.ended:
            raise copy.copy(self.ended)

    def read(self, addresses: Sequence[int]) -> list[int]:
        """Read registers in one round trip, and make sure that the device is still this one's."""
        self.check()
        with self.lock:
            self.check()
            *values, session = self.transport.read([*addresses, _SESSION])
        if session == self._session:
            return values
        what = {0: "was reset or reprogrammed", ALL_ONES: "reads all ones, so it has gone away"}
        self.end(
            DeviceNotFound(
                f"{self.transport.uri} {what.get(session, 'was opened by another driver')}, and "
                "its device arrays are lost. Open it again."
            )
        )

    def write_memory(self, address: int, data: bytes | memoryview) -> None:
        """Copy to the device. The caller has the lock."""
        began = time.perf_counter_ns()
        if data:
            self.transport.write_memory(address, data)
        self.traffic.update(bytes_to_device=len(data), copying_ns=time.perf_counter_ns() - began)

    def read_memory(self, address: int, into: memoryview) -> None:
        """Copy from the device. The caller has the lock."""
        began = time.perf_counter_ns()
        if into:
            self.transport.read_memory(address, into)
        # These bytes mean nothing if the device was reset at any time since they were written.
        self.read([])
        self.traffic.update(bytes_from_device=len(into), copying_ns=time.perf_counter_ns() - began)

    def make_room(self, ring: Ring) -> None:
        """Wait until the ring can take an entry."""
        if len(ring.pending) == RING_ENTRIES:
            # Half a ring keeps the engine busy, and saves a round trip for each entry after this.
            with contextlib.suppress(IndexError):
                self.wait(ring.pending[RING_ENTRIES // 2 - 1])

    def post(self, fence: Fence) -> None:
        """Write a fence's entry and ring the doorbell. The caller has the lock, and made room."""
        if self.restarting:
            self.recovery.restart()
        self.transport.write(fence.address, fence.entry)
        fence.ring.pending.append(fence)
        self.ring_doorbell(fence.ring)

    def ring_doorbell(self, ring: Ring) -> None:
        """Tell the device of every entry that it has not heard of."""
        if (submitted := ring.submitted) != ring.rung:
            self.transport.write(ring.doorbell, [position(submitted)])
            ring.rung = submitted

    def wait(self, fence: Fence) -> None:
        """Wait until a fence is reached, for as long as the device makes progress."""
        timeout, began = None, time.perf_counter_ns()
        with contextlib.ExitStack() as shown:
            while not fence.reached:
                self.check()
                with self.lock:
                    self.check()
                    before = self._fences_reached()
                    if not fence.reached:
                        self.transport.wait()
                        self.poll()
                    after, now = self._fences_reached(), time.perf_counter_ns()
                    self.traffic["waiting_ns"] += now - began
                    began = now
                    if not fence.reached:
                        timeout = timeout or shown.enter_context(Timeout(self.transport))
                        if timeout.expired((after, self._progress)):
                            self.recovery.time_out(fence)
                if after == before and not fence.reached and threading.active_count() > 1:
                    # Python's locks are not fair: without a pause, no other thread would get in.
                    time.sleep(0.001)

    def poll(self) -> None:
        """Learn which fences have been reached. Unless something failed, it is one round trip."""
        self.check()
        with self.lock:
            self.check()
            if self.restarting:
                self.recovery.restart()
            if self.collect() & _STOPPED:
                self.recovery.recover(self.core.failure())

    def end(self, error: Exception) -> NoReturn:
        """Raise this error, now and on every later use."""
        self.ended = error
        raise copy.copy(error)

    def collect(self) -> int:
        """Retire the fences that the device has signalled, and return its status."""
        busy = [(ring, list(ring.pending)) for ring in self.rings if ring.pending]
        # The order matters. A fence after `notices` was read leaves the interrupt high, a reply is
        # complete before its fence, and QUIET after a fence speaks for that submission's writes.
        addresses = [_NOTICES, _PROGRESS]
        for ring, fences in busy:
            self.ring_doorbell(ring)
            addresses += [ring.fence, *(fence.address + _OUTCOME for fence in fences)]
        notices, self._progress, *values, status = self.read([*addresses, _STATUS])
        words = iter(values)
        for ring, fences in busy:
            last = ring.number_at(next(words))
            if last > ring.submitted:
                self.end(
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
            for ring in self.rings:
                ring.settle()
        if notices != self.noticed:
            self.transport.write(_NOTICED, [notices])
            self.noticed = notices
        return status

    def _fences_reached(self) -> int:
        return sum(ring.reached for ring in self.rings)

    def _read_reply(self, fence: Fence) -> None:
        reply = Entry(*self.read(range(fence.address, fence.address + ENTRY_BYTES, 4)))
        if reply.outcome:
            fence.error = reply_error(reply, self.transport.remark(fence.address))
        elif self.transport.measures_cycles:
            fence.clock = reply.second << 32 | reply.first
