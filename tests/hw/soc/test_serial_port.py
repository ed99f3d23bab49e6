"""The board's end of the link, from its pins, with a few registers and a page of memory."""

import random
import struct

from amaranth import Module, Mux
from amaranth.lib import memory, wiring
from amaranth.sim import Simulator

from tilemac_hw.soc.block_ram import BlockRam
from tilemac_hw.soc.framing import Inbox
from tilemac_hw.soc.host_link import HostLink
from tilemac_spec import link
from tilemac_spec.link import Op, Outcome, Verdict, request

from .test_uart import bits_of

DIVISOR, SIZE, REGISTERS = 4, 4096, 8
OPEN = request(0, Op.OPEN)
IDENTITY = bytes([link.LINK_VERSION]) + (SIZE // 4096).to_bytes(3, "little")


def reply(verdict, sequence, data=b"", outcome=Outcome.DONE):
    return link.with_crc(bytes([verdict, sequence, *data, outcome]))


def accepted(sequence, data=b"", outcome=Outcome.DONE):
    return reply(Verdict.ACCEPTED, sequence, data, outcome)


OPENED = accepted(0, IDENTITY)


def at(address):
    return address.to_bytes(4, "little")


def converse(sent, expected, *, irq=False, pause=0):
    """Send bytes with no gap, and check all that comes back. Gives the cycles that it took."""
    m = Module()
    m.submodules.port = port = HostLink(memory_bytes=SIZE, divisor=DIVISOR)
    m.submodules.ram = ram = BlockRam(size=SIZE, bus_bits=32)
    m.submodules.words = words = memory.Memory(shape=32, depth=REGISTERS, init=[])
    wiring.connect(m, port.memory, ram.host)
    bus, write, read = port.registers, words.write_port(), words.read_port()
    m.d.comb += [bus.awready.eq(1), bus.wready.eq(1), bus.arready.eq(1), port.irq.eq(irq)]
    m.d.comb += [write.addr.eq(bus.awaddr[2:]), write.data.eq(bus.wdata), write.en.eq(bus.wvalid)]
    m.d.comb += [read.addr.eq(bus.araddr[2:]), bus.rdata.eq(read.data)]
    m.d.sync += [bus.bvalid.eq(bus.wvalid), bus.rvalid.eq(bus.arvalid)]
    m.d.sync += bus.rresp.eq(Mux(bus.araddr < 4 * REGISTERS, 0, 3))
    levels = []

    async def host(ctx):
        bits = bits_of(sent)
        for bit in [1, *bits]:
            ctx.set(port.rx, bit)
            levels.append((await ctx.tick().sample(port.tx).repeat(DIVISOR))[-1])
        quiet = 0
        while quiet < 30 + pause:
            levels.append((await ctx.tick().sample(port.tx).repeat(DIVISOR))[-1])
            quiet = quiet + 1 if levels[-1] else 0

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(host)
    simulator.run()
    received, bit = bytearray(), 0
    while 0 in levels[bit:]:
        bit = levels.index(0, bit) + 10
        received.append(sum(level << n for n, level in enumerate(levels[bit - 9 : bit - 1])))
    assert received.hex(" ") == b"".join(expected).hex(" ")
    return bit


def test_nothing_is_done_before_open():
    sent = request(0, Op.WRITE_MEMORY, at(0) + b"x") + request(9, Op.HELLO, b"a\0")
    sent += OPEN + request(0, Op.READ_MEMORY, at(0) + b"\0")
    refused = [reply(Verdict.NOT_OPEN, 0), reply(Verdict.NOT_OPEN, 0, IDENTITY + b"a\0")]
    converse(sent, [*refused, OPENED, accepted(0, b"\0")])


def test_a_whole_burst_with_no_zero():
    data = bytes(random.Random(1).choices(range(1, 256), k=link.BURST_BYTES))
    sent = OPEN + request(0, Op.WRITE_MEMORY, at(3) + data)
    sent += request(1, Op.READ_MEMORY, at(3 + 236) + bytes([20]))
    converse(sent, [OPENED, accepted(0), accepted(1, data[236:] + b"\0")], pause=600)


def test_addresses_with_nothing_behind_them():
    sent = OPEN + request(0, Op.WRITE_MEMORY, at(SIZE - 1) + b"ab")
    sent += request(1, Op.READ_MEMORY, at(0) + b"\0") + request(2, Op.READ_REGISTERS, at(64))
    bad = Outcome.BAD_ADDRESS
    converse(sent, [OPENED, accepted(0, b"", bad), accepted(1, b"\0"), accepted(2, bytes(4), bad)])


def test_repeated_early_and_damaged_writes_change_nothing():
    def write(sequence, *words):
        return request(sequence, Op.WRITE_REGISTERS, at(4) + struct.pack("<2I", *words))

    flipped = bytearray(write(2, 7, 7))
    flipped[8] ^= 0x10
    sent = OPEN + write(0, 1, 2) + write(1, 0x11223344, 4) + write(0, 1, 2) + write(3, 9, 9)
    sent += flipped + write(2, 7, 7)[:9] + b"\0\0" + request(2, 7)
    sent += request(2, Op.READ_REGISTERS, at(8) + at(4))
    refused = [reply(Verdict.OUT_OF_SEQUENCE, 2)] * 2 + [reply(Verdict.DAMAGED, 2)] * 3
    words = struct.pack("<2I", 4, 0x11223344)
    converse(sent, [OPENED, accepted(0), accepted(1), *refused, accepted(2, words)])


def test_wait_ends_with_the_interrupt_or_in_time():
    sent, expected = OPEN + request(0, Op.WAIT), [OPENED, accepted(0)]
    prompt = converse(sent, expected, irq=True)
    assert 0.95 < (converse(sent, expected, pause=link.WAIT_BITS) - prompt) / link.WAIT_BITS <= 1


def test_frames_that_do_not_fit_the_buffer_are_dropped_whole():
    inbox, rng, frames = Inbox(), random.Random(2), [[]]
    messages = [rng.randbytes(size) for size in (1000, 1040, 20, 1, 1)]

    async def feed(ctx, message):
        for token in [*({"byte": byte} for byte in link.with_crc(message)), {"end": 1}]:
            ctx.set(inbox.i.payload, token)
            ctx.set(inbox.i.valid, 1)
            await ctx.tick()
            ctx.set(inbox.i.valid, 0)
            await ctx.delay(11e-8)

    async def drain(ctx):
        ctx.set(inbox.o.ready, 1)
        for _ in range(4 * link.BUFFER_BYTES):
            _, _, valid, token = await ctx.tick().sample(inbox.o.valid, inbox.o.payload)
            if valid and token.end:
                frames.append([])
            elif valid:
                frames[-1].append(token.byte)

    async def bench(ctx):
        for message in messages:
            await feed(ctx, message)
        await drain(ctx)

    simulator = Simulator(inbox)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert [bytes(frame) for frame in frames[:-1]] == [*messages[:2], b"", b"", b""]
