"""Block RAM under an AXI manager that stalls at random, while the host cuts in."""

import random

import pytest
from amaranth.sim import Simulator

from tilemac_hw.soc.block_ram import DECODE_ERROR, BlockRam

SIZE, LANES = 3 * 4096, 8


def run(ram, *benches):
    simulator = Simulator(ram)
    simulator.add_clock(1e-8)
    for bench in benches:
        simulator.add_testbench(bench)

    async def deadline(ctx):
        await ctx.delay(5000e-8)
        raise TimeoutError("a bench still waits")

    simulator.add_testbench(deadline, background=True)
    simulator.run()


async def send(ctx, bus, channel, items, rng, stall):
    valid, ready = getattr(bus, channel + "valid"), getattr(bus, channel + "ready")
    for item in items:
        while rng.random() < stall:
            await ctx.tick()
        for name, value in item.items():
            ctx.set(getattr(bus, channel + name), value)
        ctx.set(valid, 1)
        await ctx.tick().until(ready)
        ctx.set(valid, 0)


async def collect(ctx, bus, channel, names, count, rng, stall):
    """The items received, and the cycles from the first to the last."""
    valid, ready = getattr(bus, channel + "valid"), getattr(bus, channel + "ready")
    items, cycles = [], 0
    while len(items) < count:
        ctx.set(ready, rng.random() >= stall)
        pins = [getattr(bus, channel + name) for name in names]
        _, _, fired, *values = await ctx.tick().sample(valid & ready, *pins)
        items += [tuple(values)] * fired
        cycles += bool(items)
    return items, cycles


async def host_access(ctx, host, address, byte=None):
    ctx.set(
        host.request.payload, {"address": address, "write": byte is not None, "data": byte or 0}
    )
    ctx.set(host.request.valid, 1)
    await ctx.tick().until(host.request.ready)
    ctx.set(host.request.valid, 0)
    answer = host.answer.payload
    return await ctx.tick().sample(answer.data, answer.missed).until(host.answer.valid)


@pytest.mark.parametrize("stall", [0, 0.3, 0.7])
def test_bursts_and_the_host_share_the_memory(stall):
    ram, rng = BlockRam(size=SIZE, bus_bits=8 * LANES), random.Random(3)
    # Those outside would land on the first, were their high bits ignored.
    starts = [0, 128, SIZE, 4096 + 8, 16384, 1 << 31, SIZE - 128, 256]
    bursts = [(start, rng.choice([1, 2, 15])) for start in starts]
    addresses = [{"addr": a, "len": n - 1, "id": i % 2} for i, (a, n) in enumerate(bursts)]
    expected, beats, answers = bytearray(SIZE), [], []
    for index, (start, count) in enumerate(bursts):
        for beat, address in enumerate(range(start, start + count * LANES, LANES)):
            data, strobes, last = rng.randbytes(LANES), rng.getrandbits(LANES), beat == count - 1
            beats.append({"data": int.from_bytes(data, "little"), "strb": strobes, "last": last})
            answers.append((address, 0 if start < SIZE else DECODE_ERROR, last, index % 2))
            for lane in range(LANES):
                if start < SIZE and strobes >> lane & 1:
                    expected[address + lane] = data[lane]
    written, gaps = [], len(bursts) - 1

    async def request(ctx):
        await send(ctx, ram.bus.write, "aw", addresses, rng, stall)
        while not written:
            await ctx.tick()
        await send(ctx, ram.bus.read, "ar", addresses, rng, stall)

    async def write(ctx):
        await send(ctx, ram.bus.write, "w", beats, rng, stall)

    async def check(ctx):
        bus = ram.bus
        got, cycles = await collect(ctx, bus.write, "b", ["resp", "id"], len(bursts), rng, stall)
        assert got == [(resp, tag) for _, resp, last, tag in answers if last]
        assert stall or cycles == len(beats) - bursts[0][1] + 1 + 2 * gaps
        written.append(True)
        names = ["data", "resp", "last", "id"]
        got, cycles = await collect(ctx, bus.read, "r", names, len(beats), rng, stall)
        assert stall or cycles == len(beats) + gaps
        for (data, *flags), (address, *wanted) in zip(got, answers, strict=True):
            assert flags == wanted
            assert flags[0] or data.to_bytes(LANES, "little") == expected[address:][:LANES]

    async def host(ctx):
        for _ in range(40 * bool(stall)):
            address, byte = rng.randrange(1024, 2048), rng.randrange(256)
            await host_access(ctx, ram.host, address, byte)
            assert (await host_access(ctx, ram.host, address + 16384, byte ^ 1))[1]
            assert await host_access(ctx, ram.host, address) == (byte, 0)

    run(ram, request, write, check, host)


@pytest.mark.parametrize("size", [0, 1000, 1 << 32])
def test_a_size_that_the_link_cannot_name(size):
    with pytest.raises(ValueError, match=f"not {size}"):
        BlockRam(size=size, bus_bits=32)
