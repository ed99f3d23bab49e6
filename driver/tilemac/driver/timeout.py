"""A timeout that starts again whenever the device makes progress."""

import contextlib
import time

from tilemac.transport.base import Transport
from tilemac_build import progress

#: Most waits are over long before this, and should not pay for a display.
_UNSHOWN_SECONDS = 0.3


class Timeout(contextlib.ExitStack):
    """Times one wait in the device's own ticks, and shows a long one on a terminal."""

    def __init__(self, transport: Transport, description: str = "") -> None:
        super().__init__()
        self._transport, self._description = (
            transport,
            description or f"Waiting for {transport.uri}",
        )
        self._first = self._since = transport.now()
        self._show_at = time.monotonic() + _UNSHOWN_SECONDS
        self._task: progress.Task | None = None
        self._sign: object = None

    def expired(self, sign: object = None) -> bool:
        """Whether `sign`, which changes as the device works, has stood still for too long."""
        now = self._transport.now()
        if sign != self._sign:
            self._sign, self._since = sign, now
        if time.monotonic() > self._show_at:
            text = f"{self._description}: {now - self._first:,.0f} {self._transport.tick}"
            self._task = self._task or self.enter_context(progress.task(text))
            self._task.describe(text)
        return now - self._since > self._transport.timeout
