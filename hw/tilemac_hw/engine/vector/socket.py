"""Where custom units plug in, between the lanes and the writing of their results."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux, Shape, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config
from tilemac_spec.custom import MAX_UNITS, UnitSpec

from ...pipeline import fires, stage
from .results import step_layout


def unit_signature(unit: UnitSpec) -> wiring.Signature:
    """The ports of a custom unit: elements go in at `i` and come out at `o`, one at a time.

    A unit of a row counts its own elements. It may take any time and stall either stream, but must
    give a row's results without waiting for the next row. It is reset between submissions.
    """
    return wiring.Signature(
        {
            "i": In(stream.Signature(Shape(unit.input_bits, unit.input_signed))),
            "o": Out(stream.Signature(Shape(unit.output_bits, unit.output_signed))),
        }
    )


def check_units(config: Config, units: Sequence[Any]) -> None:
    """Refuse components that are not the units which `config` describes."""
    if len(units) != len(config.units):
        names = [unit.name for unit in config.units]
        raise ValueError(
            f"the Config describes {len(names)} custom units {names}, "
            f"but units= has {len(units)} components"
        )
    for spec, unit in zip(config.units, units, strict=True):
        if not (wanted := unit_signature(spec)).is_compliant(unit):
            found = getattr(unit, "signature", unit)
            raise ValueError(f"custom unit {spec.name} must have the ports {wanted}, not {found}")


class Socket(wiring.Component):
    """While `used`, passes each result through the `chosen` unit. Otherwise it is a wire.

    A row comes back with `columns` values. `exchanging` marks each element that a unit takes or
    gives. Latency: 2 cycles and the unit's own. Throughput: an element a cycle.
    """

    def __init__(self, config: Config, units: Sequence[Any]) -> None:
        self._config, self._units = config, units
        steps = stream.Signature(step_layout(config))
        super().__init__(
            {"used": In(1), "chosen": In(range(MAX_UNITS)), "columns": In(16)}
            | {"i": In(steps), "o": Out(steps), "exchanging": Out(1)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        wiring.connect(m, wiring.flipped(self.i), wiring.flipped(self.o))
        elements = self._send(m)
        answers = stream.Signature(32).create(path=("answers",))
        for place, (spec, unit) in enumerate(zip(self._config.units, self._units, strict=True)):
            m.submodules[f"unit_{place}_{spec.name}"] = unit
            m.d.comb += unit.i.payload.eq(elements.payload)
            with m.If(self.used & (self.chosen == place)):
                m.d.comb += [unit.i.valid.eq(elements.valid), elements.ready.eq(unit.i.ready)]
                m.d.comb += [answers.valid.eq(unit.o.valid), unit.o.ready.eq(answers.ready)]
                m.d.comb += answers.payload.eq(unit.o.payload)
        self._receive(m, answers)
        m.d.comb += self.exchanging.eq(fires(elements) | fires(answers))
        return m

    def _send(self, m: Module) -> Any:
        step, lane = self.i.p, Signal(range(self._config.vector_lanes))
        ends = lane == step.last_lane
        lanes = stream.Signature(0).create(path=("lanes",))
        elements = stream.Signature(32).create(path=("elements",))
        with m.If(self.used):
            m.d.comb += [lanes.valid.eq(self.i.valid), self.i.ready.eq(lanes.ready & ends)]
        with stage(m, lanes, elements, name="element") as held:
            m.d.sync += held.eq(step["values"].word_select(lane, 32))
            m.d.sync += lane.eq(Mux(ends, 0, lane + 1))
        return elements

    def _receive(self, m: Module, answers: Any) -> None:
        """Each answer goes on as a step of one lane."""
        layout = data.StructLayout({"value": 32, "ends_row": 1})
        counted = stream.Signature(layout).create(path=("counted",))
        column = Signal.like(self.columns, init=1)
        ends_row = column == self.columns
        with stage(m, answers, counted, name="answer") as held:
            m.d.sync += [held.value.eq(answers.payload), held.ends_row.eq(ends_row)]
            m.d.sync += column.eq(Mux(ends_row, 1, column + 1))
        with m.If(self.used):
            m.d.comb += [
                self.o.valid.eq(counted.valid),
                counted.ready.eq(self.o.ready),
                self.o.p["values"][:32].eq(counted.p.value),
                self.o.p.last_lane.eq(0),
                self.o.p.ends_row.eq(counted.p.ends_row),
            ]
