"""What a LAN8720 hears on its management pins."""

import itertools
import re

from amaranth.sim import Simulator

from tilemac_hw.soc.ethernet.phy_setup import PhySetup


def test_either_address_is_set_to_negotiate_and_then_reset_once():
    setup, levels = PhySetup(delay_bits=13), []

    async def listen(ctx):
        for _ in range((1 << 15) // 4 + 100):
            levels.append((ctx.get(setup.mdc), ctx.get(setup.mdio)))
            await ctx.delay(4 * 20e-9)

    simulator = Simulator(setup)
    simulator.add_clock(20e-9)
    simulator.add_testbench(listen)
    simulator.run()
    rises = [(a[1], b[1]) for a, b in itertools.pairwise(levels) if b[0] > a[0]]
    assert all(before == after for before, after in rises)
    # A half period is at least the 200 ns of 2.5 MHz, and the clock stops in the end.
    halves = [len(list(run)) for _, run in itertools.groupby(clock for clock, _ in levels)]
    assert min(halves) * 80 >= 200
    assert halves[-1] > 50
    bits = "".join(str(bit) for bit, _ in rises)
    frame = r"1{32}0101(.{5})(.{5})10(.{16})"
    writes = [tuple(int(field, 2) for field in fields) for fields in re.findall(frame, bits)]
    assert writes == [(0, 18, 0x40E0), (0, 0, 0x8000), (1, 18, 0x40E1), (1, 0, 0x8000)]
    assert set(re.sub(frame, "", bits)) == {"1"}
