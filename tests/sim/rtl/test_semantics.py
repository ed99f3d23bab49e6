"""Whatever someone writes in Amaranth must mean in both simulators what it means in Amaranth's."""

import ctypes
import functools
import operator
import random
from pathlib import Path

import pytest
from amaranth import (
    Array,
    Cat,
    ClockDomain,
    ClockSignal,
    Const,
    DomainRenamer,
    EnableInserter,
    Module,
    Mux,
    ResetInserter,
    Signal,
    signed,
    unsigned,
)
from amaranth.lib import fifo, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from tilemac_hw.export import Top
from tilemac_sim.rtl import build, scheduled
from tilemac_spec.config import PRESETS

from . import random_modules

INPUT_BITS = 448
#: Pairs of widths on both sides of each size of machine word.
WIDTHS = [(1, 1), (9, 5), (32, 32), (33, 16), (64, 64), (65, 130), (200, 31)]
BINARY = ["add", "sub", "mul", "and_", "or_", "xor"]
BINARY += ["eq", "ne", "lt", "le", "gt", "ge"]


def operands(x, widths=WIDTHS):
    for left, right in widths:
        for cast in ("as_unsigned", "as_signed"):
            yield getattr(x[3 : 3 + left], cast)(), getattr(x[230 : 230 + right], cast)()


def operators(m, x):
    for a, b in operands(x):
        yield from (getattr(operator, name)(a, b) for name in BINARY)
        yield from (~a, -a, abs(a), a.any(), a.all(), a.xor(), a + b.as_unsigned())
        yield from (a << x[-6:], a >> x[-8:], a.as_unsigned().bit_select(x[-8:], 7))


def division(m, x):
    for a, b in operands(x):
        yield from (a // b, a % b)


def folding(m, x):
    # Operands with bits that are constant, or shared, or that only extend a sign.
    for a, b in operands(x, [(1, 1), (9, 5), (32, 32), (65, 7)]):
        for other in (Const(0), Const(-3), Const(1 << len(a)), a, Cat(a[:4], b, Const(0, 2))):
            results = [getattr(operator, name)(other, a) for name in BINARY]
            results += [a - other, Mux(x[0], a, other), other >> x[-3:]]
            yield functools.reduce(operator.xor, (it << n for n, it in enumerate(results)))
        yield from (a * b + b, a << Const(3))
        yield from (a.as_unsigned().word_select(x[-4:], width) for width in (3, 8))


def modules(m, x):
    return random_modules.modules(m, x)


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


def idioms(m, x):
    # Assignments to places that are chosen at run time, and values of no bits.
    table, word = Array(Signal(signed(7), init=-n) for n in range(5)), Signal(100, init=9)
    lit, nothing = Signal(12, init=0x801), Signal(0)
    m.d.sync += [table[x[:3]].eq(x[60:]), word.bit_select(x[3:10], 9).eq(x[70:])]
    with m.If(x[11]):
        m.d.sync += word.word_select(x[12:15], 13).eq(-1)
    m.d.comb += lit.bit_select(x[15:19], 2).eq(x[80:])
    yield from (*table, table[x[20:22]], word, lit, word.rotate_left(37))
    yield from (
        nothing.all(),
        nothing == nothing,
        x[:5] + nothing,
        x[:5] >> nothing,
        nothing < x[0],
    )

    # A state machine that sleeps, under an enable and two resets, one of which it drives itself.
    inner, count, again = Module(), Signal(signed(6), init=-2), Signal()
    with inner.FSM():
        with inner.State("asleep"), inner.If(x[23:25] == 1):
            inner.next = "counting"
        with inner.State("counting"):
            inner.d.sync += [count.eq(count + 1), again.eq(count == 19)]
            with inner.Switch(count):
                with inner.Case(-1, 7, "01-1-1"):
                    inner.next = "asleep"
                with inner.Case():
                    inner.d.sync += count.eq(3)
                with inner.Default():
                    inner.d.sync += count[0].eq(count[0] ^ 1)
    enabled = EnableInserter(x[25:27].any())(ResetInserter(again)(inner))
    m.submodules.machine = ResetInserter(x[27:35] == 5)(enabled)
    yield from (count, again)

    # Memories of one row and of no power of two, and one in a domain with its own reset.
    m.domains += (domain := ClockDomain("own", local=True))
    m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(x[35:41] == 5)]
    for depth in 1, 5:
        m.submodules[f"rows_{depth}"] = ram = memory.Memory(shape=signed(9), depth=depth, init=[-7])
        write, read = ram.write_port(), ram.read_port(domain="comb")
        m.d.comb += [write.addr.eq(x[41:]), write.data.eq(read.data + 1), write.en.eq(x[44])]
        m.d.comb += read.addr.eq(x[45:47])
        yield read.data
    queue = fifo.SyncFIFOBuffered(width=40, depth=6)
    m.submodules.queue = DomainRenamer("own")(queue)
    m.d.comb += [queue.w_data.eq(x[90:]), queue.w_en.eq(x[48]), queue.r_en.eq(x[300])]
    yield from (Mux(queue.r_rdy, queue.r_data, 0), queue.level, queue.w_rdy)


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
        self.m.d.sync += Signal().eq(0)  # So that there is a clock.
        self.m.d.comb += [x.eq(self.x), self.y.eq(Cat(self.results))]

    def elaborate(self, platform):
        return self.m


def inputs():
    """Random bits, with long runs of zeros and ones among them. At times most or all rest."""
    source = random.Random(0)
    for index in range(200):
        bits = 0
        while bits.bit_length() <= INPUT_BITS:
            run = source.randint(1, 200 if index % 2 else 2)
            bits = (bits or 1) << run | source.choice([0, (1 << run) - 1])
        yield (bits := bits % (1 << INPUT_BITS))
        for _ in range(4 * (index % 8 == 0)):
            bits ^= source.getrandbits(30) << source.randrange(INPUT_BITS - 30)
            yield from [bits] * source.choice([1, 2, 5, 30])


#: The parts of each design, and whether it can have a schedule.
DESIGNS = {
    ("operators", "state", "modules"): True,
    ("folding", "idioms"): True,
    ("operators", "division", "state"): False,
    ("ripple", "state"): False,
}


@functools.cache
def simulated(parts):
    """The design, its inputs, and its outputs in Amaranth's simulator."""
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
    return design, given, expected


@pytest.mark.parametrize("simulator", build.SIMULATORS)
@pytest.mark.parametrize("parts", DESIGNS, ids="-".join)
def test_agrees_with_amaranth(simulator, parts):
    design, given, expected = simulated(parts)
    here = Path(__file__)
    sources = here, Path(random_modules.__file__)
    top = Top(PRESETS["tiny"], "sampler", f"{__name__}:Sampler", {"parts": parts}, sources)
    assert bool(scheduled.program(top)) == DESIGNS[parts]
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
