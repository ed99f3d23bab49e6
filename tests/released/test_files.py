"""The other stored formats: each sample loads, and gives the result that it gave when written."""

import csv
import dataclasses
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.released.write import SOURCES, load_arrays, tune
from tilemac.compiler.tile.parser import parse_kernel
from tilemac.compiler.tile.printer import kernel_text
from tilemac.tools.fpga import load_board
from tilemac.tools.sweep import cluster, figures, space

FILES = Path(__file__).with_name("files-v1")
WEIGHTS = sorted(FILES.parent.glob("*-v*/weights_*.pickle"))


def read(name):
    return json.loads((FILES / name).read_text())


def as_json(ran):
    assert ran.status == 0, ran.err
    return json.loads(ran.out)


def assert_includes(new, old, leaf=lambda value: value):
    """Keys may have been added. `leaf` picks what must be the same of each value."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_includes(new[key], value, leaf)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_includes(*pair, leaf)
    else:
        assert leaf(new) == leaf(old)


@pytest.mark.parametrize("text", [SOURCES / "gemm.s", FILES / "network.s"], ids=lambda p: p.name)
def test_assembly_gives_the_same_command_buffer(text):
    commands = (FILES / f"{text.stem}.bin").read_bytes()
    assert tm.assemble(text.read_text()) == commands
    assert ".raw" not in tm.disassemble(commands)
    assert tm.assemble(tm.disassemble(commands)) == commands


@pytest.mark.parametrize("uri", ["model", "sim"])
def test_assembly_and_its_command_buffer_run(cli, uri):
    inputs, outputs = load_arrays(FILES / "gemm.npz")
    with tm.open(uri, config="tiny") as device:
        for text in SOURCES / "gemm.s", cli("disasm", FILES / "gemm.bin", "--buffers=a,b,,,,c").out:
            device.execute(text, **inputs, c=(c := np.zeros((6, 4), np.int32)))
            np.testing.assert_array_equal(c, outputs["c"])


def test_dumped_ir_is_read_and_written_as_it_was():
    text = (FILES / "network.tir").read_text()
    kernel, parameters = parse_kernel(text)
    assert kernel_text(kernel.ops, parameters) == text


@pytest.mark.parametrize(
    ("name", "options"),
    [("recording", []), ("recording_unit", [f"--unit={SOURCES / 'kernels.py'}:leaky"])],
)
def test_a_recording_replays(cli, name, options):
    old = read(f"{name}.json")
    assert old["reads"] and not old["differences"]
    assert_includes(as_json(cli("replay", FILES / f"{name}.zip", "--json", *options)), old)


def test_a_recording_replays_on_the_rtl(cli):
    outcome = as_json(cli("replay", FILES / "recording.zip", "--device=sim", "--json"))
    assert (outcome["reads"], outcome["differences"]) == (read("recording.json")["reads"], [])


@pytest.mark.parametrize("path", WEIGHTS, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_pickled_weights_load_and_multiply(path):
    inputs, old = load_arrays(path.with_suffix(".npz"))
    values, product = old.pop("values"), old.pop("product")
    loaded = pickle.loads(path.read_bytes())
    with tm.open("model", config=tm.Config(int4=True, sparse=True)) as device:
        for weights in loaded, pickle.loads(pickle.dumps(loaded)):
            assert (weights.shape, weights.dtype) == (values.shape, values.dtype)
            np.testing.assert_equal({name: getattr(weights, name) for name in old}, old)
            np.testing.assert_array_equal(np.asarray(weights), values, strict=True)
            np.testing.assert_array_equal(device.matmul(inputs["a"], weights), product, strict=True)


@pytest.mark.parametrize("path", WEIGHTS[:5], ids=lambda p: p.stem)
def test_a_new_pickle_has_a_version_and_no_private_name(path):
    weights = pickle.loads(path.read_bytes())
    state = weights.__getstate__()
    assert state["version"] == 2 and not any(key.startswith("_") for key in state)
    assert not hasattr(weights, "scales") or not weights.scales.flags.writeable
    with pytest.raises(ValueError, match="pickled at version 3; upgrade tilemac"):
        weights.__setstate__(state | {"version": 3})


@pytest.fixture
def sweep(cli, tmp_path, monkeypatch):
    """Runs the old sweep's file again, in a copy of its folder."""
    shutil.copytree(FILES / "sweep", tmp_path / "sweep")
    monkeypatch.chdir(tmp_path)
    return lambda: as_json(cli("sweep", SOURCES / "space.toml", "-osweep", "--workers=1", "--json"))


def rows_of(folder):
    with (folder / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_resumes_from_its_old_journal_and_reports_the_same(sweep, monkeypatch):
    """A result is kept for the sources and the Config that gave it, so this poses as those."""
    old = read("sweep.json")
    monkeypatch.setattr(figures, "code_digest", lambda: old["code_digest"])
    for name in space.PARAMETERS.keys() - old["result"]["points"][0].keys():
        monkeypatch.setattr(space, "PARAMETERS", dict(space.PARAMETERS))
        del space.PARAMETERS[name]
    monkeypatch.delattr(cluster, "connected")
    assert_includes(sweep(), old["result"] | {"resumed": 9})
    assert_includes(rows_of(Path("sweep")), rows_of(FILES / "sweep"))


def test_a_sweep_in_an_old_folder_finds_its_figures_again_and_loses_none(sweep):
    result, old = sweep(), read("sweep.json")["result"]
    assert_includes(result, old, leaf=type)
    assert [(p["config"], p["workload"], p["error"]) for p in result["points"]] == [
        (p["config"], p["workload"], "") for p in old["points"]
    ]
    journals = Path("sweep/journal.jsonl"), FILES / "sweep" / "journal.jsonl"
    assert journals[0].read_bytes().startswith(journals[1].read_bytes())
    columns = list(rows_of(FILES / "sweep")[0])
    assert list(rows_of(Path("sweep"))[0])[: len(columns)] == columns


def test_a_board_file_describes_the_same_board():
    board = dataclasses.asdict(load_board(str(SOURCES / "board.py")))
    assert_includes(board | {"platform": board["platform"].__name__}, read("board.json"))


def test_an_fpga_report_keeps_its_keys(cli, tmp_path):
    assert cli("build", "--board=ulx3s-85f", "--bring-up", "-o", tmp_path).status == 0
    report, old = json.loads((tmp_path / "report.json").read_text()), read("fpga_report.json")
    assert_includes(report, old, leaf=lambda value: isinstance(value, str))
    assert_includes(report, {key: old[key] for key in ("version", "board", "design", "bitstream")})


def test_an_hls_report_is_the_same(cli, tmp_path):
    assert cli("hls", f"{SOURCES / 'kernels.py'}:leaky", "-o", tmp_path).status == 0
    assert_includes(json.loads((tmp_path / "report.json").read_text()), read("hls_report.json"))


def test_autotuning_reads_its_old_cache(cli, tmp_path, monkeypatch):
    with tm.open("model", config="tiny") as device:
        monkeypatch.setenv("TILEMAC_CACHE", str(tmp_path))
        tune(device)
        # The key covers the compiler's sources, so the old entry takes the new one's name.
        [new], [old] = (folder.glob("builds/tuning-*") for folder in (tmp_path, FILES / "cache"))
        shutil.copytree(old, new, dirs_exist_ok=True)
        written = (new / "trials.json").stat().st_mtime_ns
        trials = tune(device).trials
    assert (new / "trials.json").stat().st_mtime_ns == written
    assert [t.cycles for t in trials] == json.loads((old / "trials.json").read_text())["cycles"]
    [entry] = as_json(cli("cache", "list", "--json"))["entries"]
    assert entry["intact"] and entry["label"] == "the tuning of matmul"
