"""The search for a matrix product's tile sizes and loop order, by a cost model in closed form.

The result is cut into blocks. Each stays in the accumulators while the depth streams past in
chunks, and is then stored. Large blocks need fewer loads and commands; small ones let the first
store start early and keep the last one short.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilemac_spec.config import Config

from ...errors import CompileError
from ..cost import timing
from ..cost.timing import Traffic
from ..passes.peel import MOST_DOTS, MOST_PIECES
from ..tile.ir import MemorySpace
from ..tile.layout import (
    LONGEST_SIDE,
    Cut,
    Piece,
    capacity,
    ceil_div,
    is_dense,
    limits,
    scratchpad_layout,
)
from .problem import MatmulProblem

#: The memory may be slower than is known. Cycles that a tiling would lose at so many times its
#: latency count with a small weight, which favours long rows where they cost next to nothing.
_SLOW_FACTOR, _SLOW_WEIGHT = 5, 0.02
#: From a block's rows and columns to the time that it takes.
Cycles = Callable[[int, int], float]


class Tiling(NamedTuple):
    """How a product is cut, and whether the outer loop runs down the result or across it."""

    m: Cut
    n: Cut
    k: Cut
    rows_outermost: bool

    def blocks(self) -> list[tuple[Piece, Piece]]:
        """The rows and the columns of each block of the result, in order."""
        blocks = itertools.product(self.m.pieces(), self.n.pieces())
        return sorted(blocks, key=lambda block: block if self.rows_outermost else block[::-1])


def choose_tiling(
    problem: MatmulProblem,
    config: Config,
    most_rows: Callable[[int], int] = lambda columns: 1 << 32,
    epilogue: Cycles | None = None,
) -> Tiling:
    """The cheapest candidate. A fused epilogue limits a block's rows, and has its own cycles."""
    stores = 0 if epilogue else 4 * problem.m * problem.n
    candidates = _candidates(problem, config, most_rows)
    if not (floors := sorted((_least_cost(it, problem, stores, config), it) for it in candidates)):
        raise CompileError(f"the accumulators and the weights cannot hold rows of {problem.n}")
    lowest, best = math.inf, floors[0][1]
    for floor, tiling in floors:
        if floor >= lowest:
            break
        lowest, best = min((lowest, best), (_cost(tiling, problem, config, epilogue), tiling))
    return best


def _candidates(
    problem: MatmulProblem, config: Config, most_rows: Callable[[int], int]
) -> Iterator[Tiling]:
    activations, weights = (
        capacity(MemorySpace.ACTIVATION, config),
        capacity(MemorySpace.WEIGHT, config),
    )
    # One pass's depth, and the bytes of one of its vectors and of its weights.
    step, vector = problem.format.step(config.rows), problem.format.vector_bytes(config.rows)
    tile = problem.format.load_cycles(config.rows) * config.cols
    # Each memory holds at least two tiles, so that one can fill while the other is in use.
    sums = config.accumulator_rows // 2
    widest = min(sums, weights // (2 * tile), LONGEST_SIDE // config.cols)
    if problem.bias:
        widest = min(widest, capacity(MemorySpace.PARAMETER, config) // (8 * config.cols))
    widest = min(widest, ceil_div(problem.n, config.cols))
    for n in dict.fromkeys(Cut.of(problem.n, config.cols, limit) for limit in limits(1, widest)):
        tiles = ceil_div(n.longest, config.cols)
        tallest = min(problem.m, sums // tiles, activations // (2 * vector), most_rows(n.longest))
        heights = limits(config.rows, tallest) if tallest else ()
        for m in dict.fromkeys(Cut.of(problem.m, 1, limit) for limit in heights):
            steps = min(activations // (m.longest * vector), weights // (tiles * tile))
            depths = (max(1, min(steps, LONGEST_SIDE // step) // share) for share in (2, 4, 8, 16))
            for k in dict.fromkeys(Cut.of(problem.k, step, limit) for limit in depths):
                yield Tiling(m, n, k, rows_outermost=True)
                if m.parts > 1 and n.parts > 1:
                    yield Tiling(m, n, k, rows_outermost=False)


class _Work(NamedTuple):
    """Cycles to load each operand once, of each unit alone, and of all with full pipelines."""

    a: float
    b: float
    load: float
    array: float
    store: float
    steady: float


def _least_cost(tiling: Tiling, problem: MatmulProblem, stores: int, config: Config) -> float:
    """A bound on `_cost` that is quick to work out. `stores` is the bytes that are written."""
    m, n, k, _ = tiling
    operands = problem.m * problem.k + problem.format.stored_rows(problem.k) * problem.n
    traffic = max(operands * problem.format.nbytes, stores)
    cycles = max(_array_cycles(m, problem, config), traffic / timing.rate(config))
    commands = m.parts * n.parts * (k.parts + 1) + k.parts * (m.parts + n.parts)
    return _with_commands(cycles * len(problem.batch), commands, problem)


def _cost(tiling: Tiling, problem: MatmulProblem, config: Config, epilogue: Cycles | None) -> float:
    """About the cycles that the engine takes, plus the cost of commands and of short rows."""
    m, n, k, rows_outermost = tiling
    items, blocks = len(problem.batch), m.parts * n.parts
    dots = blocks * k.parts
    format, size = problem.format, problem.format.nbytes

    # How many tiles each memory holds, and so how often each operand is loaded.
    a_tile = m.longest, k.longest * size, problem.a_pitch
    b_tile = format.stored_rows(k.longest), n.longest * size, problem.b_pitch
    a_size = scratchpad_layout(MemorySpace.ACTIVATION, *a_tile, config, format)[1]
    b_size = scratchpad_layout(MemorySpace.WEIGHT, *b_tile, config, format)[1]
    a_buffers = capacity(MemorySpace.ACTIVATION, config) // a_size
    b_buffers = capacity(MemorySpace.WEIGHT, config) // b_size
    sums_buffers = config.accumulator_rows // (m.longest * ceil_div(n.longest, config.cols))
    a_passes = 1 if a_buffers >= k.parts * (1 if rows_outermost else m.parts) else n.parts
    b_passes = 1 if b_buffers >= k.parts * (n.parts if rows_outermost else 1) else m.parts
    commands = dots + blocks + k.parts * (a_passes * m.parts + b_passes * n.parts)

    a = _read(problem.m, k, size, problem.a_pitch, config)
    b = _read(format.stored_rows(problem.k), n, size, problem.b_pitch, config)
    c = _sweep(problem.m, n, 4, problem.c_pitch, config)
    a_once, b_once = a.cycles(config), b.cycles(config)
    load = a_passes * a_once + b_passes * b_once + commands * timing.fetch_cycles(config)
    array = _array_cycles(m, problem, config)
    drain = sum(timing.drain_cycles(problem.m * count, size, config) for size, count in n.sizes())
    store = max(drain, c.cycles(config, timing.WRITE_DELAY))
    if epilogue:
        store = blocks * epilogue(m.longest, n.longest)

    # A buffer is free again only once it has been filled, used and signalled both ways.
    latency = timing.latency(config)
    signals = latency + timing.STORE_DELAY + timing.array_latency(config, format)
    steady = max(
        load + c.busy * bool(config.memory_bits),
        array,
        store,
        (array + store + blocks * signals) / sums_buffers,
        (array + load + dots * signals) / min(a_buffers, b_buffers),
        commands * (latency + timing.FETCH_DELAY) / timing.FETCH_AHEAD,
    )
    a_slow, b_slow, c_slow = (it.cycles(config, (_SLOW_FACTOR - 1) * latency) for it in (a, b, c))
    slow_fetch = commands * _SLOW_FACTOR * latency / timing.FETCH_AHEAD
    slow = max(a_passes * a_slow + b_passes * b_slow, c_slow, slow_fetch)
    work = _Work(a_once, b_once, load, array, store, steady)
    cycles = (items - 1) * steady + _first_product(tiling, work, config)
    return _with_commands(cycles + _SLOW_WEIGHT * items * max(0, slow - steady), commands, problem)


def _first_product(tiling: Tiling, work: _Work, config: Config) -> float:
    """The cycles of a product that starts and ends with empty pipelines."""
    m, n, k, rows_outermost = tiling
    blocks = m.parts * n.parts
    block_loads, block_store = work.a / m.parts + work.b / n.parts, work.store / blocks
    dot_loads, dot = block_loads / k.parts, work.array / blocks / k.parts
    sweeps, inner = (m.parts, n.parts) if rows_outermost else (n.parts, m.parts)
    outer_loads, inner_loads = (work.a, work.b) if rows_outermost else (work.b, work.a)

    # What peeling leaves of the array's wait at the start, and of the last store.
    start = dot_loads
    if dot > dot_loads:
        lead = min(k.parts, MOST_DOTS) * (dot - dot_loads)
        next_loads = dot_loads if k.parts > MOST_DOTS else inner_loads / inner / k.parts
        first_piece = dot_loads / min(ceil_div(k.longest, k.unit), MOST_PIECES)
        start = max(first_piece, next_loads - lead)
    last_piece = min(1.0, 1.5 * config.rows / m.longest)
    end = max(block_store * last_piece, block_store - (1 - last_piece) * dot / 2)

    # The first sweep of the inner loop finds nothing on the chip, so its loads may set its pace.
    first_sweep = outer_loads / sweeps + inner_loads
    return max(
        work.load + dot + end,
        first_sweep + dot + work.steady * (1 - 1 / sweeps),
        start + work.array + end,
        max(block_loads + dot, start + work.array / blocks) + work.store,
        start + work.steady * (1 - 1 / blocks) + work.array / blocks + end,
    )


def _read(rows: int, columns: Cut, itemsize: int, pitch: int, config: Config) -> Traffic:
    """The traffic of loading a whole operand once."""
    if columns.parts == 1 and is_dense(columns.length * itemsize, pitch, config):
        return timing.traffic(1, rows * pitch, 0, config)
    return _sweep(rows, columns, itemsize, pitch, config)


def _sweep(rows: int, columns: Cut, itemsize: int, pitch: int, config: Config) -> Traffic:
    """The traffic of moving a matrix in strips of columns."""
    sizes = columns.sizes()
    alignment = math.gcd(pitch, *(size * itemsize for size, _ in sizes if columns.parts > 1))
    strips = (timing.traffic(rows * n, size * itemsize, alignment, config) for size, n in sizes)
    return Traffic(*map(sum, zip(*strips, strict=True)))


def _array_cycles(m: Cut, problem: MatmulProblem, config: Config) -> int:
    """Each weight tile meets each piece of the rows, and takes some cycles to load."""
    vectors = max(m.length, m.parts * timing.pass_cycles(1, config, problem.format))
    steps = ceil_div(problem.k, problem.format.step(config.rows))
    return vectors * ceil_div(problem.n, config.cols) * steps


def _with_commands(cycles: float, commands: int, problem: MatmulProblem) -> float:
    return cycles * (1 + problem.halving_cost * math.log2(commands))
