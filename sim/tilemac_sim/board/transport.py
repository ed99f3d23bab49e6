"""The `sim?board=NAME` devices: a board's accelerator and memory in this process, with no link."""

import ctypes
import dataclasses
from ctypes import c_char_p, c_void_p
from pathlib import Path

from tilemac.transport import uri as uris
from tilemac_hw.boards.board import Board, find_board
from tilemac_spec.config import Config

from ..rtl import build
from ..rtl.library import load
from ..rtl.options import READERS, Options
from ..rtl.transport import RtlTransport
from .design import build_library
from .wiring import Wiring


class BoardTransport(RtlTransport):
    """The host's copies take none of the board's cycles."""

    # So that the runtime sends what it would send to the board itself.
    remote = True

    def __init__(
        self, library: Path, uri: str, options: Options, board: Board, wiring: Wiring | None
    ) -> None:
        self.board, self.clock_mhz, self._wiring = board, board.clock_mhz, wiring or Wiring()
        super().__init__(library, uri, dataclasses.replace(options, memory=board.memory_bytes))

    def _open(self, library: Path, options: Options, vcd: bytes | None) -> int:
        opening = load(library, {"board_open": (c_void_p, [c_void_p, c_char_p])})
        return opening.board_open(ctypes.byref(self._wiring), vcd)


def connect(uri: uris.Uri, config: Config | None, wiring: Wiring | None = None) -> BoardTransport:
    """Build the board's simulator unless it is cached, with `config` in place of its own."""
    given = uri.read_options(board=str, vcd=READERS["vcd"], firmware=READERS["firmware"])
    name = given.pop("board")
    options, board = Options(**given), find_board(name)
    board = dataclasses.replace(board, config=config or board.config)
    simulator, trace = uri.target or build.preferred_simulator(), options.vcd is not None
    library = build_library(
        name, board.config, "DirectTop", "direct", simulator=simulator, trace=trace
    )
    resolved = str(dataclasses.replace(uri, target=simulator))
    return BoardTransport(library, resolved, options, board, wiring)
