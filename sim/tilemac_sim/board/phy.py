"""An Ethernet PHY at 100 Mb/s, as its RMII pins show it to a simulated board."""

import random
import re

import numpy as np

from tilemac.errors import DeviceFault
from tilemac_hw.soc.ethernet.interface import RMII_MHZ
from tilemac_spec.link import CRC_BYTES, crc_is_right, with_crc

from .simulation import Simulation

#: A symbol is two bits of data, and this for CRS_DV or TX_EN.
_VALID = 4
_SHIFTS = np.arange(0, 8, 2, dtype=np.uint8)
_PREAMBLE = b"\x55" * 7 + b"\xd5"
_SHORTEST_FRAME = 60
_GAP_SYMBOLS = 12 * 4
_BURST = re.compile(rb"([\x04-\x07]+)[\x00-\x03]{%d}" % _GAP_SYMBOLS)


class Phy:
    """Carries frames to a board with the IPv4 `address`, and checks those that come from it.

    It takes the liberties that RMII gives a PHY, differently for each frame: CRS_DV rises before
    the data, some of the preamble is lost, and CRS_DV toggles during the last few nibbles.
    """

    def __init__(self, board: Simulation, clock_mhz: float, address: int) -> None:
        self._board, self._period, self._address = board, clock_mhz / RMII_MHZ, address
        self._random = random.Random(0)
        self._sending, self._heard = bytearray(), bytearray()

    @property
    def backlog(self) -> int:
        """The symbols that wait for the wire."""
        return len(self._sending)

    def send(self, frame: bytes) -> None:
        """Pad a frame, add its FCS, and put it behind those that wait."""
        wire = _PREAMBLE + with_crc(frame.ljust(_SHORTEST_FRAME, b"\0"))
        symbols = (np.frombuffer(wire, np.uint8)[:, None] >> _SHIFTS & 3 | _VALID).ravel()
        symbols[: self._random.randrange(8)] = _VALID
        symbols[len(symbols) - 2 * self._random.randrange(6) :: 2] &= 3
        self.send_symbols(symbols.tobytes())

    def send_symbols(self, symbols: bytes) -> None:
        """Put anything at all on the pins, and then a gap."""
        self._sending += symbols + bytes(_GAP_SYMBOLS)

    def run(self, edges: int) -> list[bytes]:
        """The frames that end within so many edges of the PHY's clock, without their FCS."""
        sent = bytes(self._sending[:edges]).ljust(edges, b"\0")
        del self._sending[:edges]
        self._heard += self._board.run_rmii(sent, period=self._period, address=self._address)
        frames = []
        while True:
            self._heard = self._heard.lstrip(bytes(range(_VALID)))
            if not (burst := _BURST.match(self._heard)):
                break
            frames.append(_frame(burst[1]))
            self._heard = self._heard[burst.end() :]
        if re.search(rb"[\x00-\x03][\x04-\x07]", self._heard):
            raise DeviceFault("the virtual board broke off a frame, or left too short a gap")
        return frames


def _frame(symbols: bytes) -> bytes:
    whole = np.frombuffer(symbols[: len(symbols) // 4 * 4], np.uint8).reshape(-1, 4)
    wire = ((whole & 3) << _SHIFTS).sum(axis=1, dtype=np.uint8).tobytes()
    frame = wire.removeprefix(_PREAMBLE)
    sound = not len(symbols) % 4 and frame != wire and crc_is_right(frame)
    if not sound or len(frame) < _SHORTEST_FRAME + CRC_BYTES:
        raise DeviceFault(f"the virtual board sent a frame that a switch would drop: {wire.hex()}")
    return frame[:-CRC_BYTES]
