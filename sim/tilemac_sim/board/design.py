"""The simulators of a board that is given by its name or its file."""

from pathlib import Path
from typing import Any

from tilemac.errors import ToolchainError
from tilemac_build import BuildError
from tilemac_hw.boards.board import BOARDS
from tilemac_hw.export import Top, board_sources
from tilemac_spec.config import Config

from ..rtl import build
from .wiring import INCLUDES


def build_library(
    board: str,
    config: Config,
    top: str,
    harness: str,
    *,
    simulator: str | None,
    trace: bool = False,
    **arguments: Any,
) -> Path:
    """One of the tops in `tilemac_hw.boards.virtual`, inside the harness in this folder."""
    sources = board_sources(config)
    if board.lower() in BOARDS:
        board = board.lower()
    else:
        board = str(Path(board).absolute())
        sources.append(Path(board))
    factory = f"tilemac_hw.boards.virtual:{top}"
    design = Top(config, "board", factory, {"board": board} | arguments, tuple(sources))
    simulator, folder = simulator or build.preferred_simulator(), Path(__file__).with_name(harness)
    try:
        return build.library(simulator, design.with_units(), folder, trace, INCLUDES)
    except BuildError as error:
        raise ToolchainError(str(error)) from None
