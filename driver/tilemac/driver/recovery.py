"""Starting and stopping a device, and what becomes of its submissions when one goes wrong."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Collection
from typing import TYPE_CHECKING, NoReturn

from tilemac.errors import DeviceFault, DeviceTimeout, TilemacError
from tilemac_spec.faults import MEANINGS, Cause
from tilemac_spec.mailbox import Entry, Request
from tilemac_spec.registers import HOST, Status

from .ring import Fence, position

if TYPE_CHECKING:
    from .link import Link


def reply_error(reply: Entry, remark: str) -> DeviceFault:
    """The fault that an entry's reply reports, in words."""
    if reply.outcome not in MEANINGS:
        return DeviceFault(f"the firmware failed a submission with unknown cause {reply.outcome}")
    cause, command, address = Cause(reply.outcome), reply.first, reply.second
    what, place = MEANINGS[cause]
    return DeviceFault(
        f"the device stopped a submission at command {command} because of {what} "
        f"({cause.name}; address {address:#x} is {place})" + (f": {remark}" if remark else ""),
        cause=cause,
        command=command,
        address=address,
    )


class Recovery:
    """The rare half of a `Link`. Its methods need the link's lock, except `close`."""

    def __init__(self, link: Link) -> None:
        self._link, self._closed = link, False

    @property
    def usable(self) -> bool:
        """Whether the link's `check` would pass."""
        return os.getpid() == self._link.pid and not self._link.ended

    def restart(self) -> None:
        """Stop any job, load the firmware afresh, and post again what has not ended or failed."""
        link = self._link
        link.restarting = True
        link.core.stop()
        for ring in link.rings:
            while ring.pending and ring.pending[0].error:
                ring.retire()
            ring.settle()
            # While the core is held, the head and the fence follow the doorbell.
            ring.rung = ring.reached
            link.transport.write(ring.doorbell, [position(ring.reached)])
            for fence in ring.pending:
                link.transport.write(fence.address, fence.entry)
        link.noticed = None
        link.core.start()
        link.restarting = False
        for ring in link.rings:
            link.ring_doorbell(ring)

    def recover(self, error: TilemacError) -> None:
        """Fail the submissions that a dead firmware had started, and run the rest on a new one."""
        link = self._link
        link.collect()
        registers = [HOST[name].address for name in ("status", "staged_context")]
        status, staged, *heads = link.read([*registers, *(ring.head for ring in link.rings)])
        started: list[Fence] = []
        for ring, head in zip(link.rings, heads, strict=True):
            last = ring.number_at(head) - bool(status & Status.STAGED and staged == ring.index)
            started += [fence for fence in ring.pending if fence.number <= last]
        # Something must fail, or an entry that kills the firmware would be retried for ever.
        for fence in started or [ring.pending[0] for ring in link.rings if ring.pending][:1]:
            fence.error = error
        try:
            self.restart()
        except TilemacError as second:
            link.end(type(error)(f"{error} Restarting it failed too: {second}"))

    def time_out(self, fence: Fence) -> NoReturn:
        """Give up on a device that makes no progress towards this fence."""
        link = self._link
        error = DeviceTimeout(
            f"{link.transport.uri} made no progress for {link.core.time_allowed()}: wanted fence "
            f"{fence.number} of context {fence.ring.index}, saw {fence.ring.reached}. "
            f"The firmware was last at {link.core.whereabouts()}."
        )
        self.recover(error)
        raise copy.copy(error)

    def cancel(self, fences: Collection[Fence]) -> None:
        """Fail these pending submissions, and spare the device as much of their work as is safe."""
        for fence in fences:
            # An entry that the firmware has not read yet becomes a timestamp, by one word.
            self._link.transport.write(fence.address, [Request.TIMESTAMP])
            fence.entry = Entry(Request.TIMESTAMP)
            fence.error = TilemacError("the submission was cancelled, after an interrupt")
        # A restart stops whichever job is running, and another's might not bear running twice.
        if all(fence.error for ring in self._link.rings for fence in ring.pending):
            self.restart()

    def close(self) -> None:
        """Stop the device and let go of it. In a forked child, the parent's device is left be."""
        link = self._link
        if os.getpid() != link.pid:
            return
        with link.lock:
            if self._closed:
                return
            ours, link.ended = not link.ended, ValueError(f"{link.transport.uri} is closed")
            try:
                if ours:
                    with contextlib.suppress(TilemacError):
                        link.core.hold()
            finally:
                link.transport.close()
                self._closed = True
