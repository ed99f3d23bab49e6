import re
import threading

import numpy as np
import pytest

import tilemac as tm
from tilemac_sim.probe import tracks as probe_tracks
from tilemac_spec.counters import COUNTERS

from .trace_rules import read_trace, totals

TIMES = [name for name in COUNTERS if name != "clock" and "bytes" not in name]
A = np.ones((40, 24), np.int8)


@pytest.fixture
def device():
    with tm.open("sim:probe?stall=0.1", config="tiny") as device:
        yield device


def test_a_trace_keeps_the_rules_and_adds_up_to_the_counters(device, tmp_path):
    device.matmul(A, A.T)
    with device.profile() as profile:
        device.matmul(A, A.T)
        stream = device.stream()
        for _ in range(3):
            stream.matmul(A[:5], A.T)
    device.close()
    profile.save(tmp_path / "run.json")

    [tracks], arrows, about = read_trace(tmp_path / "run.json")
    assert {name: totals(tracks)[name] for name in TIMES} == {n: profile.counters[n] for n in TIMES}
    assert about["devices"][0]["counters"] == profile.counters
    calls = [event for event in tracks["host MainThread"] if event["name"] == "matmul"]
    assert [call["args"]["arrays"] for call in calls][1:] == ["int8(5, 24), int8(24, 40)"] * 3
    assert sum("turn.owner->take" in event["name"] for event in tracks["firmware"]) >= 4
    commands = [e for unit in ("load", "matrix", "store") for e in tracks[f"{unit} commands"]]
    assert len(tracks["submissions"]) == 4
    assert len(commands) == sum(event["args"]["commands"] for event in tracks["submissions"])
    assert len(arrows) >= sum(bool(event["args"]["wait"]) for event in commands) > 0
    assert all(giver["args"]["finished"] < taker["args"]["started"] for giver, taker in arrows)


def test_tracing_changes_no_cycle(device):
    with tm.open("sim?stall=0.1", config="tiny") as plain:
        counters = []
        for each in (device, plain):
            with each.profile() as profile:
                each.matmul(A, A.T)
            counters.append(dict(profile.counters))
    assert counters[0] == counters[1]
    assert not device._driver.transport._taps


def test_threads_contexts_and_nested_profiles(device, tmp_path):
    other = device.context("64KiB")
    with device.profile() as outer:
        thread = threading.Thread(target=other.matmul, args=(A[:4], A.T), name='"<worker>')
        thread.start()
        device.matmul(A[:4], A.T)
        thread.join(60)
        with device.profile() as inner:
            device.matmul(A[:4], A.T)
    for profile, contexts in ((inner, [0]), (outer, [0, 0, 1])):
        profile.save(tmp_path / "run.json")
        [tracks], _, _ = read_trace(tmp_path / "run.json")
        assert sorted(event["args"]["context"] for event in tracks["submissions"]) == contexts
        assert totals(tracks)["matrix_busy"] == profile.counters["matrix_busy"]
    assert tracks['host "<worker>']


def test_a_full_trace_says_so(device, tmp_path, monkeypatch):
    monkeypatch.setattr(probe_tracks, "MOST_BYTES", 400)
    with device.profile() as profile:
        for _ in range(20):
            device.matmul(A[:9], A.T)
    profile.save(tmp_path / "run.json")
    _, _, about = read_trace(tmp_path / "run.json")
    assert f"The trace stops at cycle {about['devices'][0]['full_at']:,}" in profile.summary()


@pytest.mark.parametrize(
    ("uri", "advice"), [("sim?latency=9", "'sim:probe?latency=9'"), ("model", "'sim:probe'")]
)
def test_other_devices_say_what_to_open(uri, advice, tmp_path):
    with tm.open(uri, config="tiny") as device, device.profile() as profile:
        with pytest.raises(ValueError, match="until its `with` block has ended"):
            profile.save(tmp_path / "run.json")
    with pytest.raises(ValueError, match=re.escape(advice)):
        profile.save(tmp_path / "run.json")
    assert not list(tmp_path.iterdir())
