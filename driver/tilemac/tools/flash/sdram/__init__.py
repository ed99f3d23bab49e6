"""The test of a board's SDRAM: its lines, from the host, and then every bit, by the engine."""

import contextlib
import struct
from typing import TYPE_CHECKING

from tilemac_spec import link

from ....errors import DeviceFault
from ....transport import Uri, serial
from ....transport.link.channel import Request
from ....transport.link.transport import LinkTransport
from .cells import check_cells
from .lines import check_lines

if TYPE_CHECKING:
    from tilemac_hw.boards import Board


def sdram_test(uri: str, board: "Board") -> str:
    """Test the SDRAM through the board's serial port. It overwrites the whole memory."""
    from tilemac_hw.soc.sdram.chips import COLUMN_BITS

    with contextlib.closing(serial.connect(Uri.parse(uri), None)) as transport:
        return check_sdram(transport, COLUMN_BITS[board.sdram])


def check_sdram(transport: LinkTransport, column_bits: int) -> str:
    """A sentence on what passed. It and any fault tell of the sweep of the clock."""
    sweep = _describe(read_window(transport))
    try:
        check_lines(transport, column_bits)
        check_cells(transport, column_bits)
    except DeviceFault as fault:
        raise DeviceFault(f"the SDRAM's test failed: {fault} {sweep}") from None
    return f"The SDRAM's test passed: all {len(transport.memory):,} bytes hold. {sweep}"


def read_window(transport: LinkTransport) -> link.Window:
    """What the board found when it swept its SDRAM's clock."""
    words = struct.Struct(f"<{len(link.Window._fields)}H")
    operands = link.WINDOW_ADDRESS.to_bytes(link.ADDRESS_BYTES, "little") + bytes([words.size - 1])
    request = Request(link.Op.READ_MEMORY, operands, words.size)
    transport.channel.post([request])
    transport.channel.finish()
    return link.Window(*words.unpack(request.data))


def _describe(window: link.Window) -> str:
    if not window.width:
        return "No phase of its clock worked at start-up."
    if window.width >= window.steps:
        return "Its clock did not seem to move at start-up, so its margin is not known."
    return f"Its clock is in the middle of the {window.width} phases of {window.steps} that work."
