"""The vector unit's front: from a command's rows to its terms, with an operand for each lane."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.config import Config
from tilemac_spec.vector import Vector, Width

from ...pipeline import delay
from .. import scratchpad
from ..drain import vector_layout
from ..loops import Loop, LoopNest
from ..records import Reach, command_layout
from ..tokens import TokenCounter
from .scalers import INT32, widened

#: One more than an address's field has, so that a loop is caught before it wraps.
_ADDRESS_BITS = command_layout(Vector)["first"].width + 1
#: Read at `offset` in the row of the parameter scratchpad that has this `start` and `length`.
FETCH_REQUEST = wiring.Signature(
    {"valid": Out(1)} | dict.fromkeys(("start", "length", "offset"), Out(_ADDRESS_BITS))
)
#: Cycles from such a request to its data.
FETCH_LATENCY = 1 + scratchpad.READ_LATENCY

#: Whether a term is the `second` operand, the `last` of its results, and in the step that
#: `ends_row`. A step is as many columns as there are lanes.
TERM = data.StructLayout({"second": 1, "last": 1, "ends_row": 1})


def operand_bits(reach: Reach) -> int:
    """The bits that the unit keeps of an operand's address."""
    return min(_ADDRESS_BITS, reach.local)


def terms_signature(config: Config) -> wiring.Signature:
    """Terms, which cannot be stalled. Each one's `operands` come a cycle after the rest."""
    operands = Out(INT32).array(config.vector_lanes)
    return wiring.Signature({"valid": Out(1), "term": Out(TERM), "operands": operands})


def by_width(width: Any, choices: list[Any]) -> Any:
    """The one of `choices`, listed in the order of Width, that `width` picks."""
    byte, half, word = choices
    return Mux(width[1], word, Mux(width[0], half, byte))


def count_places(
    m: Module, config: Config, enable: Any, ends_row: Any, *, name: str
) -> tuple[Any, Any]:
    """Which step of its accumulator row this is, and whether it is the last."""
    places = config.cols // config.vector_lanes
    if places == 1:
        return Const(0), Const(1)
    place = Signal(range(places), name=name)
    ends_tile = ends_row | (place == places - 1)
    with m.If(enable):
        m.d.sync += place.eq(Mux(ends_tile, 0, place + 1))
    return place, ends_tile


class OperandReader(wiring.Component):
    """For each step of a row, reads its taps and then its second operand.

    A term starts only while there is `room`. One whose elements are wider than the bus can bring
    at once is read in parts. Rows of the `accumulators` are asked for elsewhere: `promised` marks
    each, and it is in that stream by the time that a read of the scratchpad would be back.

    Latency: FETCH_LATENCY from a term's last read. Throughput: a read a cycle, with no gaps.
    """

    def __init__(self, config: Config, reach: Reach) -> None:
        self._config, self._bits = config, operand_bits(reach)
        row = data.StructLayout({"first": self._bits, "second": self._bits})
        super().__init__(
            {
                "command": In(command_layout(Vector)),
                "row": In(stream.Signature(row)),
                "room": In(1),
                "reading": Out(1),
                "request": Out(FETCH_REQUEST),
                "data": In(config.bus_bits),
                "promised": In(1),
                "accumulators": In(stream.Signature(vector_layout(config))),
                "terms": Out(terms_signature(config)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        term = self._read(m, self._walk_taps(m))
        arriving = delay(m, self.reading, FETCH_LATENCY, name="reading", reset=True)
        m.d.comb += self.terms.term.eq(delay(m, term, FETCH_LATENCY, name="term"))
        self._spread(m, arriving)
        return m

    def _walk_taps(self, m: Module) -> Any:
        m.submodules.taps = taps = LoopNest(
            loops={"x": Loop(8), "y": Loop(8), "step": Loop(16, self._config.vector_lanes)},
            addresses={"first": self._bits},
            carry=self._bits,
            steady=True,
        )
        command, plan = self.command, taps.plan.p
        m.d.comb += [
            taps.plan.valid.eq(self.row.valid),
            self.row.ready.eq(taps.plan.ready),
            plan.start.first.eq(self.row.p.first),
            plan.x.count.eq(Mux(command.from_accumulators, 1, command.taps_x)),
            plan.x.stride.first.eq(command.tap_x_stride),
            plan.y.count.eq(Mux(command.from_accumulators, 1, command.taps_y)),
            plan.y.stride.first.eq(command.tap_y_stride),
            plan.step.count.eq(command.columns),
            plan.carry.eq(self.row.p.second),
        ]
        return taps.step

    def _read(self, m: Module, taps: Any) -> Any:
        """Returns the term that it is `reading` a part of."""
        config, command, tap = self._config, self.command, taps.p
        m.submodules.unclaimed = unclaimed = TokenCounter(bits=5)
        second, going, term = Signal(), self.reading, Signal(TERM)
        from_accumulators, width = self._source(second)
        part, completes = self._count_parts(m, going, second, name="part_read")
        step = Signal(max(1, min(16, self._bits) - exact_log2(config.vector_lanes)))
        place, _ = count_places(m, config, going & from_accumulators, tap.final, name="place_read")

        claims = from_accumulators & (place == 0)
        may_go = self.room & (~claims | unclaimed.available)
        second_is_next = ~second & tap.last.x & tap.last.y & command.has_second
        column = Cat(Const(0, exact_log2(config.vector_lanes)), step)
        m.d.comb += [
            going.eq(taps.valid & may_go),
            taps.ready.eq(may_go & completes & ~second_is_next),
            unclaimed.give.eq(self.promised),
            unclaimed.take.eq(going & claims),
            term.second.eq(second),
            term.last.eq(tap.last.x & tap.last.y & ~second_is_next),
            term.ends_row.eq(tap.final),
            self.request.valid.eq(going & ~from_accumulators),
            self.request.start.eq(Mux(second, tap.carry, tap.at.first)),
            self.request.length.eq(by_width(width, [command.columns << w for w in Width])),
            self.request.offset.eq(
                by_width(width, [column << w for w in Width]) | part << exact_log2(config.bus_bytes)
            ),
        ]
        with m.If(going & completes):
            m.d.sync += second.eq(second_is_next)
            with m.If(term.last):
                m.d.sync += step.eq(Mux(tap.final, 0, step + 1))
        return term

    def _spread(self, m: Module, arriving: Any) -> None:
        """Give each lane its element, sign-extended."""
        config, term = self._config, self.terms.term
        lanes = config.vector_lanes
        from_accumulators, width = self._source(term.second)
        part, completes = self._count_parts(m, arriving, term.second, name="part")
        taking = arriving & from_accumulators
        place, ends_tile = count_places(m, config, taking, term.ends_row, name="place")
        m.d.comb += self.terms.valid.eq(arriving & completes)
        m.d.comb += self.accumulators.ready.eq(taking & ends_tile)

        sums = self.accumulators.p["values"]
        in_part = [config.bus_bytes // w.nbytes for w in Width]
        for lane, operand in enumerate(self.terms.operands):
            elements = [
                widened(self.data.word_select(lane % count, 8 * w.nbytes))
                for w, count in zip(Width, in_part, strict=True)
            ]
            own_sums = Cat(sums.word_select(n, 32) for n in range(lane, config.cols, lanes))
            held = Signal(INT32, name=f"operand_{lane}", reset_less=True)
            m.d.comb += operand.eq(held)
            # A lane takes every part up to its own, which then stays.
            with m.If(arriving & (part <= by_width(width, [lane // count for count in in_part]))):
                m.d.sync += held.eq(
                    Mux(
                        from_accumulators,
                        own_sums.word_select(place, 32),
                        by_width(width, elements),
                    )
                )

    def _source(self, second: Any) -> tuple[Any, Any]:
        """Whether an operand is in the accumulators, and otherwise its width."""
        command = self.command
        width = Mux(second, command.second_width, command.first_width)
        return command.from_accumulators & ~second, width

    def _count_parts(self, m: Module, enable: Any, second: Any, *, name: str) -> tuple[Any, Any]:
        """Which read of its term this is, and whether it is the last."""
        config = self._config
        lasts = [(config.vector_lanes * w.nbytes - 1) // config.bus_bytes for w in Width]
        if not any(lasts):
            return Const(0), Const(1)
        from_accumulators, width = self._source(second)
        part = Signal(range(max(lasts) + 1), name=name)
        completes = from_accumulators | (part == by_width(width, lasts))
        with m.If(enable):
            m.d.sync += part.eq(Mux(completes, 0, part + 1))
        return part, completes
