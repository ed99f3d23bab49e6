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
from .depthwise import Filter
from .epilogue import Epilogue

#: A unit that is not the busiest still gets in the way now and then, by about this share.
_INTERFERENCE = 0.03
#: A command also costs the host time and the device memory, which count as this many cycles.
_COMMAND_CYCLES = 2
#: Unfolding the input multiplies its traffic, so it must cut the passes to under this share.
_UNFOLDED = 0.8
#: The search for a kernel's pieces grows with the square of its taps.
_MOST_FILTER_TAPS = 64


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
    #: Whether the input is on the chip already, and whether other layers come between the bands.
    resident: bool = False
    banded: bool = False
    #: Whether each of the `columns` has one channel of its own, in the array's depthwise mode.
    depthwise: bool = False


class ConvTiling(NamedTuple):
    """The longest piece of each dimension."""

    height: int
    width: int
    columns: int
    taps: Pair
    channels: int
    positions_outermost: bool
    #: Whether the input is loaded once for each column of outputs, so that a window is one run.
    unfolded: bool = False


@functools.lru_cache(maxsize=1024)
def choose_conv_tiling(problem: ConvProblem, config: Config) -> ConvTiling | None:
    """The candidate with the fewest estimated cycles. Only a depthwise problem may have none."""
    cycles = _depthwise_cycles if problem.depthwise else _cycles
    candidates = _candidates(problem, config)
    return min(candidates, key=lambda it: cycles(it, problem, config), default=None)


def _even(length: int, unit: int, most_units: int) -> list[int]:
    cuts = (Cut.of(length, unit, limit) for limit in limits(1, max(1, most_units)))
    return list(dict.fromkeys(cut.longest for cut in cuts))


def _candidates(problem: ConvProblem, config: Config) -> Iterator[ConvTiling]:
    # Each memory holds two blocks' worth, so that one can fill while the other is in use.
    sums = min(config.accumulator_rows // 2, LONGEST_SIDE)
    widest = min(sums, LONGEST_SIDE // config.cols)
    if problem.weight_room:
        depth = problem.window.size * problem.channels
        depth *= config.rows if problem.depthwise else 1
        widest = min(widest, problem.weight_room // (depth * config.cols))
    orders = [False] if problem.weight_room or problem.depthwise else [True, False]
    for columns in _even(problem.columns, config.cols, widest):
        positions = min(
            sums // ceil_div(columns, config.cols), problem.epilogue.most_rows(columns, config)
        )
        if positions < 1 and columns > config.cols:
            return
        for width in _even(problem.width, 1, positions):
            for height in _even(problem.height, 1, positions // width):
                whole = ConvTiling(height, width, columns, problem.window.taps, columns, False)
                if problem.depthwise:
                    yield from [whole] * _filter_fits(whole, problem, config)
                    continue
                chunks = _chunks(height, width, columns, problem, config)
                for chunk, order in itertools.product(chunks, orders):
                    yield ConvTiling(height, width, columns, *chunk, order)
                whole = whole._replace(channels=problem.channels, unfolded=True)
                if _can_unfold(whole, problem, config):
                    yield from (whole._replace(positions_outermost=order) for order in orders)


def _filter_fits(tiling: ConvTiling, problem: ConvProblem, config: Config) -> bool:
    window = problem.window
    seen = _seen(window, 0, tiling.height) * _seen(window, 1, tiling.width) * tiling.columns
    if max(window.taps) > _MOST_FILTER_TAPS:
        return False
    if seen > capacity(MemorySpace.ACTIVATION, config) // 3 and not problem.resident:
        return False
    weights = _filter(window, tiling.height, tiling.width, config.rows).depth * tiling.columns
    return weights <= capacity(MemorySpace.WEIGHT, config) // 3


def _can_unfold(tiling: ConvTiling, problem: ConvProblem, config: Config) -> bool:
    """Whether that fits, and saves passes: a kernel's rows no longer each end in a short one."""
    window, (height, width) = problem.window, problem.window.taps
    run = width * problem.channels
    return (
        not problem.resident
        and (problem.channels, window.dilation) == (problem.pitch, (1, 1))
        and ceil_div(height * run, config.rows) < _UNFOLDED * height * ceil_div(run, config.rows)
        and height * run * tiling.columns <= capacity(MemorySpace.WEIGHT, config) // 3
        and height * run <= LONGEST_SIDE
        and tiling.width * window.span(0, tiling.height) * run
        <= capacity(MemorySpace.ACTIVATION, config) // 3
    )


@functools.lru_cache(maxsize=4096)
def _filter(window: Window, height: int, width: int, rows: int) -> Filter:
    return Filter(window, height, width, rows)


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
        most = min(weights // (window.size * columns), LONGEST_SIDE // taps[1])
        most = most if problem.resident else min(most, activations // seen)
        if most >= min(problem.channels, config.rows):
            steps = ceil_div(most, config.rows) if most >= problem.channels else most // config.rows
            for limit in {steps, ceil_div(steps, 2), ceil_div(steps, 4)}:
                yield taps, Cut.of(problem.channels, config.rows, limit).longest
            return


def _cycles(tiling: ConvTiling, problem: ConvProblem, config: Config) -> float:
    """The busiest unit sets the pace. A layer of few blocks overlaps its neighbours less."""
    height, width = Cut.of(problem.height, 1, tiling.height), Cut.of(problem.width, 1, tiling.width)
    positions = problem.batch * height.parts * width.parts
    column_blocks = ceil_div(problem.columns, tiling.columns)
    window = problem.window._replace(taps=tiling.taps)
    tap_parts = math.prod(map(ceil_div, problem.window.taps, tiling.taps))
    chunks = tap_parts * ceil_div(problem.channels, tiling.channels)

    gapless = not problem.resident or tiling.channels == problem.pitch
    run = tiling.taps[1] if window.dilation[1] == 1 and gapless else 1
    run = window.size if tiling.unfolded else run
    channels = Cut.of(problem.channels, config.rows, ceil_div(tiling.channels, config.rows))
    passes = sum(count * ceil_div(run * size, config.rows) for size, count in channels.sizes())
    passes = passes * tap_parts * window.size // run + problem.epilogue.passes
    passes *= ceil_div(problem.columns, config.cols)
    vectors = sum(
        h_count * w_count * max(h * w, config.rows)
        for (h, h_count), (w, w_count) in itertools.product(height.sizes(), width.sizes())
    )
    matrix = problem.batch * problem.groups * passes * vectors

    a_bytes, a_cycles = _input_cost(tiling, problem, config)
    b_bytes = window.size * tiling.channels * tiling.columns
    b_cycles = b_bytes / timing.rate(config) + timing.fetch_cycles(config)
    # A tile is loaded again unless all that was loaded since its last use fits beside it.
    a_between, b_between = (1, column_blocks * problem.groups)
    if not tiling.positions_outermost:
        a_between, b_between = positions, 1
    a_stays = (a_between * chunks + 1) * a_bytes <= capacity(MemorySpace.ACTIVATION, config)
    a_stays = a_stays and not tiling.unfolded
    b_stays = (b_between * chunks + 1) * b_bytes <= capacity(MemorySpace.WEIGHT, config)
    each = a_cycles / (column_blocks if a_stays else 1) + b_cycles / (positions if b_stays else 1)
    return _total(tiling, problem, config, matrix, chunks * each, a_cycles, chunks)


def _depthwise_cycles(tiling: ConvTiling, problem: ConvProblem, config: Config) -> float:
    height, width = Cut.of(problem.height, 1, tiling.height), Cut.of(problem.width, 1, tiling.width)
    matrix = sum(
        h_count * w_count * _filter(problem.window, h, w, config.rows).cycles
        for (h, h_count), (w, w_count) in itertools.product(height.sizes(), width.sizes())
    )
    matrix *= problem.batch * ceil_div(problem.columns, config.cols)
    one, a_cycles = (
        _filter(problem.window, *tiling[:2], config.rows),
        _input_cost(tiling, problem, config)[1],
    )
    positions = problem.batch * height.parts * width.parts
    loading = a_cycles + one.depth * tiling.columns / timing.rate(config) / positions
    return _total(tiling, problem, config, matrix, loading, a_cycles, one.passes)


def _input_cost(tiling: ConvTiling, problem: ConvProblem, config: Config) -> tuple[int, float]:
    """The bytes of one tile of the input, and the cycles that loading it takes."""
    if problem.resident:
        return 0, 0
    window, length = problem.window._replace(taps=tiling.taps), tiling.channels
    rows, seen_width = _seen(window, 0, tiling.height), _seen(window, 1, tiling.width)
    if tiling.unfolded:
        rows, length = window.span(0, tiling.height) * tiling.width, length * window.taps[1]
    elif length == problem.pitch and (window.taps[1] > 1 or window.stride[1] == 1):
        length *= seen_width
    else:
        rows *= seen_width
    cycles = timing.traffic(rows, length, problem.pitch, config).cycles(config)
    cycles += tiling.unfolded * rows * length / timing.rate(config)
    return rows * length, cycles + timing.fetch_cycles(config) * (1 + 2 * (window.size > 1))


def _total(
    tiling: ConvTiling,
    problem: ConvProblem,
    config: Config,
    matrix: float,
    loading: float,
    first_load: float,
    dots: int,
) -> float:
    """From the array's cycles for the layer, and each block's `loading` cycles and `dots`."""
    height, width = Cut.of(problem.height, 1, tiling.height), Cut.of(problem.width, 1, tiling.width)
    epilogue, positions = problem.epilogue, problem.batch * height.parts * width.parts
    column_blocks = ceil_div(problem.columns, tiling.columns) * problem.groups
    blocks = positions * column_blocks
    commands = dots + (1 if epilogue.raw else 2 + 3 * epilogue.steps) + epilogue.column_values
    commands += 2 * ceil_div(tiling.columns, config.cols) * bool(epilogue.passes)
    loads = blocks * (loading + commands * timing.fetch_cycles(config))

    drain = epilogue.cycles(tiling.height * tiling.width, tiling.columns, config)
    mean_rows = problem.height * problem.width / (height.parts * width.parts)
    drains = blocks * epilogue.cycles(mean_rows, tiling.columns, config)
    # The vector unit keeps the columns' values from one block to the next, if they are the same.
    if tiling.columns <= config.vector_columns and not epilogue.raw:
        copies = column_blocks * (problem.batch if problem.banded else 1)
        copies = blocks if tiling.positions_outermost and column_blocks > 1 else copies
        drains -= (blocks - copies) * epilogue.column_values * tiling.columns
    others = len(epilogue.operand_bytes) - epilogue.steps
    outputs = problem.batch * problem.height * problem.width * problem.groups * problem.columns
    loads += others * outputs / min(tiling.columns, timing.rate(config))
    if config.memory_bits:
        # On a DRAM the results take their turn with the loads.
        stores = timing.traffic(
            outputs // tiling.columns, tiling.columns * epilogue.result_bytes, 0, config
        )
        loads += stores.busy * epilogue.stored
    ends = min(1, 2 / positions) * (first_load + drain)
    extra = _INTERFERENCE * (loads + drains) + _COMMAND_CYCLES * blocks * (commands + 2 * dots)
    return max(matrix, loads, drains) + ends + extra
