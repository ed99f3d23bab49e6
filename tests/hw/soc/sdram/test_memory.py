"""The controller and all around it against the chip's model, at several widths and clocks."""

import random

import pytest
from amaranth import Module
from amaranth.sim import Simulator

from tilemac_hw.boards import virtual
from tilemac_hw.soc.block_ram import DECODE_ERROR
from tilemac_hw.soc.sdram import chips
from tilemac_hw.soc.sdram.memory import Sdram

from ..test_block_ram import collect, host_access, send
from .chip import LINES, Chip

SIZE, STEPS = 1 << 20, 1


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    """Python would take long over the start-up, which the simulated boards go through in full."""
    at = chips.Timing.at
    monkeypatch.setattr(chips.Timing, "at", lambda mhz: at(mhz)._replace(pause=0, refi=150))


def run(memory, *benches):
    """The benches start once the memory is trained, and must break no rule of the chip's."""
    m, pads, chip = Module(), virtual.CHIP.create(), Chip(memory.mhz, steps=STEPS, lead_ns=3)
    m.submodules.memory = memory
    virtual.join_chip(m, memory, pads)
    lines = [getattr(pads.pins, name) for name in LINES[:-1]] + [pads.phase.step]

    async def model(ctx):
        ctx.set(pads.phase.steps, STEPS)
        await ctx.tick().until(pads.pins.enable)
        chip.clock(round(200 * memory.mhz))
        for _ in range(6000):
            _, _, *values = await ctx.tick().sample(*lines)
            ctx.set(pads.pins.read, chip.clock(**dict(zip(LINES, values, strict=True))))
        raise TimeoutError("a bench still waits")

    def when_trained(bench):
        async def later(ctx):
            await ctx.posedge(memory.trained)
            await bench(ctx)

        return later

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(model, background=True)
    for bench in benches:
        simulator.add_testbench(when_trained(bench))
    simulator.run()
    assert chip.failure == ""


@pytest.mark.parametrize(("bus_bits", "mhz"), [(32, 75), (64, 125), (128, 25)])
def test_reads_writes_and_the_host_all_at_once(bus_bits, mhz):
    memory = Sdram(chip="IS42S16160", size=SIZE, bus_bits=bus_bits, mhz=mhz)
    rng, lanes, expected, filled = random.Random(bus_bits), bus_bits // 8, {}, []
    write, read = memory.bus.write, memory.bus.read

    def bursts(parity):
        """In a few rows of every bank, so that rows are both found open and fought over."""
        pages = [4096 * rng.choice([2, 6, 254]) + 4096 * parity for _ in range(512 // bus_bits)]
        inside = [(page + 512 * rng.randrange(8), rng.choice([1, 1, 2, 5, 12])) for page in pages]
        # Those outside would land on the first, were their high bits ignored.
        return inside + [(inside[0][0] + far, 2) for far in (SIZE, 1 << 31)]

    def addresses(some):
        return [{"addr": start, "len": count - 1} for start, count in some]

    def beats(some):
        return [(start + n * lanes, n == count - 1) for start, count in some for n in range(count)]

    early, late = bursts(0), bursts(1)

    async def write_addresses(ctx):
        await send(ctx, write, "aw", addresses(early + late + late), rng, 0.2)

    async def write_data(ctx):
        for some, whole in [(early, True), (late, True), (late, False)]:
            for address, last in beats(some):
                data, strobes = rng.randbytes(lanes), -1 if whole else rng.getrandbits(lanes)
                expected.update({address + n: data[n] for n in range(lanes) if strobes >> n & 1})
                beat = {"data": int.from_bytes(data, "little"), "strb": strobes, "last": last}
                await send(ctx, write, "w", [beat], rng, 0.2)

    async def responses(ctx):
        for some in early, late + late:
            got, _ = await collect(ctx, write, "b", ["resp"], len(some), rng, 0)
            assert got == [(DECODE_ERROR * (start >= SIZE),) for start, _ in some]
            filled.append(True)

    async def read_addresses(ctx):
        for count, some in [(1, early + early), (2, late)]:
            while len(filled) < count:
                await ctx.tick()
            await send(ctx, read, "ar", addresses(some), rng, 0.1)

    async def read_data(ctx):
        for some, stall in [(early, 0), (early, 0.8), (late, 0.3)]:
            wanted = beats(some)
            got, _ = await collect(
                ctx, read, "r", ["data", "resp", "last"], len(wanted), rng, stall
            )
            for (data, resp, last), (address, ends) in zip(got, wanted, strict=True):
                assert (resp, last) == (DECODE_ERROR * (address >= SIZE), ends)
                stored = bytes(expected[address + n] for n in range(lanes))
                assert resp or data.to_bytes(lanes, "little") == stored

    async def host(ctx):
        for _ in range(3):
            address, values = 4096 + rng.randrange(4094), rng.randbytes(2)
            for n, byte in enumerate(values):
                await host_access(ctx, memory.host, address + n, byte)
                assert (await host_access(ctx, memory.host, address + n + SIZE, byte ^ 1))[1]
            for n, byte in enumerate(values):
                assert await host_access(ctx, memory.host, address + n) == (byte, 0)

    run(memory, write_addresses, write_data, responses, read_addresses, read_data, host)


def test_a_reader_that_stalls_loses_nothing_and_holds_up_nobody():
    memory, rng = Sdram(chip="IS42S16160", size=SIZE, bus_bits=32, mhz=75), random.Random()

    async def bench(ctx):
        await send(ctx, memory.bus.read, "ar", [{"addr": 0, "len": 39}], rng, 0)
        await ctx.tick().repeat(100)
        await host_access(ctx, memory.host, 4 * 39, 0x5A)
        got, _ = await collect(ctx, memory.bus.read, "r", ["last", "data"], 40, rng, 0)
        assert (got[-1][0], got[-1][1] & 0xFF) == (1, 0x5A)

    run(memory, bench)


def test_refreshes_come_at_their_interval():
    memory, cycles = Sdram(chip="IS42S16160", size=SIZE, bus_bits=32, mhz=75), []

    async def bench(ctx):
        for cycle in range(600):
            _, _, refreshes = await ctx.tick().sample(memory.pins.ras & memory.pins.cas)
            cycles.extend([cycle] * refreshes)

    run(memory, bench)
    assert cycles[-1] - cycles[-3] == 2 * chips.Timing.at(75).refi


def test_the_latency_that_the_compiler_is_told():
    memory = Sdram(chip="IS42S16160", size=SIZE, bus_bits=32, mhz=75)
    read, latencies = memory.bus.read, []

    async def bench(ctx):
        ctx.set(read.rready, 1)
        for row in range(7):
            await send(ctx, read, "ar", [{"addr": 4096 * row}], random.Random(), 0)
            latencies.append(0)
            while not ctx.get(read.rvalid):
                await ctx.tick()
                latencies[-1] += 1

    run(memory, bench)
    assert sorted(latencies)[3] + 1 == chips.READ_LATENCY
