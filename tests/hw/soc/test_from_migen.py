"""A copy of a Migen module does what the module does in Migen's own simulator."""

import random

import migen
import pytest
from amaranth import Module
from amaranth.sim import Simulator
from migen.genlib.fifo import SyncFIFO, SyncFIFOBuffered

from tilemac_hw.soc.from_migen import translate


class Sampler(migen.Module):
    """Has each kind of statement, value and memory port."""

    def __init__(self):
        self.given = given = migen.Signal(12)
        a, b, pick = given[:4], given[4:8], given[8:10]
        total, chosen = migen.Signal((7, True), reset=-3), migen.Signal(8, reset=9)
        slots = migen.Array(migen.Signal(4) for _ in range(3))
        self.sync += migen.If(a < b, total.eq(total + a - b)).Elif(a != b, total.eq(-total >> 1))
        self.sync += slots[pick].eq(migen.Mux(a >= 8, ~a, a * b))
        self.comb += migen.Case(
            pick, {0: chosen.eq(a << pick + 1), 1: [], "default": chosen[2:].eq(slots[b[:2]] ^ b)}
        )
        queues = [SyncFIFO(4, 4), SyncFIFOBuffered(4, 4)]
        self.submodules += queues
        for queue in queues:
            self.comb += migen.Cat(queue.din, queue.we, queue.re).eq(migen.Cat(a, given[10:]))
        ram = migen.Memory(8, 4, init=[1, 2, 3, 4])
        port = ram.get_port(write_capable=True, we_granularity=4)
        self.specials += ram, port
        self.comb += [port.adr.eq(pick), port.we.eq(given[10:]), port.dat_w.eq(given)]
        heads = [queue.dout & migen.Replicate(queue.readable, 4) for queue in queues]
        self.seen = migen.Signal(31)
        self.comb += self.seen.eq(migen.Cat(total, chosen, port.dat_r, *heads))


def test_a_copy_agrees_with_migen():
    inputs, expected, found = random.Random(0).choices(range(1 << 12), k=300), [], []
    original = Sampler()

    def drive_original():
        for value in inputs:
            yield original.given.eq(value)
            yield
            expected.append((yield original.seen))

    migen.run_simulation(original, drive_original())

    m, sampler = Module(), Sampler()
    copy = translate(m, sampler)

    async def drive_copy(ctx):
        for value in inputs:
            await ctx.tick()
            ctx.set(copy(sampler.given), value)
            found.append(ctx.get(copy(sampler.seen)))

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(drive_copy)
    simulator.run()
    assert found == expected
    assert len(set(found)) > 200


def test_a_vendors_primitive_is_refused():
    module = migen.Module()
    module.specials += migen.Instance("ODDRX1F")
    with pytest.raises(TypeError, match="Instance has no copy"):
        translate(Module(), module)
