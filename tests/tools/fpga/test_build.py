"""`tilemac build`, on designs small enough to take seconds. `make bitstreams` builds the rest."""

import dataclasses
import json
import re

import pytest

from tilemac.tools.fpga import design, load_board, programs, report
from tilemac_hw import export

OWN_BOARD = """\
from amaranth_boards.{module} import {platform}
from tilemac import Config
from tilemac_hw.boards import Board

BOARD = Board(
    name="mine",
    platform={platform},
    config=Config(rows=2, cols=2, bus_bits=32, activation_kib=1, weight_kib=1, parameter_kib=1,
                  accumulator_rows=16, lanes=0),
    memory_bytes=8192,
    clock_mhz={mhz},
)
"""


def own_board(folder, module="arty_a7", platform="ArtyA7_35Platform", mhz=100):
    """A board file as Notepad would save it."""
    path = folder / "my bóard.py"
    text = OWN_BOARD.format(module=module, platform=platform, mhz=mhz)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    return path


@pytest.fixture
def no_tools(monkeypatch):
    monkeypatch.setattr(programs, "run", lambda *a, **k: pytest.fail("a tool was run"))


def test_a_bitstream_and_its_report(cli, tmp_path):
    folder = tmp_path / "bring up"
    run = cli("build", "--board", "ulx3s-85f", "--bring-up", "-o", folder, "--json")
    assert run.status == 0, run.err
    built = json.loads(run.out)
    assert built == json.loads((folder / "report.json").read_text())
    assert built["fmax_mhz"] >= built["clock_mhz"] == load_board("ulx3s-85f").clock_mhz
    assert built["macs"] == 0
    assert 0 < built["resources"]["luts"]["used"] < 1000
    assert built["critical_path"]["from"].startswith("design.")
    bitstream = (folder / built["bitstream"]).read_bytes()
    # The preamble, and then the command that checks for the 85F's JTAG identity.
    assert b"\xff\xff\xbd\xb3" in bitstream[:100]
    assert bytes.fromhex("e200000041113043") in bitstream[:200]

    text = cli("build", "--board", "ULX3S-85F", "--bring-up", "-o", folder).out
    assert f"Fmax {built['fmax_mhz']:g} MHz" in text


def test_missing_timing_is_an_error_and_leaves_the_folder_alone(cli, tmp_path):
    (tmp_path / "top.bit").write_bytes(b"earlier")
    run = cli("build", "--board", "ulx3s-85f", "--bring-up", "--clock", 375, "-o", tmp_path)
    assert run.status == 1
    assert re.search(r"misses timing.* 375 MHz, and reaches [\d.]+ MHz.* from design\.", run.err)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"top.bit": b"earlier"}


def test_a_hold_violation_is_an_error(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "hold_violation", lambda log: "Max frequency" in log and "planted")
    run = cli("build", "--board", "ulx3s-85f", "--bring-up", "-o", tmp_path)
    assert (run.status, list(tmp_path.iterdir())) == (1, [])
    assert re.search("hold violation.* planted.* --seed", run.err)


@pytest.mark.parametrize(
    ("board", "arguments", "message"),
    [
        ("ulx3s-85f", ["--config", "large"], "800 multipliers of its 156"),
        ("ulx3s-85f", ["--config", "default,weight_kib=256"], "block RAMs of its 208"),
        ("tang-primer-20k", ["--config", "default,lanes=1"], "flip-flops of its 15,552"),
        ("ulx3s-85f", ["--config", "tiny,rows=5"], "rows must be even, not 5"),
        ("ulx3s-85f", ["--clock", "20"], "cannot make 3000000 baud .* 21 MHz can"),
        ("ulx3s-85f", ["--clock", "75.5"], "cannot make 75.5 MHz"),
        ("ulx3s-85f", ["--clock", "0"], "must be a positive number"),
        ("ulx3s-85f", ["--baud", "20000000"], "cannot make 20000000 baud"),
        ("ulx3s", [], "unknown board 'ulx3s'; give one of ulx3s-85f"),
        ("absent.py", [], "absent.py does not exist"),
    ],
)
def test_what_cannot_work_is_refused_before_any_tool_runs(
    cli, tmp_path, no_tools, board, arguments, message
):
    run = cli("build", "--board", board, *arguments, "-o", tmp_path)
    assert run.status == 1
    assert re.search(message, run.err), run.err


@pytest.mark.parametrize(
    ("text", "message"),
    [("x = 1\n", "must set BOARD"), ("x = 1\ny = undefined\n", "line 2: NameError")],
)
def test_a_broken_board_file_is_explained(cli, tmp_path, text, message):
    (tmp_path / "board.py").write_text(text)
    run = cli("build", "--board", tmp_path / "board.py", "-o", tmp_path)
    assert run.status == 1
    assert message in run.err


def test_a_vendors_platform_gets_sources_marked_untested(cli, tmp_path, no_tools):
    folder = tmp_path / "out"
    run = cli("build", "--board", own_board(tmp_path), "--bring-up", "-o", folder, "--json")
    assert run.status == 0, run.err
    built = json.loads(run.out)
    assert (built["untested"], built["bitstream"], built["fmax_mhz"]) == (True, None, None)
    assert "module top(" in (folder / "top.v").read_text()
    assert "uart_0__rx" in (folder / "top.xdc").read_text()
    assert "vivado" in (folder / "build_top.sh").read_text()
    assert "UNTESTED" in (folder / "UNTESTED.txt").read_text()


def test_an_edit_that_leaves_the_circuit_alone_leaves_its_digest_alone(tmp_path, monkeypatch):
    board = load_board(str(own_board(tmp_path, "ulx3s", "ULX3S_45F_Platform", 75)))
    before, folder = design.circuit(board), design.sources(board)
    monkeypatch.setattr(export, "source_digest", lambda: f"edited {before}")
    monkeypatch.setattr(export, "source_hash", lambda: 0x12345678)
    assert design.sources(board) != folder
    assert design.circuit(board) == before
    slower = dataclasses.replace(board, baud=1_000_000)
    assert design.circuit(slower, bring_up=True) != design.circuit(board, bring_up=True)


# From the makers' constraint files. The UART's names are as the FPGA sees it.
PINS = {
    "ulx3s-85f": (
        "top.lpf",
        r'LOCATE COMP "(\w+?)__io" SITE "(\w+)"',
        {"clk25_0": "G2", "uart_0__rx": "M1", "uart_0__tx": "L4", "esp32_0__gpio0": "L2"}
        | {"esp32_0__en": "F1", "led_0": "B2", "led_1": "C2", "led_2": "C1"},
    ),
    "tang-primer-20k": (
        "top.cst",
        r'IO_LOC "(\w+?)__io" (\w+);',
        {"clk27_0": "H11", "uart_0__rx": "T13", "uart_0__tx": "M11"}
        | {"led_0": "C13", "led_1": "A13", "led_2": "N16"},
    ),
}


@pytest.mark.parametrize("name", PINS)
def test_pins_and_their_directions(name):
    constraints, pattern, pins = PINS[name]
    folder = design.sources(load_board(name), bring_up=True)
    assert dict(re.findall(pattern, (folder / constraints).read_text())) == pins
    top = (folder / "top.il").read_text().partition("\nend\n")[0]
    inputs = re.findall(r"wire .*input \d+ +\\(\w+?)__io", top)
    assert sorted(inputs) == sorted(pin for pin in pins if pin.startswith("clk") or "rx" in pin)
