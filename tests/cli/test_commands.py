import json
import subprocess
import sys

import pytest
import typer

import tilemac as tm
from tilemac.cli import app
from tilemac.cli.options import parse_config
from tilemac_build import cache, sources
from tilemac_spec.config import PRESETS


def test_version_and_help_load_nothing_heavy():
    for option, expected in (("--version", f"tilemac {tm.__version__}\n"), ("--help", "doctor")):
        command = [sys.executable, "-X", "importtime", "-m", "tilemac", option]
        run = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        assert expected in run.stdout
        loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
        assert "typer" in loaded
        assert not loaded & {"amaranth", "numpy", "ziglang", "rattler"}


def command_paths(command, path=()):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from command_paths(child, (*path, name))


@pytest.mark.parametrize("path", list(command_paths(typer.main.get_command(app))), ids=" ".join)
def test_every_command_has_help_and_names_a_mistyped_option(cli, path):
    helped, mistyped = cli(*path, "--help"), cli(*path, "--no-such-option")
    assert helped.status == 0 and helped.out.startswith(" ".join(["Usage: tilemac", *path]))
    assert mistyped.status == 2 and "--no-such-option" in mistyped.err


def test_a_missing_argument_is_a_usage_error(cli):
    for arguments in ["run"], ["matmul", "a.npy", "b.npy"]:
        ran = cli(*arguments)
        assert ran.status == 2 and "Missing" in ran.err


def test_a_warm_open_does_not_load_amaranth():
    script = "import sys, tilemac; tilemac.open('sim', config='tiny').close(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=800).split()
    assert "tilemac_sim.rtl" in loaded
    assert not {"amaranth", "ziglang", "wasmtime", "rich"} & set(loaded)


def test_demo_measures_the_rtl(cli):
    result = json.loads(cli("demo", "--json").out)
    assert result["exact"]
    assert result["uri"] == "sim:verilator"
    assert 0.9 < result["utilization"] == 256**3 / 256 / result["cycles"]


def test_demo_fails_on_a_wrong_product(cli, monkeypatch):
    right = tm.Device.matmul
    monkeypatch.setattr(tm.Device, "matmul", lambda *operands: right(*operands) + 1)
    run = cli("demo", "--device=model")
    assert run.status == 1
    assert "65,536 of 65,536 elements differ" in run.err


def test_info_shows_the_gatewares_hash_and_the_firmwares_log(cli):
    shown = cli("info", "--config=tiny").out
    assert f"{sources.source_hash():08x}" in shown
    assert "firmware version" in shown
    assert json.loads(cli("info", "--config=tiny", "--json").out)["config"]["rows"] == 4


def test_doctor_says_how_to_get_what_is_missing(cli, empty_cache, monkeypatch):
    assert "Verilator was not found" not in cli("doctor").out
    monkeypatch.setenv("PATH", "")
    run = cli("doctor", "--json")
    (verilator,) = (item for item in json.loads(run.out)["checks"] if item["name"] == "verilator")
    assert (run.status, verilator["found"]) == (0, False)
    assert "tilemac tools install" in verilator["detail"]


def test_doctor_fails_without_a_cache(cli, empty_cache):
    empty_cache.touch()
    run = cli("doctor")
    assert run.status == 1
    assert "TILEMAC_CACHE" in run.out


def test_cache_list_and_prune(cli, empty_cache):
    assert cli("cache", "list").out.startswith("0 builds")
    cache.entry("thing", "key", lambda folder: (folder / "x").touch(), label="[a] thing")
    assert "[a] thing" in cli("cache", "list").out
    assert cli("cache", "prune").out.startswith("removed 0 builds")
    (removed,) = json.loads(cli("cache", "prune", "--days=0", "--json").out)["removed"]
    assert removed["label"] == "[a] thing"
    assert json.loads(cli("cache", "list", "--json").out)["entries"] == []


def test_cache_warm_builds_the_device(cli):
    assert (
        cli("cache", "warm", "--device=sim:cxxrtl", "--config=tiny").out == "sim:cxxrtl is ready\n"
    )


def test_verilog_does_not_replace_a_file_with_a_folder(cli, tmp_path):
    (tmp_path / "out").write_text("precious")
    assert "needs a folder" in cli("verilog", "-o", tmp_path / "out").err
    assert (tmp_path / "out").read_text() == "precious"


def test_a_config_is_a_preset_with_changes():
    assert parse_config("tiny") == PRESETS["tiny"]
    assert parse_config("rows=8, cols=4,") == tm.Config(rows=8, cols=4)
    assert (parse_config("tiny,rows=8").rows, parse_config("tiny,rows=8").cols) == (8, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [("row=8", "no parameter 'row'"), ("rows=x", "not 'x'"), ("rows=999", "not 999"), ("", "''")],
)
def test_a_bad_config_is_named(cli, text, message):
    run = cli("info", "--config", text)
    assert run.status == 1
    assert message in run.err
