"""`tilemac boards`."""

import dataclasses

from . import report
from .options import JsonOption


def boards(as_json: JsonOption = False) -> None:
    """List the built-in boards, and the USB serial ports. No port is opened."""
    from tilemac_hw.boards.board import BOARDS, find_board

    from ..tools.flash import boards_behind
    from ..transport.serial import line

    known, ports = [find_board(name) for name in BOARDS], line.usb_ports()
    result = {
        "boards": [
            {
                "name": board.name,
                "config": dataclasses.asdict(board.config),
                "memory_bytes": board.memory_bytes,
                "clock_mhz": board.clock_mhz,
                "baud": board.baud,
            }
            for board in known
        ],
        "ports": [
            {
                "port": port.device,
                "description": port.description,
                "usb_id": f"{port.vid:04x}:{port.pid:04x}",
                "could_be": boards_behind(port, known),
            }
            for port in ports
        ],
    }

    board_rows = [("board", "array", "memory", "clock", "baud")]
    for board in known:
        array, memory = f"{board.config.rows} x {board.config.cols}", board.memory_bytes
        clock, baud = f"{board.clock_mhz:g} MHz", str(board.baud)
        board_rows.append((board.name, array, report.binary_size(memory), clock, baud))
    port_rows = [("port", "description", "could be")]
    port_rows += [(p.device, p.description, " or ".join(boards_behind(p, known))) for p in ports]
    below = report.table(port_rows) if ports else line.describe_ports()
    report.show(result, f"{report.table(board_rows)}\n\n{below}", as_json)
