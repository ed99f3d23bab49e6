"""What the released versions compiled gets no worse II, and their custom units are still known.

released.json was written by commit 4fd6a1c. Commit 1d78bfc gives its units the same hashes.
"""

import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.hls import campaign, corners, units
from tests.hls.examples import EXAMPLES, FOLDER, PARTS, functions
from tests.hls.programs import Program
from tilemac.tools.python_file import run_file
from tilemac_hw.hls import identity
from tilemac_spec.config import PRESETS
from tilemac_spec.custom import UnitSpec

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())
#: `make test-hls` takes all of them.
SEEDS = int(os.environ.get("TILEMAC_HLS_SEEDS", "16"))
FUNCTIONS = (
    EXAMPLES | PARTS | functions(vars(corners) | vars(units) | run_file(FOLDER / "codesign.py"))
)


def assert_no_worse(function, then):
    design = function.compile()
    assert design.ii <= then["ii"]
    if design.ii == then["ii"]:
        loops = [each.ii for each in design.schedule.walk()[1:] if not each.region.implicit]
        assert sum(loops) <= sum(then["loops"])
    assert identity.of_released_circuit(function) == then["circuit"]


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_the_examples(name):
    assert_no_worse(FUNCTIONS[name], RELEASED["functions"][name])


@pytest.mark.parametrize("seed", list(RELEASED["programs"])[:SEEDS])
def test_random_programs(seed, tmp_path):
    function, then = campaign.load(Program, seed, tmp_path), RELEASED["programs"][seed]
    assert_no_worse(campaign.relaxed(function) if then["relaxed"] else function, then)


@pytest.mark.parametrize("name", RELEASED["units"])
def test_a_stored_unit_is_its_function_and_no_other(name):
    stored, spec = UnitSpec(**RELEASED["units"][name]), FUNCTIONS[name].unit_spec
    assert stored.hash != spec.hash
    assert stored == spec and {stored: 1}[spec]
    assert dataclasses.replace(stored, hash=stored.hash ^ 1) != spec


def test_a_device_that_a_released_version_built_runs_the_unit(define):
    config = dataclasses.replace(PRESETS["tiny"], units=[UnitSpec(**RELEASED["units"]["low_bits"])])
    with tm.open("model", config=config) as device:
        x = device.asarray(np.array([7, 9], np.int8))
        assert np.asarray(units.low_bits(x)).tolist() == [0, 2]
        other = define(
            "@hls.function(name='low_bits')\ndef f(x: hls.UInt(5)) -> hls.UInt(32): return x"
        )
        with pytest.raises(tm.CompileError, match="another version"):
            other(x)
