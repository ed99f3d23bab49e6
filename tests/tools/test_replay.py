import json
import zipfile

import numpy as np
import pytest

import tilemac as tm
from tests.conformance.oracle import random_integers
from tilemac.tools import recording as recordings
from tilemac.tools.recording import Recorder, Recording
from tilemac.tools.replay import replay
from tilemac_spec.commands import Load, Scratchpad
from tilemac_spec.encoding import encode


@pytest.fixture
def saved(tmp_path, rng):
    """A file with three products in two contexts."""
    a = random_integers(rng, (9, 9))
    recorder = Recorder("model?memory=1MiB", "tiny")
    with recorder.device as device, device.context("8KiB") as context:
        for where in device, context, device:
            where.matmul(a, a)
    path = tmp_path / "a run ü.zip"
    recorder.recording.save(path)
    return path


@pytest.mark.parametrize("uri", [None, "sim"])
def test_a_replay_reads_what_the_first_run_read(saved, uri):
    outcome = replay(Recording.load(saved), uri)
    assert [(s["context"], s["fault"]) for s in outcome.submissions] == [
        (c, None) for c in (0, 1, 0)
    ]
    assert all((s["cycles"] is None) == (uri is None) for s in outcome.submissions)
    assert (outcome.reads, outcome.differences, outcome.complete) == (3, [], True)


def test_a_difference_is_found(saved):
    recording = Recording.load(saved)
    recording.data[0] ^= 1
    assert [difference["after"] for difference in replay(recording).differences] == [1]


def test_a_fault_that_depends_on_a_contexts_window_happens_again():
    recorder = Recorder("model", "tiny")
    with recorder.device as device, device.context(4096) as context:
        inner = context._context
        load = Load(target=Scratchpad.WEIGHT, local=0, length=1, slot=0, offset=2**32 - 8192)
        with pytest.raises(tm.DeviceFault, match="outside the context's windows") as original:
            inner.submit(inner.load(encode([load])), [inner.allocate(64)]).wait()
    [submission] = replay(recorder.recording).submissions
    assert submission["fault"] == str(original.value)


def test_a_restarted_recording_stands_alone(rng):
    a = random_integers(rng, (9, 9))
    recorder = Recorder("model", "tiny")
    with recorder.device as device:
        device.matmul(a, a)
        recorder.restart()
        device.matmul(a, a.T)
    outcome = replay(recorder.recording)
    assert [submission["fault"] for submission in outcome.submissions] == [None]
    assert (outcome.reads, outcome.differences) == (1, [])


def test_a_full_recording_keeps_its_beginning(monkeypatch):
    monkeypatch.setattr(recordings, "MAX_BYTES", 20_000)
    recorder = Recorder("model", "tiny")
    with recorder.device as device:
        for side in 4, 200, 4:
            device.matmul(*np.ones((2, side, side), np.int8))
    outcome = replay(recorder.recording)
    assert (len(outcome.submissions), outcome.complete) == (1, False)


FAR_READ = {"kind": "read", "address": 1 << 30, "length": 1, "crc32": 0}


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        header, data = json.loads(archive.read("recording.json")), archive.read("data.bin")
    change(header)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("recording.json", json.dumps(header))
        archive.writestr("data.bin", data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(version=2), "version 2, not 1"),
        (lambda header: header.pop("steps"), r"lacks a part \(steps\)"),
        (lambda header: header.update(steps=[]), "does not match the writes"),
        (lambda header: header["config"].update(rows=0), "Config.rows must be"),
        (lambda header: header["steps"].append(FAR_READ), "out of range"),
        (lambda header: header.update(uri="serial:/no/such/port"), "name a device"),
        (lambda header: header.update(uri="model?memory=64KiB"), "used addresses 0x0 to 0x100000"),
    ],
)
def test_a_recording_that_cannot_be_replayed(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(ValueError, match=message):
        replay(Recording.load(saved))


def test_a_truncated_file(saved):
    saved.write_bytes(saved.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"cannot replay .*ü.zip: File is not a zip file"):
        Recording.load(saved)


def test_a_recording_does_not_choose_where_a_waveform_goes(saved, tmp_path):
    rewrite(saved, lambda header: header.update(uri=f"sim?vcd={tmp_path / 'precious'}"))
    replay(Recording.load(saved))
    assert not (tmp_path / "precious").exists()


def test_the_model_has_no_waveform(saved, tmp_path):
    with pytest.raises(ValueError, match="replay on 'sim' for a waveform"):
        replay(Recording.load(saved), vcd=tmp_path / "run.vcd")


def test_the_command_lists_the_submissions(cli, saved):
    status, out, _ = cli("replay", saved)
    assert status == 0
    assert len(out.splitlines()) == 5
    assert out.endswith("3 of 3 reads gave the recorded bytes\n")


def test_the_command_fails_on_a_difference(cli, saved):
    recording = Recording.load(saved)
    recording.data[0] ^= 1
    recording.save(saved)
    status, out, _ = cli("replay", saved, "--json")
    assert (status, len(json.loads(out)["differences"])) == (1, 1)
    assert "after submission 1, the 324 bytes at" in cli("replay", saved).out


def test_the_command_names_a_missing_file(cli, tmp_path):
    status, _, err = cli("replay", tmp_path / "gone.zip")
    assert status == 1
    assert "gone.zip: No such file" in err
