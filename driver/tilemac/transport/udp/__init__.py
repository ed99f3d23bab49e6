"""The `udp:HOST` devices: a board, over Ethernet."""

from tilemac_spec.config import Config
from tilemac_spec.datagram import PORT

from .. import uri as uris
from ..link.transport import LinkTransport, open_board
from .session import Session
from .socket import Socket


def connect(uri: uris.Uri, config: Config | None) -> LinkTransport:
    """Take the board from whoever has it, and greet it. Its Config is what it was built with."""
    uri.read_options()
    host, colon, port = uri.target.strip().removeprefix("//").partition(":")
    if not host:
        raise ValueError("name the board's address, as in udp:192.168.1.50 or udp:HOST:PORT")
    try:
        number = uris.integer(1, 65535)(port) if colon else PORT
    except ValueError as error:
        raise ValueError(f"the port in {str(uri)!r} must be {error}, not {port!r}") from None
    return open_board(Session(Socket(host, number, str(uri)), str(uri)), str(uri))
