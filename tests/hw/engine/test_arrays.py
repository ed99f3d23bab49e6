"""Every MAC array gives NumPy's sums."""

import functools

import numpy as np
import pytest
from amaranth.hdl import Fragment
from amaranth.lib import wiring
from amaranth.sim import Simulator

from tilemac_hw.convert import to_rtlil
from tilemac_hw.engine.matrix.unit import MatrixUnit, systolic_array
from tilemac_hw.engine.matrix.winograd import WinogradArray, multipliers
from tilemac_spec.config import Config


def run(array, tiles, passes, rng):
    """Loads each tile during the pass before it, sometimes with no cycle to spare."""
    rows, cols = tiles[0].shape
    waves, start, ready = {}, 0, 0
    expected = {}
    for tile, vectors in zip(tiles, passes, strict=True):
        for r in range(rows):
            waves.setdefault(start + r, {})["weights"] = tile[r]
        swap = max(start + rows, ready) + rng.integers(2)
        waves.setdefault(swap, {})["swap"] = 1
        for n, vector in enumerate(vectors):
            waves.setdefault(swap + n, {})["activations"] = vector
            expected[swap + n + array.latency] = (vector @ tile).tolist()
        start, ready = swap + rng.integers(2), swap + len(vectors)

    found = {}

    async def bench(ctx):
        for cycle in range(max(expected) + 1):
            wave = waves.get(cycle, {})
            ctx.set(array.operands.wave.shift, "weights" in wave)
            ctx.set(array.operands.wave.swap, "swap" in wave)
            weights = wave.get("weights", rng.integers(-255, 256, cols))
            ctx.set(array.operands.weights, weights.tolist())
            noise = rng.integers(-255, 256, rows)
            ctx.set(array.operands.wave.activations, wave.get("activations", noise).tolist())
            if cycle in expected:
                found[cycle] = [ctx.get(array.sums[n]) for n in range(cols)]
            await ctx.tick()

    simulator = Simulator(Fragment.get(array, None))
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return found, expected


@pytest.mark.parametrize(
    "kind", [systolic_array, WinogradArray, functools.partial(systolic_array, broadcast=True)]
)
@pytest.mark.parametrize(("rows", "cols"), [(2, 2), (6, 3), (16, 2), (4, 9)])
def test_sums_are_exact_to_the_ends_of_the_range(kind, rows, cols, rng):
    tiles = [np.full((rows, cols), value) for value in (255, -255, -255, 255, 0)]
    passes = [np.array([[255] * rows, [-255] * rows, [0] * rows]) for _ in tiles]
    for length in (1, 1, rows, rows + 3, 2, 1):
        tiles.append(rng.integers(-255, 256, (rows, cols)))
        passes.append(rng.integers(-255, 256, (length, rows)))
    found, expected = run(kind(Config(rows=rows, cols=cols, depthwise=False)), tiles, passes, rng)
    assert found == expected


@pytest.mark.parametrize(("rows", "cols"), [(16, 16), (6, 3)])
def test_the_count_of_multipliers_is_true(rows, cols):
    netlist = to_rtlil(WinogradArray(Config(rows=rows, cols=cols, depthwise=False)), "array")
    assert netlist.count("cell $mul ") == multipliers(rows, cols)


@pytest.mark.parametrize("config", [Config(rows=3), Config(int4=True)])
def test_winograds_array_refuses_what_it_cannot_pair(config):
    with pytest.raises(ValueError, match="int8 only, and even rows"):
        WinogradArray(config)


def test_each_depthwise_pass_filters_its_own_vectors(rng):
    """A tile loads during the pass before it, and the passes follow each other with no gap."""
    rows, cols = 6, 3
    array = systolic_array(Config(rows=rows, cols=cols))
    tiles, passes = (
        rng.integers(-255, 256, (3, rows, cols)),
        rng.integers(-255, 256, (3, rows, rows)),
    )
    weights, vectors, found = tiles.reshape(-1, cols), passes.reshape(-1, rows), []

    async def bench(ctx):
        wave = array.operands.wave
        for cycle in range(-rows, len(vectors) + array.latency):
            ctx.set(array.operands.weights, weights[(cycle + rows) % len(weights)].tolist())
            ctx.set(wave.activations, vectors[cycle % len(vectors)].tolist())
            ctx.set(wave.shift, 1)
            ctx.set(wave.swap, cycle % rows == 0)
            ctx.set(wave.depthwise, 1)
            if cycle >= array.latency:
                found.append([ctx.get(array.sums[n]) for n in range(cols)])
            await ctx.tick()

    simulator = Simulator(Fragment.get(array, None))
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    for sums, tile, each in zip(np.reshape(found, tiles.shape), tiles, passes, strict=True):
        for n in range(cols):
            assert sums[:, n].tolist() == np.convolve(each[:, n], tile[:, n])[:rows].tolist()


def test_winograds_array_has_no_depthwise_mode():
    with pytest.raises(ValueError, match="depthwise=False"):
        WinogradArray(Config())


def test_an_array_of_another_size_cannot_be_connected():
    unit = MatrixUnit(
        Config(rows=4, cols=4), array=lambda _: systolic_array(Config(rows=2, cols=4))
    )
    with pytest.raises(wiring.ConnectionError, match="wave"):
        Fragment.get(unit, None)


def test_256_macs_leave_12_of_the_ecp5s_multipliers():
    assert multipliers(16, 16) == 156 - 12
