"""The arithmetic of `Configure`'s docstring, a stage for each of its lines."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.config import Config
from tilemac_spec.vector import Combine

from ...pipeline import delay
from .operands import TERM, terms_signature
from .scalers import INT32, ScalerKind, loan_signature, register, widened
from .settings import settings_signature


class Lanes(wiring.Component):
    """Makes a result in each lane from each run of terms. `ends_row` marks a row's last step.

    It takes `latency` from the last term, and terms as often as its scalers do. It never stalls.
    With float lanes, `loans` are the multipliers of its two rows of scalers.
    """

    def __init__(self, config: Config, scalers: ScalerKind) -> None:
        self._lanes, self._scalers = config.vector_lanes, scalers
        self._loan = {"lend": True} if config.float_lanes else {}
        self.latency: int = 2 + scalers.LATENCY + 1 + scalers.LATENCY + 3
        super().__init__(
            {
                "settings": Out(settings_signature(config)),
                "terms": In(terms_signature(config)),
                "valid": Out(1),
                "ends_row": Out(1),
                "results": Out(32 * self._lanes),
            }
            | ({"loans": In(loan_signature(self._lanes)).array(2)} if self._loan else {})
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.term_scalers = terms = self._scalers(self._lanes, TERM, **self._loan)
        m.submodules.total_scalers = totals = self._scalers(self._lanes, 1, **self._loan)
        if self._loan:
            for loan, scalers in zip(self.loans, (terms, totals), strict=True):
                wiring.connect(m, wiring.flipped(loan), scalers.loan)
        self._prepare(m, terms)
        self._combine(m, terms, totals)
        self._finish(m, totals)
        return m

    def _prepare(self, m: Module, scalers: Any) -> None:
        """Two stages: add the offset and the bias, and pick the multiplier and the shift."""
        settings, valid, term = self.settings, self.terms.valid, self.terms.term
        group = Signal.like(settings.bias_group)
        with m.If(valid & term.last):
            m.d.sync += group.eq(Mux(term.ends_row, 0, group + 1))
        adding = delay(m, valid, 1, name="adding", reset=True)
        later = delay(m, term, 1, name="later")
        m.d.comb += [
            settings.bias_group.eq(group),
            settings.scale_group.eq(delay(m, group, 1, name="group")),
            scalers.valid.eq(delay(m, adding, 1, name="scaling", reset=True)),
            scalers.tag.eq(delay(m, later, 1, name="scaled")),
            scalers.rounding.eq(settings.rounding),
            scalers.early.eq(settings.early),
        ]

        offset = Mux(term.second, widened(settings.second_offset), widened(settings.first_offset))
        biased = settings.add_bias & ~term.second
        by_column = settings.scale_by_column & ~later.second
        by_value = later.second & (settings.combine == Combine.MULTIPLY)
        multiplier = Mux(later.second, settings.second_multiplier, settings.multiplier)
        shift = Mux(later.second, settings.second_shift, settings.shift)
        for n, operand in enumerate(self.terms.operands):
            bias = Mux(biased, settings.biases[n], 0)
            addend = register(m, valid, f"addend_{n}", offset + bias, INT32)
            value = register(m, adding, f"value_{n}", operand + addend, INT32)
            # While the second operand is added to, `value` still holds the last tap's.
            factor = Mux(by_value, value, Mux(by_column, settings.multipliers[n], multiplier))
            own_shift = Mux(by_column, settings.shifts[n], shift)
            m.d.comb += [
                scalers.values[n].eq(value),
                scalers.multipliers[n].eq(register(m, adding, f"factor_{n}", factor)),
                scalers.shifts[n].eq(register(m, adding, f"shift_{n}", own_shift)),
            ]

    def _combine(self, m: Module, terms: Any, scalers: Any) -> None:
        """One stage: join each term to the total so far, and pass that on after the last."""
        settings, tag = self.settings, terms.done_tag
        fresh = Signal(init=1)
        with m.If(terms.done):
            m.d.sync += fresh.eq(tag.last)
        m.d.comb += [
            scalers.valid.eq(delay(m, terms.done & tag.last, 1, name="combined", reset=True)),
            scalers.tag.eq(delay(m, tag.ends_row, 1, name="combined_ends_row")),
            scalers.rounding.eq(settings.output_rounding),
            scalers.early.eq(settings.output_early),
        ]

        replaces = fresh | (settings.combine == Combine.MULTIPLY)
        adds, wants_less = settings.combine == Combine.ADD, settings.combine == Combine.MIN
        for n, term in enumerate(terms.results):
            total = Signal(INT32, name=f"total_{n}", reset_less=True)
            wins = ~adds & ((term < total) == wants_less)
            with m.If(terms.done):
                m.d.sync += total.eq(Mux(replaces | wins, term, total + Mux(adds, term, 0)))
            m.d.comb += [
                scalers.values[n].eq(total),
                scalers.multipliers[n].eq(settings.output_multiplier),
                scalers.shifts[n].eq(settings.output_shift),
            ]

    def _finish(self, m: Module, totals: Any) -> None:
        """Three stages: the offset, the clamp and the table."""
        settings, low, high = self.settings, self.settings.low, self.settings.high
        clamping = delay(m, totals.done, 1, name="clamping", reset=True)
        looking_up = delay(m, clamping, 1, name="looking_up", reset=True)
        m.d.comb += self.valid.eq(delay(m, looking_up, 1, name="finished", reset=True))
        m.d.comb += self.ends_row.eq(delay(m, totals.done_tag, 3, name="ends_row"))

        crossed, results = register(m, totals.done, "crossed", low > high), []
        for n, total in enumerate(totals.results):
            moved = register(m, totals.done, f"moved_{n}", total + settings.output_offset)
            bounded = Mux(crossed | (moved > high), high, Mux(moved < low, low, moved))
            clamped = register(m, clamping, f"clamped_{n}", bounded, INT32)
            m.d.comb += settings.keys[n].eq(clamped)
            found = Mux(settings.look_up, settings.entries[n], clamped[:8])
            low_byte = register(m, looking_up, f"low_byte_{n}", found)
            rest = register(m, looking_up, f"rest_{n}", clamped[8:])
            results.append(Mux(settings.look_up, widened(low_byte), Cat(low_byte, rest)))
        m.d.comb += self.results.eq(Cat(results))
