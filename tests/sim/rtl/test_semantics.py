"""Whatever someone writes in Amaranth must mean in both simulators what it means in Amaranth's."""

import ctypes
import operator
import random
from pathlib import Path

import pytest
from amaranth import Cat, Module, Mux, Signal, signed, unsigned
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from tilemac_hw.export import Top
from tilemac_sim.rtl import build
from tilemac_spec.config import PRESETS

INPUT_BITS = 448
#: Pairs of widths on both sides of each size of machine word.
WIDTHS = [(1, 1), (9, 5), (32, 32), (33, 16), (64, 64), (65, 130), (200, 31)]
BINARY = ["add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor"]
BINARY += ["eq", "ne", "lt", "le", "gt", "ge"]


def operators(m, x):
    for left, right in WIDTHS:
        for cast in ("as_unsigned", "as_signed"):
            a, b = getattr(x[3 : 3 + left], cast)(), getattr(x[230 : 230 + right], cast)()
            yield from (getattr(operator, name)(a, b) for name in BINARY)
            yield from (~a, -a, abs(a), a.any(), a.all(), a.xor(), a + b.as_unsigned())
            yield from (a << x[-6:], a >> x[-8:], a.as_unsigned().bit_select(x[-8:], 7))


def state(m, x):
    # Registers that swap, shift, hold, start as other than zero, and have constant bits.
    one, two = Signal(70, init=5), Signal(70, init=1 << 69)
    chain = [Signal(signed(9), init=-3, reset_less=True) for _ in range(4)]
    fields, selfish = Signal(unsigned(150), init=0b1010), Signal(8, init=1)
    m.d.sync += [one.eq(two ^ x), two.eq(one), fields[60:70].eq(x), selfish.eq(selfish + x)]
    with m.If(x[0]):
        m.d.sync += [later.eq(sooner) for sooner, later in zip([x, *chain], chain, strict=False)]
        m.d.sync += Cat(fields[120:], fields[:2]).eq(fields[60:70] * x[:24])
    with m.If(selfish[:2] == 3):
        m.d.sync += selfish.eq(0)
    yield from (one, two, *chain, fields, selfish)

    m.submodules.ram = ram = memory.Memory(shape=72, depth=8, init=[1, 2, 1 << 71])
    writes = [ram.write_port(granularity=8), ram.write_port()]
    for index, port in enumerate(writes):
        address = Cat(x[10 + 2 * index :][:2], index)
        m.d.comb += [port.addr.eq(address), port.data.eq(x[100 + index :]), port.en.eq(x[20:])]
    reads = [ram.read_port(), ram.read_port(transparent_for=writes), ram.read_port(domain="comb")]
    m.d.comb += [reads[0].addr.eq(x[40:]), reads[1].addr.eq(reads[0].data), reads[2].addr.eq(x)]
    m.d.comb += reads[0].en.eq(x[50])
    yield from (port.data for port in reads)


def ripple(m, x):
    # No bit depends on itself, but the signal does, so one pass through the logic is not enough.
    carries, total = Signal(8), Signal(8)
    m.d.comb += carries.eq(Cat(x[8], carries[:-1]) & Mux(x[9], x[:8], 0xFF))
    m.d.sync += total.eq(total + carries)
    yield from (carries, total)


class Sampler(wiring.Component):
    def __init__(self, config, source_hash, parts):
        self.m, x = Module(), Signal(INPUT_BITS)
        self.results = [value for part in parts for value in globals()[part](self.m, x)]
        super().__init__({"x": In(INPUT_BITS), "y": Out(len(Cat(self.results)))})
        self.m.d.comb += [x.eq(self.x), self.y.eq(Cat(self.results))]

    def elaborate(self, platform):
        return self.m


def inputs():
    """Random bits, with long runs of zeros and ones among them."""
    source = random.Random(0)
    for index in range(300):
        bits = 0
        while bits.bit_length() <= INPUT_BITS:
            run = source.randint(1, 200 if index % 2 else 2)
            bits = (bits or 1) << run | source.choice([0, (1 << run) - 1])
        yield bits % (1 << INPUT_BITS)


@pytest.mark.parametrize("simulator", build.SIMULATORS)
@pytest.mark.parametrize("parts", [("operators", "state"), ("ripple", "state")], ids="-".join)
def test_agrees_with_amaranth(simulator, parts):
    design, expected, given = Sampler(None, 0, parts), [], list(inputs())

    async def bench(context):
        for bits in given:
            context.set(design.x, bits)
            expected.append(context.get(design.y))
            await context.tick()

    reference = Simulator(design)
    reference.add_clock(1e-6)
    reference.add_testbench(bench)
    reference.run()

    here = Path(__file__)
    top = Top(PRESETS["tiny"], "sampler", f"{__name__}:Sampler", {"parts": parts}, (here,))
    library = ctypes.CDLL(build.library(simulator, top, here.parent / "stepper"))
    size = -(-len(design.y) // 32) * 4
    outputs = ctypes.create_string_buffer(size * len(given))
    packed = b"".join(bits.to_bytes(INPUT_BITS // 8, "little") for bits in given)
    assert library.step_through(packed, outputs, len(given)) == len(given)
    # Until the first edge, Amaranth's netlist leaves a memory's read data undefined.
    for cycle, wanted in enumerate(expected[1:], start=1):
        wrong = wanted ^ int.from_bytes(outputs[cycle * size : (cycle + 1) * size], "little")
        for result in design.results:
            assert not wrong % (1 << len(result)), f"cycle {cycle}: {result!r}"
            wrong >>= len(result)
