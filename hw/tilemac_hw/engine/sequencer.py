"""Starts each submission, ends it well or with a fault, and lets the next one read ahead."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.faults import Cause
from tilemac_spec.memory import ADDRESS_BITS

from .interface import FAULT, JOB
from .records import Check, passed_on, record_fault

#: How the sequencer has the units work for two jobs. Their front is all that reads memory: the
#: fetcher, the decoder, and the load unit with its queue.
#:
#: drained     The front has done all of the running job's work, and nothing of it would linger.
#: front_halt  Resets the front alone. It is also set with `halt`.
#: ahead       The front works for the next job, and other units start none of that job's commands.
#: handover    The last cycle of `ahead`, after which the next job is the running one.
#: failing     The front holds a fault.
LOOKAHEAD = wiring.Signature(
    {
        "drained": In(1),
        "front_halt": Out(1, init=1),
        "ahead": Out(1),
        "handover": Out(1),
        "failing": In(1),
    }
)


class Sequencer(wiring.Component):
    """The engine's state machine. `job`, `running`, `done` and so on are those of CONTROL.

    The units are in reset under `halt`, and the front fetches `fetched`. The two ports take work
    only while `reading` and `writing`.

    With `overlap`, the front starts on a job that is still only staged. That is speculation: the
    job has not been taken, and changes nothing but scratchpads. If either job faults meanwhile, the
    work is dropped, and the staged job later starts afresh. So a fault is always the running job's.
    """

    def __init__(self, index_bits: int, *, overlap: bool) -> None:
        self._overlap = overlap
        super().__init__(
            {"job": In(stream.Signature(JOB)), "abort": In(1), "clear": In(1), "quiet": In(1)}
            | {"running": Out(1), "done": Out(1), "fault": Out(FAULT)}
            | {"halt": Out(1, init=1), "reading": Out(1), "writing": Out(1), "fetched": Out(JOB)}
            | {"retired": In(index_bits), "last_asked": In(ADDRESS_BITS)}
            | {"units_fault": In(FAULT), "read_fault": In(FAULT), "write_fault": In(FAULT)}
            | {"lookahead": Out(LOOKAHEAD)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        job, lookahead = self.job, self.lookahead
        fetched = Signal(JOB, reset_less=True)
        count = fetched.count
        if self._overlap:
            count = Signal.like(count, name="count", reset_less=True)
        m.d.comb += self.fetched.eq(fetched)
        m.d.sync += self.done.eq(0)
        failed, finished = self._watch_faults(m), self.retired == count

        with m.FSM():
            with m.State("idle"):
                m.d.comb += job.ready.eq(1)
                m.d.sync += [fetched.eq(job.p), count.eq(job.p.count), self.running.eq(job.valid)]
                with m.If(job.valid):
                    m.next = "settling"

            # Bursts of a submission that faulted may still be on the bus.
            with m.State("settling"):
                with m.If(failed):
                    self._stop(m, "faulted")
                with m.Elif(self.quiet):
                    m.d.sync += Cat(self.halt, lookahead.front_halt).eq(0)
                    m.d.sync += [self.reading.eq(1), self.writing.eq(1)]
                    m.next = "running"

            with m.State("running"):
                with m.If(failed):
                    self._stop(m, "faulted")
                with m.Elif(finished):
                    m.d.sync += self.done.eq(1)
                    self._stop(m, "idle")
                if self._overlap:
                    with m.Elif(lookahead.drained & job.valid & job.p.follows):
                        m.d.sync += [lookahead.front_halt.eq(1), lookahead.ahead.eq(1)]
                        m.next = "turning"

            with m.State("faulted"), m.If(self.clear):
                m.d.sync += self.fault.cause.eq(Cause.NONE)
                m.next = "idle"

            if self._overlap:
                self._look_ahead(m, fetched, count, failed, finished)
        return m

    def _look_ahead(self, m: Module, fetched: Any, count: Any, failed: Any, finished: Any) -> None:
        job, lookahead, spoilt = self.job, self.lookahead, Signal()
        with m.State("turning"):
            m.d.sync += [fetched.eq(job.p), lookahead.front_halt.eq(0), spoilt.eq(0)]
            m.next = "ahead"
            with m.If(failed):
                self._stop(m, "faulted")

        with m.State("ahead"):
            with m.If(lookahead.failing | self.read_fault.cause.any()):
                m.d.sync += spoilt.eq(1)
            with m.If(spoilt):
                m.d.sync += [lookahead.front_halt.eq(1), self.reading.eq(0)]
            with m.If(failed):
                self._stop(m, "faulted")
            with m.Elif(finished):
                m.d.sync += [self.done.eq(1), self.running.eq(0), lookahead.handover.eq(1)]
                m.next = "handover"

        with m.State("handover"):
            m.d.comb += job.ready.eq(~spoilt)
            m.d.sync += [count.eq(job.p.count), Cat(lookahead.ahead, lookahead.handover).eq(0)]
            with m.If(job.valid & ~spoilt):
                m.d.sync += self.running.eq(1)
                m.next = "running"
            with m.Else():
                self._stop(m, "idle")

    def _watch_faults(self, m: Module) -> Any:
        """Record the running job's first fault, and return whether it has one."""
        read = passed_on(self.read_fault)
        if self._overlap:
            read = read._replace(failed=Mux(self.lookahead.ahead, 0, read.failed))
        aborted = Check(self.abort, Cause.WATCHDOG, self.retired, self.last_asked)
        checks = [aborted, passed_on(self.units_fault), read, passed_on(self.write_fault)]
        with m.If(self.running):
            record_fault(m, self.fault, *checks)
        return Cat(check.failed for check in checks).any()

    def _stop(self, m: Module, state: str) -> None:
        lookahead = self.lookahead
        m.d.sync += [self.halt.eq(1), lookahead.front_halt.eq(1), lookahead.ahead.eq(0)]
        m.d.sync += Cat(self.reading, self.writing, self.running).eq(0)
        m.next = state
