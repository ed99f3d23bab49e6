"""The plugin as a user meets it: in a project of their own, in a pytest of their own."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tilemac.tools.recording import Recording
from tilemac.tools.replay import replay

PAGE = Path(__file__).parents[2] / "docs" / "ci.md"

TESTS = """
import numpy as np
import pytest

def square(device, seed):
    a = np.random.default_rng(seed).integers(-128, 128, (8, 8), dtype=np.int8)
    return device.matmul(a, a)

def test_passes(tilemac_device, tilemac_seed):
    square(tilemac_device, tilemac_seed)
    assert tilemac_device.config.rows == 4

@pytest.mark.parametrize("name", ["../a/b", "../a:b"])
def test_fails(tilemac_device, tilemac_seed, name):
    assert square(tilemac_device, tilemac_seed).sum() == 0.5

@pytest.mark.parametrize("cycles", [10, 100_000])
def test_budget(tilemac_device, tilemac_cycle_budget, cycles):
    with tilemac_cycle_budget(cycles):
        square(tilemac_device, 0)

def test_empty_budget(tilemac_cycle_budget):
    with tilemac_cycle_budget(1000):
        pass
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "test_mine.py").write_text(TESTS)
    return tmp_path


def run(project, *arguments):
    """Each test's outcome by name, and all that pytest printed."""
    command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml", "-rs", *arguments]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=800)
    outcomes = {}
    for case in ElementTree.parse(project / "junit.xml").iter("testcase"):
        marks = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        outcomes[case.attrib["name"]] = marks[0] if marks else "passed"
    return outcomes, done.stdout


def test_failures_on_the_rtl_keep_a_seed_a_recording_and_a_waveform(project):
    options = ["--tilemac-device=sim?stall=0.2", "--tilemac-config=tiny", "--tilemac-seed=7"]
    outcomes, printed = run(project, *options, "-k", "budget and not empty")
    assert outcomes == {"test_budget[10]": "failure", "test_budget[100000]": "passed"}
    assert re.search(r"took [\d,]+ cycles, which is over the budget of 10:", printed)
    [folder] = (project / "tilemac-failures").iterdir()
    assert f"tilemac replay {folder / 'recording.zip'}" in printed
    assert (folder / "seed.txt").read_text() == "7\n"
    assert re.search(r"\$var .* m_axi_araddr", (folder / "waveform.vcd").read_text())
    assert "tilemac.engine.units.matrix.busy\n" in (folder / "waveform.gtkw").read_text()
    recording = Recording.load(folder / "recording.zip")
    assert "seed=7" in recording.uri
    outcome = replay(recording)
    assert (len(outcome.submissions), outcome.reads, outcome.differences) == (1, 1, [])


def test_under_xdist_on_the_model(project):
    options = ["--tilemac-device=model", "--tilemac-config=rows=4", "--tilemac-artifacts=kept here"]
    outcomes, printed = run(project, *options, "-n2")
    assert outcomes == {
        "test_passes": "passed",
        "test_fails[../a/b]": "failure",
        "test_fails[../a:b]": "failure",
        "test_budget[10]": "skipped",
        "test_budget[100000]": "skipped",
        "test_empty_budget": "failure",
    }
    assert "the cycle budget is unchecked: model measures no cycles" in printed
    assert "nothing ran on tilemac_device" in printed
    seeds = [path.read_text() for path in (project / "kept here").glob("*/seed.txt")]
    assert len(set(seeds)) == 3
    assert "tilemac replay" in (project / "junit.xml").read_text()


def test_a_bad_option_is_named_without_a_traceback(project):
    outcomes, printed = run(project, "--tilemac-config=huge", "-k", "passes")
    assert outcomes == {"test_passes": "error"}
    assert "tilemac_device: unknown preset 'huge'" in printed
    assert "resolve_config" not in printed


def test_the_files_in_the_docs_pass(tmp_path):
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", PAGE.read_text(), re.DOTALL):
        (tmp_path / name).write_text(code)
    outcomes, printed = run(tmp_path, "--tilemac-device=sim")
    assert list(outcomes.values()) == ["passed", "passed"], printed
