"""A scheduled simulator drives each pin as one that runs all the logic does, in every cycle."""

import ctypes
import functools
from pathlib import Path
from unittest import mock

import pytest

from tests.fuzz import campaign, rounds
from tilemac.driver.driver import Driver
from tilemac_hw.export import Top
from tilemac_sim.rtl import build, scheduled
from tilemac_sim.rtl.options import Options
from tilemac_sim.rtl.transport import RtlTransport
from tilemac_spec.config import PRESETS

#: It has every unit.
CONFIG = campaign.CONFIGS["floats"]
HARNESS = Path(__file__).with_name("digest")


@functools.cache
@mock.patch("secrets.randbelow", lambda limit: 1)  # The driver numbers its session at random.
def history(simulator, seed, schedule):
    """The cycles that a round of random commands takes, and the digest of its pins."""
    library = build.library(
        simulator, Top(CONFIG), HARNESS, includes=(build.HARNESS,), schedule=schedule
    )
    options = Options(memory=rounds.MEMORY_BYTES, latency=1 + 20 * seed, stall=seed % 2 / 3)
    with Driver(RtlTransport(library, f"sim:{simulator}", options)) as driver:
        campaign.play_on(driver, rounds.Round(seed, CONFIG), campaign.ROUND_BUFFERS)
        digest = ctypes.CDLL(str(library)).pins_digest
        digest.restype = ctypes.c_uint64
        return driver.transport.now(), digest()


@pytest.mark.parametrize("simulator", build.SIMULATORS)
def test_every_pin_agrees_with_the_unscheduled_design(simulator):
    expected = [history("cxxrtl", seed, schedule=False) for seed in range(4)]
    assert len({digest for _, digest in expected}) == len(expected)
    assert [history(simulator, seed, schedule=True) for seed in range(4)] == expected


@pytest.mark.parametrize("config", [CONFIG, *map(PRESETS.get, ("tiny", "default"))])
def test_the_accelerator_has_a_schedule(config):
    """Without one it would still run, but at less than half the speed."""
    assert scheduled.program(Top(config))
