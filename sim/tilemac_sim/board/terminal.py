"""A pseudo-terminal whose far end is a simulated board."""

import contextlib
import os
import select
import sys
import threading
from typing import Self

from tilemac.errors import TilemacError

from .simulation import Simulation

#: Byte times between two looks at the terminal. Fewer would spend the time in Python.
_SLICE = 16
#: The system's own buffer holds what a host sends beyond this.
_HELD_BYTES = 1 << 14
_NAP_SECONDS = 0.2


class Terminal:
    """`port` is a name for pyserial. Hosts may come and go, and any baud rate works."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            raise TilemacError("a virtual board needs a pseudo-terminal, which Windows lacks")
        import tty

        # The host's end stays open here too: with no one on it, the board's end would hang up.
        self._board_end, self._host_end = os.openpty()
        tty.setraw(self._host_end)
        os.set_blocking(self._board_end, False)
        self.port = os.ttyname(self._host_end)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._board_end)
        os.close(self._host_end)

    def serve(self, board: Simulation, stop: threading.Event) -> None:
        """Carry bytes until `stop` is set. An idle board uses no CPU time."""
        waiting = bytearray()
        while not stop.is_set():
            idle = board.asleep and not waiting
            if len(waiting) < _HELD_BYTES:
                if select.select([self._board_end], [], [], _NAP_SECONDS * idle)[0]:
                    waiting += os.read(self._board_end, _HELD_BYTES)
                elif idle:
                    continue
            received = board.run(_SLICE, bytes(waiting[:_SLICE]))
            del waiting[:_SLICE]
            if received:
                # As on a real line, bytes are lost once no one has read the buffer empty.
                with contextlib.suppress(BlockingIOError):
                    os.write(self._board_end, received)
