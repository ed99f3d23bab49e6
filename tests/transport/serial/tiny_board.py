"""A board that is quick to simulate. It is never built, so it needs no platform."""

from tilemac_hw.boards import Board
from tilemac_spec.config import PRESETS

BOARD = Board(
    name="tiny-board",
    platform=object,
    config=PRESETS["tiny"],
    memory_bytes=60 * 1024,
    clock_mhz=48,
    programmer="tiny",
)
