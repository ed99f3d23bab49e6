"""The search for a convolution's block of sums, its chunk of the window, and its loop order."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from tilemac_spec.config import Config

from ..cost import timing
from ..tile.ir import MemorySpace
from ..tile.layout import LONGEST_SIDE, Cut, capacity, ceil_div, limits
from ..tile.windows import Pair, Window
from .cuts import MOST_TAPS
from .epilogue import Epilogue

#: A unit that is not the busiest still gets in the way now and then, by about this share.
_INTERFERENCE = 0.03
#: A command also costs the host time and the device memory, which count as this many cycles.
_COMMAND_CYCLES = 2


class ConvProblem(NamedTuple):
    """The sizes of a layer. `channels` and `columns` are the inputs and outputs of one group."""

    batch: int
    height: int
    width: int
    groups: int
    channels: int
    columns: int
    #: Bytes from one pixel of the input to the next.
    pitch: int
    window: Window
    epilogue: Epilogue
    #: If weights are streamed, the most bytes of them that a block may need.
    weight_room: int | None


class ConvTiling(NamedTuple):
    """The longest piece of each dimension."""

    height: int
    width: int
    columns: int
    taps: Pair
    channels: int
    positions_outermost: bool


@functools.lru_cache(maxsize=1024)
def choose_conv_tiling(problem: ConvProblem, config: Config) -> ConvTiling:
    """The candidate with the fewest estimated cycles."""
    return min(_candidates(problem, config), key=lambda it: _cycles(it, problem, config))


def _even(length: int, unit: int, most_units: int) -> list[int]:
    cuts = (Cut.of(length, unit, limit) for limit in limits(1, max(1, most_units)))
    return list(dict.fromkeys(cut.longest for cut in cuts))


def _candidates(problem: ConvProblem, config: Config) -> Iterator[ConvTiling]:
    # Each memory holds two blocks' worth, so that one can fill while the other is in use.
    sums = min(config.accumulator_rows // 2, LONGEST_SIDE)
    widest = min(sums, LONGEST_SIDE // config.cols)
    if problem.weight_room:
        depth = problem.window.size * problem.channels
        widest = min(widest, problem.weight_room // (depth * config.cols))
    orders = [False] if problem.weight_room else [True, False]
    for columns in _even(problem.columns, config.cols, widest):
        positions = min(
            sums // ceil_div(columns, config.cols), problem.epilogue.most_rows(columns, config)
        )
        if positions < 1 and columns > config.cols:
            return
        for width in _even(problem.width, 1, positions):
            for height in _even(problem.height, 1, positions // width):
                chunks = _chunks(height, width, columns, problem, config)
                for chunk, order in itertools.product(chunks, orders):
                    yield ConvTiling(height, width, columns, *chunk, order)


def _seen(window: Window, axis: int, positions: int) -> int:
    return window.span(axis, positions) if window.taps[axis] > 1 else positions


def _chunks(
    height: int, width: int, columns: int, problem: ConvProblem, config: Config
) -> Iterator[tuple[Pair, int]]:
    """One dot's kernel size and channels: the whole kernel if it fits, else a row or an element."""
    activations = capacity(MemorySpace.ACTIVATION, config) // 3
    weights = max(capacity(MemorySpace.WEIGHT, config) // 3, config.rows * config.cols)
    along_h, along_w = (min(taps, MOST_TAPS) for taps in problem.window.taps)
    for taps in (along_h, along_w), (1, along_w), (1, 1):
        window = problem.window._replace(taps=taps)
        seen = _seen(window, 0, height) * _seen(window, 1, width)
        most = min(activations // seen, weights // (window.size * columns), LONGEST_SIDE // taps[1])
        if most >= min(problem.channels, config.rows):
            steps = ceil_div(most, config.rows) if most >= problem.channels else most // config.rows
            for limit in {steps, ceil_div(steps, 2), ceil_div(steps, 4)}:
                yield taps, Cut.of(problem.channels, config.rows, limit).longest
            return


def _cycles(tiling: ConvTiling, problem: ConvProblem, config: Config) -> float:
    """The busiest unit sets the pace. A layer of few blocks overlaps its neighbours less."""
    height, width = Cut.of(problem.height, 1, tiling.height), Cut.of(problem.width, 1, tiling.width)
    epilogue = problem.epilogue
    positions = problem.batch * height.parts * width.parts
    column_blocks = ceil_div(problem.columns, tiling.columns)
    blocks = positions * column_blocks * problem.groups
    window = problem.window._replace(taps=tiling.taps)
    tap_parts = math.prod(map(ceil_div, problem.window.taps, tiling.taps))
    chunks = tap_parts * ceil_div(problem.channels, tiling.channels)

    run = tiling.taps[1] if window.dilation[1] == 1 else 1
    channels = Cut.of(problem.channels, config.rows, ceil_div(tiling.channels, config.rows))
    passes = sum(count * ceil_div(run * size, config.rows) for size, count in channels.sizes())
    passes *= tap_parts * window.size // run * ceil_div(problem.columns, config.cols)
    vectors = sum(
        h_count * w_count * max(h * w, config.rows)
        for (h, h_count), (w, w_count) in itertools.product(height.sizes(), width.sizes())
    )
    matrix = problem.batch * problem.groups * passes * vectors

    rows, length = _seen(window, 0, tiling.height), tiling.channels
    seen_width = _seen(window, 1, tiling.width)
    a_bytes, b_bytes = rows * seen_width * length, window.size * length * tiling.columns
    contiguous = length == problem.pitch and (window.taps[1] > 1 or window.stride[1] == 1)
    rows, length = (rows, length * seen_width) if contiguous else (rows * seen_width, length)
    a_cycles = timing.traffic(rows, length, problem.pitch, config).cycles(timing.READ_BURST_CYCLES)
    a_cycles += timing.fetch_beats(config) * (1 + 2 * (window.size > 1))
    b_cycles = b_bytes / config.bus_bytes + timing.fetch_beats(config)
    # A tile is loaded again unless all that was loaded since its last use fits beside it.
    a_between, b_between = (1, column_blocks * problem.groups)
    if not tiling.positions_outermost:
        a_between, b_between = positions, 1
    a_stays = (a_between * chunks + 1) * a_bytes <= capacity(MemorySpace.ACTIVATION, config)
    b_stays = (b_between * chunks + 1) * b_bytes <= capacity(MemorySpace.WEIGHT, config)
    each = a_cycles / (column_blocks if a_stays else 1) + b_cycles / (positions if b_stays else 1)
    commands = chunks + (1 if epilogue.raw else 2 + 3 * epilogue.steps) + epilogue.column_values
    loads = blocks * (chunks * each + commands * timing.fetch_beats(config))

    drain = epilogue.cycles(tiling.height * tiling.width, tiling.columns, config)
    mean_rows = problem.height * problem.width / (height.parts * width.parts)
    drains = blocks * epilogue.cycles(mean_rows, tiling.columns, config)
    others = len(epilogue.operand_bytes) - epilogue.steps
    outputs = problem.batch * problem.height * problem.width * problem.groups * problem.columns
    loads += others * outputs / min(tiling.columns, config.bus_bytes)
    ends = min(1, 2 / positions) * (a_cycles + drain)
    extra = _INTERFERENCE * (loads + drains) + _COMMAND_CYCLES * blocks * (commands + 2 * chunks)
    return max(matrix, loads, drains) + ends + extra
