"""What a Config, and a device's registers, say of a custom unit."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

MAX_UNITS = 8
NAME_BYTES = 32
LONGEST_ROW = 1024

# The name; then inputs, input bits and signedness; the same for outputs; and the hash.
_RECORD = struct.Struct(f"<{NAME_BYTES}sHB?HB?I")
#: Registers that describe one unit.
UNIT_WORDS = _RECORD.size // 4

#: For a name and a signature, pairs of hashes that this process has found to mean the same.
_equal: set[tuple[object, frozenset[int]]] = set()


@dataclass(frozen=True, kw_only=True, eq=False)
class UnitSpec:
    """A function from `inputs` integers to `outputs` integers. With 1 and 1 it is element-wise."""

    name: str
    inputs: int
    input_bits: int
    input_signed: bool
    outputs: int
    output_bits: int
    output_signed: bool
    #: 32 bits that change with what the unit computes.
    hash: int

    def __post_init__(self) -> None:
        if not self.name.isidentifier() or len(self.name.encode()) > NAME_BYTES:
            raise ValueError(
                f"a unit's name must be an identifier of at most {NAME_BYTES} bytes, "
                f"not {self.name!r}"
            )
        limits = {
            "inputs": LONGEST_ROW,
            "outputs": LONGEST_ROW,
            "input_bits": 32,
            "output_bits": 32,
        }
        for name, high in limits.items():
            if not 1 <= (value := getattr(self, name)) <= high:
                raise ValueError(f"unit {self.name} must have 1 to {high} {name}, not {value}")
        if not 0 <= self.hash < 1 << 32:
            raise ValueError(f"the hash of unit {self.name} must fit 32 bits, not be {self.hash}")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, UnitSpec) or _signature(self) != _signature(other):
            return False
        hashes = frozenset((self.hash, other.hash))
        return len(hashes) == 1 or (_signature(self), hashes) in _equal

    def __hash__(self) -> int:
        return hash(_signature(self))

    @property
    def elementwise(self) -> bool:
        """Whether it takes rows of any length."""
        return self.inputs == self.outputs == 1

    def words(self) -> tuple[int, ...]:
        """The values of its registers."""
        _, *numbers = vars(self).values()
        return struct.unpack(f"<{UNIT_WORDS}I", _RECORD.pack(self.name.encode(), *numbers))

    @classmethod
    def from_words(cls, words: Sequence[int]) -> "UnitSpec":
        """The unit that these registers describe."""
        name, *numbers = _RECORD.unpack(struct.pack(f"<{UNIT_WORDS}I", *words))
        values = (name.rstrip(b"\0").decode(errors="replace"), *numbers)
        return cls(**dict(zip(cls.__dataclass_fields__, values, strict=True)))


def declare_equal(unit: UnitSpec, stored: UnitSpec) -> None:
    """Let an earlier version's description of a unit, in a file or a device, stand for it."""
    _equal.add((_signature(unit), frozenset((unit.hash, stored.hash))))


def _signature(unit: UnitSpec) -> tuple[object, ...]:
    return tuple(vars(unit).values())[:-1]
