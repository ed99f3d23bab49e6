"""Checks each command, and hands it to its unit."""

import functools
import operator
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec import encoding
from tilemac_spec.commands import OPCODE_BITS, Command, Load, Matmul, Scratchpad, Unit
from tilemac_spec.config import Config
from tilemac_spec.faults import Cause
from tilemac_spec.floats import (
    FIRST_SOURCES,
    LATER_SOURCES,
    OPERANDS,
    FloatVector,
    Operation,
    Result,
    Source,
)
from tilemac_spec.formats import Format
from tilemac_spec.vector import Configure, Custom, Vector

from ..pipeline import delay, fires
from .fetch import RECORDS, record_address
from .interface import FAULT, JOB
from .records import (
    FULL_REACH,
    PLAIN,
    Check,
    Reach,
    beat_bits,
    options_of,
    order_layout,
    record_fault,
    view,
    widest_command,
)
from .tokens import Tokens
from .vector.floats.operands import source_of


def known_commands(config: Config) -> dict[int, type[Command]]:
    """The kind of command for each opcode that this device has."""
    missing: list[type[Command]] = [Custom] if config.lanes else [Configure, Vector, Custom]
    missing += [] if config.float_lanes else [FloatVector]
    known = {code: kind for code, kind in encoding.COMMANDS.items() if kind not in missing}
    return known | {Custom.OPCODE + place: Custom for place in range(len(config.units))}


def _illegal(bits: Any, kind: type[Command], config: Config) -> Any:
    """Whether a command of this kind breaks a rule that `encoding.decode` checks too."""
    formats = config.formats
    command = view(bits, kind, *options_of(config))
    problems = [bits[command.shape().size :].any()]
    problems.append(((command.wait | command.signal) & kind.UNIT.value).any())
    for field in encoding.layout(kind):
        if field.offset >= command.shape().size:
            break
        if field.low > 0:
            problems.append(command[field.name] == 0)
        if field.low >= 0 and field.high < 2**field.width - 1:
            problems.append(command[field.name] > field.high)
        if field.type is Format and (formats != PLAIN or config.depthwise):
            problems.append(~command[field.name].matches(*formats))
    if kind is Load and config.transpose:
        problems += _load_problems(command, config)
    if kind is Matmul and config.depthwise:
        extras = Cat(command.lead_points, command.lead_lines, command.accumulator_gap)
        unsuited = command.format.any() | (command.depth > config.rows)
        problems.append(Mux(command.depthwise, unsuited, extras.any()))
    if kind is FloatVector:
        problems += _float_problems(command)
    return Cat(problems).any()


def _load_problems(load: Any, config: Config) -> list[Any]:
    nbytes, stride = 1 << load.element_width, load.local_element_stride
    uneven = (stride ^ nbytes)[: beat_bits(config)].any()
    return [Mux(stride.any(), uneven, load.element_width.any()), (load.length & nbytes - 1).any()]


def _float_problems(command: Any) -> list[Any]:
    problems = []
    for name in OPERANDS:
        operand, sources = command[name], FIRST_SOURCES if name == "a" else LATER_SOURCES
        fits = ((source_of(operand) == s) & ~operand[s.used_bits :].any() for s in sources)
        problems.append(~Cat(fits).any())
    lacks = (source_of(command.b) == Source.NONE) | (source_of(command.c) == Source.NONE)
    words = command.to_scratchpad & command.result.matches(Result.FLOAT32, Result.INT32)
    unaligned = (command.offset | command.row_stride | command.plane_stride)[:2].any()
    return [
        *problems,
        (command.operation == Operation.SELECT) & lacks,
        (command.reduced | command.reduced_stride)[:2].any(),
        words & (unaligned | (command.target != Scratchpad.PARAMETER)),
    ]


class Decoder(wiring.Component):
    """Sends each record after the bindings to a unit's queue, with the base of its slot.

    It counts tokens in program order. A wait that no earlier command meets is the only way to
    deadlock, so that is found here, with no timer. The fault of a bad command is raised 2 cycles
    after it enters its queue, long before it could reach memory.

    It has `finished` when every command has been handed out. Something of them `lingers` until a
    reset if a token is left over, or if a custom unit was used.

    Latency: none. It stalls while the command's queue is full.
    """

    def __init__(self, config: Config, reach: Reach = FULL_REACH) -> None:
        self._config, self._index_bits = config, reach.command
        self._known = known_commands(config)
        self._options = options_of(config)
        queues = {
            str(unit.name).lower(): Out(
                stream.Signature(order_layout(widest_command(unit, config), *self._options))
            )
            for unit in Unit
        }
        super().__init__(
            {"job": In(JOB), "record": In(RECORDS), **queues}
            | {"finished": Out(1), "lingers": Out(1), "fault": Out(FAULT)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits = self.record.payload.bits
        opcode = bits[:OPCODE_BITS]
        outputs = {Unit.LOAD: self.load, Unit.MATRIX: self.matrix, Unit.STORE: self.store}
        m.d.comb += self.record.ready.eq(1)

        bound = Signal()
        index = Signal(self._index_bits)
        with m.If(fires(self.record)):
            m.d.sync += [bound.eq(1), index.eq(index + bound)]
        m.d.sync += self.finished.eq(bound & (index == self.job.count))

        # The bits that no opcode sets are left to the checks.
        telling = opcode & functools.reduce(operator.or_, self._known)
        for unit, output in outputs.items():
            codes = [code for code, kind in self._known.items() if unit is kind.UNIT]
            mine = telling.matches(*codes)
            command = view(bits, widest_command(unit, self._config), *self._options)
            m.d.comb += [
                output.valid.eq(self.record.valid & bound & mine),
                output.p.command.eq(command),
                output.p.index.eq(index),
            ]
            with m.If(bound & mine & ~output.ready):
                m.d.comb += self.record.ready.eq(0)
            if unit is not Unit.MATRIX:
                m.d.comb += output.p.base.eq(self.record.base)
                with m.If(mine):
                    m.d.comb += self.record.slot.eq(command.slot)

        # The checks run a cycle behind, on registers.
        unreadable, unknown, illegal = Signal(), Signal(), Signal()
        configured, customised = Signal(), Signal()
        m.d.sync += [unreadable.eq(0), unknown.eq(0), illegal.eq(0)]
        with m.If(fires(self.record)):
            m.d.sync += unreadable.eq(self.record.payload.error)
            with m.If(bound), m.Switch(opcode):
                for code, kind in self._known.items():
                    with m.Case(code):
                        unfit = self._unfit(bits, code, configured)
                        m.d.sync += illegal.eq(_illegal(bits, kind, self._config) | unfit)
                        if kind is Configure:
                            m.d.sync += configured.eq(1)
                        if kind is Custom:
                            m.d.sync += customised.eq(1)
                with m.Default():
                    m.d.sync += unknown.eq(1)

        checked = delay(m, index, 1, name="checked")
        address = record_address(self.job, delay(m, bound, 1, name="was_bound"), checked)
        promised = self._count_tokens(m, list(outputs.values()))
        m.d.comb += self.lingers.eq(promised.available.as_value().any() | customised)
        causes = [
            ((promised.take.as_value() & ~promised.available.as_value()).any(), Cause.DEADLOCK),
            (illegal, Cause.BAD_FIELD),
            (unknown, Cause.UNKNOWN_OPCODE),
            (unreadable, Cause.READ_ERROR),
        ]
        record_fault(m, self.fault, *(Check(*found, checked, address) for found in causes))
        return m

    def _unfit(self, bits: Any, code: int, configured: Signal) -> Any:
        """Whether a well-formed command is wrong for this device, or too early in its buffer."""
        kind, problems = self._known[code], []
        if issubclass(kind, Vector):
            problems.append(~configured)
        if kind is Custom and not (unit := self._config.units[code - Custom.OPCODE]).elementwise:
            problems.append(view(bits, kind).columns != unit.inputs)
        return Cat(problems).any()

    def _count_tokens(self, m: Module, outputs: list[Any]) -> Tokens:
        """The tokens promised so far, with those that the command of a cycle ago will take."""
        m.submodules.promised = promised = Tokens(bits=self._index_bits)
        m.d.sync += [promised.give.eq(0), promised.take.eq(0)]
        for unit, output in enumerate(outputs):
            with m.If(fires(output)):
                m.d.sync += promised.give[unit].eq(output.p.command.signal)
                m.d.sync += promised.take[unit].eq(output.p.command.wait)
        return promised
