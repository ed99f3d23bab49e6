"""Finding a board's serial port, which goes away while the board is programmed."""

import time
from typing import TYPE_CHECKING, Any

from tilemac_spec.link import DEFAULT_BAUD

from ...errors import DeviceNotFound
from ...transport.serial import line

if TYPE_CHECKING:
    from tilemac_hw.boards import Board

#: The USB vendor and product of each board's adapter, by openFPGALoader's name for the board.
ADAPTERS = {"ulx3s": (0x0403, 0x6015), "tangprimer20k": (0x0403, 0x6010)}
#: The system must find the adapter again, and udev must give its port permissions.
RETURN_SECONDS = 8.0


def boards_behind(port: Any, boards: list["Board"]) -> list[str]:
    """The names of the boards that have this port's kind of adapter."""
    return [b.name for b in boards if ADAPTERS.get(b.programmer) == (port.vid, port.pid)]


def device_uri(board: "Board", port: str) -> str:
    """What TILEMAC_DEVICE should be for this board on this port."""
    return f"serial:{port}" + (f"?baud={board.baud}" if board.baud != DEFAULT_BAUD else "")


def await_port(board: "Board", port: str | None) -> str:
    """The port's name, once it can be opened. Unless one is given, there must be no doubt."""
    deadline = time.monotonic() + RETURN_SECONDS
    while True:
        try:
            name = port or _only_port(board)
            line.Line(name, board.baud).close()
        except DeviceNotFound as error:
            if time.monotonic() > deadline:
                raise DeviceNotFound(f"the bitstream is loaded, but {error}") from None
            time.sleep(0.2)
        else:
            return name


def _only_port(board: "Board") -> str:
    ports = line.usb_ports()
    if board.programmer in ADAPTERS:
        ports = [port for port in ports if boards_behind(port, [board])]
    # An adapter with two ports has JTAG on its first interface, and the UART on its second.
    adapters = {(port.location or port.device).partition(":")[0] for port in ports}
    if len(adapters) != 1:
        raise DeviceNotFound(
            f"{'several ports' if ports else 'no port'} could be that of {board.name}. Name it "
            f"with --port. {line.describe_ports()}"
        )
    return max(ports, key=lambda port: port.location or "").device
