"""A board with SDRAM that is quick to simulate. Its clock is the fastest for CAS latency 2."""

import dataclasses

from tilemac_hw.boards import Board
from tilemac_spec.config import PRESETS

BOARD = Board(
    name="sdram-board",
    platform=object,
    config=dataclasses.replace(PRESETS["tiny"], contexts=2, lanes=1),
    sdram="IS42S16160",
    memory_bytes=32 * 1024 * 1024,
    clock_mhz=100,
    programmer="tiny",
)
