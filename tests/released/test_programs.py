"""Saved programs of every version load, and give the results that they gave when written."""

import contextlib
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tilemac as tm
from tests.released.write import PROGRAMS, SOURCES, describe, load_arrays, open_for, run
from tilemac.tools.recording import Recorder
from tilemac_spec.commands import COMMAND_BYTES

HERE = Path(__file__).parent
SAMPLES = sorted(HERE.glob("programs-v*/*.tmc"))
every_sample = pytest.mark.parametrize("path", SAMPLES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def facts_of(path):
    return json.loads(path.with_suffix(".json").read_text())


def assert_old_results(program, path):
    inputs, expected = load_arrays(path.with_suffix(".npz"))
    outputs = run(program, inputs)
    assert outputs.keys() == expected.keys()
    for name, old in expected.items():
        if "onnx_float" in path.stem:  # Its host steps round as the C library does.
            np.testing.assert_allclose(outputs[name], old, rtol=1e-5, atol=1e-6, strict=True)
        else:
            np.testing.assert_array_equal(outputs[name], old, strict=True)


def test_each_folder_holds_its_own_version():
    assert len(list(HERE.glob("programs-v1/*.tmc"))) == 16
    for path in SAMPLES:
        with zipfile.ZipFile(path) as file:
            assert (
                f"programs-v{json.loads(file.read('program.json'))['version']}" == path.parent.name
            )


def saved_commands(path):
    """The file's command buffers, found without tilemac's reader."""
    with zipfile.ZipFile(path) as file:
        blobs = re.findall(r'"commands": {"bytes": (\d+)}', file.read("program.json").decode())
        return {file.read(f"data/{blob}") for blob in blobs}


def submitted(recording):
    """The command buffer of each submission."""
    memory, data = {}, bytes(recording.data)
    for step in recording.steps:
        if step["kind"] == "write":
            memory[step["address"]], data = data[: step["length"]], data[step["length"] :]
        elif step["kind"] == "submit":
            yield memory[step["commands"]][: step["count"] * COMMAND_BYTES]


@every_sample
def test_a_program_gives_its_old_results(path, tmp_path, monkeypatch):
    facts = facts_of(path)
    for name, old in facts.pop("runs").items():
        # Every field is given, so the device is the old one even if a default or a preset changes.
        with open_for(path.stem, tm.Config(**old["config"])) as device:
            recorder = Recorder("model", device.config)
        # Each kernel that is compiled leaves a dump.
        monkeypatch.setenv("TILEMAC_DUMP", str(dumps := tmp_path / name))
        with recorder.device as device:
            program = tm.load_program(path, device=device)
            with device.profile() as profile:
                assert_old_results(program, path)
            assert describe(program) == facts
        assert program.precompiled == old["precompiled"], name
        if program.precompiled:
            assert not dumps.exists() and profile.macs == old["macs"]
            assert set() < set(submitted(recorder.recording)) <= saved_commands(path)
        elif not path.stem.startswith(("onnx_float", "onnx_dynamic")):
            assert dumps.exists()


@pytest.mark.parametrize("path", [p for p in SAMPLES if p.stem == "kernel"], ids=str)
@pytest.mark.parametrize(
    "change",
    [
        *({"rows": 8}, {"cols": 8}, {"bus_bits": 64}, {"lanes": 8}, {"contexts": 2}),
        *({"activation_kib": 64}, {"weight_kib": 64}, {"parameter_kib": 16}),
        *({"accumulator_rows": 512}, {"bf16": True}, {"int4": True}, {"sparse": True}),
        {"float_lanes": True},
    ],
    ids=lambda change: min(change),
)
def test_commands_for_the_default_config_run_on_no_other(path, change):
    config = tm.Config(**facts_of(path)["runs"]["default"]["config"] | change)
    with tm.open("model", config=config) as device:
        assert not tm.load_program(path, device=device).precompiled


@pytest.mark.parametrize("name", ["kernel", "tflite_int8"])
def test_a_program_for_the_ulx3s_without_sdram_runs_on_the_one_with_it(name, cli, tmp_path):
    path, old = HERE / "programs-v1" / f"{name}.tmc", tmp_path / "old.tmc"
    source = [argument for argument in PROGRAMS[name] if not argument.startswith("--config")]
    with contextlib.chdir(SOURCES):
        assert cli("compile", *source, "--config=ulx3s-85f", "-o", old).status == 0
    with tm.open("model", config="ulx3s-sdram") as device:
        assert_old_results(tm.load_program(old, device=device), path)


@pytest.mark.parametrize("name", ["kernel", "tflite_int8"])
def test_only_commands_that_may_transpose_need_a_device_that_can(name):
    with tm.open("model", config=tm.Config(transpose=False)) as device:
        old, new = (HERE / f"programs-v{version}" / f"{name}.tmc" for version in (1, 2))
        assert tm.load_program(old, device=device).precompiled
        assert not tm.load_program(new, device=device).precompiled


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["kernel", "tflite_uint8", "tflite_host"])
def test_saved_commands_take_and_give_device_arrays(name, version):
    path = HERE / f"programs-v{version}" / f"{name}.tmc"
    inputs, expected = load_arrays(path.with_suffix(".npz"))
    with tm.open("model", config="tiny") as device:
        program = tm.load_program(path, device=device)
        arrays = {key: device.asarray(values) for key, values in inputs.items()}
        if callable(program):
            program(**arrays)
        else:
            arrays = program.run(arrays, on_device=True)
            # A second run must leave the outputs of the first alone.
            program.run({key: np.zeros_like(values) for key, values in inputs.items()})
        assert program.precompiled
        for key, old in expected.items():
            assert isinstance(arrays[key], tm.DeviceArray)
            np.testing.assert_array_equal(np.asarray(arrays[key]), old, strict=True)


def test_old_commands_run_on_the_rtl():
    with tm.open("sim", config="tiny") as device:
        for path in SAMPLES:
            if path.stem in ("kernel", "ir_window", "tflite_host"):
                program = tm.load_program(path, device=device)
                assert program.precompiled
                assert_old_results(program, path)


@every_sample
def test_a_program_is_listed_with_its_commands(path, cli):
    saved = [name for name, old in facts_of(path)["runs"].items() if old["precompiled"]]
    head = cli("disasm", path).out.partition("\n")[0]
    assert head.count(";") == max(len(saved) - 1, 0) and ("no Config" in head) == (not saved)
    for name in saved:
        listing = cli("disasm", path, f"--config={name}").out
        assert tm.assemble(listing.split("# Submission")[1].partition("\n")[2])


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_old_sources_still_compile_to_the_old_results(name, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(SOURCES)
    ran = cli("compile", *PROGRAMS[name], "-o", tmp_path / "new.tmc")
    assert ran.status == 0, ran.err
    path = HERE / "programs-v1" / f"{name}.tmc"
    old = next(iter(facts_of(path)["runs"].values()))
    with open_for(name, tm.Config(**old["config"])) as device:
        program = tm.load_program(tmp_path / "new.tmc", device=device)
        assert program.precompiled == old["precompiled"]
        assert_old_results(program, path)


def test_no_sample_names_a_folder_of_the_machine_that_wrote_it():
    for path in HERE.glob("*-v*/**/*.*"):
        contents = path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as file:
                contents = b"".join(map(file.read, file.namelist()))
        for folder in HERE.parents[1], Path.home(), Path("/tmp"):
            assert f"{folder}/".encode() not in contents, path
