"""Runs each cocotb bench on the generated Verilog, in both simulators."""

import os

import pytest

from tests.benches import designs
from tilemac_hw import export
from tilemac_sim.cocotb.launch import SIMULATORS, run_bench

each_simulator = pytest.mark.parametrize("simulator", SIMULATORS)


def seed(simulator):
    """Each simulator gets random numbers of its own, unless a seed is asked for."""
    return int(os.environ.get("COCOTB_RANDOM_SEED", SIMULATORS.index(simulator)))


@each_simulator
@pytest.mark.parametrize("name", designs.BLOCKS)
def test_block(name, simulator):
    module, verilog = f"tests.benches.{name}", designs.verilog(name)
    assert run_bench(module, verilog, simulator=simulator, seed=seed(simulator))


@each_simulator
@pytest.mark.parametrize("name", ["register_port", "accelerator"])
def test_top(name, simulator):
    module, verilog = f"tests.benches.{name}", export.verilog(export.Top(designs.TINY))
    assert run_bench(module, verilog, simulator=simulator, seed=seed(simulator))
