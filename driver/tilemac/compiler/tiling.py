"""The cost model that picks a matrix product's tile sizes and loop order.

The result is cut into blocks. Each block stays in the accumulators while the depth streams past
in chunks, and is then stored. Large blocks need fewer loads and commands; small ones let the first
store start early and keep the last one short. The model prices each candidate in closed form.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tilemac_spec.config import Config

from . import timing
from .ir import Chip
from .layout import capacity, ceil_div, is_dense, scratchpad_layout
from .problem import MatmulProblem
from .ramp import MOST_PIECES

#: No side of a tile is longer, so that each fits a command's 16-bit counts.
_LONGEST_SIDE = 1 << 15
#: The share of its cycles that a program may give up to halve its commands, which cost the host
#: time to compile and to send.
_HALVING_PRICE = 0.0015


class Cut(NamedTuple):
    """A length cut into `count` pieces of whole units, as even as can be, the longer ones first."""

    length: int
    unit: int
    count: int
    longest: int

    @classmethod
    def of(cls, length: int, unit: int, limit: int) -> "Cut":
        """The fewest pieces of at most `limit` units."""
        units = ceil_div(length, unit)
        count = ceil_div(units, limit)
        return cls(length, unit, count, min(length, ceil_div(units, count) * unit))

    def sizes(self) -> list[tuple[int, int]]:
        """Each (size, how many pieces have it), as if the last unit were whole."""
        units, longer = divmod(ceil_div(self.length, self.unit), self.count)
        sizes = ((units + 1) * self.unit, longer), (units * self.unit, self.count - longer)
        return [(min(size, self.length), pieces) for size, pieces in sizes if pieces]

    def pieces(self) -> list[tuple[int, int]]:
        """The (start, size) of each piece."""
        pieces, start = [], 0
        for size, count in self.sizes():
            for _ in range(count):
                pieces.append((start, min(size, self.length - start)))
                start += size
        return pieces


class Tiling(NamedTuple):
    """How a product is cut, and whether the outer loop runs down the result or across it."""

    m: Cut
    n: Cut
    k: Cut
    rows_outermost: bool


def choose_tiling(problem: MatmulProblem, config: Config) -> Tiling:
    """The candidate with the lowest price."""
    best: tuple[float, Tiling] | None = None
    for floor, tiling in sorted(
        (_floor(t, problem, config), t) for t in _candidates(problem, config)
    ):
        if best and floor >= best[0]:
            break
        priced = _price(tiling, problem, config), tiling
        best = min(best or priced, priced)
    assert best
    return best[1]


def _limits(low: int, high: int) -> Iterator[int]:
    """`high`, and below it `low` times 1, 2, 3, 4, 6, 8, 12 and so on."""
    factor = 1
    while low * factor < high:
        yield low * factor
        factor += max(1, (1 << factor.bit_length()) // 4)
    yield high


def _candidates(problem: MatmulProblem, config: Config) -> Iterator[Tiling]:
    activations, weights = capacity(Chip.ACTIVATION, config), capacity(Chip.WEIGHT, config)
    # Each memory holds at least two tiles, so that one can fill while the other is in use.
    sums = config.accumulator_rows // 2
    widest = min(sums, weights // (2 * config.rows * config.cols), _LONGEST_SIDE // config.cols)
    if problem.bias:
        widest = min(widest, capacity(Chip.PARAMETER, config) // (8 * config.cols))
    widest = min(widest, ceil_div(problem.n, config.cols))
    for n in dict.fromkeys(Cut.of(problem.n, config.cols, limit) for limit in _limits(1, widest)):
        tiles = ceil_div(n.longest, config.cols)
        tallest = min(problem.m, sums // tiles, activations // (2 * config.rows))
        heights = _limits(config.rows, tallest)
        for m in dict.fromkeys(Cut.of(problem.m, 1, limit) for limit in heights):
            depth = min(activations // m.longest, weights // (tiles * config.cols), _LONGEST_SIDE)
            depths = (max(1, depth // (share * config.rows)) for share in (2, 4, 8, 16))
            for k in dict.fromkeys(Cut.of(problem.k, config.rows, limit) for limit in depths):
                yield Tiling(m, n, k, rows_outermost=True)
                if m.count > 1 and n.count > 1:
                    yield Tiling(m, n, k, rows_outermost=False)


def _read_cycles(rows: int, columns: Cut, pitch: int, config: Config) -> float:
    """Cycles to load a whole operand once."""
    if columns.count == 1 and is_dense(columns.length, pitch, config):
        return rows * pitch / config.bus_bytes
    return _sweep_cycles(rows, columns, 1, pitch, config)


def _sweep_cycles(rows: int, columns: Cut, itemsize: int, pitch: int, config: Config) -> float:
    sizes = columns.sizes()
    alignment = pitch
    if columns.count > 1:
        alignment = math.gcd(pitch, *(size * itemsize for size, _ in sizes))
    return sum(
        timing.transfer_cycles(rows * count, size * itemsize, alignment, config)
        for size, count in sizes
    )


def _array_cycles(m: Cut, problem: MatmulProblem, config: Config) -> int:
    """Each weight tile meets each piece of the rows, and takes a cycle a row to load."""
    vectors = max(m.length, m.count * config.rows)
    return vectors * ceil_div(problem.n, config.cols) * ceil_div(problem.k, config.rows)


def _with_commands(cycles: float, commands: int) -> float:
    return cycles * (1 + _HALVING_PRICE * math.log2(commands))


def _floor(tiling: Tiling, problem: MatmulProblem, config: Config) -> float:
    """A price that is quick to work out and never above `_price`."""
    m, n, k, _ = tiling
    traffic = max(problem.k * (problem.m + problem.n), 4 * problem.m * problem.n)
    cycles = max(_array_cycles(m, problem, config), traffic / config.bus_bytes)
    commands = m.count * n.count * (k.count + 1) + k.count * (m.count + n.count)
    return _with_commands(cycles * len(problem.batch), commands)


def _price(tiling: Tiling, problem: MatmulProblem, config: Config) -> float:
    """About the cycles that the engine takes, plus the price of the commands."""
    m, n, k, rows_outermost = tiling
    items, blocks = len(problem.batch), m.count * n.count
    dots = blocks * k.count

    # How many tiles of each operand its ring holds, and so how often the operand is loaded.
    a_size = scratchpad_layout(Chip.ACTIVATION, m.longest, k.longest, problem.a_pitch, config)[1]
    b_size = scratchpad_layout(Chip.WEIGHT, k.longest, n.longest, problem.b_pitch, config)[1]
    a_ring = capacity(Chip.ACTIVATION, config) // a_size
    b_ring = capacity(Chip.WEIGHT, config) // b_size
    a_passes = 1 if a_ring >= k.count * (1 if rows_outermost else m.count) else n.count
    b_passes = 1 if b_ring >= k.count * (n.count if rows_outermost else 1) else m.count
    a_once = _read_cycles(problem.m, k, problem.a_pitch, config)
    b_once = _read_cycles(problem.k, n, problem.b_pitch, config)
    commands = dots + blocks + k.count * (a_passes * m.count + b_passes * n.count)

    array = _array_cycles(m, problem, config)
    load = a_passes * a_once + b_passes * b_once + commands * timing.fetch_beats(config)
    store = _sweep_cycles(problem.m, n, 4, problem.c_pitch, config)

    # A ring's slot is free again only once it has been filled, used and signalled both ways.
    signals = timing.STORE_LATENCY + timing.array_latency(config)
    sums_ring = config.accumulator_rows // (m.longest * ceil_div(n.longest, config.cols))
    steady = max(
        load,
        array,
        store,
        (array + store + blocks * signals) / sums_ring,
        (array + load + dots * signals) / min(a_ring, b_ring),
        commands * timing.FETCH_LATENCY / timing.FETCH_AHEAD,
    )

    # The first sweep of the inner loop finds nothing on the chip, so its loads may set its pace.
    sweeps = m.count if rows_outermost else n.count
    first_sweep = a_once / sweeps + b_once if rows_outermost else a_once + b_once / sweeps
    first_block = a_once / m.count + b_once / n.count
    first_dot = first_block / k.count
    last_store = store / blocks
    # What the ramp pass leaves of the first loads and of the last store.
    if array / dots > first_dot:
        first_dot /= min(ceil_div(k.longest, config.rows), MOST_PIECES)
    piece = min(1.0, 1.5 * config.rows / m.longest)
    last_store = max(last_store * piece, last_store - (1 - piece) * array / dots / 2)
    last_block = array / blocks + last_store
    total = max(
        (items - 1) * steady + load + array / dots + last_store,
        items * steady - steady / sweeps + first_sweep + array / dots,
        first_dot + items * array + last_store,
        max(first_block + array / dots, first_dot + array / blocks) + items * store,
        first_dot + items * steady - steady / blocks + last_block,
    )
    return _with_commands(total, commands)
