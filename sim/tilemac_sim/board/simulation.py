"""A board in compiled C++, with bytes going in and out at its pins."""

import ctypes
import enum
import weakref
from ctypes import c_char_p, c_double, c_uint, c_void_p
from pathlib import Path

from tilemac.errors import DeviceFault, ToolchainError
from tilemac_build import BuildError
from tilemac_hw.boards.board import BOARDS, find_board
from tilemac_hw.export import Top, board_sources
from tilemac_spec.config import Config
from tilemac_spec.link import BITS_PER_BYTE, WAIT_BITS

from ..rtl import build
from ..rtl.library import load

#: Clocks a bit. A byte costs 40 cycles of simulation, where a real board spends up to 250.
FAST_DIVISOR = 4
#: After this many byte times with nothing on the line and no job, a board has nothing more to say.
_SETTLING_SLOTS = WAIT_BITS // BITS_PER_BYTE + 64

_FUNCTIONS = {
    "board_open": (c_void_p, [c_double]),
    "board_close": (None, [c_void_p]),
    "board_reset": (None, [c_void_p]),
    "board_failure": (c_char_p, [c_void_p]),
    "board_state": (c_uint, [c_void_p]),
    "board_run": (c_uint, [c_void_p, c_uint, c_char_p, c_uint, c_void_p]),
}


class State(enum.Flag):
    """Whether a job is running, and the busy and fault LEDs."""

    RUNNING = 1
    BUSY = 2
    FAULT = 4


def library(
    board: str,
    *,
    config: Config | None = None,
    divisor: int = FAST_DIVISOR,
    simulator: str | None = None,
) -> Path:
    """Build the simulator of a board, given by its name or its file, unless that is cached."""
    config = config or find_board(board).config
    sources = board_sources(config)
    if board.lower() in BOARDS:
        board = board.lower()
    else:
        board = str(Path(board).absolute())
        sources.append(Path(board))
    arguments = {"board": board, "divisor": divisor}
    top = Top(config, "board", "tilemac_hw.boards.virtual:VirtualTop", arguments, tuple(sources))
    try:
        harness = Path(__file__).parent / "harness"
        return build.library(simulator or build.preferred_simulator(), top.with_units(), harness)
    except BuildError as error:
        raise ToolchainError(str(error)) from None


class Simulation:
    """One board, just out of reset. The host's UART takes `bit_cycles` of its clocks for a bit."""

    def __init__(self, library: Path, bit_cycles: float = FAST_DIVISOR) -> None:
        self._library = load(library, _FUNCTIONS)
        self._board = self._library.board_open(bit_cycles)
        weakref.finalize(self, self._library.board_close, self._board).atexit = False
        self._quiet_slots = 0

    def run(self, slots: int, sent: bytes) -> bytes:
        """What the board sends while `slots` bytes could pass, the first of which are `sent`."""
        assert len(sent) <= slots
        received = ctypes.create_string_buffer(2 * slots)
        count = self._library.board_run(self._board, slots, sent, len(sent), received)
        if reason := self._library.board_failure(self._board):
            raise DeviceFault(f"the virtual board stopped: {reason.decode(errors='replace')}")
        active = sent or count or State.RUNNING in self.state
        self._quiet_slots = 0 if active else self._quiet_slots + slots
        return received.raw[:count]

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
