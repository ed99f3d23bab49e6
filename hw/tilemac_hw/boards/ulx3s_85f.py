"""The ULX3S with the largest ECP5, in its slowest speed grade."""

from amaranth_boards.ulx3s import ULX3S_85F_Platform

from tilemac_spec.config import PRESETS

from . import Board, Rmii

BOARD = Board(
    name="ulx3s-85f",
    platform=ULX3S_85F_Platform,
    config=PRESETS["ulx3s-sdram"],
    # Boards carry any of four chips. The others are at least as large as this one.
    sdram="IS42S16160",
    memory_bytes=32 * 1024 * 1024,
    clock_mhz=75,
    programmer="ulx3s",
    # The ESP32 beside the FPGA reads its GPIO0 as a boot strap, and an unused pin is pulled low.
    # From version 3.1.6 of the board, GPIO0 is on the pin that the platform calls `en`.
    hold_high=("esp32.gpio0", "esp32.en"),
    # On the header, "+" is a GP pin and "-" a GN pin.
    ethernet=Rmii(
        ref_clk="gpio_0:12-",
        crs_dv="gpio_0:12+",
        rxd="gpio_0:11- gpio_0:11+",
        tx_en="gpio_0:10-",
        txd="gpio_0:10+ gpio_0:9-",
        mdc="gpio_0:13+",
        mdio="gpio_0:13-",
    ),
)
