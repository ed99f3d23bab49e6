"""A function's component in the accelerator's socket, where elements move one at a time."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring

from tilemac_spec.custom import UnitSpec

from ...engine.vector.socket import unit_signature
from ...pipeline import fires, skid
from ..ir.graph import Port
from .component import Component


class Serial(wiring.Component):
    """Gathers elements into the function's beats, and takes its result's beats apart.

    Skid buffers on both sides keep the function's stall signal off the accelerator's paths.
    """

    def __init__(self, spec: UnitSpec, function: Component, source: Port, sink: Port) -> None:
        self._function, self._source, self._sink = function, source, sink
        super().__init__(unit_signature(spec))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.function = function = self._function
        self._gather(m, skid(m, self.i, name="arriving"), getattr(function, self._source.name))
        elements = self.o.signature.create(path=("elements",))
        self._scatter(m, getattr(function, self._sink.name), elements)
        wiring.connect(m, skid(m, elements, name="leaving"), wiring.flipped(self.o))
        return m

    def _gather(self, m: Module, elements: Any, beats: Any) -> None:
        lanes, bits = self._source.layout.banks, self._source.element.bits
        held, lane = Signal(lanes * bits, reset_less=True), Signal(range(lanes))
        m.d.comb += [beats.payload.eq(held), elements.ready.eq(~beats.valid | beats.ready)]
        with m.If(elements.ready):
            m.d.sync += beats.valid.eq(elements.valid & (lane == lanes - 1))
        with m.If(fires(elements)):
            m.d.sync += held.eq(Cat(held[bits:], elements.payload))
            m.d.sync += lane.eq(Mux(lane == lanes - 1, 0, lane + 1))

    def _scatter(self, m: Module, beats: Any, elements: Any) -> None:
        lanes, bits = self._sink.layout.banks, self._sink.element.bits
        lane = Signal(range(lanes))
        m.d.comb += [
            elements.payload.eq(beats.payload.word_select(lane, bits)),
            elements.valid.eq(beats.valid),
            beats.ready.eq(elements.ready & (lane == lanes - 1)),
        ]
        with m.If(fires(elements)):
            m.d.sync += lane.eq(Mux(lane == lanes - 1, 0, lane + 1))
