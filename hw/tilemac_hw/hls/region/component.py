"""A region in Amaranth: its stages' components, and a FIFO in front of each reader."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO, SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from ..schedule.timing import LUT_RAM_WORDS
from .netlist import STATUS, Channel, End, Netlist


class RegionComponent(wiring.Component):
    """It has the ports of a function, and `fifos_full`, with a bit for each FIFO of the report."""

    def __init__(self, netlist: Netlist, fifos: Sequence[tuple[Channel, End]]) -> None:
        self._netlist, self._fifos = netlist, fifos
        self._stages = {stage: stage.design.component() for stage in netlist.stages}
        self._inner = [
            getattr(part, STATUS) for part in self._stages.values() if type(part) is type(self)
        ]
        inputs = {port.name: In(stream.Signature(port.bits)) for port in netlist.inputs}
        outputs = {port.name: Out(stream.Signature(port.bits)) for port in netlist.outputs}
        super().__init__(inputs | outputs | {STATUS: Out(len(fifos) + len(Cat(self._inner)))})

    def elaborate(self, platform: Any) -> Module:
        m, full = Module(), list[Any]()
        for stage, component in self._stages.items():
            m.submodules[f"stage_{stage.name}"] = component
        for channel in self._netlist.channels:
            assert channel.writer
            source = self._port(channel.writer)
            sinks = [self._port(end) for end in channel.readers]
            if any(channel is buffered for buffered, _ in self._fifos):
                sinks = [
                    _fifo(m, f"fifo{len(full) + n}", channel.depth, sink)
                    for n, sink in enumerate(sinks)
                ]
                full += [~sink.ready for sink in sinks]
            m.d.comb += source.ready.eq(Cat(sink.ready for sink in sinks).all())
            for sink in sinks:
                # A beat goes to all of its readers in one cycle.
                others = Cat(other.ready for other in sinks if other is not sink).all()
                m.d.comb += [sink.payload.eq(source.payload), sink.valid.eq(source.valid & others)]
        m.d.comb += getattr(self, STATUS).eq(Cat(full, self._inner))
        return m

    def _port(self, end: End) -> Any:
        stage, port = end
        return getattr(self._stages[stage] if stage else self, port.name)


def _fifo(m: Module, name: str, depth: int, sink: Any) -> Any:
    """The way into a FIFO that feeds `sink`."""
    kind: Any = SyncFIFO
    if depth > LUT_RAM_WORDS:
        # A block RAM's word comes late in the cycle, so the last two places are a FIFO of LUTs.
        kind, depth, sink = SyncFIFOBuffered, depth - 2, _fifo(m, f"{name}_end", 2, sink)
    m.submodules[name] = fifo = kind(width=len(sink.payload), depth=depth)
    m.d.comb += [sink.payload.eq(fifo.r_data), sink.valid.eq(fifo.r_rdy), fifo.r_en.eq(sink.ready)]
    return fifo.w_stream
