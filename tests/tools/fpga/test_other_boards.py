"""Boards that tilemac does not ship: odd LEDs, Gowin parts under other names, vendors' tools."""

import dataclasses
import re
from pathlib import Path

import pytest
from amaranth.build import Clock, Pins, Resource
from amaranth.vendor import GowinPlatform
from amaranth_boards.arty_a7 import ArtyA7_35Platform
from amaranth_boards.colorlight_5a75b_r7_0 import Colorlight_5A75B_R70Platform
from amaranth_boards.de0_cv import DE0CVPlatform
from amaranth_boards.ecpix5 import ECPIX585Platform
from amaranth_boards.resources import UARTResource

from tests.tools.fpga.test_build import own_board
from tilemac.tools.fpga import build_bitstream, design, families, load_board, vendors
from tilemac_build import BuildError

SHARED = Path(__file__).parents[4] / "shared" / "boards"


@pytest.fixture
def board(tmp_path):
    """Makes a small board on a platform."""
    small = load_board(str(own_board(tmp_path)))
    return lambda platform, mhz, **changes: dataclasses.replace(
        small, platform=platform, clock_mhz=mhz, baud=115200, **changes
    )


def gowin(name, die, pins=("4", "70", "69")):
    """A platform with an oscillator, a UART and no LED."""

    class Platform(GowinPlatform):
        part, family, default_clk, connectors = name, die, "clk27", ()
        resources = (
            Resource("clk27", 0, Pins(pins[0], dir="i"), Clock(27e6)),
            UARTResource(0, rx=pins[1], tx=pins[2]),
        )

    return Platform


@pytest.mark.parametrize(
    ("platform", "lights"),
    [
        (Colorlight_5A75B_R70Platform, []),
        (ECPIX585Platform, ["rgb_led_0__b", "rgb_led_0__g", "rgb_led_0__r"]),
    ],
)
def test_the_leds_that_are_free_are_used(board, platform, lights):
    constraints = (design.sources(board(platform, 60), bring_up=True) / "top.lpf").read_text()
    assert sorted(re.findall(r'LOCATE COMP "(\w*led\w+?)__io"', constraints)) == lights
    assert "uart_0__tx" in constraints


def test_a_gowin_part_with_memory_in_its_package_and_no_led_builds(board):
    platform = gowin("GW1NSR-LV4CQN48PC6/I5", "GW1NSR-4C", ("45", "40", "39"))
    built = build_bitstream(board(platform, 54), bring_up=True)
    assert built.bitstream.stat().st_size > 100_000
    assert built.report["core_fmax_mhz"] > 27


@pytest.mark.parametrize(
    ("part", "family", "die"),
    [
        ("GW2AR-LV18QN88C8/I7", "GW2AR-18C", "GW2A-18C"),
        ("GW2ANR-LV18QN88C8/I7", "GW2ANR-18C", "GW2A-18C"),
        ("GW2A-LV18PG256C8/I7", "GW2A-18", "GW2A-18"),
        ("GW1NR-LV9QN88PC6/I5", "GW1NR-9C", "GW1N-9C"),
        ("GW1NZ-LV1QN48C6/I5", "GW1NZ-1", "GW1NZ-1"),
    ],
)
def test_a_gowin_parts_die(part, family, die):
    assert f"family={die}" in families.family_of(gowin(part, family)()).part_arguments()


def test_an_unknown_die_is_refused(board):
    with pytest.raises(BuildError, match=r'die of the GW2A-55C.* toolchain="Gowin"'):
        build_bitstream(board(gowin("GW2A-LV55PG484C8/I7", "GW2A-55C"), 54), bring_up=True)


@pytest.mark.parametrize(("carry_in", "table"), [([], 0x000A), ([7], 0x505A)])
def test_only_the_head_of_a_carry_chain_gets_another_table(carry_in, table):
    cell = {"parameters": {"RAW_ALU_LUT": f"{0x505A:032b}"}, "connections": {"CIN": carry_in}}
    families.mend_carry_in(cell)
    assert int(cell["parameters"]["RAW_ALU_LUT"], 2) == table


@pytest.mark.parametrize(
    ("changes", "short"),
    [
        ({"config": load_board("ulx3s-85f").config}, "multipliers of its 90"),
        ({"memory_bytes": 256 * 1024}, "block RAMs of its 100"),
    ],
)
def test_a_design_that_cannot_fit_a_vendors_part_is_refused(board, changes, short):
    with pytest.raises(BuildError, match=f"cannot fit the xc7a35ti: .*{short}"):
        build_bitstream(board(ArtyA7_35Platform, 100, **changes))


class CycloneWithUart(DE0CVPlatform):
    resources = (*DE0CVPlatform.resources, UARTResource(0, rx="N16", tx="B16"))


@pytest.mark.parametrize(
    ("platform", "mhz", "file"),
    [(ArtyA7_35Platform, 100, "top.xdc"), (CycloneWithUart, 50, "top.sdc")],
)
def test_the_cores_clock_is_derived_from_the_oscillators(board, platform, mhz, file):
    folder = design.sources(board(platform, mhz), bring_up=True)
    oscillator, core = re.findall(r"^create_.*", (folder / file).read_text(), re.M)
    assert re.match(rf"create_clock -name \W?clk{mhz}_0__io", oscillator)
    source = rf"-source \[get_ports \W?clk{mhz}_0__io\W?\]"
    assert re.match(rf"create_generated_clock .*{source} -divide_by 2 \[get_nets .*half", core)


def test_each_macs_product_is_marked_for_a_dsp_block(board):
    built = build_bitstream(board(ArtyA7_35Platform, 100, share_multipliers=False))
    (verilog,) = (path for path in built.files if path.name == "top.v")
    assert verilog.read_text().count("use_dsp") == 2 * 2


def test_a_product_with_a_constant_is_left_in_luts():
    verilog = "  wire [9:0] \\$1 ;\n  assign \\$1  = a * 3'h5;\nendmodule\n"
    assert vendors.with_dsp_attributes(verilog) == verilog
    assert "use_dsp" in vendors.with_dsp_attributes(verilog.replace("3'h5", "b"))


@pytest.mark.boards
@pytest.mark.parametrize("name", ["colorlight_5a75b", "ecpix5", "orangecrab", "tang_nano_20k"])
def test_an_owners_board_file_builds_its_bring_up_design(name):
    if not (path := SHARED / f"{name}.py").exists():
        pytest.skip(f"{path.name} is not in ../shared/boards")
    assert build_bitstream(load_board(str(path)), bring_up=True).bitstream.stat().st_size
