"""A constant whose value is filled in after place and route."""

from collections.abc import Sequence
from typing import Any

from amaranth import Const, Instance, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

BITS = 32


class Stamp(wiring.Component):
    """Each bit is a LUT of its own, which gives 0 until its table is rewritten.

    Synthesis folds a plain constant into the logic around it, so a new value would move every cell.
    `pins` are the names of the family's LUT4's inputs, and last of its output.
    """

    value: Out(BITS)

    def __init__(self, pins: Sequence[str]) -> None:
        *self._inputs, self._output = pins
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for n, bit in enumerate(self.value):
            ports = {f"i_{name}": 0 for name in self._inputs} | {f"o_{self._output}": bit}
            m.submodules[f"bit_{n}"] = Instance("LUT4", p_INIT=Const(0, 16), a_keep=1, **ports)
        return m


def tables(value: int) -> dict[str, str]:
    """The table that makes each LUT give its bit of `value`, by its name under a BoardTop."""
    return {f"stamp.bit_{n}": 16 * str(value >> n & 1) for n in range(BITS)}
