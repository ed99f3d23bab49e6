"""Two custom units written by hand, and what the model needs to know of them."""

import numpy as np
from amaranth import Module, Signal, signed
from amaranth.lib import wiring

from tilemac.transport.units import provide
from tilemac_hw.engine.vector.socket import unit_signature
from tilemac_hw.pipeline import fires, stage
from tilemac_spec.custom import UnitSpec

SQUARE = UnitSpec(
    name="square",
    inputs=1,
    input_bits=6,
    input_signed=True,
    outputs=1,
    output_bits=11,
    output_signed=False,
    hash=1,
)
COUNTDOWN = UnitSpec(
    name="countdown",
    inputs=5,
    input_bits=9,
    input_signed=False,
    outputs=3,
    output_bits=12,
    output_signed=True,
    hash=2,
)
provide(SQUARE, np.square)
provide(COUNTDOWN, lambda rows: rows.sum(axis=1, keepdims=True) - 1000 * np.arange(3))


class Square(wiring.Component):
    """A pipeline of one stage."""

    def __init__(self):
        super().__init__(unit_signature(SQUARE))

    def elaborate(self, platform):
        m = Module()
        with stage(m, self.i, self.o, name="square") as held:
            m.d.sync += held.eq(self.i.payload * self.i.payload)
        return m


class Countdown(wiring.Component):
    """A row's sum, then 1,000 less, then 2,000 less. It thinks for up to 15 cycles between."""

    def __init__(self):
        super().__init__(unit_signature(COUNTDOWN))

    def elaborate(self, platform):
        m = Module()
        total, place, thinking = Signal(signed(12)), Signal(3), Signal(4)
        m.d.comb += [
            self.i.ready.eq(place < 5),
            self.o.valid.eq((place >= 5) & (thinking == 0)),
            self.o.payload.eq(total),
        ]
        with m.If(fires(self.i)):
            m.d.sync += [total.eq(total + self.i.payload), thinking.eq(self.i.payload)]
        with m.Elif(thinking != 0):
            m.d.sync += thinking.eq(thinking - 1)
        with m.If(fires(self.i) | fires(self.o)):
            m.d.sync += place.eq(place + 1)
        with m.If(fires(self.o)):
            m.d.sync += total.eq((total - 1000) * (place != 7))
        return m
