"""Lock-step must see no difference in the true gateware, and must name a planted one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.fuzz import campaign, rounds
from tilemac.driver import Driver
from tilemac.transport import connect
from tilemac_sim.debug.lockstep import LockStep
from tilemac_sim.debug.rtl import RtlMachine
from tilemac_spec.config import PRESETS
from tilemac_spec.faults import Cause, Fault

ROOT = Path(__file__).parents[3]
TINY = PRESETS["tiny"]


class Judge:
    def __init__(self, machine):
        self.machine, self.compared, self.complaints = machine, 0, []
        self.lockstep = None

    def started(self, job):
        self.lockstep, self.found = LockStep(self.machine, job, self.lockstep), []
        self.machine.settled = self.lockstep.settled

    def finished(self, place):
        self.compared += 1
        self.found.append(self.lockstep.verdict(place))

    def ended(self, fault):
        self.found.append(self.lockstep.final_verdict(fault))
        if not self.lockstep.race:
            self.complaints += map(str, filter(None, self.found))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["tiny", "floats"])
def test_random_commands_raise_no_false_alarm(name, seed):
    config = campaign.CONFIGS[name]
    timing = ("latency=1", "latency=40", "latency=5&stall=0.4")[seed]
    with Driver(connect(f"sim:probe?memory={rounds.MEMORY_BYTES}&{timing}", config)) as driver:
        machine = RtlMachine(driver.transport, config)
        machine.attach(judge := Judge(machine))
        campaign.play_on(driver, rounds.Round(seed, config), 30)
    assert judge.complaints == []
    assert judge.compared > 100


def test_endings_are_compared_too():
    with tm.open("sim:probe", config="tiny") as device:
        machine = RtlMachine(device._driver.transport, TINY)
        machine.attach(judge := Judge(machine))
        device.matmul(np.ones((4, 4), np.int8), np.ones((4, 4), np.int8))
        lockstep = judge.lockstep
        assert lockstep.final_verdict(None) is None
        hang = lockstep.final_verdict(Fault(Cause.WATCHDOG, 2, 0))
        assert hang == "the RTL has the fault WATCHDOG at command 2, and the model has no fault"
        lockstep.model.accumulators()[100, 1] = 7
        stray = lockstep.final_verdict(None)
        assert "accumulator row 100, column 1 ends as 0 in the RTL and 7 in the model" in stray


def test_floats_are_compared_by_their_bits_and_reductions_too(monkeypatch):
    config = campaign.CONFIGS["floats"]
    line = "floatvector columns=3 to_scratchpad=true reduction=max reduced=64 a="
    with tm.open("sim:probe", config=config) as device:
        machine = RtlMachine(device._driver.transport, config)
        machine.attach(judge := Judge(machine))
        device.execute(line + "nan")
        assert (judge.compared, judge.complaints) == (1, [])
        monkeypatch.setattr("tilemac_sim.model.floats.reduce", lambda _, x: -x.max(-1))
        device.execute(line + "0")
    assert "byte 0x40 (row 0, column 0) is 0.0 in the RTL and -0.0 in the" in judge.complaints[0]


#: One accumulator adds one too many. Writes to the scratchpads also land two cycles later, which is
#: harmless and must not be taken for a fault.
EDITS = {
    "accumulators.py": {"+ update.sums[n])": "+ update.sums[n] + ((row == 77) & (n == 2)))"},
    "units.py": {
        "eq(writes[target])": "eq(delay(m, ram.write.shape()(writes[target]), 2, name='late'))",
        "(enables[target])": "(delay(m, enables[target], 2, name='enable', reset=True))",
    },
}


@pytest.fixture(scope="module")
def debug_edited(tmp_path_factory):
    copy = shutil.copytree(ROOT / "hw", tmp_path_factory.mktemp("edited") / "hw")
    for name, edits in EDITS.items():
        path = copy / "tilemac_hw" / "engine" / name
        for old, new in edits.items():
            assert path.read_text().count(old) == 1, old
            path.write_text(path.read_text().replace(old, new))

    def run(*arguments):
        command = [sys.executable, "-m", "tilemac", "debug", "--config=tiny", "--lockstep"]
        command += ["--device=sim?signals=engine.units.late_2.*", *arguments]
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(copy), *sys.path])}
        return subprocess.run(
            command, env=env, input="", capture_output=True, text=True, timeout=800
        )

    return run


def test_a_planted_fault_is_named_by_command_and_element(debug_edited):
    run = debug_edited(
        "--shape=40,16,4", "-x", "continue", "-x", "list 0 99", "-x", "signal *late*"
    )
    assert run.returncode == 1, run.stderr
    place, found, expected = re.search(
        r"first differ at command 1:(\d+): accumulator row 77, column 2 is (\S+) in the RTL and "
        r"(\S+) in the model; 1 of its",
        run.stdout,
    ).groups()
    assert int(found) == int(expected) + 1
    assert re.findall(r"(-?\d+)\*", run.stdout) == [found, expected]

    writers = []
    for number, text in re.findall(r"^ +(\d+) .* Matmul (.*)", run.stdout, re.MULTILINE):
        field = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", text)}
        for tile in range(field.get("tiles", 1)):
            first = field["accumulator"] + tile * field.get("accumulator_tile_stride", 0)
            writers.append((number, first <= 77 < first + field["points"]))
    assert not writers[0][1]
    assert place == next(number for number, writes in writers if writes)
    assert "engine.units.late_2.address = 0x" in run.stdout
    assert "of the result's 640 elements differ from NumPy's" in run.stdout


def test_a_harmless_edit_is_no_difference(debug_edited):
    run = debug_edited("--shape=9,7,10")
    assert (run.returncode, run.stderr) == (0, "")
    assert "The RTL and the model agree on all" in run.stdout
