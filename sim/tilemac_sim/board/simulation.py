"""A board in compiled C++, with bytes going in and out at its pins."""

import ctypes
import enum
import weakref
from ctypes import c_char_p, c_double, c_uint, c_void_p
from pathlib import Path

from tilemac.errors import DeviceFault
from tilemac_hw.boards.board import find_board
from tilemac_spec.config import Config
from tilemac_spec.link import BITS_PER_BYTE, WAIT_BITS

from ..rtl.library import load
from .design import build_library
from .wiring import Wiring

#: Clocks a bit. A byte costs 40 cycles of simulation, where a real board spends up to 250.
FAST_DIVISOR = 4
#: After this many byte times with nothing on the line and no job, a board has nothing more to say.
_SETTLING_SLOTS = WAIT_BITS // BITS_PER_BYTE + 64

_FUNCTIONS = {
    "board_open": (c_void_p, [c_double, c_void_p]),
    "board_close": (None, [c_void_p]),
    "board_reset": (None, [c_void_p]),
    "board_failure": (c_char_p, [c_void_p]),
    "board_state": (c_uint, [c_void_p]),
    "board_run": (c_uint, [c_void_p, c_uint, c_char_p, c_uint, c_void_p]),
    "board_run_rmii": (None, [c_void_p, c_double, c_uint, c_uint, c_char_p, c_void_p]),
}


class State(enum.Flag):
    """Whether a job is running, the busy and fault LEDs, and whether the SDRAM is starting up."""

    RUNNING = 1
    BUSY = 2
    FAULT = 4
    TRAINING = 8


def library(
    board: str,
    *,
    config: Config | None = None,
    divisor: int = FAST_DIVISOR,
    simulator: str | None = None,
    ethernet: bool = False,
) -> Path:
    """Build the simulator of a board, given by its name or its file, unless that is cached."""
    if ethernet:
        find_board(board).require_ethernet()
    config = config or find_board(board).config
    return build_library(
        board,
        config,
        "VirtualTop",
        "harness",
        simulator=simulator,
        divisor=divisor,
        ethernet=ethernet,
    )


class Simulation:
    """One board, just out of reset. The host's UART takes `bit_cycles` of its clocks for a bit."""

    def __init__(
        self, library: Path, bit_cycles: float = FAST_DIVISOR, wiring: Wiring | None = None
    ) -> None:
        self._library = load(library, _FUNCTIONS)
        self._board = self._library.board_open(bit_cycles, ctypes.byref(wiring or Wiring()))
        weakref.finalize(self, self._library.board_close, self._board).atexit = False
        self._quiet_slots = 0.0

    def run(self, slots: int, sent: bytes) -> bytes:
        """What the board sends while `slots` bytes could pass, the first of which are `sent`."""
        assert len(sent) <= slots
        received = ctypes.create_string_buffer(2 * slots)
        count = self._library.board_run(self._board, slots, sent, len(sent), received)
        self._ran(slots, talking=bool(sent or count))
        return received.raw[:count]

    def run_rmii(self, sent: bytes, *, period: float, address: int) -> bytes:
        """The symbols on the RMII's output pins, for those on its input pins.

        Each lasts `period` cycles. The board has the IPv4 `address`.
        """
        received = ctypes.create_string_buffer(len(sent))
        self._library.board_run_rmii(self._board, period, address, len(sent), sent, received)
        slots = len(sent) * period / (FAST_DIVISOR * BITS_PER_BYTE)
        self._ran(slots, talking=max(sent + received.raw) > 3)
        return received.raw

    def _ran(self, slots: float, *, talking: bool) -> None:
        if reason := self._library.board_failure(self._board):
            raise DeviceFault(f"the virtual board stopped: {reason.decode(errors='replace')}")
        active = talking or self.state & (State.RUNNING | State.TRAINING)
        self._quiet_slots = 0 if active else self._quiet_slots + slots

    def reset(self) -> None:
        """Press the reset button."""
        self._library.board_reset(self._board)

    @property
    def state(self) -> State:
        """The pins besides the UART's."""
        return State(self._library.board_state(self._board))

    @property
    def asleep(self) -> bool:
        """Whether nothing more will happen until a byte comes, so that its clock may stop."""
        return self._quiet_slots >= _SETTLING_SLOTS
