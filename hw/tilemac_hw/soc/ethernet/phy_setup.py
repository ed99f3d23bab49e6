"""Setting a LAN8720's mode through its management pins."""

from typing import Any

from amaranth import Const, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

_CONTROL, _SOFT_RESET = 0, 0x8000
#: Bit 14 selects RMII, bits 7 to 5 are the mode, and the PHY's address follows.
_SPECIAL_MODES, _NEGOTIATE_ALL = 18, 0x40E0
#: One strap chooses between these, and modules differ.
_PHY_ADDRESSES = (0, 1)
#: MDC is the PHY's clock over 2 to this: 1.6 MHz, where 2.5 is allowed.
_DIVIDER_BITS = 5


def _write(phy: int, register: int, value: int) -> str:
    """A frame of IEEE 802.3 clause 22: preamble, start, write, addresses, turnaround and data."""
    return f"{32 * '1'}0101{phy:05b}{register:05b}10{value:016b}"


class PhySetup(wiring.Component):
    """Turns auto-negotiation on, once, 2 to the `delay_bits` cycles after reset: 42 ms.

    A LAN8720 reads its mode at power-on from RXD0, RXD1 and CRS_DV. An FPGA that is not yet
    configured pulls those low, which means 10 Mb/s with no negotiation, and a module has no reset
    pin. A soft reset takes the mode from a register instead. Nothing is read, so the PHY never
    drives MDIO.
    """

    mdc: Out(1)
    mdio: Out(1, init=1)

    def __init__(self, delay_bits: int = 21) -> None:
        self._delay_bits = delay_bits
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        frames = "".join(
            _write(phy, _SPECIAL_MODES, _NEGOTIATE_ALL | phy) + _write(phy, _CONTROL, _SOFT_RESET)
            for phy in _PHY_ADDRESSES
        )
        bits = Const(int(frames[::-1], 2), len(frames))
        clock = Signal(self._delay_bits + 2)
        m.d.sync += clock.eq(clock + ~clock[-1])
        place = clock[_DIVIDER_BITS:][: (len(frames) - 1).bit_length()]
        turn = clock[_DIVIDER_BITS + len(place) :]
        sending = turn == 1 << len(turn) - 2
        m.d.sync += self.mdc.eq(clock[_DIVIDER_BITS - 1])
        m.d.sync += self.mdio.eq(bits.bit_select(place, 1) | ~sending)
        return m
