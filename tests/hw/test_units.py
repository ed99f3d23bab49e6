"""What a Config's options change at elaboration. The benches run the results."""

import dataclasses

import pytest
from amaranth.sim import Simulator

from tests.benches.custom_units import COUNTDOWN, SQUARE, Countdown, Square
from tilemac_hw.accelerator import Accelerator
from tilemac_hw.engine.decode import Decoder, known_commands
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import encode
from tilemac_spec.vector import Configure, Custom, Vector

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
    ("last", "lingers"), [(Vector(columns=1), 0), (Custom(unit=0, columns=1), 1)]
)
def test_a_custom_unit_that_was_used_is_reset_before_the_next_job(last, lingers):
    decoder = Decoder(WITH_UNITS)

    async def bench(ctx):
        ctx.set(decoder.store.ready, 1)
        ctx.set(decoder.record.valid, 1)
        for record in (bytes(64), encode([Configure()]), encode([last])):
            ctx.set(decoder.record.payload.bits, int.from_bytes(record, "little"))
            await ctx.tick()
        assert ctx.get(decoder.lingers) == lingers

    simulator = Simulator(decoder)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()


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
