"""A UDP socket on this computer alone, whose far end is a simulated board's Ethernet."""

import contextlib
import select
import socket
import threading
from typing import Self

from .network import LONGEST_PAYLOAD, Network

_HOST = "127.0.0.1"
#: Simulated time between two looks at the socket. Less would spend the time in Python.
_SLICE_SECONDS = 10e-6
#: The system's own buffer holds what hosts send beyond this.
_HELD_SYMBOLS = 1 << 16
_NAP_SECONDS = 0.2


class Loopback:
    """`port` is HOST:PORT, for a `udp:` URI. The system chooses a free one."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind((_HOST, 0))
        self.port = f"{_HOST}:{self._socket.getsockname()[1]}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()

    def serve(self, network: Network, stop: threading.Event) -> None:
        """Carry packets until `stop` is set. An idle board uses no CPU time."""
        while not stop.is_set():
            while network.phy.backlog < _HELD_SYMBOLS and not stop.is_set():
                if not select.select([self._socket], [], [], _NAP_SECONDS * network.asleep)[0]:
                    break
                # Windows reports here that an earlier packet found its host gone.
                with contextlib.suppress(ConnectionError):
                    payload, (_, port) = self._socket.recvfrom(1 << 16)
                    if len(payload) <= LONGEST_PAYLOAD:
                        network.send(payload, port)
            if not network.asleep:
                for payload, port in network.run(_SLICE_SECONDS):
                    # As on a real network, a packet that cannot be delivered is lost.
                    with contextlib.suppress(OSError):
                        self._socket.sendto(payload, (_HOST, port))
