"""Finding a board's serial port, which goes away while the board is programmed."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tilemac_spec.link import DEFAULT_BAUD

from ...errors import DeviceNotFound
from ...transport.serial import line

if TYPE_CHECKING:
    from tilemac_hw.boards import Board

#: The USB vendor and product of each board's adapter, by openFPGALoader's name for the board.
ADAPTERS = {"ulx3s": (0x0403, 0x6015), "tangprimer20k": (0x0403, 0x6010)}
_FTDI = 0x0403
#: The system must find the adapter again, and udev must give its port permissions.
RETURN_SECONDS = 8.0


def boards_behind(port: Any, boards: list["Board"]) -> list[str]:
    """The names of the boards that have this port's kind of adapter."""
    return [b.name for b in boards if ADAPTERS.get(b.programmer) == (port.vid, port.pid)]


def device_uri(board: "Board", port: str) -> str:
    """What TILEMAC_DEVICE should be for this board on this port."""
    return f"serial:{port}" + (f"?baud={board.baud}" if board.baud != DEFAULT_BAUD else "")


def one_of_several(board: "Board", name: str | None) -> Any:
    """pyserial's description of the port `name`, if several adapters could program the board.

    With one there is no choice to make, unless `name` is a board that is not plugged in. With
    several, one that is not named is never loaded.
    """
    ports = [port for port in _candidates(board) if port.vid == _FTDI]
    if adapters(ports) == 1 and name and board.programmer in ADAPTERS and not _exists(name):
        raise DeviceNotFound(
            f"there is no port {name}, so the board at {ports[-1].device} may not be the one that "
            f"you mean. Nothing was loaded. {line.describe_ports()}"
        )
    if adapters(ports) < 2:
        return None
    for port in ports:
        if name and os.path.realpath(name) == os.path.realpath(port.device):
            return port
    if name and board.programmer not in ADAPTERS:
        # Its UART has an adapter of its own, which says nothing of the programmer's.
        return None
    raise DeviceNotFound(
        f"several boards could be the {board.name}{f', and {name} is none of them' if name else ''}"
        f". Name the one to load with --port. {line.describe_ports()}"
    )


def await_port(board: "Board", port: str | None) -> str:
    """The port's name, once it can be opened. Unless one is given, there must be no doubt."""
    deadline = time.monotonic() + RETURN_SECONDS
    while True:
        try:
            name = port or _only_port(board)
            line.SerialLine(name, board.baud).close()
        except DeviceNotFound as error:
            if time.monotonic() > deadline:
                raise DeviceNotFound(f"the bitstream is loaded, but {error}") from None
            time.sleep(0.2)
        else:
            return name


def _exists(name: str) -> bool:
    """On Windows a port is no file, and its name has no case."""
    listed = (port.device.lower() for port in line.list_ports.comports())
    return Path(name).exists() or name.lower() in listed


def _candidates(board: "Board") -> list[Any]:
    known = board.programmer in ADAPTERS
    return [port for port in line.usb_ports() if not known or boards_behind(port, [board])]


def adapters(ports: list[Any]) -> int:
    """How many adapters these ports belong to."""
    return len({(port.location or port.device).partition(":")[0] for port in ports})


def _only_port(board: "Board") -> str:
    ports = _candidates(board)
    if adapters(ports) != 1:
        raise DeviceNotFound(
            f"{'several ports' if ports else 'no port'} could be that of {board.name}. Name it "
            f"with --port. {line.describe_ports()}"
        )
    # An adapter with two ports has JTAG on its first interface, and the UART on its second. On
    # macOS both have one location, and their names end in the interface's number.
    return max(ports, key=lambda port: (port.location or "", port.device)).device
