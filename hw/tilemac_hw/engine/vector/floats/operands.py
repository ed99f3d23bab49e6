"""The float lanes' front: from a command's rows to its steps, with all five operands of each."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.config import Config
from tilemac_spec.floats import NUMBER_BITS, OPERANDS, SOURCE_BITS, FloatVector, Source

from ....pipeline import delay
from ... import scratchpad
from ...drain import vector_layout
from ...loops import Loop, LoopNest
from ...records import command_layout
from ...tokens import TokenCounter
from ..operands import FETCH_LATENCY, count_places
from ..scalers import register, widened

#: Where each operand's row starts, in words. One more bit catches a loop before it wraps.
ROW = data.StructLayout(dict.fromkeys(OPERANDS, NUMBER_BITS + 1))


def source_of(operand: Any) -> Any:
    """The Source in an operand's bits."""
    return operand[:SOURCE_BITS]


def numbers_of(operand: Any) -> list[Any]:
    """Its start, its stride and its plane step."""
    return [operand[SOURCE_BITS:].word_select(place, NUMBER_BITS) for place in range(3)]


def in_parameters(operand: Any) -> Any:
    """As `Source.in_parameters`."""
    return source_of(operand).matches(*(source for source in Source if source.in_parameters))


def in_accumulators(operand: Any) -> Any:
    """As `Source.in_accumulators`."""
    return source_of(operand) >= Source.SUMS


def parameter_ports(config: Config) -> wiring.Member:
    """The reads that the lanes make in a cycle. One lane does not earn a second copy of the RAM."""
    lanes = config.vector_lanes
    return Out(scratchpad.read_signature(4 * lanes)).array(min(2, lanes))


def steps_signature(lanes: int) -> wiring.Signature:
    """Steps, which cannot be stalled. A step is as many columns as there are lanes."""
    return wiring.Signature({"valid": Out(1)} | dict.fromkeys(OPERANDS, Out(32).array(lanes)))


class FloatReader(wiring.Component):
    """For each step of a row, reads the operands that lie in the scratchpad, one on each port.

    A step is `issued` only while there is `room`, and with `rests` a cycle is left free after each
    row. The `accumulators` come as they do to the integer lanes' reader.

    Latency: 2 cycles and FETCH_LATENCY from a row. Throughput: a read a cycle on each port.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {"command": In(command_layout(FloatVector)), "start": In(1)}
            | {"row": In(stream.Signature(ROW)), "room": In(1), "rests": In(1), "issued": Out(1)}
            | {"parameters": parameter_ports(config), "promised": In(1)}
            | {"accumulators": In(stream.Signature(vector_layout(config)))}
            | {"steps": Out(steps_signature(config.vector_lanes))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        lanes, command = self._config.vector_lanes, self.command
        m.submodules.columns = columns = LoopNest(
            loops={"step": Loop(16, lanes)}, addresses={"column": 16}, carry=ROW, steady=True
        )
        m.d.comb += [
            columns.plan.valid.eq(self.row.valid),
            self.row.ready.eq(columns.plan.ready),
            columns.plan.p.step.count.eq(command.columns),
            columns.plan.p.step.stride.column.eq(lanes),
            columns.plan.p.carry.eq(self.row.p),
        ]
        sources = {
            n: register(m, self.start, f"source_{n}", source_of(command[n])) for n in OPERANDS
        }
        picks = self._read(m, columns.step, sources)
        self._gather(m, columns.step.p, sources, picks)
        return m

    def _read(self, m: Module, steps: Any, sources: dict[str, Signal]) -> list[Signal]:
        """Returns, for each port, a bit for the operand that it reads in this cycle."""
        step, column = steps.p, steps.p.at.column
        m.submodules.unclaimed = unclaimed = TokenCounter(bits=5)
        stored = register(
            m, self.start, "stored", Cat(in_parameters(self.command[n]) for n in OPERANDS)
        )
        by_row = Cat(source == Source.ROW for source in sources.values())
        read, resting = Signal(len(OPERANDS)), Signal()
        unread = stored & ~read & ~Mux(step.first.step, 0, by_row)

        # One port takes the first operand that is left, and the other the last.
        first = Cat(bit & ~unread[:n].any() for n, bit in enumerate(unread))
        last = Cat(bit & ~unread[n + 1 :].any() for n, bit in enumerate(unread))
        chosen = [first, last & ~first][: len(self.parameters)]
        completes = unread == (chosen[0] | chosen[-1])
        place = count_places(m, self._config, self.issued, step.final, name="place_issued")[0]
        claims = in_accumulators(sources["a"]) & (place == 0)
        may_go = self.room & ~resting & (~claims | unclaimed.available)
        m.d.comb += [
            steps.ready.eq(may_go & completes),
            self.issued.eq(steps.valid & steps.ready),
            unclaimed.give.eq(self.promised),
            unclaimed.take.eq(self.issued & claims),
        ]
        m.d.sync += resting.eq(self.issued & step.final & self.rests)
        with m.If(steps.valid & may_go):
            m.d.sync += read.eq(Mux(completes, 0, read | chosen[0] | chosen[-1]))

        picks = []
        for port, choice in zip(self.parameters, chosen, strict=True):
            pick = Mux(steps.valid & may_go, choice, 0)
            start = Const(0)
            for name, bit in zip(OPERANDS, choice, strict=True):
                start |= Mux(bit, step.carry[name], 0)
            # A row's value is read only at column 0.
            offset = Mux(choice[0] & (sources["a"] == Source.INT8), column, column.shift_left(2))
            address = register(m, steps.valid, "address", start.shift_left(2) + offset)
            picks.append(delay(m, pick, 1, name="pick", reset=True))
            m.d.comb += [port.enable.eq(picks[-1].any()), port.address.eq(address)]
        return picks

    def _gather(self, m: Module, step: Any, sources: dict[str, Signal], picks: list[Any]) -> None:
        """Each operand keeps its values until they are read again, which a row's never are."""
        config, lanes = self._config, self._config.vector_lanes
        picks = [delay(m, pick, FETCH_LATENCY - 1, name="picked", reset=True) for pick in picks]
        arriving = delay(m, self.issued, FETCH_LATENCY, name="arriving", reset=True)
        ends_row = delay(m, step.final, FETCH_LATENCY, name="ends_row")
        place, ends_tile = count_places(m, self._config, arriving, ends_row, name="place")
        sums = in_accumulators(sources["a"])
        m.d.comb += self.accumulators.ready.eq(arriving & sums & ends_tile)
        m.d.comb += self.steps.valid.eq(delay(m, arriving, 1, name="gathered", reset=True))
        count = Signal(16 - exact_log2(lanes))
        with m.If(arriving):
            m.d.sync += count.eq(Mux(ends_row, 0, count + 1))

        for n, (name, source) in enumerate(sources.items()):

            def found(start: int, bits: int, n: int = n) -> Any:
                options = (port.data[start : start + bits] for port in self.parameters)
                return Mux(picks[0][n], next(options), *options) if lanes > 1 else next(options)

            for lane, port in enumerate(getattr(self.steps, name)):
                held = Signal(32, name=f"{name}_{lane}", reset_less=True)
                m.d.comb += port.eq(held)
                value = Mux(source == Source.ROW, found(0, 32), found(32 * lane, 32))
                if name == "a":
                    value = Mux(source == Source.INT8, widened(found(8 * lane, 8)), value)
                with m.If(picks[0][n] | picks[-1][n]):
                    m.d.sync += held.eq(value)
                with m.Elif(self.start):
                    m.d.sync += held.eq(self.command[name][SOURCE_BITS:])
                if name == "a":
                    row = self.accumulators.p["values"]
                    own = Cat(row.word_select(k, 32) for k in range(lane, config.cols, lanes))
                    with m.Elif(arriving & sums):
                        m.d.sync += held.eq(own.word_select(place, 32))
                    with m.Elif(arriving & (source == Source.COLUMN)):
                        m.d.sync += held.eq(Cat(Const(lane, exact_log2(lanes)), count))
