from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import tilemac as tm
from tilemac.runtime.profiling.summary import as_text, summarize


def profile_of(uri, m, n, k):
    with tm.open(uri, config="tiny") as device, device.profile() as profile:
        device.matmul(np.ones((m, k), np.int8), np.ones((k, n), np.int8))
    return profile


@pytest.mark.parametrize(
    ("uri", "shape", "limit", "words"),
    [
        ("sim", (64, 32, 64), "array", "The array limits"),
        ("sim", (256, 5, 64), "padding", "fill only 62% of its multipliers"),
        ("sim", (1, 128, 256), "reads", "read channel is busy"),
        ("sim", (128, 64, 2), "writes", "write channel is busy"),
        ("sim?latency=2000", (8, 8, 8), "latency", "for the memory to answer"),
    ],
)
def test_each_kind_of_run_is_told_its_limit(uri, shape, limit, words):
    profile = profile_of(uri, *shape)
    summary = profile._meter.summary()
    assert (summary["limit"], words in profile.summary()) == (limit, True), profile.summary()
    for states in summary["units"].values():
        assert sum(states.values()) == profile.cycles
        assert min(states.values()) >= 0
    roofline = summary["roofline"]
    assert roofline["macs_per_cycle"] <= roofline["roof_macs_per_cycle"] <= 16
    assert (roofline["macs_per_byte"] < 4) >= (limit in ("reads", "writes"))


def test_reads_and_writes_share_the_roof_of_a_dram():
    with tm.open("model", config=tm.Config(memory_bits=16)) as device, device.profile() as profile:
        device.matmul(*np.ones((2, 64, 64), np.int8))
    roofline = profile._meter.summary()["roofline"]
    assert roofline["ridge_macs_per_byte"] == 128
    moved = profile.bytes_read + profile.bytes_written
    assert roofline["roof_macs_per_cycle"] == pytest.approx(2 * 64**3 / moved)


def test_the_model_has_a_roofline_and_no_cycles():
    profile = profile_of("model", 64, 64, 2)
    assert profile._meter.summary()["roofline"] == {
        "macs_per_byte": 0.5,
        "ridge_macs_per_byte": 4,
        "roof_macs_per_cycle": 2,
        "macs_per_cycle": None,
    }
    assert "counts no cycles" in profile.summary()


def test_no_work():
    with tm.open("sim", config="tiny") as device, device.profile() as profile:
        pass
    assert profile.summary() == "0 MACs\n\nThe device did no work."


def test_the_link_is_counted():
    profile = profile_of("model", 8, 16, 32)
    commands = profile.bytes_to_device - 8 * 32 - 32 * 16
    assert (profile.submissions, profile.bytes_from_device) == (1, 4 * 8 * 16)
    assert commands % 64 == 0 and 4 * 64 <= commands < 20 * 64
    assert "1 submission, " in profile.summary()


def summary_of(baud=None, **figures):
    """For 1,000 cycles, all of them in the engine."""
    figures = Counter(cycles=1000, engine_cycles=1000, clock=1000, submissions=1) | Counter(figures)
    return summarize(tm.Config(), figures, SimpleNamespace(baud=baud, tick="polls"))


@pytest.mark.parametrize(
    ("figures", "limit"),
    [
        ({"clock": 50_000, "bytes_to_device": 3000, "elapsed_ns": 2e6}, "link"),
        ({"clock": 50_000, "bytes_to_device": 30, "elapsed_ns": 2e6}, "host"),
        ({"clock": 1100, "bytes_to_device": 30, "elapsed_ns": 2e6}, "array"),
    ],
)
def test_a_board_that_mostly_waits_blames_the_link_or_the_host(figures, limit):
    summary = summary_of(baud=3_000_000, matrix_busy=900, macs=900 * 256, **figures)
    assert summary["limit"] == limit and f"The {limit} limits this run" in as_text(summary)


@pytest.mark.parametrize(
    ("figures", "limit"),
    [
        ({"vector_busy": 780}, "vector"),
        ({"load_busy": 400, "load_stall_memory": 500}, "reads"),
        ({"store_busy": 300, "store_stall_memory": 600}, "writes"),
        ({"load_busy": 100, "vector_busy": 100}, "fetch"),
    ],
)
def test_commands_that_queue_behind_a_busy_unit_are_not_blamed_on_fetching(figures, limit):
    assert summary_of(matrix_busy=150, matrix_stall_fetch=600, **figures)["limit"] == limit
