"""The sites that a crowded ECP5's multipliers and block RAMs are given."""

import re

import pytest

from tilemac.tools.fpga import floorplan
from tilemac_spec.config import Config

UNITS = "design.accelerator.engine.units"


@pytest.fixture(scope="module")
def sites():
    return [floorplan.ecp5_sites("LFE5U-85F", kind) for kind in ("MULT18_", "EBR")]


def netlist(rows, cols, memory_blocks=16):
    """Cells named as Yosys names them."""
    products = [f"column_{n}.paired_product_{r}" for n in range(cols) for r in range(rows // 2)]
    products += [f"alone_product_{r}" for r in range(rows // 2)]
    products += [f"terms_{n}.product" for n in range(cols // 2)]
    names = [f"{UNITS}.matrix.array.{name}_1_TRELLIS_FF_Q_DI_MULT18X18D_P18" for name in products]
    cells = {name: {"type": "MULT18X18D"} for name in [*names, *"abcdefgh"]}
    blocks = [f"{UNITS}.accumulators.bank_{b}.0.{n}" for b in range(2) for n in range(cols - 1)]
    blocks += [
        f"{UNITS}.{ram}.lane_{n}.0.0" for ram in ("activations", "weights") for n in range(16)
    ]
    blocks += [
        f"design.memory.lane_{n}.0.{part}" for n in range(8) for part in range(memory_blocks)
    ]
    return cells | {name: {"type": "DP16KD", "connections": {"DIA0": [2]}} for name in blocks}


def place(site):
    return tuple(map(int, re.match(r"X(\d+)/Y(\d+)", site).groups()))


def test_the_parts_sites(sites):
    assert [[len(row) for row in rows] for rows in sites] == [[52] * 3, [52] * 4]
    assert (sites[0][0][2], sites[1][3][1]) == ("X8/Y10/MULT18_4", "X6/Y82/EBR1")


@pytest.mark.parametrize(("rows", "cols"), [(16, 16), (8, 22), (32, 8)])
def test_each_block_gets_a_site_of_its_own(sites, rows, cols):
    cells = netlist(rows, cols)
    plan = floorplan.plan(cells, Config(rows=rows, cols=cols), *sites)
    assert plan.keys() == cells.keys()
    assert len(set(plan.values())) == len(plan)
    assert all(("EBR" in site) == (cells[name]["type"] == "DP16KD") for name, site in plan.items())


def test_a_columns_multipliers_lie_above_each_other(sites):
    plan = floorplan.plan(netlist(16, 16), Config(), *sites)
    for n in range(16):
        across = [place(site)[0] for name, site in plan.items() if f".column_{n}." in name]
        assert len(across) == 8
        assert max(across) - min(across) <= 18


def test_beside_sdram_no_block_is_left_to_nextpnr(sites):
    queue = {f"{UNITS}.store.floats.writer.steps.fifo.storage.0.0": {"type": "DP16KD"}}
    cells = netlist(16, 16, memory_blocks=0) | queue
    assert floorplan.plan(cells, Config(), *sites).keys() == cells.keys()


@pytest.mark.parametrize(("size", "memory_blocks"), [(8, 16), (18, 16), (16, 32)])
def test_a_roomy_or_an_overfull_design_is_left_to_nextpnr(sites, size, memory_blocks):
    cells = netlist(size, size, memory_blocks)
    assert floorplan.plan(cells, Config(rows=size, cols=size), *sites) == {}
