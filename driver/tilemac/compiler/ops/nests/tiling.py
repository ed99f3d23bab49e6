"""The size of a nest's blocks, and the chunks in which a product's depth streams past."""

import bisect
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tilemac_spec.config import Config
from tilemac_spec.floats import WORD_BYTES
from tilemac_spec.memory import round_up

from ....errors import CompileError
from ...cost import timing
from ...graph.nest import Access, Form, Kind
from ...tile.ir import MemorySpace
from ...tile.layout import LONGEST_SIDE, Cut, capacity, ceil_div
from ..cuts import spans
from .program import Program, elements, program_of, span_of

#: What a float map costs besides its elements, and any command in bus time and in the compiler's.
_MAP_CYCLES, _COMMAND_CYCLES = 45, 8
#: Chunks that a scratchpad holds. With two, a load would start only when the array waits for it.
_CHUNKS = 3
#: The scales of a chunk take at most one part in so many of the parameter scratchpad.
_SCALES_SHARE = 32

#: How much of each loop is computed at once.
Block = tuple[int, ...]


class Depths(NamedTuple):
    """The most of a product's depth that one load brings of each operand, with its scales."""

    a: int
    b: int


def cut_loop(form: Form, at: int, longest: int, config: Config) -> list[range]:
    """One loop in even pieces. Those of the innermost are whole tiles of the array, if they can."""
    return spans(form.sizes[at], longest, _unit(form, at, longest, config))


def _unit(form: Form, at: int, longest: int, config: Config) -> int:
    innermost = at == len(form.sizes) - 1 and form.kinds[at] is Kind.COLUMN
    return config.cols if innermost and longest >= config.cols else 1


def _box(form: Form, loops: Sequence[int], count: int, config: Config) -> Block:
    """At most `count` indices of some loops: the inner ones whole, and then part of one."""
    box = []
    for at in reversed(loops):
        size, unit = form.sizes[at], _unit(form, at, count, config)
        whole = at >= form.free or count >= size
        box.append(size if whole else Cut.of(size, unit, max(1, count // unit)).longest)
        count //= size
    return tuple(reversed(box))


def _block(form: Form, rows: int, columns: int, config: Config) -> Block:
    batch = (1,) * len(form.loops_of(Kind.BATCH))
    down, across = form.loops_of(Kind.ROW), form.loops_of(Kind.COLUMN)
    return (*batch, *_box(form, down, rows, config), *_box(form, across, columns, config))


def sides(form: Form, block: Sequence[int]) -> tuple[int, int]:
    """The rows and the columns of a block."""
    rows, columns = (
        math.prod(block[at] for at in form.loops_of(k)) for k in (Kind.ROW, Kind.COLUMN)
    )
    return rows, columns


def is_transposed(form: Form) -> bool:
    """Whether a product's right operand lies by columns."""
    b, columns = form.statements[0].operands[2], form.loops_of(Kind.COLUMN)
    return isinstance(b, Access) and bool(columns) and b.strides[-1] != 1


def _scale_bytes(form: Form, block: Block) -> list[tuple[int, bool]]:
    """For each operand, the bytes of one group's scales, and whether the groups have their own."""
    assert form.product is not None
    pairs = zip(form.statements[0].operands[1::2], form.product.strides[1::2], strict=True)
    return [
        (WORD_BYTES * elements(span_of(x), block), bool(along))
        if isinstance(x, Access)
        else (0, False)
        for x, along in pairs
    ]


def depths(form: Form, block: Block, config: Config) -> Depths:
    """Each is whole groups, or else whole passes of the array, as far as there is room."""
    product, (rows, columns) = form.product, sides(form, block)
    assert product is not None
    width = round_up(columns, config.cols) + config.bus_bytes * is_transposed(form)
    room = capacity(MemorySpace.ACTIVATION, config) // (2 * _CHUNKS)
    most = [room // rows, capacity(MemorySpace.WEIGHT, config) // _CHUNKS // width]
    for side, (nbytes, by_group) in enumerate(_scale_bytes(form, block)):
        if by_group:
            groups = capacity(MemorySpace.PARAMETER, config) // _SCALES_SHARE // nbytes
            most[side] = min(most[side], max(1, groups) * product.group)

    def whole(depth: int) -> int:
        depth = min(depth, LONGEST_SIDE)
        unit = next((it for it in (product.group, config.rows, 2) if it <= depth), 1)
        return product.depth if depth >= product.depth else depth // unit * unit

    return Depths(whole(most[0]), whole(min(most)))


def _fits(form: Form, program: Program, block: Block, config: Config, copies: int = 1) -> bool:
    """A circular buffer can waste as much as its largest tile, so that counts once more."""
    sizes = [round_up(elements(span, block) * n, WORD_BYTES) for span, n in program.buffers]
    if product := form.product:
        (rows, columns), chunks = sides(form, block), depths(form, block, config)
        if rows * ceil_div(columns, config.cols) > config.accumulator_rows // 2:
            return False
        least = min(config.rows if rows > 1 or columns > config.cols else 2, product.group)
        if chunks.b < least:
            return False
        for depth, (nbytes, by_group) in zip(chunks, _scale_bytes(form, block), strict=True):
            # While the total stays, the scales of each chunk take the place of the last.
            sizes += [nbytes * ceil_div(depth, product.group)] * 2 if by_group else [nbytes]
    needed = max(sum(sizes) + max(sizes, default=0), copies * sum(sizes))
    return needed <= capacity(MemorySpace.PARAMETER, config) and math.prod(block) <= LONGEST_SIDE


@functools.lru_cache(maxsize=1024)
def is_worth_fusing(form: Form, kept: frozenset[int], config: Config) -> bool:
    """Whether a block still fits, and for a product with enough rows to keep the array busy."""
    block = _block(form, config.rows, config.cols, config)
    return _fits(form, program_of(form, kept), block, config)


def _largest(
    block: Callable[[int], Block], most: int, fits: Callable[[Block], bool]
) -> Block | None:
    count = bisect.bisect(range(1, most + 1), False, key=lambda it: not fits(block(it)))
    return block(count) if count else None


@functools.lru_cache(maxsize=1024)
def choose_block(form: Form, kept: frozenset[int], config: Config) -> Block:
    """The cheapest of the widest blocks of each height that fit twice, or once."""
    program, (height, width) = program_of(form, kept), sides(form, form.sizes)
    heights = {min(height, round(1.12**power)) for power in range(64)}
    blocks: dict[Block, None] = {}
    for copies, rows in itertools.product((2, 1), sorted(heights)):
        fits = functools.partial(_fits, form, program, config=config, copies=copies)
        block = _largest(functools.partial(_block, form, rows, config=config), width, fits)
        if block is not None:
            blocks[block] = None
    if not blocks:
        raise CompileError("a float layer does not fit this Config's scratchpads; use larger ones")
    return min(blocks, key=lambda it: _cycles(form, program, it, config) if form.product else 0)


def _tiles(form: Form, block: Block, config: Config) -> int:
    """The array's tiles across all the columns. Each block's last may be partly empty."""
    cuts = (map(len, cut_loop(form, at, block[at], config)) for at in form.loops_of(Kind.COLUMN))
    return sum(
        ceil_div(math.prod(size for size, _ in kind), config.cols) * math.prod(n for _, n in kind)
        for kind in itertools.product(*(Counter(cut).items() for cut in cuts))
    )


def _cycles(form: Form, program: Program, block: Block, config: Config) -> float:
    """A product's cost: that of the busiest unit, and a little for what the others may delay it."""
    product, b = form.product, form.statements[0].operands[2]
    assert product is not None
    assert isinstance(b, Access)
    counts = [ceil_div(size, part) for size, part in zip(form.sizes, block, strict=True)]
    (rows, columns), (bands, strips) = sides(form, block), sides(form, counts)
    height, width = sides(form, form.sizes)
    groups, format = ceil_div(product.depth, product.group), b.type.array_format
    passes = groups * ceil_div(product.group, config.rows) * _tiles(form, block, config) / strips
    array = passes * max(height / bands, timing.pass_cycles(1, config, format))

    def streamed(nbytes: float, memory: MemorySpace, whole: float, uses: int) -> float:
        stays = whole <= capacity(memory, config) * (1 - 1 / (2 * _CHUNKS))
        return nbytes / timing.rate(config) / (uses if stays else 1)

    depth = format.stored_rows(product.depth)
    bus = streamed(
        depth * max(columns, 2 * config.bus_bytes), MemorySpace.WEIGHT, depth * width, bands
    )
    bus += streamed(rows * product.depth, MemorySpace.ACTIVATION, rows * product.depth, strips)
    loads = [x for it in program.passes for x in it.loads]
    operands = sum(elements(span_of(x), block) * x.type.nbytes for x in loads) / timing.rate(config)
    bus += operands
    maps = [elements(it.span, block) for it in program.passes] + [rows * columns] * (groups - 1)
    lanes = sum(maps) / config.vector_lanes + _MAP_CYCLES * len(maps)
    commands = len(maps) + len(loads) + groups + 2 * product.depth / depths(form, block, config).b
    # With no room for the next block's operands, the lanes wait while those are loaded.
    waiting = 0 if _fits(form, program, block, config, copies=2) else operands
    each = max(_COMMAND_CYCLES, timing.fetch_cycles(config) * bool(config.memory_bits))
    cost = max(array, bus, lanes + waiting) + (bus + lanes) / 16 + each * commands
    return math.prod(counts) * cost
