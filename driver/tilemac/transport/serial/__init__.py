"""The `serial:PORT` devices: a board, over its UART."""

from tilemac_spec.config import Config
from tilemac_spec.link import DEFAULT_BAUD

from .. import uri as uris
from ..link.transport import LinkTransport, open_board
from .line import SerialLine, describe_ports


def connect(uri: uris.Uri, config: Config | None) -> LinkTransport:
    """Take the port and greet the board. Its Config is whatever it was built with."""
    options = uri.read_options(baud=uris.integer(1200, 100_000_000))
    if not uri.target.strip():
        raise ValueError(
            f"name the port, as in serial:/dev/ttyUSB0 or serial:COM3. {describe_ports()}"
        )
    return open_board(SerialLine(uri.target.strip(), options.get("baud", DEFAULT_BAUD)), str(uri))
