"""Modules of random logic, which fall idle and wake each other as the inputs rest and change."""

import operator
import random

from amaranth import Cat, Module, Mux, ResetInserter, Signal, signed, unsigned
from amaranth.lib import memory

_MODULES = 10
_WIDTHS = (1, 1, 1, 3, 9, 18, 32, 40, 70)
_BINARY = [getattr(operator, name) for name in ("add", "sub", "mul", "and_", "or_", "xor", "lt")]


def modules(top, x):
    """Add them to `top`, and yield a few of each one's signals. The rest stay private."""
    source = random.Random(1)
    exported = [[_register(source) for _ in range(4)] for _ in range(_MODULES)]
    for number, own in enumerate(exported):
        # Mostly they read those before them. The few loops between them hold still at times.
        known = [x[source.randrange(400) :][: source.choice(_WIDTHS)] for _ in range(4)]
        known += [source.choice(source.choice(exported[:number])) for _ in range(3 * bool(number))]
        m = _Writer(source, known)
        m.fill(own, looping=source.choice(source.choice(exported)))
        top.submodules[f"random_{number}"] = ResetInserter(x[number * 4 :][:3] == 5)(m.module)
        exported[number] = [*own, m.expression()]
        yield from exported[number]


def _register(source, shape=None):
    shape = shape or source.choice([signed, unsigned])(source.choice(_WIDTHS))
    return Signal(shape, init=-source.randrange(2) * shape.signed, reset_less=source.random() < 0.6)


class _Writer:
    def __init__(self, source, known):
        self.source, self.known, self.module = source, known, Module()

    def pick(self):
        return self.source.choice(self.known)

    def condition(self):
        return self.pick()[: self.source.randint(1, 3)] == self.source.randrange(2)

    def expression(self, depth=2):
        if not depth:
            return self.pick()
        a, b = self.expression(depth - 1), self.pick()
        choices = [
            lambda: self.source.choice(_BINARY)(a, b),
            lambda: Mux(self.condition(), a, b),
            lambda: Cat(a[self.source.randrange(len(a)) :], b),
            lambda: a >> b[:3],
        ]
        return self.source.choice(choices)()

    def fill(self, outputs, looping):
        parts = [self.pipeline, self.burst, self.choices, self.exchange, self.ram]
        for part in self.source.sample(parts, self.source.randint(1, 3)):
            self.known += part()
        for output in outputs[1:]:
            self.module.d.sync += output.eq(self.known[-1] ^ self.expression(1))
        with self.module.If(self.known[0][:3] == 1):
            self.module.d.sync += outputs[0].eq(looping + self.pick())

    def pipeline(self):
        value = self.expression()
        for _ in range(self.source.randint(14, 22)):
            stage = _register(self.source, signed(18))
            self.module.d.sync += stage.eq(value + self.source.choice([0, 0, self.pick()]))
            value = stage
        return [value]

    def burst(self):
        stages = [_register(self.source) for _ in range(10)]
        with self.module.If(self.pick()[:2] == 1):
            for earlier, later in zip([0, *stages], stages, strict=False):
                self.module.d.sync += later.eq(earlier + self.expression(1))
        return stages[-2:]

    def choices(self):
        m, fields, chosen = self.module, _register(self.source, unsigned(90)), Signal(20, init=7)
        with m.Switch(Cat(self.pick(), self.pick(), self.pick())[:3]):
            for pattern in "001", "010", "1-0", "1--":
                with m.Case(pattern):
                    low = self.source.randrange(80)
                    m.d.comb += chosen[low % 9 :].eq(self.expression(1))
                    with m.If(self.condition()):
                        m.d.sync += fields[low : low + 30].eq(self.expression())
                    with m.Elif(self.condition()):
                        m.d.sync += fields[:5].eq(0)
        return [chosen, fields]

    def exchange(self):
        ring = [_register(self.source, unsigned(12)) for _ in range(3)]
        for one, other in zip(ring, [*ring[1:], ring[0] ^ self.pick()], strict=True):
            with self.module.If(self.condition()):
                self.module.d.sync += one.eq(other)
        return ring

    def ram(self):
        m = self.module
        m.submodules.ram = ram = memory.Memory(shape=signed(70), depth=4, init=[-1, 2])
        write, reads = ram.write_port(), [ram.read_port(), ram.read_port(domain="comb")]
        m.d.comb += [
            write.data.eq(self.expression() + reads[1].data),
            write.en.eq(self.condition()),
        ]
        m.d.comb += [port.addr.eq(self.pick()) for port in (write, *reads)]
        # Until its first edge, a read port's data is undefined.
        return [reads[1].data ^ self._once_started(reads[0].data)]

    def _once_started(self, value):
        started = Signal(reset_less=True)
        self.module.d.sync += started.eq(1)
        return Mux(started, value, 0)
