"""A nest's statements as passes of the float lanes, and the room that those need on the chip."""

import functools
import math
import struct
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tilemac_spec.floats import WORD_BYTES, Reduction

from ...graph.float_nodes import Step
from ...graph.nest import Access, Form, Kind, Statement
from ...graph.region import merge_axes
from ...graph.shuffles import Pieces
from ...tile.ir import Type
from ...vector.float_fusion import Instruction, Packed, pack

#: The numbers of a product's own values: one group's sums, the total of the groups before it, the
#: scales of its rows and of its columns, and the steps between them.
SUMS, TOTAL, ROW_SCALES, COLUMN_SCALES, _STEPS = range(-2, -7, -1)
#: For each loop, whether a value changes along it.
Span = tuple[bool, ...]


def span_of(value: Access) -> Span:
    """The loops along which a value changes."""
    return tuple(map(bool, value.strides))


class Pass(NamedTuple):
    """One float map on a block, with the loads before it and the stores after it."""

    packed: Packed
    span: Span
    #: The loops that must be its columns, if it reduces or reads sums.
    columns: list[int] | None
    loads: list[Access]
    #: Whether its results go straight to memory, or else the operand that they may replace.
    direct: bool
    replaces: Access | None
    #: Each value, and where it is stored.
    stores: list[tuple[Access, Access]]
    #: If it is a shuffle, which no other step shares.
    pieces: Pieces | None

    @property
    def operands(self) -> list[Access]:
        """The values that it reads."""
        return _operands(self.packed)


class Program(NamedTuple):
    """`buffers` are what one block takes of the parameter scratchpad, as bytes for an element."""

    passes: list[Pass]
    buffers: list[tuple[Span, int]]


def elements(span: Span, block: Sequence[int]) -> int:
    """How many a value has in a block."""
    return math.prod(size for size, spanned in zip(block, span, strict=True) if spanned)


def product_values(form: Form) -> dict[int, Any]:
    """A product's own values by number. A scale may be a float."""
    head = form.statements[0]
    values: dict[int, Any] = {
        SUMS: Access(SUMS, Type.INT32, 0, head.loops),
        TOTAL: Access(TOTAL, Type.FLOAT32, 0, head.loops),
    }
    for number, scales in (ROW_SCALES, head.operands[1]), (COLUMN_SCALES, head.operands[3]):
        values[number] = (
            scales._replace(number=number) if isinstance(scales, Access) else _float(scales)
        )
    return values


@functools.lru_cache(maxsize=1024)
def program_of(form: Form, kept: frozenset[int]) -> Program:
    """The tensors of the numbers in `kept` are stored. A product's last group is part of it."""
    instructions: list[Instruction] = []
    sources: dict[Access, Access] = {}
    stores: dict[Any, list[Access]] = defaultdict(list)
    spans: dict[Any, Span] = {}
    shuffles: dict[Any, Statement] = {}
    for statement in form.statements:
        op, result, operands, loops = statement
        inputs = tuple(sources.get(x, x) if isinstance(x, Access) else _float(x) for x in operands)
        count = len(instructions)
        if op is None:
            sources[result] = inputs[0]
        elif isinstance(op, Pieces):
            instructions.append(Instruction(result, result.type, inputs))
            shuffles[result] = statement
        elif isinstance(op, Step | Reduction):
            instructions.append(
                Instruction(result, result.type if op is Step.CONVERT else op, inputs)
            )
        else:
            instructions += _last_group(form, statement)
        spans |= {it.output: tuple(map(bool, loops)) for it in instructions[count:]}
        if result.number in kept:
            stores[sources.get(result, result)].append(result)
    maps = _pack(form, instructions, stores, spans, shuffles)
    return _assign(form, maps, stores, spans, shuffles)


def _float(constant: bytes) -> Any:
    return struct.unpack("<f", constant)[0]


def _operands(packed: Packed) -> list[Access]:
    return list(dict.fromkeys(x for x in packed.formula if isinstance(x, Access)))


def _last_group(form: Form, head: Statement) -> list[Instruction]:
    values, product = product_values(form), form.product
    assert product is not None
    steps: list[tuple[Any, ...]] = [(Type.FLOAT32,)]
    steps += [("multiply", values[it]) for it in (ROW_SCALES, COLUMN_SCALES) if values[it] != 1]
    steps += [("add", values[TOTAL])] * (product.group < product.depth)
    chain = [values[TOTAL]._replace(number=_STEPS - n) for n in range(len(steps) - 1)]
    return [
        Instruction(output, step, (x, *others))
        for x, output, (step, *others) in zip(
            [values[SUMS], *chain], [*chain, head.result], steps, strict=True
        )
    ]


def _columns(form: Form, packed: Packed, span: Span) -> list[list[int]]:
    """The loops that must be a map's columns, once for each reason."""
    found = []
    if isinstance(reduced := packed.reduced, Access):
        found.append([at for at, stride in enumerate(reduced.strides) if span[at] and not stride])
    if any(x.number == SUMS for x in _operands(packed)):
        found.append(form.loops_of(Kind.COLUMN))
    return found


def _pack(
    form: Form,
    instructions: list[Instruction],
    kept: dict[Any, Any],
    spans: dict[Any, Span],
    alone: Collection[Any],
) -> list[Packed]:
    """Merge all that can be, and then part the last step from any map that is no one command."""
    parted = set(alone)

    def may_merge(value: Any, output: Any) -> bool:
        return span_of(value) == spans[output] and output not in parted and value not in alone

    def is_command(packed: Packed) -> bool:
        reasons = _columns(form, packed, spans[packed.reduced or packed.result])
        return all(
            loops == reasons[0] and len({bool(x.strides[at]) for at in loops}) < 2
            for loops in reasons
            for x in _operands(packed)
        )

    while True:
        maps = pack(instructions, kept, may_merge)
        if not (faulty := {it.reduced or it.result for it in maps if not is_command(it)}):
            return maps
        assert not faulty & parted
        parted |= faulty


def _assign(
    form: Form,
    maps: list[Packed],
    stores: dict[Any, list[Access]],
    spans: dict[Any, Span],
    shuffles: dict[Any, Statement],
) -> Program:
    """Decide where each result goes."""
    last_read = {x: index for index, packed in enumerate(maps) for x in _operands(packed)}
    on_chip = {x for x in last_read if x.number < 0}
    buffers = [(span_of(x), WORD_BYTES) for x in on_chip if x.number == TOTAL]
    passes = []
    for index, packed in enumerate(maps):
        result: Any = packed.result
        span, operands = spans[packed.reduced or result], _operands(packed)
        columns = next(iter(_columns(form, packed, span)), None)
        loads = [x for x in operands if x not in on_chip]
        buffers += [(span_of(x), x.type.nbytes) for x in loads]
        # The lanes read an integer only from whole words, so any other is first widened twice.
        buffers += [
            (span, WORD_BYTES)
            for x in operands
            if x.number >= 0 and x.type is not Type.FLOAT32
            for _ in "12"
        ]
        targets = stores.get(result, [])
        direct = len(targets) == 1 and not packed.reduced and result not in last_read
        direct = direct and _is_one_row(form, targets[0], columns or [])
        dying = (
            x for x in operands if last_read[x] == index and x.type is packed.type is Type.FLOAT32
        )
        replaces = next((x for x in dying if span_of(x) == span and x.number >= TOTAL), None)
        pieces: Any = None
        if shuffle := shuffles.get(result):
            pieces, columns, direct, replaces = shuffle.op, shuffle.along_row, False, None
        if result and not direct and not replaces:
            buffers.append((span, packed.type.nbytes))
        if isinstance(packed.reduced, Access):
            buffers.append((span_of(packed.reduced), WORD_BYTES))
        made: list[Any] = [x for x in (result, packed.reduced) if x]
        on_chip.update(loads, made)
        stored = [(x, target) for x in made for target in stores.get(x, ())]
        passes.append(Pass(packed, span, columns, loads, direct, replaces, stored, pieces))
    return Program(passes, buffers)


def _is_one_row(form: Form, target: Access, loops: list[int]) -> bool:
    axes = merge_axes([(form.sizes[at], (target.strides[at],)) for at in loops])
    return [strides for _, strides in axes] in ([], [(target.type.nbytes,)])
