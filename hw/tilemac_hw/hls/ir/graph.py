"""Operations on exact integers, in nested loops.

Nothing overflows: each operation knows the range of its value, and the range gives its width. There
are no branches. Both arms of an `if` are computed and one is selected, and a store has a condition.
So a range holds only while the value matters; in an arm that is not taken, it may be anything.
"""

import enum
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Place
from ..language.streams import Stream

if TYPE_CHECKING:
    from ..language.function import Type
    from .layout import Layout
    from .linear import Linear

Range = tuple[int, int]


class Kind(enum.Enum):
    """What an operation does, with its `args` in brackets and its `detail` after them."""

    CONST = "constant"  # ()
    ADD = "add"  # (a, b)
    SUB = "subtract"  # (a, b)
    MUL = "multiply"  # (a, b)
    AND = "and"  # (a, b)
    OR = "or"  # (a, b)
    XOR = "xor"  # (a, b)
    SHL = "shift left"  # (a), places
    SHR = "shift right"  # (a), places
    LT = "less than"  # (a, b)
    EQ = "equal"  # (a, b)
    SELECT = "select"  # (condition, if 1, if 0)
    WRAP = "wrap"  # (a): its low bits, read as a number of this range
    NARROW = "narrow"  # (a): the same value, known to be in this range
    LOOKUP = "table"  # (index), the entries
    PACK = "pack"  # (lanes, lowest first), the bits of a lane
    COUNTER = "counter"  # (): the number of this iteration
    FIRST = "first"  # (): whether this is iteration 0
    CARRY = "carry"  # (first, initial value), the variable's name: `next` of the iteration before
    STATE = "state"  # (), a Static: `next` of the call before
    IMPORT = "import"  # (), which argument of the enclosing LOOP
    LOOP = "loop"  # (what it imports), its Region
    RESULT = "result"  # (loop), a value inside it: that value in the last iteration
    LOAD = "load"  # (address), a Memory
    STORE = "store"  # (address, value, condition), a Memory
    READ = "read"  # (any condition), a Port: its next beat
    WRITE = "write"  # (beat, any condition), a Port


def width(low: int, high: int) -> int:
    """The bits of a range: in two's complement if it has negative numbers."""
    if low < 0:
        return max((~low).bit_length(), max(high, 0).bit_length()) + 1
    return max(high.bit_length(), 1)


def hull(*ranges: Range) -> Range:
    """The smallest range that holds them all."""
    return min(low for low, _ in ranges), max(high for _, high in ranges)


@dataclass(eq=False, repr=False, slots=True)
class Op:
    """One operation, and the value that it gives."""

    kind: Kind
    args: list["Op"]
    low: int
    high: int
    region: "Region"
    place: Place
    detail: Any = None
    #: Of a CARRY or a STATE.
    next: "Op | None" = None
    #: The bits that hardware keeps, once the widths are trimmed.
    bits: int = 0
    #: A cache for `linear.linear`.
    form: "Linear | None" = None

    @property
    def range(self) -> Range:
        return self.low, self.high

    @property
    def is_const(self) -> bool:
        return self.kind is Kind.CONST

    @property
    def condition(self) -> "Op | None":
        """Of a READ or a WRITE that does not always move a beat."""
        moves = self.kind in (Kind.READ, Kind.WRITE)
        return self.args[-1] if moves and len(self.args) > (self.kind is Kind.WRITE) else None

    def equals(self, value: int) -> bool:
        """Whether it is that constant."""
        return self.is_const and self.low == value

    def become(self, other: "Op") -> None:
        """From now on, take the value from `other`, which computes the same in another way."""
        self.kind, self.args, self.detail = Kind.NARROW, [other], None

    def needs(self) -> Iterator["Op"]:
        """Every operation that it takes a value from, in any iteration or region."""
        yield from self.args
        if self.next is not None:
            yield self.next
        if self.kind is Kind.RESULT:
            yield self.detail


@dataclass(eq=False, repr=False)
class Region:
    """A loop's body. The function's own body is the outermost: each call is one iteration."""

    name: str
    place: Place
    parent: "Region | None" = None
    trips: int = 1
    #: The initiation interval that was asked for.
    wanted_ii: int | str | None = None
    #: Whether the compiler made it, to move a whole array.
    implicit: bool = False
    #: The `for` statements around its body, by their places in the source, outermost first.
    nest: tuple[Hashable, ...] = ()
    #: Loads, stores, reads, writes and loops, in program order.
    effects: list[Op] = field(default_factory=list)
    #: What is needed of it, each after its arguments. `liveness.arrange` fills it.
    ops: list[Op] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.depth: int = self.parent.depth + 1 if self.parent else 0

    def walk(self) -> Iterator["Region"]:
        """This region and all those inside it, in program order."""
        yield self
        for op in self.effects:
            if op.kind is Kind.LOOP:
                yield from op.detail.walk()


@dataclass(eq=False)
class Memory:
    """One bank of an array: a RAM with a read port and a write port."""

    name: str
    depth: int
    low: int
    high: int
    #: Of a static array: its words before the first call.
    initial: list[int] | None = None


class Static(NamedTuple):
    """A register that lasts from call to call."""

    name: str
    initial: int

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False)
class Port:
    """An argument or a result, as a stream. Beat n holds word n of each of the layout's banks."""

    name: str
    type: "Type | Stream"
    layout: "Layout"
    #: Whether its beats never run out, since they come from a stage that needs no input.
    endless: bool = False

    @property
    def is_stream(self) -> bool:
        """Whether the function moves its beats itself, as many as it likes."""
        return isinstance(self.type, Stream)

    @property
    def element(self) -> Any:
        return getattr(self.type, "element", self.type)

    @property
    def bits(self) -> int:
        return int(self.element.bits * self.layout.banks)

    def beats(self, value: Any) -> list[int]:
        """A value of its type, or a stream's items, as they cross the port."""
        if self.is_stream:
            return [self.element.to_raw(item) % (1 << self.bits) for item in value]
        raws = value.raws() if self.layout.shape else [self.element.to_raw(value)]
        bits, lanes = self.element.bits, self.layout.banks
        beats = [0] * self.layout.depth
        for place, index in enumerate(self.layout.order()):
            beats[place // lanes] |= raws[index] % (1 << bits) << place % lanes * bits
        return beats


@dataclass(eq=False)
class Transfer:
    """A loop that fills some banks from a port, drains them into one, or (no port) clears them."""

    loop: Op
    banks: list[Memory]
    port: Port | None


class Obstacle(NamedTuple):
    """Why an argument or a result waits in a RAM, and what would avoid that."""

    reason: str
    remedy: str


class Instance(NamedTuple):
    """An operation in one iteration of each loop around it."""

    op: Op
    iterations: dict[Region, int]


@dataclass(eq=False)
class Program:
    """A whole function."""

    body: Region
    inputs: list[Port]
    outputs: list[Port]
    transfers: list[Transfer]
    #: For each load, the conditions under which its value matters.
    guards: dict[Op, list[Op]] = field(default_factory=dict)
    obstacles: dict[Memory, Obstacle] = field(default_factory=dict)
    #: For results that are written under a condition. It is None if the data decide.
    last_beats: dict[Port, Instance | None] = field(default_factory=dict)

    def effects(self) -> Iterator[Op]:
        """The effects of every region."""
        for region in self.body.walk():
            yield from region.effects

    @property
    def certain_inputs(self) -> list[Port]:
        """Those of which every call takes a beat. With none, calls start without being asked.

        An endless one would start a call that has no data, and hold up the end of the last.
        """
        asking = [port for port in self.inputs if not port.endless] or self.inputs
        read = {op.detail for op in self.effects() if op.kind is Kind.READ and not op.condition}
        return [port for port in asking if port in read or not port.is_stream]

    def ops(self) -> Iterator[Op]:
        """Every operation, as `liveness.arrange` last left them."""
        for region in self.body.walk():
            yield from region.ops
