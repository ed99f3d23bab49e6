"""The engine's top: it starts a submission, and ends it well or with a fault."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config
from tilemac_spec.faults import Cause

from .. import axi
from .array import MacArray
from .interface import CONTROL, JOB
from .matrix import ArrayKind
from .ports import ReadPort, WritePort
from .records import report
from .units import Units


class Engine(wiring.Component):
    """Runs one submission at a time.

    Between submissions the units are held in reset, so each starts with empty queues and no
    tokens, and recovery from a fault is the same as an ordinary start.
    """

    def __init__(self, config: Config, *, array: ArrayKind = MacArray) -> None:
        self._units = Units(config, array=array)
        self._reader = ReadPort(config)
        self._writer = WritePort(config)
        super().__init__(
            {"control": In(CONTROL), "bus": Out(axi.memory_signature(config.bus_bits))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        control, units, reader, writer = self.control, self._units, self._reader, self._writer
        halt = Signal(init=1)
        m.submodules.units = ResetInserter(halt)(units)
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
            m.d.comb += [port.halt.eq(halt), port.windows.eq(control.windows)]

        events, bus = control.events, self.bus
        m.d.comb += [
            events.eq(units.events),
            events.engine_cycles.eq(control.running),
            events.bytes_read.eq(reader.bytes),
            events.bytes_written.eq(writer.bytes),
        ]
        answers = Cat(bus.read.rvalid & bus.read.rready, writer.answered)
        work = Cat(events.load_busy, events.matrix_busy, events.store_busy)
        m.d.sync += control.progress.eq(answers.any() | work.any())
        m.d.sync += control.quiet.eq(reader.quiet & writer.quiet)

        self._sequence(m, halt)
        return m

    def _sequence(self, m: Module, halt: Signal) -> None:
        control, units, reader, writer = self.control, self._units, self._reader, self._writer
        job = Signal(JOB, reset_less=True)
        m.d.comb += units.job.eq(job)
        m.d.sync += control.done.eq(0)

        def stop(state: str) -> None:
            m.d.sync += [halt.eq(1), control.running.eq(0)]
            m.next = state

        def obey_abort() -> None:
            with m.If(control.abort):
                address = Mux(reader.quiet, self.bus.write.awaddr, self.bus.read.araddr)
                report(m, control.fault, Cause.WATCHDOG, units.retired, address)
                stop("faulted")

        with m.FSM():
            with m.State("idle"):
                m.d.comb += control.job.ready.eq(1)
                with m.If(control.job.valid):
                    m.d.sync += [job.eq(control.job.p), control.running.eq(1)]
                    m.next = "settling"

            # Bursts of a submission that faulted may still be on the bus.
            with m.State("settling"):
                with m.If(control.quiet):
                    m.d.sync += halt.eq(0)
                    m.next = "running"
                obey_abort()

            with m.State("running"):
                faults = (units.fault, reader.fault, writer.fault)
                with m.If(Cat(fault.cause for fault in faults).any()):
                    for fault in faults:
                        with m.If(fault.cause != Cause.NONE):
                            m.d.sync += control.fault.eq(fault)
                    stop("faulted")
                with m.Elif(units.retired == job.count):
                    m.d.sync += control.done.eq(1)
                    stop("idle")
                with m.Else():
                    obey_abort()

            with m.State("faulted"), m.If(control.clear):
                m.d.sync += control.fault.cause.eq(Cause.NONE)
                m.next = "idle"
