"""The vector unit: its blocks, and the one command that it runs at a time."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tilemac_spec.commands import OPCODE_BITS, Scratchpad
from tilemac_spec.config import Config
from tilemac_spec.vector import Configure, Custom, Vector, Width

from ...pipeline import Queue, fires, fork, skid
from .. import scratchpad
from ..records import Reach, command_layout, view
from .lanes import Lanes
from .operands import FETCH_LATENCY, OperandReader, by_width, operand_bits
from .results import ResultWriter, step_layout
from .scalers import ScalerKind, register
from .settings import Settings
from .socket import Socket


def is_for_vector_unit(command: Any) -> Any:
    """Whether one of the store unit's commands is a Configure, a Vector or a Custom."""
    return (command.as_value()[:OPCODE_BITS] & (Vector.OPCODE | Custom.OPCODE)).any()


class VectorUnit(wiring.Component):
    """Runs `command`, which stays on its port from `start` until the cycle that it is `done`.

    A command is done when its last result has left the unit, and only then can the next start. So
    every stage reads the command's fields and the settings as constants, and each command sees
    what the last one wrote. That costs each Vector the pipeline's length, about 30 cycles.

    While `active`, a command that `has_rows` takes them from the store unit's walker; their results
    have `row_bytes`. `outside` says that the row that was read a cycle ago does not fit its
    scratchpad. `progress` marks a cycle in which some data moved.
    """

    def __init__(
        self, config: Config, reach: Reach, units: Sequence[Any], scalers: ScalerKind
    ) -> None:
        self._config, self._reach, self._interval = config, reach, scalers.INTERVAL
        self._settings = Settings(config)
        self._reader = reader = OperandReader(config, reach)
        self._lanes = Lanes(config, scalers)
        # The queues hold what the pipeline does and a few more, so that rows of one step keep pace.
        slack = -(-(FETCH_LATENCY + self._lanes.latency) // scalers.INTERVAL)
        in_flight = 1 << ceil_log2(slack + 5)
        self._results = Queue(step_layout(config), depth=in_flight, slack=slack)
        self._socket = Socket(config, units) if units else None
        self._writer = writer = ResultWriter(config, reach, in_flight=in_flight)
        row = {"operands": reader.row.p.shape(), "destination": writer.destination.p.shape()}
        super().__init__(
            {"command": In(command_layout(Vector)), "start": In(1)}
            | {"active": Out(1), "done": Out(1), "has_rows": Out(1), "row_bytes": Out(18)}
            | {"row": In(stream.Signature(data.StructLayout(row)))}
            | {"parameters": Out(scratchpad.read_signature(config.bus_bytes)), "outside": Out(1)}
            | {name: reader.signature.members[name] for name in ("promised", "accumulators")}
            | {name: writer.signature.members[name] for name in ("piece", "write")}
            | {"progress": Out(1)}
            | ({"loans": self._lanes.signature.members["loans"]} if config.float_lanes else {})
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.settings = settings = self._settings
        m.submodules.reader = reader = self._reader
        m.submodules.lanes = lanes = self._lanes
        m.submodules.writer = writer = self._writer
        wiring.connect(m, wiring.flipped(self.accumulators), reader.accumulators)
        wiring.connect(m, reader.terms, lanes.terms)
        wiring.connect(m, lanes.settings, settings.settings)
        wiring.connect(m, writer.piece, wiring.flipped(self.piece))
        wiring.connect(m, writer.write, wiring.flipped(self.write))
        if self._config.float_lanes:
            for loan, lent in zip(self.loans, lanes.loans, strict=True):
                wiring.connect(m, wiring.flipped(loan), lent)
        operands = stream.Signature(reader.row.p.shape()).create(path=("operands",))
        fork(m, self.row, operands, writer.destination)
        # The accumulators are asked for a row as it comes, and this gives them a start on its
        # terms. One lane needs none, but beside float lanes its `ready` has far to go.
        buffered = self._config.vector_lanes > 1 or self._config.float_lanes
        waiting = skid(m, operands, name="waiting") if buffered else operands
        wiring.connect(m, waiting, reader.row)
        m.d.comb += [
            settings.command.eq(view(self.command, Configure)),
            reader.command.eq(self.command),
            writer.command.eq(self.command),
            operands.p.eq(self.row.p.operands),
            writer.destination.p.eq(self.row.p.destination),
            reader.promised.eq(self.promised),
            self.has_rows.eq(self.command.as_value()[:OPCODE_BITS] != Configure.OPCODE),
        ]

        configuring = Signal()
        m.d.comb += settings.active.eq(configuring)
        m.d.sync += self.done.eq(settings.done | writer.done)
        with m.If(self.start & ~self.active):
            m.d.sync += [self.active.eq(1), configuring.eq(~self.has_rows)]
        with m.If(settings.done):
            m.d.sync += configuring.eq(0)
        with m.If(self.done):
            m.d.sync += self.active.eq(0)

        self._fetch(m, configuring)
        self._deliver(m, self._collect(m))
        return m

    def _fetch(self, m: Module, configuring: Signal) -> None:
        """A row's first read is at its start, so that is the address of a row that fails."""
        settings, reader, port = self._settings, self._reader, self.parameters

        def requested(name: str) -> Any:
            either = Mux(
                configuring, getattr(settings.request, name), getattr(reader.request, name)
            )
            return either if name == "length" else either[: operand_bits(self._reach)]

        start, asking = requested("start"), settings.request.valid | reader.request.valid
        address = Signal(operand_bits(self._reach), reset_less=True)
        with m.If(asking):
            m.d.sync += address.eq(start + requested("offset"))
        end = register(m, asking, "end", start + requested("length"))
        m.d.sync += [
            port.enable.eq(asking),
            self.outside.eq(port.enable & (end > Scratchpad.PARAMETER.size(self._config))),
        ]
        m.d.comb += [
            port.address.eq(address),
            settings.word.eq(port.data),
            reader.data.eq(port.data),
        ]

    def _collect(self, m: Module) -> Any:
        """The lanes cannot stall, so a term waits for the scalers and for room in this queue."""
        lanes, count = self._lanes, self._config.vector_lanes
        m.submodules.results = results = self._results
        pause = Signal(range(self._interval))
        with m.If(self._reader.reading):
            m.d.sync += pause.eq(self._interval - 1)
        with m.Elif(pause != 0):
            m.d.sync += pause.eq(pause - 1)
        m.d.comb += [
            self._reader.room.eq(results.room & (pause == 0)),
            results.i.valid.eq(lanes.valid),
            results.i.p["values"].eq(lanes.results),
            results.i.p.last_lane.eq(Mux(lanes.ends_row, self.command.columns - 1, count - 1)),
            results.i.p.ends_row.eq(lanes.ends_row),
        ]
        return results.o

    def _deliver(self, m: Module, steps: Any) -> None:
        columns = Signal.like(self.command.columns)
        moving = self.parameters.enable | fires(steps)
        m.d.comb += columns.eq(self.command.columns)
        if (socket := self._socket) is not None:
            m.submodules.socket = socket
            wiring.connect(m, steps, socket.i)
            steps, moving = socket.o, moving | socket.exchanging
            m.d.comb += [
                socket.used.eq((self.command.as_value() & Custom.OPCODE).any()),
                socket.chosen.eq(view(self.command, Custom).unit),
                socket.columns.eq(columns),
            ]
            for place, unit in enumerate(self._config.units):
                if not unit.elementwise:
                    with m.If(socket.used & (socket.chosen == place)):
                        m.d.comb += columns.eq(unit.outputs)
        wiring.connect(m, steps, self._writer.step)
        m.d.comb += self.row_bytes.eq(by_width(self.command.width, [columns << w for w in Width]))
        m.d.sync += self.progress.eq(moving)
