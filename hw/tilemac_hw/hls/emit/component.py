"""The component: a datapath, and the streams that start and stall it."""

from typing import Any

from amaranth import Cat, EnableInserter, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..bind import Multiplier
from ..ir.graph import Program
from ..schedule import Schedule
from . import shared
from .datapath import Datapath


class Component(wiring.Component):
    """A stream for each argument, under its name, and one for each result.

    Outputs are registers. Everything waits while a call that has started lacks an input beat, or
    has a beat for an output that is still full. With no call to start, those that have go on.
    """

    def __init__(self, program: Program, schedule: Schedule, multipliers: list[Multiplier]) -> None:
        self._program, self._schedule, self._multipliers = program, schedule, multipliers
        inputs = {port.name: In(stream.Signature(port.bits)) for port in program.inputs}
        outputs = {port.name: Out(stream.Signature(port.bits)) for port in program.outputs}
        super().__init__(inputs | outputs)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        offered = Cat(getattr(self, port.name).valid for port in self._schedule.triggers).all()
        datapath = Datapath(self._schedule, self._multipliers, offered)
        advance, waits = Signal(), []

        for port in self._program.inputs:
            source, turns = getattr(self, port.name), datapath.beats[port]
            wanted = shared.any_turn(turns)
            waits.append(wanted & ~source.valid)
            m.d.comb += source.ready.eq(wanted & advance)
            m.d.comb += [turn.result.eq(source.payload) for turn in turns]

        for port in self._program.outputs:
            sink, turns = getattr(self, port.name), datapath.beats[port]
            made, full = shared.any_turn(turns), sink.valid & ~sink.ready
            waits.append(made & full)
            held = Signal(port.bits, name=f"{port.name}_held", reset_less=True)
            with m.If(~full):
                m.d.sync += [held.eq(shared.by_turn(turns, 0)), sink.valid.eq(made & advance)]
            m.d.comb += sink.payload.eq(held)

        m.d.comb += advance.eq(~Cat(waits).any())
        m.submodules.datapath = EnableInserter(advance)(datapath.m)
        return m
