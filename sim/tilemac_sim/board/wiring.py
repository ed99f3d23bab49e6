"""What lies between a simulated board's FPGA and its SDRAM: delays, and faults to plant."""

import ctypes
from collections.abc import Iterable
from ctypes import c_double, c_uint64
from pathlib import Path

#: The chip's model, and what it takes from the ordinary harness.
INCLUDES = (Path(__file__).with_name("sdram"), Path(__file__).parents[1] / "rtl" / "harness")

_COUNTS = {"DQ": 16, "A": 13, "BA": 2, "DQM": 2}
_LINES = [f"{kind}{number}" for kind, count in _COUNTS.items() for number in range(count)]


class Wiring(ctypes.Structure):
    """As in sdram/chip.h. With 0 for `steps` or `column_bits`, the board's own are taken."""

    _fields_ = (
        ("steps", c_uint64),
        ("lead_ns", c_double),
        ("trip_ns", c_double),
        ("column_bits", c_uint64),
        *((name, c_uint64) for name in ("stuck_low", "stuck_high", "shorted")),
        *((name, c_uint64) for name in ("bad_word", "bad_bits")),
    )

    def __init__(self, *, lead_ns: float = 4.0, trip_ns: float = 4.5, **others: int) -> None:
        super().__init__(lead_ns=lead_ns, trip_ns=trip_ns, **others)


def line_set(names: Iterable[str]) -> int:
    """Lines such as "DQ3" and "A12", for one of a Wiring's faults."""
    return sum(1 << _LINES.index(name) for name in names)
