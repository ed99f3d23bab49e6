"""A timeout that starts again whenever the device makes progress."""

import contextlib
import time

from tilemac.transport.base import Transport

#: Waits shorter than this many seconds show nothing on a terminal.
_QUIET_SECONDS = 1.0


class Patience(contextlib.ExitStack):
    """Times one wait in the device's own ticks, and shows a long one on a terminal."""

    def __init__(self, transport: Transport, description: str) -> None:
        super().__init__()
        self._transport, self._description = transport, description
        self._first = self._since = transport.now()
        self._show_at = time.monotonic() + _QUIET_SECONDS
        self._sign: object = None

    def exhausted(self, sign: object = None) -> bool:
        """Whether `sign`, which changes as the device works, has stood still for too long."""
        now = self._transport.now()
        if sign != self._sign:
            self._sign, self._since = sign, now
        return now - self._since > self._transport.patience
