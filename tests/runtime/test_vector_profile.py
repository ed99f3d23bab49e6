"""What the vector unit's commands cost on the RTL, and how the profiler shows it."""

import numpy as np
import pytest

import tilemac as tm
from tests.fuzz.campaign import CONFIGS

from .trace_rules import read_trace, totals

LOCAL = "vector to_scratchpad=1 target=weight columns=2"


def profile_of(source, uri="sim"):
    with tm.open(uri, config="tiny") as device, device.profile() as profile:
        device.execute(f".buffer c\nconfigure\n{source}", c=np.zeros(4096, np.int8))
    return profile


@pytest.mark.parametrize(
    ("command", "cycles"),
    [
        ("configure", 5),
        ("configure add_bias=1 scale_by_column=1 columns=16", 5 + 3 * (16 + 5)),
        ("configure copy_table=1", 5 + 64 + 5),
        (f"{LOCAL} rows=1", 28 + 1),
        (f"{LOCAL} rows=100 from_accumulators=1", 28 + 100),
        (f"{LOCAL} rows=100 taps_x=3 has_second=1", 28 + 400),
        (f"{LOCAL} rows=100 first_width=word", 28 + 200),
    ],
)
def test_the_cycles_that_a_command_keeps_the_unit_busy(command, cycles):
    assert profile_of(command).counters["vector_busy"] == 5 + cycles


def test_vector_work_is_not_blamed_on_memory():
    profile = profile_of("vector slot=c columns=2048 taps_x=4")
    summary = profile._meter.summary()
    assert summary["limit"] == "vector", profile.summary()
    assert profile.counters["store_stall_memory"] < 100 < 4096 < profile.counters["vector_busy"]
    for states in summary["units"].values():
        assert sum(states.values()) == profile.cycles
        assert min(states.values()) >= 0


def test_a_memory_that_holds_results_up_is_not_counted_as_vector_work():
    counters = profile_of("vector slot=c columns=512 width=word", "sim?stall=0.8").counters
    assert counters["vector_busy"] < 700 < 1200 < counters["store_stall_memory"]


def test_work_that_never_touches_memory_feeds_the_watchdog():
    with tm.open("sim", config="tiny") as device, device.profile() as profile:
        device.execute(f"configure\n{LOCAL} taps_x=255 taps_y=255 rows=2")
    assert profile.counters["vector_busy"] > 130_000


def test_a_trace_names_the_commands_and_adds_up(tmp_path):
    profile = profile_of(f"{LOCAL} rows=9\nvector slot=c columns=40", "sim:probe")
    profile.save(tmp_path / "run.json")
    [tracks], _, _ = read_trace(tmp_path / "run.json")
    assert [e["name"] for e in tracks["store commands"]] == ["Configure", "Vector", "Vector"]
    assert sum(e["dur"] for e in tracks["vector state"]) == profile.counters["vector_busy"]
    assert totals(tracks)["store_stall_memory"] == profile.counters["store_stall_memory"]


def test_a_trace_spells_the_float_lanes_operands(tmp_path):
    with tm.open("sim:probe", config=CONFIGS["floats"]) as device, device.profile() as profile:
        device.execute("floatvector a=each(8, 12) c=0.1 columns=3 to_scratchpad=true offset=64")
    profile.save(tmp_path / "run.json")
    [tracks], _, _ = read_trace(tmp_path / "run.json")
    [command] = tracks["store commands"]
    assert [command["args"][name] for name in "abc"] == ["each(8, 12)", "none", "0.1"]
