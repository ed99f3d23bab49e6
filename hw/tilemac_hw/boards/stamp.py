"""A constant whose value is filled in after place and route."""

from collections.abc import Sequence
from ipaddress import IPv4Address
from typing import Any

from amaranth import Cat, Const, Instance, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

BITS = 32


class Stamp(wiring.Component):
    """Each bit is a LUT of its own, which gives 0 until its table is rewritten.

    Synthesis folds a plain constant into the logic around it, so a new value would move every cell.
    `pins` are the names of the family's LUT4's inputs, and last of its output. With `ethernet` it
    also holds the board's IPv4 address, and whether Ethernet is on.
    """

    def __init__(self, pins: Sequence[str], *, ethernet: bool = False) -> None:
        *self._inputs, self._output = pins
        network = {"address": Out(32), "ethernet": Out(1)} if ethernet else {}
        super().__init__({"value": Out(BITS)} | network)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for n, bit in enumerate(Cat(getattr(self, name) for name in self.signature.members)):
            ports = {f"i_{name}": 0 for name in self._inputs} | {f"o_{self._output}": bit}
            m.submodules[f"bit_{n}"] = Instance("LUT4", p_INIT=Const(0, 16), a_keep=1, **ports)
        return m


def tables(value: int, address: IPv4Address | None = None) -> dict[str, str]:
    """The table that makes each LUT give its bit, by its name under a BoardTop.

    An `address` turns Ethernet on.
    """
    bits = f"{value:0{BITS}b}" if address is None else f"1{int(address):032b}{value:0{BITS}b}"
    return {f"stamp.bit_{n}": 16 * bit for n, bit in enumerate(reversed(bits))}
