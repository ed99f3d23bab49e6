"""The Tang Primer 20K on its dock, with a Gowin GW2A-18."""

from amaranth_boards.tang_primer_20k import TangPrimer20kDockPlatform

from tilemac_spec.config import PRESETS

from . import Board

BOARD = Board(
    name="tang-primer-20k",
    platform=TangPrimer20kDockPlatform,
    config=PRESETS["tang-primer-20k"],
    memory_bytes=24 * 1024,
    clock_mhz=54,
    programmer="tangprimer20k",
    # The part has 96 multipliers of 9 x 9 bits. Flip-flops run out long before they do.
    share_multipliers=False,
    compact=True,
    # These save more LUTs for each block than any others.
    queues_in_blocks=("load.awaited", "answers.unanswered", "memory.beats", "vector.results*"),
)
