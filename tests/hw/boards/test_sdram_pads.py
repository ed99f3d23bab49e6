"""A board's choice of SDRAM, and the pins that it then gets."""

import dataclasses
import re

import pytest
from amaranth_boards.ulx3s import ULX3S_12F_Platform
from amaranth_boards.versa_ecp5 import VersaECP5Platform

from tilemac_hw.boards.board import find_board
from tilemac_hw.boards.clocks import Ecp5Clocks, GowinClocks
from tilemac_hw.boards.sdram_pads import SdramPads

# From the maker's constraint file. The lines that are active low end in N.
PINS = {
    "clk": "F19",
    "clk_en": "F20",
    "cs": "P20 N",
    "we": "T20 N",
    "ras": "R20 N",
    "cas": "T19 N",
    "dqm": "U19 E20",
    "ba": "P19 N20",
    "a": "M20 M19 L20 L19 K20 K19 K18 J20 J19 H20 N19 G20 G19",
    "dq": "J16 L18 M18 N18 P18 T18 T17 U20 E19 D20 D19 C20 E18 F18 J18 J17",
}


def pads():
    return SdramPads(Ecp5Clocks(25, 75).add_sdram_clock())


def test_the_pins_and_their_polarities():
    resource = find_board("ulx3s-85f").platform().lookup("sdram")
    found = {
        sub.name: " ".join(sub.ios[0].names) + " N" * sub.ios[0].invert for sub in resource.ios
    }
    assert found == PINS


def test_every_line_is_used_and_has_a_register_in_its_pad():
    files = ULX3S_12F_Platform().prepare(pads(), emit_src=False).files
    sites = re.findall(r'COMP "sdram_0__\S+" SITE "(\w+)"', files["top.lpf"])
    assert sorted(sites) == sorted(" ".join(PINS.values()).replace(" N ", " ").split())
    cells = re.findall(r"cell \\(\w+) \\(?:[io]_ff\d+|forward)$", files["top.il"], re.M)
    assert [cells.count(cell) for cell in ("OFS1P3DX", "IFS1P3DX", "ODDRX1F")] == [38, 16, 1]


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_a_platform_that_cannot_have_one():
    with pytest.raises(ValueError, match="no sdram resource"):
        VersaECP5Platform().prepare(pads())
    with pytest.raises(ValueError, match="only an ECP5"):
        GowinClocks(27, 54, device="GW2A-18C").add_sdram_clock()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sdram": "is42"}, "unknown SDRAM 'is42'; the chips are IS42S16160, "),
        ({"sdram": True}, "unknown SDRAM True"),
        ({"memory_bytes": 64 << 20}, "the IS42S16160 holds 33,554,432 bytes, not 67,108,864"),
        ({"clock_mhz": 150}, "a clock of 12 to 133 MHz, not 150"),
    ],
)
def test_what_a_board_cannot_ask(changes, message):
    with pytest.raises(ValueError, match=message):
        dataclasses.replace(find_board("ulx3s-85f"), **changes).memory()
