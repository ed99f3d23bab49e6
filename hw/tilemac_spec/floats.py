"""The command of the vector unit's float32 lanes, which a Config with `float_lanes` has."""

import contextlib
import enum
import struct
from dataclasses import dataclass
from typing import Self

from .commands import Command, Scratchpad, Unit, _bits, _count

WORD_BYTES = 4
#: An Operand is its Source, and then three numbers of NUMBER_BITS.
SOURCE_BITS, NUMBER_BITS = 4, 16
OPERAND_BITS = SOURCE_BITS + 3 * NUMBER_BITS
#: A sum keeps two digits of this many bits: the one that holds its largest term's leading bit,
#: and the next below.
DIGIT_BITS = 32


class Source(enum.IntEnum):
    """Where an operand's values come from. Only `a` can be one of those from COLUMN on."""

    NONE = 0
    CONSTANT = 1
    EACH = 2
    ROW = 3
    SAME = 4
    COLUMN = 5
    INT8 = 6
    INT32 = 7
    SUMS = 8
    FLOAT_SUMS = 9

    @property
    def in_parameters(self) -> bool:
        """Whether the values lie in the parameter scratchpad."""
        return self in (Source.EACH, Source.ROW, Source.INT8, Source.INT32)

    @property
    def in_accumulators(self) -> bool:
        """Whether the values lie in the accumulators."""
        return self >= Source.SUMS

    @property
    def used_bits(self) -> int:
        """How many of an operand's bits mean something. The rest must be zero."""
        if self.in_parameters or self.in_accumulators:
            return OPERAND_BITS
        return SOURCE_BITS + 32 * (self is Source.CONSTANT)


#: The sources that `a` can have, and those that the other operands can.
FIRST_SOURCES = tuple(source for source in Source if source not in (Source.NONE, Source.SAME))
LATER_SOURCES = tuple(source for source in Source if source <= Source.SAME)


class Operand(int):
    """The bits of one operand of a `FloatVector`. It prints as the assembler spells it."""

    @classmethod
    def of(cls, source: Source, *numbers: int) -> Self:
        """An operand with up to three numbers, which are bytes or accumulator rows."""
        unit = WORD_BYTES if source.in_parameters else 1
        bits = source.value
        for place, number in enumerate(numbers):
            if number % unit or not 0 <= number < unit << NUMBER_BITS:
                multiples = f"multiples of {unit} " * (unit > 1)
                raise ValueError(
                    f"{source.name.lower()} takes {multiples}from 0 to "
                    f"{(unit << NUMBER_BITS) - unit}, not {number}"
                )
            bits |= int(number) // unit << SOURCE_BITS + NUMBER_BITS * place
        return cls(bits)

    @classmethod
    def constant(cls, value: float) -> Self:
        """The nearest float32, for every element."""
        try:
            (bits,) = struct.unpack("<I", struct.pack("<f", value))
        except OverflowError:
            raise ValueError(f"{value} is too large for float32") from None
        return cls(Source.CONSTANT | bits << SOURCE_BITS)

    @classmethod
    def each(cls, address: int, row_stride: int = 0, plane_stride: int = 0) -> Self:
        """A float32 for each element. With no strides it is one for each column."""
        return cls.of(Source.EACH, address, row_stride, plane_stride)

    @classmethod
    def row(cls, address: int, row_stride: int = 0, plane_stride: int = 0) -> Self:
        """One float32 for each row."""
        return cls.of(Source.ROW, address, row_stride, plane_stride)

    @classmethod
    def sums(cls, accumulator: int, tile_stride: int = 0, plane_stride: int = 0) -> Self:
        """The int32 accumulators, addressed as for a `Store`."""
        return cls.of(Source.SUMS, accumulator, tile_stride, plane_stride)

    @property
    def source(self) -> Source:
        """Where its values come from."""
        return Source(self % (1 << SOURCE_BITS))

    @property
    def numbers(self) -> tuple[int, int, int]:
        """The three numbers that `of` was given."""
        unit, mask = WORD_BYTES if self.source.in_parameters else 1, (1 << NUMBER_BITS) - 1
        start, stride, plane_stride = (
            (self >> SOURCE_BITS + NUMBER_BITS * place & mask) * unit for place in range(3)
        )
        return start, stride, plane_stride

    @property
    def value(self) -> float:
        """A constant's value."""
        return struct.unpack("<f", struct.pack("<I", self >> SOURCE_BITS))[0]

    def is_one_of(self, sources: tuple[Source, ...]) -> bool:
        """Whether it has one of these sources, and no reserved bit set."""
        return self % (1 << SOURCE_BITS) in sources and not self >> self.source.used_bits

    def __repr__(self) -> str:
        if not self.is_one_of(tuple(Source)):
            return hex(self)
        name = self.source.name.lower()
        if self.source is Source.CONSTANT:
            return self._shortest() or f"{name}({self >> SOURCE_BITS:#x})"
        if self.source.used_bits == SOURCE_BITS:
            return name
        numbers = list(self.numbers)
        while len(numbers) > 1 and not numbers[-1]:
            numbers.pop()
        return f"{name}({', '.join(map(str, numbers))})"

    def _shortest(self) -> str | None:
        """The fewest digits that give this constant. Most NaNs have none."""
        for digits in range(1, 10):
            rounded = float(f"{self.value:.{digits}g}")
            with contextlib.suppress(ValueError):
                if self == self.constant(rounded):
                    return repr(rounded)
        return None


#: The operands that have no numbers.
ABSENT, SAME, COLUMN = (Operand(s) for s in (Source.NONE, Source.SAME, Source.COLUMN))


class Operation(enum.IntEnum):
    """How `a` and `b` are joined. A comparison gives 1 or 0."""

    ADD = 0
    SUBTRACT = 1
    MAX = 2
    MIN = 3
    LESS = 4
    LESS_EQUAL = 5
    GREATER = 6
    GREATER_EQUAL = 7
    EQUAL = 8
    NOT_EQUAL = 9
    SELECT = 10


class Function(enum.IntEnum):
    """A function of one float32. REMAINDER is x less the nearest integer."""

    NONE = 0
    EXP2 = 1
    LOG2 = 2
    RECIPROCAL = 3
    RSQRT = 4
    NORMAL_CDF = 5
    REMAINDER = 6
    ABS = 7


class Result(enum.IntEnum):
    """What is written for each element."""

    FLOAT32 = 0
    INT32 = 1
    INT8 = 2
    NONE = 3

    @property
    def nbytes(self) -> int:
        """Bytes in one."""
        return (4, 4, 1, 0)[self]


class Reduction(enum.IntEnum):
    """The float32 that is made from each row. ARG_MAX is the column of its first largest value."""

    NONE = 0
    SUM = 1
    MAX = 2
    MIN = 3
    ABS_MAX = 4
    ARG_MAX = 5


@dataclass(kw_only=True, slots=True)
class FloatVector(Command):
    """Compute planes of rows of `function((a operation b) * c) * d + e`, in float32.

    It needs no `Configure`. A step whose operand is absent is skipped:

        for plane, row:
            for column:
                x = a
                if operation is SELECT:
                    x = x if b != 0 else c
                else:
                    x = x operation b
                    x = x * c
                x = function(x)
                x = x * d
                x = x + e
                at = offset + plane * plane_stride + row * row_stride
                (target[at] if to_scratchpad else memory[base + at])[column] = x as `result`
            parameters[reduced + (plane * rows + row) * reduced_stride] = reduction(every x)

    An operand has 4 bits for its source, and then three numbers of 16 bits: `start`, `stride` and
    `plane_step`. With `at` = 4 * (start + row * stride + plane * plane_step):

        0 none        absent
        1 constant    the float32 in the first two numbers
        2 each        the float32 parameters[at][column]
        3 row         the float32 parameters[at][0]
        4 same        x as it is at that step, so that a product is a square
        5 column      the column's number
        6 int8        the int8 parameters[at][column]
        7 int32       the int32 parameters[at][column]
        8 sums        the int32 that a Store reads if these are its accumulator,
                      accumulator_tile_stride and accumulator_plane_stride
        9 float_sums  the same bits as float32, as a BF16 product leaves them

    `a` cannot be 0 or 4, and only `a` can be 5 or more. Bits that a source does not use must be
    zero. SELECT needs `b` and `c`. In a scratchpad, results of four bytes can go only to the
    parameters, with an offset and strides that are multiples of 4. `reduced` and its stride must
    be such multiples too.

    Each step rounds to the nearest float32, with ties to even, and takes and gives subnormals as
    zeros. Every NaN is written as 0x7FC00000. An integer result is rounded in the same way and
    saturated, and is 0 for a NaN. MAX, MIN and the reductions take -0 as +0, and NaN wins them. A
    SUM does not depend on the order of its terms. With e the largest of their biased exponents,
    each is cut towards zero to a multiple of 2**(32 * (e // 32) - 159), and their exact sum is
    rounded once.

    Results of four bytes may replace an `each` or `int32` operand in place, with the same address
    and strides, if their rows do not overlap. Otherwise a command may not write bytes that it
    reads, nor put its reductions on its results. It sees all that the store unit's earlier
    commands wrote to a scratchpad.
    """

    OPCODE = 0x12
    UNIT = Unit.STORE

    slot: int = _bits(4, "The buffer to write.", 0)
    to_scratchpad: bool = _bits(1, "Write to a scratchpad, and not to memory.", False)
    offset: int = _bits(32, "The first result's offset from the slot's base, or its address.", 0)
    target: Scratchpad = _bits(2, "The scratchpad to write.", Scratchpad.PARAMETER)
    result: Result = _bits(2, "The type of a result.", Result.FLOAT32)
    columns: int = _count(16, "Values in a row.")
    rows: int = _count(16, "Rows in a plane.", 1)
    row_stride: int = _bits(32, "Bytes from one row of results to the next.", 0)
    planes: int = _count(16, "Planes.", 1)
    plane_stride: int = _bits(32, "Bytes from one plane of results to the next.", 0)
    a: Operand = _bits(OPERAND_BITS, "The first operand.")
    operation: Operation = _bits(4, "How `a` and `b` are joined.", Operation.ADD)
    b: Operand = _bits(OPERAND_BITS, "The second operand.", ABSENT)
    c: Operand = _bits(OPERAND_BITS, "The factor before the function.", ABSENT)
    function: Function = _bits(3, "The function.", Function.NONE)
    d: Operand = _bits(OPERAND_BITS, "The factor after the function.", ABSENT)
    e: Operand = _bits(OPERAND_BITS, "What is added last.", ABSENT)
    reduction: Reduction = _bits(3, "What to make from each row.", Reduction.NONE)
    reduced: int = _bits(18, "Address of the first row's reduction in the parameters.", 0)
    reduced_stride: int = _bits(18, "Bytes from one row's reduction to the next.", 0)

    @property
    def operands(self) -> tuple[Operand, ...]:
        """From `a` to `e`."""
        return self.a, self.b, self.c, self.d, self.e

    @property
    def to_memory(self) -> bool:
        """Whether it writes the buffer in its slot."""
        return not self.to_scratchpad and self.result is not Result.NONE

    def problem(self) -> str | None:
        """The rule between its fields that it breaks, if any."""
        for name, operand in zip(OPERANDS, self.operands, strict=True):
            if not isinstance(operand, Operand):
                return f"FloatVector.{name} must be an Operand, not {operand!r}"
            if not operand.is_one_of(FIRST_SOURCES if name == "a" else LATER_SOURCES):
                return f"FloatVector.{name} cannot be {operand}"
        if self.operation == Operation.SELECT and not (self.b and self.c):
            return "FloatVector.operation SELECT needs both b and c"
        aligned = ["reduced", "reduced_stride"]
        if self.to_scratchpad and self.result in (Result.FLOAT32, Result.INT32):
            if self.target != Scratchpad.PARAMETER:
                return "FloatVector can write only int8 to the activations or the weights"
            aligned += ["offset", "row_stride", "plane_stride"]
        for name in aligned:
            if (value := getattr(self, name)) % WORD_BYTES:
                return f"FloatVector.{name} must be a multiple of {WORD_BYTES}, not {value}"
        return None


#: The names of a FloatVector's operands.
OPERANDS = ("a", "b", "c", "d", "e")
