from amaranth_boards.ulx3s import ULX3S_45F_Platform

from tilemac import Config
from tilemac_hw.boards import Board

BOARD = Board(
    name="ulx3s-45f",
    platform=ULX3S_45F_Platform,
    config=Config(
        rows=8, cols=8, bus_bits=64, activation_kib=16, weight_kib=16, parameter_kib=16, lanes=1
    ),
    memory_bytes=64 * 1024,
    clock_mhz=60,
    programmer="ulx3s",
)
