"""Replay and the debugger, on a recording of a model that uses the vector unit."""

import pytest

import tilemac as tm
from tests.saved.samples import IMAGE, MODEL
from tilemac.tools.recording import Recorder


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    recorder = Recorder("model?memory=1MiB", "tiny")
    with recorder.device as device:
        network = tm.load_program(MODEL, device=device)
        network.run({network.inputs[0].name: IMAGE})
    recorder.recording.save(path := tmp_path_factory.mktemp("vector") / "recording.zip")
    return path


def test_the_rtl_replays_what_the_model_did(cli, recording):
    ran = cli("replay", recording, "--device=sim")
    assert ran.status == 0 and "2 of 2 reads gave the recorded bytes" in ran.out


@pytest.mark.parametrize("options", [["--device=model"], ["--device=sim", "--lockstep"]])
def test_the_debugger_stops_at_each_kind_and_prints_its_result(cli, recording, options):
    script = "break configure; c; p; delete; break vector; c; p; p parameters8; delete; c"
    ran = cli("debug", recording, *options, *(f"-x{line}" for line in script.split("; ")))
    assert ran.status == 0, ran.out + ran.err
    assert "A Configure writes nothing." in ran.out
    assert "finished: Vector " in ran.out and "int8, by memory address" in ran.out
    assert ("The RTL and the model agree on all" in ran.out) == ("--lockstep" in options)
