"""What passes between the parts: requests for one beat of the bus, their answers, and the pins."""

from typing import Any, NamedTuple

from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilemac_spec.memory import PAGE_BITS

from .chips import BANK_BITS, ROW_BITS, WORD_BITS

#: Enough to count the steps in one turn of the chip's clock.
PHASE_BITS = 10

#: The chip's pins, each behind one register at the pad. The commands' lines are active high here.
PINS = wiring.Signature(
    {
        "enable": Out(1),
        "ras": Out(1),
        "cas": Out(1),
        "we": Out(1),
        "bank": Out(BANK_BITS),
        "address": Out(ROW_BITS),
        "mask": Out(WORD_BITS // 8),
        "drive": Out(1),
        "written": Out(WORD_BITS),
        "read": In(WORD_BITS),
    }
)
#: Each pulse of `step` makes the chip's clock a little later. `steps` of them make a whole cycle.
PHASE = wiring.Signature({"step": Out(1), "steps": In(PHASE_BITS)})


class Op(enum.Enum, shape=2):  # type: ignore[call-arg]
    """REFRESH and MODE first close every bank."""

    READ = 0
    WRITE = 1
    REFRESH = 2
    MODE = 3


def closes_all(op: Any) -> Any:
    """Whether `op` is REFRESH or MODE."""
    return op.as_value()[1]


class Geometry(NamedTuple):
    """How `size` bytes on a bus of `bus_bits` lie in a chip.

    Consecutive rows are in different banks, so four streams can each keep one open.
    """

    size: int
    bus_bits: int
    column_bits: int

    @property
    def words(self) -> int:
        """The chip's words in one beat, which is also the cycles that a beat takes."""
        return self.bus_bits // WORD_BITS

    @property
    def lanes(self) -> int:
        """The bytes in one beat."""
        return self.bus_bits // 8

    @property
    def place(self) -> data.StructLayout:
        """The number of a beat."""
        column = self.column_bits - exact_log2(self.words)
        return data.StructLayout({"column": column, "bank": BANK_BITS, "row": ROW_BITS})

    @property
    def tag(self) -> data.StructLayout:
        """What a request's owner wants back with its answer. The arbiter fills in `owner`."""
        return data.StructLayout({"owner": 4, "outside": 1, "mark": 1, "byte": 6})

    @property
    def request(self) -> data.StructLayout:
        """One beat to read or write, or some upkeep."""
        written = {"data": self.bus_bits, "strobes": self.lanes}
        return data.StructLayout({"op": Op, "place": self.place, "tag": self.tag} | written)

    @property
    def port(self) -> wiring.Signature:
        """As a manager sees it. Each READ and each WRITE gets an answer, in order."""
        answer = data.StructLayout({"data": self.bus_bits, "tag": self.tag})
        return wiring.Signature(
            {
                "request": Out(stream.Signature(self.request)),
                "answer": In(stream.Signature(answer, always_ready=True)),
            }
        )

    def beat(self, address: Any) -> Any:
        """The number of the beat that holds this byte."""
        return address[exact_log2(self.lanes) :][: self.place.size]

    def outside(self, address: Any) -> Any:
        """Whether there is nothing at this byte."""
        return address[PAGE_BITS:] >= self.size >> PAGE_BITS
