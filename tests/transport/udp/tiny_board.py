"""A board with Ethernet and SDRAM that is quick to simulate. Its pins are made up."""

from tilemac_hw.boards import Board, Rmii
from tilemac_spec.config import PRESETS

BOARD = Board(
    name="tiny-ethernet",
    platform=object,
    config=PRESETS["tiny"],
    sdram="IS42S16160",
    memory_bytes=32 * 1024 * 1024,
    clock_mhz=75,
    programmer="tiny",
    ethernet=Rmii(ref_clk="1", crs_dv="2", rxd="3 4", tx_en="5", txd="6 7", mdc="8", mdio="9"),
)
