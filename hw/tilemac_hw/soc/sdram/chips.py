"""The SDRAM chips that a board can name, and their times in cycles of its clock."""

import math
from typing import NamedTuple

WORD_BITS = 16
BANK_BITS = 2
ROW_BITS = 13

#: The bits of a column's address, by chip. In all else they are alike.
COLUMN_BITS = {
    "IS42S16160": 9,
    "MT48LC16M16": 9,
    "M12L2561616": 9,
    "AS4C32M16": 10,
    "AS4C16M16": 9,
    "W9825G6KH": 9,
}
#: The clocks in MHz between which every chip works, and refresh leaves time for other work.
SLOWEST_MHZ, FASTEST_MHZ = 12, 133
#: Cycles from a read's address to its first 32 bits at 75 MHz, if another row is open.
READ_LATENCY = 17
#: Refreshes that a chip needs before its first use.
START_UP_REFRESHES = 8


def check(chip: str, size: int) -> None:
    """Raise unless there is such a chip, and it holds `size` bytes."""
    if not isinstance(chip, str) or chip not in COLUMN_BITS:
        raise ValueError(f"unknown SDRAM {chip!r}; the chips are {', '.join(COLUMN_BITS)}")
    capacity = WORD_BITS // 8 << COLUMN_BITS[chip] + BANK_BITS + ROW_BITS
    if size > capacity:
        raise ValueError(f"the {chip} holds {capacity:,} bytes, not {size:,}")


class Timing(NamedTuple):
    """Cycles, by the data sheets' names. Each is the slowest chip's, so one circuit serves all."""

    #: From READ to its data.
    cas_latency: int
    #: From PRECHARGE to ACTIVATE or REFRESH.
    rp: int
    #: From ACTIVATE to READ or WRITE.
    rcd: int
    #: From ACTIVATE to PRECHARGE.
    ras: int
    #: From ACTIVATE to the next.
    rc: int
    #: From the last word written to PRECHARGE.
    wr: int
    #: From REFRESH to any command.
    rfc: int
    #: From one REFRESH to the next, on average.
    refi: int
    #: From power-up to the first command.
    pause: int

    @classmethod
    def at(cls, mhz: float) -> "Timing":
        """The times for a clock of `mhz`."""
        if not SLOWEST_MHZ <= mhz <= FASTEST_MHZ:
            raise ValueError(
                f"the SDRAM needs a clock of {SLOWEST_MHZ} to {FASTEST_MHZ} MHz, not {mhz:g}"
            )

        def cycles(ns: float) -> int:
            return math.ceil(ns * mhz / 1000)

        return cls(
            cas_latency=2 if mhz <= 100 else 3,
            rp=cycles(20),
            rcd=cycles(20),
            ras=cycles(45),
            rc=cycles(67.5),
            wr=max(2, cycles(20)),
            rfc=max(2, cycles(70)),
            # A cycle to spare, since each refresh waits for the access before it.
            refi=math.floor(64_000 * mhz / (1 << ROW_BITS)) - 1,
            pause=cycles(200_000),
        )
