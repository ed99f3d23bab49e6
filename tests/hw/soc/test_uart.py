"""The UART against a line whose clock is its own."""

import random

import pytest
from amaranth.sim import Simulator

from tilemac_hw.soc.uart import Receiver, Transmitter

PERIOD = 1e-8
BYTES = bytes([0x00, 0xFF, 0x55, 0xAA, 0x80, 0x01, 0x7F]) + random.Random(1).randbytes(9)


def bits_of(data):
    return [bit for byte in data for bit in (0, *(byte >> n & 1 for n in range(8)), 1)]


def receive(divisor, levels):
    """What a Receiver makes of (level, clocks) pairs."""
    receiver, received = Receiver(divisor), bytearray()

    async def line(ctx):
        for level, clocks in [(1, 5.3), *levels, (1, 12 * divisor)]:
            ctx.set(receiver.rx, level)
            await ctx.delay(clocks * PERIOD)

    async def collect(ctx):
        async for _, _, valid, byte in ctx.tick().sample(receiver.o.valid, receiver.o.payload):
            if valid:
                received.append(byte)

    simulator = Simulator(receiver)
    simulator.add_clock(PERIOD)
    simulator.add_testbench(line)
    simulator.add_testbench(collect, background=True)
    simulator.run()
    return received


@pytest.mark.parametrize("error", [-0.02, 0, 0.02])
@pytest.mark.parametrize("divisor", [4, 5, 6, 25])
def test_receiver_tolerates_a_rate_2_percent_off(divisor, error):
    assert receive(divisor, [(bit, divisor * (1 + error)) for bit in bits_of(BYTES)]) == BYTES


def test_receiver_ignores_a_glitch():
    levels = [(0, 2), (1, 20), *((bit, 16) for bit in bits_of(b"A"))]
    assert receive(16, levels) == b"A"


def test_a_line_held_low_is_one_byte():
    assert receive(4, [(0, 400)]) == b"\0"


@pytest.mark.parametrize("divisor", [4, 7])
def test_transmitter_leaves_no_gap(divisor):
    transmitter, levels = Transmitter(divisor), []

    async def feed(ctx):
        ctx.set(transmitter.i.valid, 1)
        for byte in BYTES:
            ctx.set(transmitter.i.payload, byte)
            await ctx.tick().until(transmitter.i.ready)
        ctx.set(transmitter.i.valid, 0)
        await ctx.tick().repeat(12 * divisor)

    async def watch(ctx):
        async for _, _, level in ctx.tick().sample(transmitter.tx):
            levels.append(level)

    simulator = Simulator(transmitter)
    simulator.add_clock(PERIOD)
    simulator.add_testbench(feed)
    simulator.add_testbench(watch, background=True)
    simulator.run()
    expected = [bit for bit in bits_of(BYTES) for _ in range(divisor)]
    sent = levels[levels.index(0) :]
    assert sent[: len(expected)] == expected
    assert all(sent[len(expected) :])


@pytest.mark.parametrize("half", [Receiver, Transmitter])
def test_too_few_clocks_a_bit(half):
    with pytest.raises(ValueError, match="at least 4 clocks a bit, not 3"):
        half(3)
