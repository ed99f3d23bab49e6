"""A UART's two halves: 8 data bits, no parity, one stop bit, and `divisor` clocks a bit."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out

from tilemac_spec.link import BITS_PER_BYTE

from ..pipeline import delay, fires

#: With fewer clocks a bit, a 2% error in the rate would move the last sample out of its bit.
MIN_DIVISOR = 4


def _checked(divisor: int) -> int:
    if divisor < MIN_DIVISOR:
        raise ValueError(
            f"a UART needs at least {MIN_DIVISOR} clocks a bit, not {divisor}; lower the baud rate"
        )
    return divisor


class Receiver(wiring.Component):
    """Samples each bit in its middle. A byte is offered for one cycle, since a line cannot wait."""

    def __init__(self, divisor: int) -> None:
        self._divisor = _checked(divisor)
        super().__init__({"rx": In(1, init=1), "o": Out(stream.Signature(8, always_ready=True))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = Signal(init=1)
        m.submodules.synchronizer = cdc.FFSynchronizer(self.rx, line, init=1)
        before = delay(m, line, 1, name="line")

        timer = Signal(range(self._divisor), reset_less=True)
        bits_left = Signal(range(BITS_PER_BYTE + 1))
        byte = Signal(8, reset_less=True)
        m.d.comb += self.o.payload.eq(byte)
        m.d.sync += [timer.eq(timer - 1), self.o.valid.eq(0)]
        with m.If(bits_left == 0):
            # An edge is seen up to a clock late, so the first wait is rounded down.
            m.d.sync += timer.eq((self._divisor - 1) // 2 - 1)
            with m.If(before & ~line):
                m.d.sync += bits_left.eq(BITS_PER_BYTE)
        with m.Elif(timer == 0):
            m.d.sync += [timer.eq(self._divisor - 1), bits_left.eq(bits_left - 1)]
            with m.If(bits_left == 1):
                m.d.sync += self.o.valid.eq(1)
            with m.Elif((bits_left == BITS_PER_BYTE) & line):
                m.d.sync += bits_left.eq(0)  # a glitch, too short for a start bit
            with m.Else():
                m.d.sync += byte.eq(Cat(byte[1:], line))
        return m


class Transmitter(wiring.Component):
    """Sends bytes with no gap between them, if each is offered before the last one ends."""

    def __init__(self, divisor: int) -> None:
        self._divisor = _checked(divisor)
        super().__init__({"i": In(stream.Signature(8)), "tx": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        timer = Signal(range(self._divisor))
        tick = Signal()
        m.d.sync += [timer.eq(timer + 1), tick.eq(timer == self._divisor - 2)]
        with m.If(tick):
            m.d.sync += timer.eq(0)

        bits_left = Signal(range(BITS_PER_BYTE))
        byte = Signal(8, reset_less=True)
        m.d.sync += self.i.ready.eq((timer == self._divisor - 2) & (bits_left == 0))
        with m.If(fires(self.i)):
            m.d.sync += [self.tx.eq(0), byte.eq(self.i.payload), bits_left.eq(BITS_PER_BYTE - 1)]
        with m.Elif(tick & (bits_left != 0)):
            m.d.sync += [Cat(self.tx, byte).eq(Cat(byte, 1)), bits_left.eq(bits_left - 1)]
        return m
