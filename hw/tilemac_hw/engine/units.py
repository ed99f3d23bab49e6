"""Everything that one submission starts afresh: fetch, decode, the three units and their tokens."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.commands import Scratchpad, Unit
from tilemac_spec.config import Config
from tilemac_spec.floats import WORD_BYTES

from ..pipeline import delay, fires, holder, link, skid
from .accumulators import Accumulators
from .decode import Decoder
from .fetch import Fetcher
from .interface import EVENTS, FAULT, JOB
from .load import LoadUnit
from .matrix.interface import ArrayKind
from .matrix.unit import MatrixUnit
from .ports import read_beat_layout, request_layout, write_beat_layout
from .records import Reach, passed_on, record_fault
from .scratchpad import ScratchpadRam
from .sequencer import LOOKAHEAD
from .store import StoreUnit
from .tokens import Barrier, CommandQueue, TokenCounter, Tokens
from .vector.scalers import ScalerKind


class Units(wiring.Component):
    """Runs `job` from the moment it leaves reset. A reset leaves the memories' contents alone.

    `retired` counts the commands that have finished. `progress` is the vector unit's.

    With `overlap`, `job` may be the next one, as `lookahead` says. `retired` and `fault` are still
    the running job's alone.
    """

    def __init__(
        self,
        config: Config,
        reach: Reach,
        *,
        array: ArrayKind,
        queue_depth: int,
        custom: Sequence[Any],
        scalers: ScalerKind,
        overlap: bool,
    ) -> None:
        self._overlap = overlap
        self._config, self._reach, self._queue_depth = config, reach, queue_depth
        self._fetcher = Fetcher(config, reach)
        self._decoder = Decoder(config, reach)
        self._load = LoadUnit(config, reach)
        self._matrix = MatrixUnit(config, reach, array=array)
        self._store = StoreUnit(config, reach, units=custom, scalers=scalers)
        request = stream.Signature(request_layout(config))
        super().__init__(
            {
                "job": In(JOB),
                "lookahead": In(LOOKAHEAD),
                "read_request": Out(request),
                "read_beat": In(stream.Signature(read_beat_layout(config))),
                "write_request": Out(request),
                "write_beat": Out(stream.Signature(write_beat_layout(config))),
                "answered": In(1),
                "error": In(1),
                "retired": Out(reach.command),
                "progress": Out(1),
                "events": Out(EVENTS),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        fetcher, decoder, load = self._fetcher, self._decoder, self._load
        for name, block in {"fetcher": fetcher, "decoder": decoder, "load": load}.items():
            m.submodules[name] = self._in_front(block)
        m.submodules.matrix = matrix = self._matrix
        m.submodules.store = store = self._store
        m.d.comb += [fetcher.job.eq(self.job), decoder.job.eq(self.job)]
        wiring.connect(m, fetcher.record, decoder.record)
        front = [passed_on(block.fault) for block in (load, decoder)]
        if self._overlap:
            m.domains += (domain := ClockDomain("front", local=True))
            m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(self.lookahead.front_halt)]
            m.d.comb += self.lookahead.failing.eq(Cat(check.failed for check in front).any())
            front = [check._replace(failed=check.failed & ~self._apart()) for check in front]
            self._watch_front(m)
        record_fault(m, self.fault, passed_on(store.fault), passed_on(matrix.fault), *front)

        self._connect_memories(m)
        self._connect_ports(m)
        self._count_events(m, *self._connect_queues(m))
        self._count_retired(m)
        return m

    def _in_front(self, block: Any) -> Any:
        """The block, with the front's own reset."""
        return DomainRenamer("front")(block) if self._overlap else block

    def _apart(self) -> Any:
        """Whether the front's faults and finishes must be kept from the running job's."""
        return self.lookahead.ahead & ~self.lookahead.handover

    def _watch_front(self, m: Module) -> None:
        decoder = self._decoder
        # The queue and the unit's pipeline hold far fewer than 255 commands.
        m.submodules.loads = self._in_front(loads := TokenCounter(bits=8))
        m.d.comb += [loads.give.eq(fires(decoder.load)), loads.take.eq(self._load.finish.valid)]
        m.d.front += self.lookahead.drained.eq(
            decoder.finished & ~decoder.lingers & ~loads.available
        )

    def _connect_queues(self, m: Module) -> list[CommandQueue]:
        m.submodules.tokens = tokens = Tokens(bits=self._reach.command)
        units: dict[str, Any] = {"load": self._load, "matrix": self._matrix, "store": self._store}
        queues = []
        for place, (name, unit) in enumerate(units.items()):
            queue, decoded = (
                self._queue(m, name, unit.order.p.shape()),
                getattr(self._decoder, name),
            )
            m.d.comb += [
                *link(decoded, queue.i),
                *link(queue.o, unit.order),
                queue.i.p.as_value()[: decoded.p.shape().size].eq(decoded.p),
                unit.order.p.eq(queue.o.p.as_value()),
                queue.available.eq(tokens.available[place]),
                queue.finished.eq(unit.finish.valid),
                tokens.take[place].eq(queue.take),
                tokens.give[place].eq(Mux(unit.finish.valid, unit.finish.signal, 0)),
            ]
            queues.append(queue)
        return queues

    def _queue(self, m: Module, name: str, order: data.StructLayout) -> CommandQueue:
        """A unit's queue, which holds back those of the next job's commands that must wait."""
        lookahead, in_front = self.lookahead, name == "load"
        tag = {"odd_job": 1} if self._overlap and not in_front else {}
        queue = CommandQueue(data.StructLayout(order.members | tag), depth=self._queue_depth)
        m.submodules[f"{name}_queue"] = self._in_front(queue) if in_front else queue
        if tag:
            m.submodules[f"{name}_barrier"] = barrier = Barrier()
            m.d.comb += [
                barrier.ahead.eq(lookahead.ahead),
                barrier.handover.eq(lookahead.handover),
                queue.i.p.odd_job.eq(barrier.entering),
                barrier.oldest.eq(queue.o.p.odd_job),
                queue.hold.eq(barrier.hold),
            ]
        elif self._overlap:
            m.d.comb += queue.hold.eq(lookahead.ahead & ~self.job.overlaps)
        return queue

    def _count_retired(self, m: Module) -> None:
        """A cycle late, so that a command's fault always reaches the engine before its finish."""
        load, *others = (unit.finish.valid for unit in (self._load, self._matrix, self._store))
        finished = Signal(range(len(Unit) + 1))
        m.d.sync += finished.eq(sum(others) + (load & ~self._apart() if self._overlap else load))
        m.d.sync += self.retired.eq(self.retired + finished)
        if self._overlap:
            loaded, early = Signal(), Signal.like(self.retired)
            m.d.front += [loaded.eq(load), early.eq(so_far := early + loaded)]
            with m.If(self.lookahead.handover):
                m.d.sync += self.retired.eq(so_far)

    def _connect_memories(self, m: Module) -> None:
        readers = {
            Scratchpad.ACTIVATION: self._matrix.activations,
            Scratchpad.WEIGHT: self._matrix.weights,
            Scratchpad.PARAMETER: self._store.parameters,
        }
        writes, enables = self._share_write_bus(m)
        config, load = self._config, self._load
        for target, reader in readers.items():
            wide = config.float_lanes and target is Scratchpad.PARAMETER
            word_bytes = WORD_BYTES * config.vector_lanes * wide
            m.submodules[f"{target.name.lower()}s"] = ram = ScratchpadRam(
                size=target.size(config),
                write_bytes=max(config.bus_bytes, word_bytes),
                read_bytes=max(len(reader.data) // 8, word_bytes),
                second_read=wide and len(self._store.floats.parameters) > 1,
                scatter=load.scatter.signature if config.transpose else None,
            )
            m.d.comb += ram.write_enable.eq(enables[target])
            if wide:
                self._connect_parameters(m, ram, load.write.shape()(writes[target]))
            else:
                wiring.connect(m, reader, ram.read)
                m.d.comb += ram.write.eq(writes[target])
            if config.float_lanes:
                self._write_floats(m, ram, target)
            if config.transpose:
                wrote = delay(m, load.write_enables[target], 1, name=f"loaded_{target.value}")
                m.d.comb += ram.scatter.enable.eq(load.scatter.enable & wrote)
                m.d.comb += Cat(ram.scatter.lines).eq(Cat(load.scatter.lines))

        m.submodules.accumulators = accumulators = Accumulators(self._config)
        wiring.connect(m, self._matrix.update, accumulators.update)
        wiring.connect(m, self._store.read, accumulators.read)

    def _connect_parameters(self, m: Module, ram: ScratchpadRam, write: Any) -> None:
        """With float lanes this RAM is as wide as a step, and others use part of its ports."""
        narrow, (first, *second) = self._store.parameters, self._store.floats.parameters
        m.d.comb += [
            ram.read.enable.eq(narrow.enable | first.enable),
            ram.read.address.eq(Mux(first.enable, first.address, narrow.address)),
            narrow.data.eq(ram.read.data),
            first.data.eq(ram.read.data),
            ram.write.address.eq(write.address),
            ram.write.data.eq(write.data.replicate(len(ram.write.data) // len(write.data))),
            ram.write.mask.eq(write.mask),
        ]
        for port in second:
            m.d.comb += [
                ram.second_read.enable.eq(port.enable),
                ram.second_read.address.eq(port.address),
                port.data.eq(ram.second_read.data),
            ]

    def _write_floats(self, m: Module, ram: ScratchpadRam, target: Scratchpad) -> None:
        """The float lanes' results cannot wait, so a load to the same scratchpad makes way."""
        floats = self._store.floats
        m.d.comb += self._load.claims[target].eq(floats.claims[target])
        with m.If(floats.write_enables[target]):
            m.d.comb += ram.write_enable.eq(1)
            m.d.comb += [ram.write[name].eq(floats.write[name]) for name, _ in ram.write.shape()]

    def _share_write_bus(self, m: Module) -> tuple[list[Any], Any]:
        """A load's beats cannot wait, so the vector unit's results take the cycles between them.

        With several lanes, or float lanes, each scratchpad has a bus of its own, so a layer's
        results do not wait for the next layer's weights.
        """
        load = self._load
        if not self._config.lanes:
            return [load.write] * len(Scratchpad), load.write_enables
        results, taken = self._store.write, load.write_enables
        if self._config.vector_lanes == 1 and not self._config.float_lanes:
            taken = taken.any().replicate(len(Scratchpad))
        m.d.comb += results.ready.eq(~taken.bit_select(results.p.target, 1))
        m.d.comb += self.progress.eq(self._store.progress)
        writes = [Mux(busy, load.write, results.p.write) for busy in taken]
        return writes, load.write_enables | (results.valid << results.p.target) & ~taken

    def _connect_ports(self, m: Module) -> None:
        fetcher, load, store = self._fetcher, self._load, self._store
        request = stream.Signature(self.read_request.p.shape()).create(path=("request",))
        beat = self.read_beat
        wiring.connect(m, skid(m, request, name="chosen"), wiring.flipped(self.read_request))
        fetching = fetcher.burst.valid
        m.d.comb += [
            request.valid.eq(fetching | load.burst.valid),
            request.p.fetch.eq(fetching),
            request.p.burst.eq(Mux(fetching, fetcher.burst.p, load.burst.p)),
            fetcher.burst.ready.eq(request.ready),
            load.burst.ready.eq(request.ready & ~fetching),
            fetcher.beat.valid.eq(beat.valid & beat.p.fetch),
            load.beat.valid.eq(beat.valid & ~beat.p.fetch),
            beat.ready.eq(beat.p.fetch | load.beat.ready),
        ]
        for taker in (fetcher.beat, load.beat):
            m.d.comb += [taker.p.data.eq(beat.p.data), taker.p.error.eq(beat.p.error)]

        wiring.connect(m, store.beat, wiring.flipped(self.write_beat))
        burst = holder(m, store.burst, name="store_burst")
        m.d.comb += [
            self.write_request.valid.eq(burst.valid),
            self.write_request.p.burst.eq(burst.p),
            burst.ready.eq(self.write_request.ready),
            store.answered.eq(self.answered),
            store.error.eq(self.error),
        ]

    def _count_events(
        self, m: Module, loads: CommandQueue, products: CommandQueue, stores: CommandQueue
    ) -> None:
        computing = self._store.computing
        m.d.sync += self.events.vector_busy.eq(computing)
        # For each unit, the first that applies.
        states = {
            "load": {
                "busy": self._load.write_enables.any(),
                "stall_memory": loads.working,
                "stall_token": loads.lacks.any(),
            },
            "matrix": {
                "busy": self._matrix.busy,
                "stall_weights": self._matrix.held,
                "stall_load": (products.lacks & Unit.LOAD.value).any(),
                "stall_store": products.lacks.any(),
                "stall_fetch": ~products.o.valid & ~self._decoder.finished,
            },
            "store": {
                "busy": fires(self.write_beat),
                "stall_memory": stores.working & ~computing,
                "stall_token": stores.lacks.any() & ~computing,
            },
        }
        for unit, conditions in states.items():
            earlier: list[Any] = []
            for state, applies in conditions.items():
                m.d.sync += self.events[f"{unit}_{state}"].eq(applies & ~Cat(earlier).any())
                earlier.append(applies)
