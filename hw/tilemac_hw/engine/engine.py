"""The engine's top: its units, its two memory ports, and the sequencer that runs them."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config

from .. import axi
from .interface import CONTROL
from .matrix.interface import ArrayKind
from .matrix.unit import systolic_array
from .ports import ReadPort, WritePort
from .records import FULL_REACH, Reach
from .sequencer import Sequencer
from .tokens import QUEUE_DEPTH
from .units import Units
from .vector.scalers import ScalerKind, Scalers


class Engine(wiring.Component):
    """Runs one submission at a time. With `overlap`, it reads ahead for the next.

    An idle engine holds its units in reset, so a submission starts with empty queues and no
    tokens, and recovery from a fault is the same as an ordinary start. `units` are the components
    of the custom units that the Config describes, in its order.
    """

    def __init__(
        self,
        config: Config,
        *,
        array: ArrayKind = systolic_array,
        scalers: ScalerKind = Scalers,
        queue_depth: int = QUEUE_DEPTH,
        reach: Reach = FULL_REACH,
        units: Sequence[Any] = (),
        overlap: bool = True,
    ) -> None:
        self._units = Units(
            config,
            reach,
            array=array,
            queue_depth=queue_depth,
            custom=units,
            scalers=scalers,
            overlap=overlap,
        )
        self._sequencer = Sequencer(reach.command, overlap=overlap)
        self._reader = ReadPort(config)
        self._writer = WritePort(config)
        super().__init__(
            {"control": In(CONTROL), "bus": Out(axi.memory_signature(config.bus_bits))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        control, units, reader, writer = self.control, self._units, self._reader, self._writer
        # The units have the same clock, and `halt` as their only reset. That net is wide and slow,
        # so it passes no gate, and the ports follow registers of their own.
        m.domains += (job := ClockDomain("job", local=True))
        m.d.comb += [job.clk.eq(ClockSignal()), job.rst.eq(self._sequencer.halt)]
        m.submodules.units = DomainRenamer("job")(units)
        m.submodules.reader = reader
        m.submodules.writer = writer

        wiring.connect(m, reader.bus, wiring.flipped(self.bus.read))
        wiring.connect(m, writer.bus, wiring.flipped(self.bus.write))
        wiring.connect(m, units.read_request, reader.request)
        wiring.connect(m, units.read_beat, reader.beat)
        wiring.connect(m, units.write_request, writer.request)
        wiring.connect(m, units.write_beat, writer.beat)
        m.d.comb += [units.answered.eq(writer.answered), units.error.eq(writer.error)]
        m.d.comb += [port.windows.eq(control.windows) for port in (reader, writer)]

        events, bus = control.events, self.bus
        m.d.comb += [
            events.eq(units.events),
            events.engine_cycles.eq(control.running),
            events.bytes_read.eq(reader.bytes),
            events.bytes_written.eq(writer.bytes),
        ]
        answers = Cat(bus.read.rvalid & bus.read.rready, writer.answered)
        work = Cat(events.load_busy, events.matrix_busy, events.store_busy, units.progress)
        m.d.sync += control.progress.eq(answers.any() | work.any())
        m.d.sync += control.quiet.eq(reader.quiet & writer.quiet)

        self._sequence(m)
        return m

    def _sequence(self, m: Module) -> None:
        control, units, reader, writer = self.control, self._units, self._reader, self._writer
        m.submodules.sequencer = sequencer = self._sequencer
        wiring.connect(m, wiring.flipped(control.job), sequencer.job)
        wiring.connect(m, sequencer.lookahead, units.lookahead)
        not_reading = reader.quiet | sequencer.lookahead.ahead
        m.d.comb += [
            *(getattr(sequencer, n).eq(getattr(control, n)) for n in ("abort", "clear", "quiet")),
            *(getattr(control, n).eq(getattr(sequencer, n)) for n in ("running", "done", "fault")),
            units.job.eq(sequencer.fetched),
            reader.halt.eq(~sequencer.reading),
            writer.halt.eq(~sequencer.writing),
            sequencer.retired.eq(units.retired),
            sequencer.units_fault.eq(units.fault),
            sequencer.read_fault.eq(reader.fault),
            sequencer.write_fault.eq(writer.fault),
            sequencer.last_asked.eq(Mux(not_reading, self.bus.write.awaddr, self.bus.read.araddr)),
        ]
