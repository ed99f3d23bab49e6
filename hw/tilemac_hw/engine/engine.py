"""The engine's top: it starts a submission, and ends it well or with a fault."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config
from tilemac_spec.faults import Cause

from .. import axi
from .interface import CONTROL, JOB
from .matrix.interface import ArrayKind
from .matrix.unit import systolic_array
from .ports import ReadPort, WritePort
from .records import FULL_REACH, Check, Reach, passed_on, record_fault
from .tokens import QUEUE_DEPTH
from .units import Units
from .vector.scalers import ScalerKind, Scalers


class Engine(wiring.Component):
    """Runs one submission at a time.

    Between submissions the units are held in reset, so each starts with empty queues and no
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
    ) -> None:
        self._units = Units(
            config, reach, array=array, queue_depth=queue_depth, custom=units, scalers=scalers
        )
        self._reader = ReadPort(config)
        self._writer = WritePort(config)
        super().__init__(
            {"control": In(CONTROL), "bus": Out(axi.memory_signature(config.bus_bits))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        control, units, reader, writer = self.control, self._units, self._reader, self._writer
        # The units have the same clock, and `halt` as their only reset. That net is wide and slow,
        # so it passes no gate, and the ports follow its opposite, `active`.
        halt, active = Signal(init=1), Signal()
        m.domains += (job := ClockDomain("job", local=True))
        m.d.comb += [job.clk.eq(ClockSignal()), job.rst.eq(halt)]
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
        for port in (reader, writer):
            m.d.comb += [port.halt.eq(~active), port.windows.eq(control.windows)]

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

        self._sequence(m, halt, active)
        return m

    def _sequence(self, m: Module, halt: Signal, active: Signal) -> None:
        control, units, reader, writer = self.control, self._units, self._reader, self._writer
        job = Signal(JOB, reset_less=True)
        m.d.comb += units.job.eq(job)
        m.d.sync += control.done.eq(0)

        last_asked = Mux(reader.quiet, self.bus.write.awaddr, self.bus.read.araddr)
        aborted = Check(control.abort, Cause.WATCHDOG, units.retired, last_asked)
        found = [passed_on(block.fault) for block in (units, reader, writer)]
        failed = Cat(check.failed for check in (aborted, *found)).any()
        with m.If(control.running):
            record_fault(m, control.fault, aborted, *found)

        def stop(state: str) -> None:
            m.d.sync += [halt.eq(1), active.eq(0), control.running.eq(0)]
            m.next = state

        with m.FSM():
            with m.State("idle"):
                m.d.comb += control.job.ready.eq(1)
                m.d.sync += [job.eq(control.job.p), control.running.eq(control.job.valid)]
                with m.If(control.job.valid):
                    m.next = "settling"

            # Bursts of a submission that faulted may still be on the bus.
            with m.State("settling"):
                with m.If(failed):
                    stop("faulted")
                with m.Elif(control.quiet):
                    m.d.sync += [halt.eq(0), active.eq(1)]
                    m.next = "running"

            with m.State("running"):
                with m.If(failed):
                    stop("faulted")
                with m.Elif(units.retired == job.count):
                    m.d.sync += control.done.eq(1)
                    stop("idle")

            with m.State("faulted"), m.If(control.clear):
                m.d.sync += control.fault.cause.eq(Cause.NONE)
                m.next = "idle"
