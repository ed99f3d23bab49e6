"""The vector unit's scalers for a part that has spare multipliers and few spare LUTs."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring

from .scalers import (
    INT32,
    SHIFT_BITS,
    register,
    rounds_up,
    saturated,
    scaler_members,
)

#: Bits that a long step drops. A short one drops 1.
_LONG = 4
#: The most that any shift takes: 14 long steps, and 3 short ones to end each rounding.
_STEPS = 20


class SerialScalers(wiring.Component):
    """`Scalers` with no barrel shifter: each product is shifted in place, a few bits a cycle.

    It takes a value at most every INTERVAL cycles. The first rounding needs no wide adder either.
    Its increment waits as a carry, which is added to each bit that is dropped afterwards.
    """

    LATENCY = INTERVAL = _STEPS + 2

    def __init__(self, lanes: int, tag: Any) -> None:
        super().__init__(scaler_members(lanes, tag))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        timer = Signal(range(self.LATENCY))
        with m.If(self.valid):
            m.d.sync += timer.eq(self.LATENCY - 1)
        with m.Elif(timer != 0):
            m.d.sync += timer.eq(timer - 1)
        m.d.sync += self.done.eq(timer == 1)
        m.d.comb += self.done_tag.eq(
            register(m, self.valid, "tag_held", self.tag, self.tag.shape())
        )
        for lane, result in enumerate(self.results):
            m.d.comb += result.eq(
                register(m, timer == 1, f"result_{lane}", self._lane(m, lane), INT32)
            )
        return m

    def _lane(self, m: Module, lane: int) -> Any:
        def held(name: str, shape: Any = 1) -> Signal:
            return Signal(shape, name=f"{name}_{lane}", reset_less=True)

        product = held("product", signed(64))
        left, early_left = held("left", SHIFT_BITS), held("early_left", len(self.early))
        carry, half, beyond_half = held("carry"), held("half"), held("beyond_half")

        def drop(bits: int) -> None:
            m.d.sync += [product.eq(product >> bits), left.eq(left - bits)]
            with m.If(early_left != 0):
                m.d.sync += [early_left.eq(early_left - bits), carry.eq(product[bits - 1])]
            with m.Else():
                dropped = product[:bits] + carry
                m.d.sync += [carry.eq(dropped[bits]), half.eq(dropped[bits - 1])]
                m.d.sync += beyond_half.eq(beyond_half | half | dropped[: bits - 1].any())

        with m.If(self.valid):
            m.d.sync += [
                product.eq(self.values[lane] * self.multipliers[lane]),
                left.eq(self.shifts[lane]),
                early_left.eq(self.early),
                Cat(carry, half, beyond_half).eq(0),
            ]
        with m.Elif((left >= _LONG) & ~early_left.matches(*range(1, _LONG))):
            drop(_LONG)
        with m.Elif(left != 0):
            drop(1)

        # A carry that is still waiting has cleared every dropped bit, so the two never both add 1.
        whole, negative = product[:32], product[-1]
        rule = rounds_up(self.rounding, beyond_half=beyond_half, odd=whole[0], negative=negative)
        overflow = Mux(negative, ~product[31:].all(), product[31:].any())
        return saturated(whole, carry | half & rule, overflow=overflow, negative=negative)
