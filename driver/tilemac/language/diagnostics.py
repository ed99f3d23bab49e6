"""When a device cannot run a traced kernel: the user's line, and what would fit."""

import math
from collections.abc import Callable, Mapping

from tilemac_spec.config import Config
from tilemac_spec.memory import round_up

from ..compiler.origins import located
from ..compiler.passes.allocate import DoesNotFit, allocate
from ..compiler.passes.lifetimes import Lifetimes
from ..compiler.tile.builder import Kernel
from ..compiler.tile.ir import Dot, FloatMap, Map, MemorySpace, Store, Tile
from ..compiler.tile.layout import capacity
from ..errors import CompileError
from .dtypes import TYPES
from .tracing.trace import Trace

#: What a command's counts can hold.
_LONGEST_SIDE = 2**16 - 1
_ON_FLOAT_LANES = (
    "so do tl.arange, tl.argmax, tl.argmin and storing any float that was not loaded. "
    "On this one, scale integers with tl.requantize"
)
_HOLDERS = {
    MemorySpace.ACTIVATION: "the scratchpad for a dot's left operands",
    MemorySpace.WEIGHT: "the scratchpad for a dot's right operands",
    MemorySpace.PARAMETER: "the vector unit's scratchpad",
    MemorySpace.ACCUMULATOR: "the accumulators",
}


class TooLarge(CompileError):
    """Blocks do not fit the chip. `program` is the number of the one that they are in."""

    program = 0


def explain(
    error: CompileError, kernel: Kernel, trace: Trace, programs: range, config: Config
) -> CompileError:
    """An error from lowering these programs, in the user's terms."""
    places = [(at, origin) for at in programs for origin in trace.programs[at].origins]
    if isinstance(error, DoesNotFit) and error.tile and error.memory:
        program, origin = places[error.tile.number]
        too_large = TooLarge(str(located(_no_room(error.tile, error.memory, config), origin)))
        too_large.program = program
        return too_large
    for op, (_, origin) in zip(kernel.ops, places, strict=True):
        if isinstance(op, FloatMap) and not config.float_lanes:
            return located(f"{error}; {_ON_FLOAT_LANES}", origin)
        shape = op.shape[1:] if isinstance(op, FloatMap) else (op.tile.rows, op.tile.columns)
        if max(shape) > _LONGEST_SIDE:
            return located(f"a block's sides are at most {_LONGEST_SIDE:,}, not {shape}", origin)
        if isinstance(op, Map) and op.unit and op.unit not in config.units:
            return located(str(error), origin)
        copies = isinstance(op, Store) and not isinstance(kernel.ops[op.tile.number], Dot)
        if (copies or isinstance(op, Map)) and not config.lanes:
            return located(f"{error}; it can store a dot's sums, with a bias", origin)
    return located(str(error), places[-1][1])


def _no_room(tile: Tile, memory: MemorySpace, config: Config) -> str:
    dtype = next(dtype for dtype, type in TYPES.items() if type is tile.type)
    unit = {MemorySpace.ACTIVATION: config.rows, MemorySpace.PARAMETER: 1}.get(memory, config.cols)
    room = capacity(memory, config) * (4 * config.cols if memory is MemorySpace.ACCUMULATOR else 1)

    def size(rows: int, columns: int) -> int:
        return rows * round_up(columns, unit) * dtype.itemsize

    rows, columns = shape = tile.rows, tile.columns
    needs = f"a {shape} block of {dtype} needs {size(*shape):,} bytes of {_HOLDERS[memory]}"
    if size(*shape) <= room:
        return (
            f"{needs}, and other blocks in use leave no such room in this device's {room:,}; "
            "smaller blocks would fit, or fewer at once"
        )
    while size(rows, columns) > room:
        rows, columns = (-(-rows // 2), columns) if rows >= columns else (rows, -(-columns // 2))
    return f"{needs}, and this device has {room:,}; by itself {rows, columns} would fit"


def sizes_that_fit(
    sizes: Mapping[str, int], retrace: Callable[[dict[str, int]], Kernel], config: Config
) -> dict[str, int] | None:
    """Smaller values of some constants, with which the kernel that `retrace` gives does fit."""
    sizes = dict(sizes)
    kernel = retrace(sizes)
    while True:
        try:
            allocate(kernel.ops, config)
        except DoesNotFit as error:
            memory = error.memory
        else:
            return sizes
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            halved = _halved(name, sizes, kernel, retrace)
            if halved and _areas(halved[1], memory) < _areas(kernel, memory):
                sizes, kernel = halved
                break
        else:
            return None


def _halved(
    name: str, sizes: dict[str, int], kernel: Kernel, retrace: Callable[[dict[str, int]], Kernel]
) -> tuple[dict[str, int], Kernel] | None:
    """Halve one constant until some tile changes: a block may be far larger than its array."""
    shapes = {op.tile[1:] for op in kernel.ops if op.tile}
    while sizes[name] > 1:
        sizes = sizes | {name: sizes[name] // 2}
        try:
            smaller = retrace(sizes)
        except Exception:  # The kernel need not accept values that its author never gave it.
            return None
        if {op.tile[1:] for op in smaller.ops if op.tile} != shapes:
            return sizes, smaller
    return None


def _areas(kernel: Kernel, memory: MemorySpace | None) -> list[int]:
    """The sizes that tiles have in a memory, the largest first."""
    lifetimes = Lifetimes(kernel.ops)
    tiles = (op.tile for op in kernel.ops if op.tile and memory in lifetimes.spaces(op.tile))
    return sorted({math.prod((t.rows, t.columns, t.type.nbytes)) for t in tiles}, reverse=True)
