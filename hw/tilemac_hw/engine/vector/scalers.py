"""The spec's `scale`, in every lane: an exact product, shifted, rounded and saturated."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.vector import INT32_MAX, Rounding

from ...pipeline import delay

INT32 = signed(32)
SHIFT_BITS = 6
#: Cycles from a borrower's factors to their product.
PRODUCT_LATENCY = 3
#: `Scalers`, or a board's own class with the same ports and constants.
ScalerKind = Any


def register(m: Module, enable: Any, name: str, value: Any, shape: Any = None) -> Signal:
    """`value` as it was in the last cycle with `enable`. Simulators skip it in the others."""
    held = Signal(value.shape() if shape is None else shape, name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += held.eq(value)
    return held


def widened(value: Any) -> Any:
    """A signed number's 32 bits.

    They are unsigned, since Amaranth would otherwise extend what is made from them, and simulators
    compute a value whose sign is used again in every cycle, whatever its enable.
    """
    return Cat(value, value[-1].replicate(32 - len(value)))


def scaler_members(lanes: int, tag: Any) -> dict[str, wiring.Member]:
    """The ports of a row of scalers. `rounding` and `early` must be steady while it works."""
    return {
        "valid": In(1),
        "tag": In(tag),
        "values": In(INT32).array(lanes),
        "multipliers": In(INT32).array(lanes),
        "shifts": In(SHIFT_BITS).array(lanes),
        "rounding": In(2),
        "early": In(5),
        "done": Out(1),
        "done_tag": Out(tag),
        "results": Out(INT32).array(lanes),
    }


def loan_signature(lanes: int) -> wiring.Signature:
    """The multipliers of a row of idle scalers, as the float lanes borrow them."""
    factors = Out(24).array(lanes)
    return wiring.Signature(
        {"valid": Out(1), "left": factors, "right": factors, "products": In(48).array(lanes)}
    )


def rounds_up(rounding: Any, *, beyond_half: Any, odd: Any, negative: Any) -> Any:
    """Whether to add 1 to a floor that dropped a half or more."""
    at_a_tie = (
        (rounding == Rounding.HALF_UP)
        | (rounding == Rounding.HALF_EVEN) & odd
        | (rounding == Rounding.HALF_AWAY) & ~negative
    )
    return at_a_tie | beyond_half & (rounding != Rounding.FLOOR)


def saturated(whole: Any, increment: Any, *, overflow: Any, negative: Any) -> Any:
    """`whole + increment`, or the nearest int32 if that or `whole` itself does not fit."""
    limit = Mux(negative, INT32_MAX + 1, INT32_MAX)
    return Mux(overflow | (whole == INT32_MAX), limit, whole + increment)


class Scalers(wiring.Component):
    """Each lane has four 16 x 16 multipliers and one shifter. It never stalls.

    Rounding twice needs no second shifter. The first rounding's half is added to the product, and
    the second then ignores the bits that the first would have dropped.

    Scalers that `lend` their multipliers have a port for that, `loan`.
    """

    #: Cycles from a value to its result, and the fewest from one value to the next.
    LATENCY, INTERVAL = 5, 1

    def __init__(self, lanes: int, tag: Any, *, lend: bool = False) -> None:
        self._lend = lend
        loan = {"loan": In(loan_signature(lanes))} if lend else {}
        super().__init__(scaler_members(lanes, tag) | loan)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stages = [self.valid]
        for n in range(self.LATENCY):
            stages.append(delay(m, stages[-1], 1, name=f"stage_{n}", reset=True))
        m.d.comb += self.done.eq(stages[-1])
        m.d.comb += self.done_tag.eq(delay(m, self.tag, self.LATENCY, name="tag"))

        if self._lend:
            lent = self.loan.valid
            for n in range(PRODUCT_LATENCY):
                stages[n] |= lent
                lent = delay(m, lent, 1, name=f"lent_{n}", reset=True)

        early_half = (1 << self.early)[1:]
        after_early = (Const(2**32 - 1) << self.early)[:32]
        for lane, result in enumerate(self.results):
            m.d.comb += result.eq(self._lane(m, lane, stages, early_half, after_early))
        return m

    def _lane(self, m: Module, lane: int, stages: list[Any], half: Any, kept: Any) -> Signal:
        def at(stage: int, name: str, value: Any, shape: Any = None) -> Signal:
            return register(m, stages[stage], f"{name}_{lane}", value, shape)

        value, multiplier = self.values[lane], self.multipliers[lane]
        if self._lend:
            value = Mux(self.loan.valid, self.loan.left[lane], value.as_unsigned())
            multiplier = Mux(self.loan.valid, self.loan.right[lane], multiplier.as_unsigned())
        a, b = value[:16], value[16:].as_signed()
        c, d = multiplier[:16], multiplier[16:].as_signed()
        low, high = at(0, "low", a * c), at(0, "high", b * d)
        crossed = at(0, "left", a * d, INT32), at(0, "right", b * c, INT32)
        # If `early` takes the whole shift, there is one rounding, and it is HALF_UP.
        shift, twice = self.shifts[lane], self.shifts[lane] > self.early
        if self._lend:
            twice &= ~self.loan.valid
        shifts, twices = [], []
        for stage in range(4):
            shifts.append(shift := at(stage, f"shift_{stage}", shift))
            twices.append(twice := at(stage, f"twice_{stage}", twice))

        outer = at(1, "outer", Cat(low, high) + Mux(twices[0], half, 0), 64)
        inner = at(1, "inner", crossed[0] + crossed[1])
        product = at(2, "product", Cat(outer[:16], outer[16:] + inner), 64)
        if self._lend:
            m.d.comb += self.loan.products[lane].eq(product)

        # With one more bit below the product, the floor brings along the half that it dropped.
        shift, sign = shifts[2], product[-1]
        floor = at(3, "floor", Cat(Const(0, 1), product).as_signed() >> shift, 33)
        under_half = Cat(product[:32] & kept, product[32:62]) & Const(2**62 - 1) >> ~shift
        beyond_half = at(3, "beyond_half", under_half.any())
        spare = Mux(sign, ~product[31:63], product[31:63]) & Const(2**32 - 1) << shift[:5]
        overflow = at(3, "overflow", spare.any() & ~shift[5])
        negative = at(3, "negative", sign)

        whole = floor[1:]
        rule = rounds_up(self.rounding, beyond_half=beyond_half, odd=whole[0], negative=negative)
        increment = floor[0] & (rule | ~twices[3])
        result = saturated(whole, increment, overflow=overflow, negative=negative)
        return at(4, "result", result, INT32)
