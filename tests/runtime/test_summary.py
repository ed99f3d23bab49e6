import numpy as np
import pytest

import tilemac as tm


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
