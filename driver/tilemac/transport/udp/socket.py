"""A UDP socket to one board, with each way that it can fail put into words."""

import errno
import socket
import time

from tilemac.errors import DeviceNotFound

from ..link.line import TICK_SECONDS


class Socket:
    """The system passes on only those packets that come from the board's address and port."""

    def __init__(self, host: str, port: int, uri: str) -> None:
        self._uri = uri
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.settimeout(TICK_SECONDS)
        try:
            self._socket.connect((host, port))
        except (OSError, UnicodeError, TypeError) as error:  # The last two are for a bad name.
            self._socket.close()
            raise DeviceNotFound(f"{uri} cannot be reached over IPv4: {error}") from None

    def send(self, payload: bytes) -> None:
        """Send one packet. If the system has no room for it, it is lost like any other."""
        try:
            self._socket.send(payload)
        except OSError as error:
            if not isinstance(error, TimeoutError) and error.errno != errno.ENOBUFS:
                raise self._unreachable(error) from None

    def receive(self) -> tuple[bytes, float]:
        """One packet, or nothing after a tick, and the seconds to count against the board."""
        start = time.monotonic()
        try:
            payload = self._socket.recv(1 << 16)
        except TimeoutError:
            payload = b""
        except OSError as error:
            raise self._unreachable(error) from None
        return payload, min(time.monotonic() - start, 2 * TICK_SECONDS)

    def close(self) -> None:
        """Let go of the socket. Closing twice is harmless."""
        self._socket.close()

    def _unreachable(self, error: OSError) -> DeviceNotFound:
        if isinstance(error, ConnectionError):
            return DeviceNotFound(
                f"nothing listens at {self._uri}: that address is another computer's, or a "
                "virtual board there has stopped."
            )
        return DeviceNotFound(
            f"{self._uri} cannot be reached ({error}). Check the cable, the power, and that this "
            "computer has an address in the board's network."
        )
