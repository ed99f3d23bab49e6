"""Datagrams as a line that keeps its order. tilemac_spec.datagram says how."""

import secrets

from tilemac.errors import DeviceNotFound
from tilemac_spec.datagram import NUMBERS, REQUEST_BYTES, Datagram, Kind, is_newer

from ..link.line import Line, Silence
from .socket import Socket

#: So many answers to a claim, none of them a yes, mean that others claim the board all the time.
_CLAIMS = 64


class Session(Line):
    """One host's turn with a board. It begins with the first bytes sent."""

    def __init__(self, socket: Socket, uri: str) -> None:
        self._socket, self._uri = socket, uri
        self._session = 1 + secrets.randbelow(NUMBERS - 1)
        self._claimed = False
        self._held = bytearray()
        #: The numbers of the last datagram sent, and of the last one taken.
        self._sent = 0
        self._taken: int | None = None

    def send(self, data: bytes) -> None:
        if not self._claimed:
            self._claim()
        # A request stays whole, so a datagram that is lost damages none beside it.
        if len(self._held) + len(data) > REQUEST_BYTES:
            self.flush()
        self._held += data

    def flush(self) -> None:
        if self._held:
            data, self._held = bytes(self._held), bytearray()
            self._sent += 1
            self._socket.send(Datagram(Kind.REQUESTS, self._session, self._sent, data).pack())

    def receive(self) -> tuple[bytes, float]:
        self.flush()
        payload, seconds = self._socket.receive()
        match Datagram.unpack(payload):
            case Datagram(Kind.REPLIES, self._session, number, data):
                if self._taken is None or is_newer(number, self._taken):
                    self._taken = number
                    return data, seconds
            case Datagram(Kind.REFUSED, session) if session != self._session:
                what = "opened by another process" if session else "reset or reprogrammed"
                raise DeviceNotFound(
                    f"{self._uri} was {what}, and its device arrays are lost. Open it again."
                )
        return b"", seconds

    def close(self) -> None:
        self._socket.close()

    def too_noisy(self) -> str:
        return (
            "is behind a network that loses or damages too many packets to use. Try another "
            "cable, and short wires to the Ethernet module."
        )

    def no_board(self, heard: bytes, seconds: float) -> str:
        if heard:
            return f"does not answer like a tilemac: it sent {heard[:24]!r}."
        return (
            f"has been silent for {seconds:g} seconds. Check the address, the cable and the power. "
            "A board forgets its bitstream when switched off: `tilemac flash --link ethernet` "
            "loads it."
        )

    def _claim(self) -> None:
        """Replace the board's session, which the answer to a first guess tells, with this one."""
        silence, guess, stray, claims = Silence(self), 0, b"", 0
        due = True
        while not silence.too_long and claims < _CLAIMS:
            if due:
                self._socket.send(Datagram(Kind.CLAIM, guess, self._session).pack())
            payload, seconds = self._socket.receive()
            due = silence.time_to_try(b"", seconds)
            match Datagram.unpack(payload):
                case Datagram(Kind.CLAIMED, self._session):
                    self._claimed = True
                    return
                case Datagram(Kind.CLAIMED, session):
                    due, guess, claims = due or session != guess, session, claims + 1
                case _:
                    stray = payload or stray
        instead = self.too_noisy() if claims else self.no_board(stray, silence.limit)
        raise DeviceNotFound(f"{self._uri} {instead}")
