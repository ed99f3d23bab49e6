"""The core's registers, and the logic behind them that hands jobs to the engine."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.commands import COMMAND_BYTES
from tilemac_spec.counters import COUNTER_BITS
from tilemac_spec.registers import CORE, CORE_BYTES, POSITION_BITS, Action, Event

from ..engine.interface import CONTROL, JOB
from ..pipeline import fires
from .positions import RingPositions
from .register_file import RegisterFile, flags
from .watchdog import Watchdog
from .windows import WindowTable
from .wishbone import WISHBONE

_ALIGNED = slice(exact_log2(COMMAND_BYTES), None)


class Dispatcher(wiring.Component):
    """Holds one staged job, which the engine takes in the cycle after it finishes the last.

    While `run` is low, the running job is aborted and the staged one dropped. While `frozen`, the
    staged job stays where it is, so that the host can run it again under a new firmware.
    """

    def __init__(self, contexts: int) -> None:
        self._file = RegisterFile(CORE, contexts=contexts, address_bits=exact_log2(CORE_BYTES))
        self._contexts = contexts
        super().__init__(
            {
                "bus": In(WISHBONE),
                "engine": Out(CONTROL),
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
        m.d.sync += self.notice.eq(fenced | registers.state.written)
        with m.If(registers.state.written):
            m.d.sync += self.state.eq(file.data)
        # The staged job can finish too before the firmware has seen to the one ahead of it.
        finished = Signal(range(3))
        m.d.sync += finished.eq(finished + engine.done - (fenced & finished.any()))

        waiting = self._track_rings(m)
        self._stage_jobs(m)
        self._select_windows(m)
        stalled = self._guard_engine(m)

        bits = {
            Event.FINISHED: finished.any(),
            Event.FAULTED: engine.fault.cause.any(),
            Event.STALLED: stalled,
        }
        m.d.sync += registers.engine_event.value.eq(flags(bits))
        m.d.sync += registers.any_event.value.eq(flags(bits) | Mux(self.staged, 0, waiting))
        m.d.comb += registers.events.value.eq(
            registers.any_event.value | flags({Event.QUIET: engine.quiet})
        )
        with m.If(~self.run):
            m.d.sync += [finished.eq(0), self.staged.eq(0), self.state.eq(0)]
        return m

    def _track_rings(self, m: Module) -> Any:
        registers = self._file.registers
        rings = [RingPositions() for _ in range(self._contexts)]
        for n, ring in enumerate(rings):
            m.submodules[f"ring_{n}"] = ring
            m.d.comb += [
                ring.run.eq(self.run),
                ring.doorbell.eq(self.doorbells[n]),
                ring.data.eq(self._file.data),
                ring.advance_head.eq(registers.stage[n].written),
                ring.set_head.eq(registers.head[n].written),
                ring.set_fence.eq(registers.fence[n].written),
                registers.head[n].value.eq(ring.head),
                registers.fence[n].value.eq(ring.fence),
                self.heads[n].eq(ring.head),
                self.fences[n].eq(ring.fence),
            ]
        m.d.sync += self.busy.eq(Cat(ring.busy for ring in rings).any())
        return Cat(ring.waiting for ring in rings)

    def _stage_jobs(self, m: Module) -> None:
        registers, data, job = self._file.registers, self._file.data, Signal(JOB, reset_less=True)
        m.d.comb += self.engine.job.payload.eq(job)
        m.d.comb += self.engine.job.valid.eq(self.staged & ~self.frozen)
        with m.If(fires(self.engine.job)):
            m.d.sync += self.staged.eq(0)
        with m.If(registers.job_commands.written):
            m.d.sync += job.commands[_ALIGNED].eq(data[_ALIGNED])
        with m.If(registers.job_bindings.written):
            m.d.sync += job.bindings[_ALIGNED].eq(data[_ALIGNED])
        for context, stage in enumerate(registers.stage):
            with m.If(stage.written):
                m.d.sync += [job.count.eq(data), self.staged.eq(1), self.staged_context.eq(context)]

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
        abort, clear = (
            registers.action.written & (data & action.value).any()
            for action in (Action.ABORT, Action.CLEAR)
        )
        idle = ~engine.running & ~engine.fault.cause.any()
        m.d.sync += [
            watchdog.feed.eq(idle | engine.progress | abort),
            # The job may have moved on in the time that the firmware took to decide.
            engine.abort.eq(abort & watchdog.expired | ~self.run),
            engine.clear.eq(clear | ~self.run),
        ]
        return watchdog.expired
