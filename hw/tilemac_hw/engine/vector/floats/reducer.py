"""One float32 from each row: a tree across the lanes, and then a running total of the steps.

Both use the same merge, whose result depends on no order, so any number of lanes gives one answer.
"""

from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.floats import DIGIT_BITS, Reduction

from ...float32 import BIAS
from .arithmetic import (
    EXPONENT_BITS,
    ROUND_LATENCY,
    Flags,
    Stages,
    exponent,
    is_nan,
    ordered,
    rounded,
    significand,
)

_COLUMN_BITS = 16
_DIGIT_SUM = signed(1 + DIGIT_BITS + _COLUMN_BITS)
_MAGNITUDE_BITS = _DIGIT_SUM.width + DIGIT_BITS
_NAN_KEY = 2**32 - 1

#: Part of a row, merged so far: its values by name.
Partial = dict[str, Any]


def _merge_sums(one: Partial, other: Partial) -> Partial:
    """`high` sums the digits at `place`, and `low` those just below. Lower ones are dropped."""
    highs, lows = [], []
    for mine, theirs in (one, other), (other, one):
        leads, next_below = mine["place"] >= theirs["place"], mine["place"] + 1 == theirs["place"]
        highs.append(Mux(leads, mine["high"], 0))
        lows.append(Mux(leads, mine["low"], Mux(next_below, mine["high"], 0)))
    return {
        "place": Mux(one["place"] > other["place"], one["place"], other["place"]),
        "high": highs[0] + highs[1],
        "low": lows[0] + lows[1],
        "infinities": one["infinities"] | other["infinities"],
    }


def _merge_extremes(earlier: Partial, later: Partial) -> Partial:
    return {name: Mux(later["key"] > earlier["key"], later[name], earlier[name]) for name in later}


class Reducer(wiring.Component):
    """Takes the `present` lanes of each step, and gives a `result` after each that `ends_row`.

    `reduction` must be steady while it works. Latency: 8 cycles and one for each level of the tree.
    It never stalls.
    """

    def __init__(self, lanes: int) -> None:
        self._levels = exact_log2(lanes)
        super().__init__(
            {"reduction": In(range(len(Reduction))), "valid": In(1), "ends_row": In(1)}
            | {"values": In(32).array(lanes), "present": In(lanes)}
            | {"done": Out(1), "result": Out(32)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        sums, count = self.reduction == Reduction.SUM, 3 + self._levels
        steps = Stages.following(m, self.valid, count, "step")
        ends_row = steps.carried(range(count - 1), "ends_row", self.ends_row)
        fresh, step = Signal(init=1), Signal(_COLUMN_BITS - self._levels)
        with m.If(steps.valid[-1]):
            m.d.sync += [fresh.eq(ends_row), step.eq(Mux(ends_row, 0, step + 1))]

        at = Stages(m, [valid & sums for valid in steps.valid], "sum")
        terms = [_digits(at, *lane) for lane in zip(self.values, self.present, strict=True)]
        part = self._tree(at.after(2), terms, _merge_sums)
        total = _running(m, at, fresh, part, _merge_sums, high=_DIGIT_SUM, low=_DIGIT_SUM)

        at = Stages(m, [valid & ~sums for valid in steps.valid], "extreme")
        keys = [self._key(at, lane) for lane in range(len(self.values))]
        part = self._tree(at.after(2), keys, _merge_extremes)
        part["column"] = Cat(part["column"], step)
        best = _running(m, at, fresh, part, _merge_extremes)

        rows = Stages.following(m, steps.valid[-1] & ends_row, 4 + ROUND_LATENCY, "row").after(1)
        parts = zip(_sum(rows, total), self._extreme(rows, best), strict=True)
        shapes = {"magnitude": _MAGNITUDE_BITS, "top": EXPONENT_BITS, "flags": 3}
        number = [
            rows(1, name, Mux(sums, *either), bits)
            for either, (name, bits) in zip(parts, shapes.items(), strict=True)
        ]
        result = rows(1 + ROUND_LATENCY, "result", rounded(rows.after(2), *number))
        m.d.comb += [self.result.eq(result), self.done.eq(rows.valid[-1])]
        return m

    def _tree(
        self, at: Stages, parts: Sequence[Partial], merge: Callable[[Partial, Partial], Partial]
    ) -> Partial:
        for level in range(self._levels):
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [{n: at(level, n, v) for n, v in merge(*pair).items()} for pair in pairs]
        return parts[0]

    def _key(self, at: Stages, lane: int) -> Partial:
        """The largest key wins. A lane that is not present has the least."""
        x, reduction = self.values[lane], self.reduction
        negative = (x[31] ^ (reduction == Reduction.MIN)) & (reduction != Reduction.ABS_MAX)
        x, present = at(0, "x", Cat(x[:31], negative)), at(0, "present", self.present[lane])
        key = at(1, "key", Mux(present, Mux(is_nan(x), _NAN_KEY, ordered(x)), 0))
        return {"key": key, "column": Const(lane, self._levels)}

    def _extreme(self, at: Stages, best: Partial) -> list[Any]:
        """The winner or its column, as `rounded` takes it."""
        key, column = best["key"], at(0, "column", best["column"])
        x = at(0, "winner", Mux(key[31], key[:31], ~key))
        negative = (x[31] ^ (self.reduction == Reduction.MIN)) & exponent(x).any()
        flags = Flags(negative, exponent(x).all(), is_nan(x)).bits()
        by_column = self.reduction == Reduction.ARG_MAX
        top = Mux(by_column, BIAS + 23, exponent(x)) + (_MAGNITUDE_BITS - 24)
        return [Mux(by_column, column, significand(x)), top, Mux(by_column, 0, flags)]


def _digits(at: Stages, x: Any, present: Any) -> Partial:
    """A term as two signed digits, the higher of which holds its leading bit."""
    place, shift = exponent(x)[exact_log2(DIGIT_BITS) :], exponent(x)[: exact_log2(DIGIT_BITS)]
    lined_up = Cat(Const(0, DIGIT_BITS - 23), Mux(present, significand(x), 0))
    digits, negative = at(0, "digits", lined_up << shift), at(0, "negative", x[31])
    # A NaN counts as both infinities.
    signs = Cat(~x[31] | x[:23].any(), x[31] | x[:23].any())
    infinities = Mux(present & exponent(x).all(), signs, 0)
    part = {
        "place": at.carried(range(2), "place", Mux(present, place, 0)),
        "infinities": at.carried(range(2), "infinities", infinities),
    }
    for name, digit in ("low", digits[:DIGIT_BITS]), ("high", digits[DIGIT_BITS:]):
        part[name] = at(1, name, Mux(negative, -digit, digit), signed(DIGIT_BITS + 1))
    return part


def _running(
    m: Module,
    at: Stages,
    fresh: Any,
    part: Partial,
    merge: Callable[[Partial, Partial], Partial],
    **shapes: Any,
) -> Partial:
    """The merge of a row's steps so far."""
    total = {
        name: Signal(shapes.get(name, value.shape()), name=f"running_{name}", reset_less=True)
        for name, value in part.items()
    }
    with m.If(at.valid[-1]):
        for name, merged in merge(total, part).items():
            m.d.sync += total[name].eq(Mux(fresh, part[name], merged))
    return total


def _sum(at: Stages, total: Partial) -> list[Any]:
    """A row's two digits joined, as `rounded` takes them."""
    low = total["low"]
    joined = Cat(low[:DIGIT_BITS], total["high"] + low[DIGIT_BITS:].as_signed())
    exact = at(0, "exact", joined, _MAGNITUDE_BITS + 1)
    place, infinities = at(0, "place", total["place"]), at(0, "infinities", total["infinities"])
    negative = Mux(infinities.any(), infinities[1], exact[-1])
    top = Cat(Const(0, exact_log2(DIGIT_BITS)), place) + (_MAGNITUDE_BITS - 1 - DIGIT_BITS)
    flags = Flags(negative, infinities.any(), infinities.all())
    return [Mux(exact[-1], ~exact + 1, exact), top, flags.bits()]
