"""`tilemac hls`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tilemac.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples" / "hls"


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as exit:
        main(["hls", *map(str, arguments)])
    printed = capsys.readouterr()
    return exit.value.code, printed.out, printed.err


def test_it_writes_verilog_and_a_report(capsys, tmp_path):
    target = f"{EXAMPLES / 'dot_product.py'}:dot_ii64"
    status, out, _ = run(capsys, target, "-o", tmp_path, "--cosim", "--calls", 1, "--json")
    result = json.loads(out)
    assert status == 0
    assert result == json.loads((tmp_path / "report.json").read_text())
    assert {key: result[key] for key in ("version", "ii", "latency", "multipliers")} == {
        "version": 1,
        "ii": 64,
        "latency": 66,
        "multipliers": 1,
    }
    assert (result["cosim"]["ii"], result["cosim"]["latency"]) == (64, 66)
    assert "module dot_ii64(" in (tmp_path / "dot_ii64.v").read_text()
    assert "line 12: multiply        .  1  ." in (tmp_path / "report.txt").read_text()
    assert "line 12: multiply" in ElementTree.parse(tmp_path / "schedule.svg").getroot().itertext()


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (None, ":f", "is not a file"),
        ("", "", "name a function as FILE:FUNCTION"),
        ("", ":f", "has no function 'f'"),
        ("def f(x): return x", ":f", "put @hls.function above it"),
        ("\ndef f(x:", ":f", "line 2: '(' was never closed"),
        ("\n\n1 / 0", ":f", "line 3: ZeroDivisionError"),
        (
            "\ufefffrom tilemac_hw import hls\r\n@hls.function\r\n"
            "def f(x: hls.Int(8)) -> hls.Int(8):\r\n\treturn x * 0.5\r\n",
            ":f",
            "line 4: hardware has no floats",
        ),
    ],
)
def test_bad_input_writes_nothing(capsys, tmp_path, source, name, message):
    path = tmp_path / "my design.py"
    if source is not None:
        path.write_bytes(source.encode())
    status, _, err = run(capsys, f"{path}{name}", "-o", tmp_path / "out")
    assert (status, message in err) == (1, True), err
    assert not (tmp_path / "out").exists()
