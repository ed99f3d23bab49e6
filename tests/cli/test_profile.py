import json

import pytest

from tilemac.runtime import opening

from ..runtime.trace_rules import read_trace, totals
from ..transport.serial.lines import SDRAM_BOARD

HEAD = "import sys, numpy as np, tilemac as tm\na = np.ones((8, 8), np.int8)\n"


@pytest.fixture
def profile(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments):
        (tmp_path / "my script.py").write_text(HEAD + text)
        return cli("profile", "my script.py", "--config=tiny", *arguments)

    return run


def test_every_device_of_a_script_is_traced(profile, tmp_path):
    script = """
print(sys.argv[1:])
tm.matmul(a, a)
with tm.open("sim:cxxrtl?latency=5") as device:
    device.stream().matmul(a[:4], a)
tm.matmul(a, a)
"""
    run = profile(script, "--json", "--", "-n", "3")
    assert (run.status, run.err) == (0, "['-n', '3']\n")
    devices = json.loads(run.out)["devices"]
    assert [(d["uri"], d["macs"]) for d in devices] == [
        ("sim:probe?latency=5", 256),
        ("sim:probe", 1024),
    ]
    processes, _, _ = read_trace(tmp_path / "trace.json")
    assert [totals(tracks)["cycles"] for tracks in processes] == [d["cycles"] for d in devices]
    assert not opening._redirections


def test_a_simulated_board_gets_a_summary_and_no_trace(cli, tmp_path):
    (script := tmp_path / "script.py").write_text(HEAD + "tm.matmul(a, a)")
    board = f"--device=sim?board={SDRAM_BOARD}"
    result = json.loads(cli("profile", script, board, "-o", tmp_path / "t.json", "--json").out)
    [device] = result["devices"]
    assert (result["trace"], device["macs"], device["cycles"] > 0) == (None, 512, True)


def test_the_config_holds_for_a_script_that_names_only_units(profile):
    script = """
from tilemac_hw import hls

@hls.function
def halve(x: hls.Int(8)) -> hls.Int(8):
    return x >> 1

with tm.open(units=[halve]) as device:
    print(device.config.rows, np.asarray(halve(device.asarray(6 * a))).max())
"""
    run = profile(script, "--device=model")
    assert run.out.startswith("4 3\n"), run.err


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [("", 0, ""), ("sys.exit(3)", 3, ""), ("sys.exit('no')", 1, "no"), ("1 / 0", 1, "line 4")],
)
def test_the_scripts_ending_is_kept_and_so_is_its_trace(profile, tmp_path, ending, status, said):
    run = profile(f"tm.matmul(a, a)\n{ending}", "-o", "out.json")
    assert (run.status, said in run.err, "runpy" in run.err) == (status, True, False)
    assert "sim:probe: 512 MACs in" in run.out
    assert "Roofline" in run.out
    assert read_trace(tmp_path / "out.json")[0][0]["matrix commands"]


@pytest.mark.parametrize(
    ("text", "arguments", "status", "said"),
    [
        ("tm.matmul(a, a)", ["--device=model"], 0, "No trace was written"),
        ("", [], 1, "opened no device"),
        ("def", [], 1, "SyntaxError"),
        ("tm.matmul(a, a)", ["-o", "my script.py"], 1, "would overwrite the script"),
        ("1 / 0", ["-o", "no/folder.json"], 1, "cannot write"),
    ],
)
def test_without_a_trace_nothing_is_overwritten(profile, tmp_path, text, arguments, status, said):
    (tmp_path / "trace.json").write_text("earlier")
    run = profile(text, *arguments)
    assert (run.status, said in run.out + run.err) == (status, True)
    assert (tmp_path / "trace.json").read_text() == "earlier"
    assert (tmp_path / "my script.py").read_text() == HEAD + text
