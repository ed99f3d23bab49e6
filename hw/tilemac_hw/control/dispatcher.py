"""The core's registers, and the logic behind them that hands jobs to the engine."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.counters import COUNTER_BITS
from tilemac_spec.registers import (
    CONTEXT_STRIDE,
    CORE,
    CORE_BYTES,
    OVERLAP,
    POSITION_BITS,
    Action,
    Event,
    RegisterMap,
)

from ..engine.interface import CONTROL, JOB
from ..pipeline import fires
from .positions import RingPositions
from .ram import ENTRY_PORT
from .register_file import RegisterFile, flags
from .taker import Taker
from .watchdog import Watchdog
from .windows import WindowTable
from .wishbone import WISHBONE

_ALIGNED = slice(exact_log2(COMMAND_BYTES), None)


class Dispatcher(wiring.Component):
    """Holds one staged job, which the engine takes in the cycle after it finishes the last.

    While `run` is low, the running job is aborted and the staged one dropped. While `frozen`, the
    staged job stays where it is, so that the host can run it again under a new firmware.

    If it `assists`, it can do the firmware's two steps that a host waits for: it takes a job from
    a ring, and once `assisted`, it signals the fence of a job that ends well.
    """

    def __init__(self, contexts: int, *, assists: bool) -> None:
        present = RegisterMap(*(r for r in CORE if assists or r is not CORE["take"]))
        self._file = RegisterFile(present, contexts=contexts, address_bits=exact_log2(CORE_BYTES))
        self._taker = Taker(contexts) if assists else None
        self._contexts = contexts
        super().__init__(
            {
                "bus": In(WISHBONE),
                "engine": Out(CONTROL),
                "entries": Out(ENTRY_PORT),
                "run": In(1),
                "frozen": In(1),
                "clock": In(COUNTER_BITS),
                "doorbells": In(POSITION_BITS).array(contexts),
                "heads": Out(POSITION_BITS).array(contexts),
                "fences": Out(POSITION_BITS).array(contexts),
                "busy": Out(1),
                # The firmware's own bits of Status, and a cycle's notice of any write to them or
                # to a fence.
                "state": Out(CORE["state"].width),
                "notice": Out(1),
                "staged": Out(1),
                "staged_context": Out(range(contexts)),
                "assisted": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.file = file = self._file
        wiring.connect(m, wiring.flipped(self.bus), file.bus)
        registers, engine = file.registers, self.engine
        m.d.comb += [
            registers.fault_cause.value.eq(engine.fault.cause),
            registers.fault_command.value.eq(engine.fault.command),
            registers.fault_address.value.eq(engine.fault.address),
            Cat(registers.clock_low.value, registers.clock_high.value).eq(self.clock),
        ]

        fenced = Cat(fence.written for fence in registers.fence).any()
        signalled = engine.done & self.assisted
        m.d.sync += self.notice.eq(fenced | signalled | registers.state.written)
        with m.If(registers.state.written):
            m.d.sync += self.state.eq(file.data)
        # The staged job can finish too before the firmware has seen to the one ahead of it.
        finished = Signal(range(3))
        retired, stages = fenced, [stage.written for stage in registers.stage]
        if taker := self._taker:
            self._assist(m, taker)
            retired |= self._asked_to(Action.RETIRE)
            stages = [it | taker.stage & (taker.context == n) for n, it in enumerate(stages)]
        m.d.sync += finished.eq(finished + engine.done - (retired & finished.any()))

        waiting = self._track_rings(m, stages, signalled)
        self._stage_jobs(m, stages)
        self._select_windows(m)
        stalled = self._guard_engine(m)

        bits = {
            Event.FINISHED: finished.any(),
            Event.FAULTED: engine.fault.cause.any(),
            Event.STALLED: stalled,
        }
        m.d.sync += registers.engine_event.value.eq(flags(bits))
        m.d.sync += registers.any_event.value.eq(flags(bits) | Mux(self.staged, 0, waiting))
        facts = {Event.QUIET: engine.quiet, Event.CAN_ASSIST: int(self._taker is not None)}
        m.d.comb += registers.events.value.eq(registers.any_event.value | flags(facts))
        with m.If(~self.run):
            m.d.sync += [finished.eq(0), self.staged.eq(0), self.state.eq(0)]
        return m

    def _asked_to(self, action: Action) -> Any:
        return self._file.registers.action.written & (self._file.data & action.value).any()

    def _assist(self, m: Module, taker: Taker) -> None:
        registers, bus = self._file.registers, self.bus
        m.submodules.taker = ResetInserter(~self.run)(taker)
        wiring.connect(m, taker.ram, wiring.flipped(self.entries))
        word = bus.adr[: exact_log2(CORE_BYTES // 4)]
        takes = word.matches(*(CORE["take"].of(n) // 4 for n in range(self._contexts)))
        m.d.sync += [
            taker.asking.eq(bus.stb & ~bus.we & ~bus.ack & takes),
            taker.context.eq(word[exact_log2(CONTEXT_STRIDE // 4) :][: len(self.staged_context)]),
            self.assisted.eq((self.assisted | self._asked_to(Action.ASSIST)) & self.run),
        ]
        m.d.comb += [taker.answered.eq(bus.ack), taker.events.eq(registers.any_event.value)]
        for n, take in enumerate(registers.take):
            m.d.comb += [take.value.eq(taker.reply), taker.heads[n].eq(self.heads[n])]

    def _track_rings(self, m: Module, stages: list[Any], signalled: Any) -> Any:
        registers, running_context = self._file.registers, Signal.like(self.staged_context)
        with m.If(fires(self.engine.job)):
            m.d.sync += running_context.eq(self.staged_context)
        rings = [RingPositions() for _ in range(self._contexts)]
        for n, ring in enumerate(rings):
            m.submodules[f"ring_{n}"] = ring
            m.d.comb += [
                ring.run.eq(self.run),
                ring.doorbell.eq(self.doorbells[n]),
                ring.data.eq(self._file.data),
                ring.advance_head.eq(stages[n]),
                ring.advance_fence.eq(signalled & (running_context == n)),
                ring.set_head.eq(registers.head[n].written),
                ring.set_fence.eq(registers.fence[n].written),
                registers.head[n].value.eq(ring.head),
                registers.fence[n].value.eq(ring.fence),
                self.heads[n].eq(ring.head),
                self.fences[n].eq(ring.fence),
            ]
        m.d.sync += self.busy.eq(Cat(ring.busy for ring in rings).any())
        return Cat(ring.waiting for ring in rings)

    def _stage_jobs(self, m: Module, stages: list[Any]) -> None:
        registers, data, job = self._file.registers, self._file.data, Signal(JOB, reset_less=True)
        m.d.comb += self.engine.job.payload.eq(job)
        m.d.comb += self.engine.job.valid.eq(self.staged & ~self.frozen)
        with m.If(fires(self.engine.job)):
            m.d.sync += self.staged.eq(0)
        counted = Cat(stage.written for stage in registers.stage).any()
        written = Cat(counted, registers.job_commands.written, registers.job_bindings.written)
        if taker := self._taker:
            data, written = Mux(taker.found.any(), taker.word, data), written | taker.found
        with m.If(written[0]):
            m.d.sync += [job.count.eq(data), job.overlaps.eq((data & OVERLAP).any())]
        with m.If(written[1]):
            m.d.sync += job.commands[_ALIGNED].eq(data[_ALIGNED])
        with m.If(written[2]):
            m.d.sync += job.bindings[_ALIGNED].eq(data[_ALIGNED])
        for context, stage in enumerate(stages):
            with m.If(stage):
                m.d.sync += [self.staged.eq(1), self.staged_context.eq(context)]
                m.d.sync += job.follows.eq(self.assisted & (self.staged_context == context))

    def _select_windows(self, m: Module) -> None:
        registers = self._file.registers
        m.submodules.windows = table = WindowTable(self._contexts)
        m.d.comb += [
            table.data.eq(self._file.data),
            table.set_index.eq(registers.window_index.written),
            table.set_first.eq(registers.window_first.written),
            table.set_last.eq(registers.window_last.written),
            table.select.eq(fires(self.engine.job)),
            table.context.eq(self.staged_context),
            self.engine.windows.eq(table.windows),
        ]

    def _guard_engine(self, m: Module) -> Signal:
        registers, data, engine = self._file.registers, self._file.data, self.engine
        m.submodules.watchdog = watchdog = Watchdog()
        with m.If(registers.watchdog.written):
            m.d.sync += watchdog.limit.eq(data)
        abort, clear = self._asked_to(Action.ABORT), self._asked_to(Action.CLEAR)
        idle = ~engine.running & ~engine.fault.cause.any()
        m.d.sync += [
            watchdog.feed.eq(idle | engine.progress | abort),
            # The job may have moved on in the time that the firmware took to decide.
            engine.abort.eq(abort & watchdog.expired | ~self.run),
            engine.clear.eq(clear | ~self.run),
        ]
        return watchdog.expired
