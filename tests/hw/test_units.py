"""What a Config's options change at elaboration. The benches run the results."""

import dataclasses

import pytest

from tests.benches.custom_units import COUNTDOWN, SQUARE, Countdown, Square
from tilemac_hw.accelerator import Accelerator
from tilemac_hw.engine.decode import known_commands
from tilemac_spec.config import PRESETS

TINY = PRESETS["tiny"]
WITH_UNITS = dataclasses.replace(TINY, units=(SQUARE, COUNTDOWN))

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")


def test_only_the_opcodes_of_what_is_there_are_known():
    plain = set(known_commands(dataclasses.replace(TINY, lanes=0)))
    assert plain == {1, 2, 3, 4}
    assert set(known_commands(TINY)) - plain == {0x10, 0x11}
    assert set(known_commands(WITH_UNITS)) - plain == {0x10, 0x11, 0x80, 0x81}
    assert set(known_commands(PRESETS["transformer"])) - plain == {0x10, 0x11, 0x12}


@pytest.mark.parametrize(
    ("config", "kinds", "words"),
    [
        (WITH_UNITS, (), r"describes 2 custom units \['square', 'countdown'\], but units= has 0"),
        (TINY, (Square,), "describes 0 custom units"),
        (WITH_UNITS, (Countdown, Square), "custom unit square must have the ports"),
        (WITH_UNITS, (Square, object), "custom unit countdown must have the ports"),
    ],
)
def test_components_must_be_the_units_described(config, kinds, words):
    with pytest.raises(ValueError, match=words):
        Accelerator(config, units=[kind() for kind in kinds])
