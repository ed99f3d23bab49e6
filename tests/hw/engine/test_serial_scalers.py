"""The scalers that shift a few bits a cycle agree with the model, as the pipelined ones do."""

import itertools
import random

import numpy as np
import pytest
from amaranth.sim import Simulator

from tilemac_hw.engine.vector.scalers import Scalers
from tilemac_hw.engine.vector.serial_scalers import SerialScalers
from tilemac_sim.model.arithmetic import scale
from tilemac_spec.vector import INT32_MAX, INT32_MIN, Rounding

#: A value, a multiplier, a shift and its early bits. The first two take the most steps.
CORNERS = [
    (INT32_MIN, INT32_MIN, 62, 31),
    (INT32_MAX, INT32_MIN, 62, 3),
    (INT32_MIN, INT32_MIN, 63, 0),
    (0x55555555, 3, 1, 0),
    (0x55555555, 3, 1, 1),
    (-0x55555556, 3, 1, 0),
    (INT32_MIN, -1, 0, 0),
    (-1, 1, 9, 2),
]


def near_a_tie(rng):
    zeros, more = rng.randrange(29), rng.randint(0, 9)
    value = (rng.randint(-9, 9) << more >> 1) + rng.choice((0, 0, -1, 1))
    early = rng.choice((0, rng.randrange(32), min(31, zeros + rng.randint(0, more))))
    return value, rng.choice((1, -1, 3)) << zeros, zeros + more, early


def any_size(rng):
    value, multiplier = (rng.randint(INT32_MIN, INT32_MAX) >> rng.randrange(24) for _ in range(2))
    return value, multiplier, rng.randrange(64), rng.randrange(32)


@pytest.mark.parametrize("kind", [Scalers, SerialScalers])
def test_each_rounding(kind):
    rng, scalers = random.Random(0), kind(1, 1)
    cases = [*CORNERS, *(near_a_tie(rng) for _ in range(40)), *(any_size(rng) for _ in range(15))]

    async def bench(ctx):
        for rounding, (value, multiplier, shift, early) in itertools.product(Rounding, cases):
            ctx.set(scalers.values[0], value)
            ctx.set(scalers.multipliers[0], multiplier)
            ctx.set(scalers.shifts[0], shift)
            ctx.set(scalers.rounding, rounding)
            ctx.set(scalers.early, early)
            ctx.set(scalers.valid, 1)
            await ctx.tick()
            ctx.set(scalers.valid, 0)
            await ctx.tick().repeat(kind.LATENCY - 1)
            [expected] = scale(np.array([value]), multiplier, shift, rounding, early)
            found = ctx.get(scalers.done), ctx.get(scalers.results[0])
            assert found == (1, expected), (rounding, value, multiplier, shift, early)

    simulator = Simulator(scalers)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
