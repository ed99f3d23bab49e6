"""Each PLL's parameters, put through the vendor's own formulas and limits."""

import pytest
from amaranth.hdl import Const, Fragment, Instance

from tilemac_hw.boards.board import BOARDS, find_board
from tilemac_hw.boards.clocks import Clocks, Ecp5Clocks, GowinClocks
from tilemac_sim.board.wiring import Wiring


def primitive(clocks):
    (instance,) = (child for child, *_ in Fragment.get(clocks, None).subfragments)
    assert isinstance(instance, Instance)
    return instance


def pin_driving(instance, signal):
    (name,) = (name for name, (net, way) in instance.ports.items() if way == "o" and net is signal)
    return name


@pytest.mark.parametrize("mhz", [find_board("ulx3s-85f").clock_mhz, 12.5, 60, 81.25, 90, 100, 300])
def test_ecp5_pll(mhz):
    clocks = Ecp5Clocks(25, mhz)
    pll = primitive(clocks)
    p = pll.parameters
    assert pll.ports["CLKFB"][0] is pll.ports[p["FEEDBK_PATH"]][0]
    detector = 25 / p["CLKI_DIV"]
    vco = detector * p["CLKFB_DIV"] * p[p["FEEDBK_PATH"] + "_DIV"]
    assert 10 <= detector <= 400
    assert 400 <= vco <= 800
    for signal, wanted in [(clocks.main, mhz), (clocks.half, mhz / 2)]:
        output = pin_driving(pll, signal)
        assert p[f"{output}_ENABLE"] == "ENABLED"
        assert 1 <= p[f"{output}_DIV"] <= 128
        assert vco / p[f"{output}_DIV"] == pytest.approx(wanted)
    assert pin_driving(pll, clocks.locked) == "LOCK"


@pytest.mark.parametrize("mhz", [12.5, 50, 75, 90, 100, 125])
def test_the_sdrams_clock(mhz):
    clocks = Ecp5Clocks(25, mhz)
    movable = clocks.add_sdram_clock()
    pll = primitive(clocks)
    p, output, main = pll.parameters, pin_driving(pll, movable.clock), pin_driving(pll, clocks.main)
    assert (p["DPHASE_SOURCE"], p[f"{output}_ENABLE"]) == ("ENABLED", "ENABLED")
    assert movable.steps == 8 * p[f"{output}_DIV"] == 8 * p[f"{main}_DIV"]
    eighths = 8 * (p[f"{output}_CPHASE"] - p[f"{main}_CPHASE"]) + p[f"{output}_FPHASE"]
    assert (1 - eighths / movable.steps) * 1000 / mhz == pytest.approx(Wiring().lead_ns, abs=0.16)
    assert max(p[f"{output}_CPHASE"], p[f"{output}_FPHASE"] << 4) < 128
    tied = {name: net.value for name, (net, _) in pll.ports.items() if isinstance(net, Const)}
    selected = ["CLKOS", "CLKOS2", "CLKOS3", "CLKOP"][2 * tied["PHASESEL1"] + tied["PHASESEL0"]]
    assert (selected, tied["PHASEDIR"], tied["PHASELOADREG"]) == (output, 0, 0)
    assert pll.ports["PHASESTEP"][0] is movable.step


@pytest.mark.parametrize("mhz", [find_board("tang-primer-20k").clock_mhz, 27, 48, 81, 120])
def test_gowin_pll(mhz):
    clocks = GowinClocks(27, mhz, device="GW2A-18C")
    pll = primitive(clocks)
    p = pll.parameters
    detector = float(p["FCLKIN"]) / (p["IDIV_SEL"] + 1)
    output = detector * (p["FBDIV_SEL"] + 1)
    assert 3 <= detector <= 500
    assert 500 <= output * p["ODIV_SEL"] <= 1250
    assert p["ODIV_SEL"] in (2, 4, 8, 16, 32, 48, 64, 80, 96, 112, 128)
    assert max(p["IDIV_SEL"], p["FBDIV_SEL"]) < 64
    assert (output, output / p["DYN_SDIV_SEL"]) == pytest.approx((mhz, mhz / 2))
    assert [pin_driving(pll, net) for net in (clocks.main, clocks.half, clocks.locked)] == [
        "CLKOUT",
        "CLKOUTD",
        "LOCK",
    ]


def test_a_frequency_that_cannot_be_made_names_its_neighbours():
    with pytest.raises(ValueError, match=r"cannot make 76 MHz .* can make 75 or 76\.25 MHz"):
        Ecp5Clocks(25, 76)
    with pytest.raises(ValueError, match=r"cannot make 75 MHz .* can make 100 MHz"):
        Clocks(100, 75)


@pytest.mark.parametrize("name", BOARDS)
def test_the_baud_rate_is_within_half_a_percent(name):
    board = find_board(name)
    assert board.clock_mhz * 1e6 / board.divisor == pytest.approx(board.baud, rel=0.005)
