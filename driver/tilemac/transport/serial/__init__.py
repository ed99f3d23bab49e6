"""The `serial:PORT` devices: a board, over its UART."""

from tilemac_spec.config import Config
from tilemac_spec.link import DEFAULT_BAUD

from .. import uri as uris
from ..provenance import warn_of_other_sources
from .line import Line, describe_ports
from .transport import SerialTransport


def connect(uri: uris.Uri, config: Config | None) -> SerialTransport:
    """Take the port and greet the board. Its Config is whatever it was built with."""
    options = uri.read_options(baud=uris.integer(1200, 100_000_000))
    if not uri.target.strip():
        raise ValueError(
            f"name the port, as in serial:/dev/ttyUSB0 or serial:COM3. {describe_ports()}"
        )
    line = Line(uri.target.strip(), options.get("baud", DEFAULT_BAUD))
    try:
        transport = SerialTransport(line, str(uri))
        warn_of_other_sources(transport, "Run `tilemac flash` to bring it up to date.")
    except BaseException:
        line.close()
        raise
    return transport
