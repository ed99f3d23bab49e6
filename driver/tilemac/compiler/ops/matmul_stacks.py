"""A batch of small products, in stacks that the hardware's plane loops walk.

One product takes four commands, which cost more than its arithmetic if it is small. A stack of
evenly spaced products takes about as many, with each product as one plane of the tiles.
"""

import math
from collections.abc import Iterator

import numpy as np

from tilemac_spec.config import Config

from ..tile.ir import MemorySpace
from ..tile.layout import LONGEST_SIDE, Cut, capacity, ceil_div, scratchpad_layout
from .matmul_tiling import Tiling
from .problem import MatmulProblem, Stack

#: What one more stack is taken to cost, in beats of the bus.
_STACK_BEATS = 32
#: Each on-chip memory holds this many stacks, so that no unit waits for room.
_BUFFERS = 3
#: Runs of evenly spaced products are looked for among every nth product, up to this n.
_LONGEST_PERIOD = 32


def choose_stacks(problem: MatmulProblem, config: Config) -> tuple[Tiling, list[Stack]] | None:
    """A tiling that cuts nothing, and the stacks. None if they would not halve the commands."""
    most = _most_planes(problem, config)
    if 2 * most < 3 + ceil_div(problem.n, config.cols):
        return None
    m, n, k = (Cut.of(side, 1, side) for side in (problem.m, problem.n, problem.k))
    stacks = _stacks(_in_long_runs(np.array(problem.batch)), most)
    return Tiling(m, n, k, rows_outermost=True), list(stacks)


def _most_planes(problem: MatmulProblem, config: Config) -> int:
    """Nothing overlaps the first stack's loads or the last one's store, so those must be short."""
    m, n, k, format = problem.m, problem.n, problem.k, problem.format
    bias_fits = 4 * n * _BUFFERS <= capacity(MemorySpace.PARAMETER, config)
    if max(n, k) > LONGEST_SIDE or (problem.bias and not bias_fits):
        return 0
    sizes = {MemorySpace.ACCUMULATOR: m * ceil_div(n, config.cols)}
    for memory, rows, columns, pitch in (
        (MemorySpace.ACTIVATION, m, k, problem.a_pitch),
        (MemorySpace.WEIGHT, format.stored_rows(k), n, problem.b_pitch),
    ):
        layout = scratchpad_layout(memory, rows, columns * format.nbytes, pitch, config, format)
        sizes[memory] = rows * layout[0]
    fit = min(capacity(memory, config) // (_BUFFERS * size) for memory, size in sizes.items())
    nbytes = sizes[MemorySpace.ACTIVATION] + sizes[MemorySpace.WEIGHT] + 4 * m * n
    beats = max(nbytes // config.bus_bytes, m)
    # This is where planes * beats + products / planes * _STACK_BEATS is least.
    return min(fit, math.isqrt(len(problem.batch) * _STACK_BEATS // beats))


def _in_long_runs(offsets: np.ndarray) -> np.ndarray:
    """The products in another order, if broadcasting along a short axis breaks up this one."""

    def by_period(period: int) -> np.ndarray:
        return offsets[np.argsort(np.arange(len(offsets)) % period, kind="stable")]

    def breaks(order: np.ndarray) -> int:
        return int(np.count_nonzero(np.diff(order, 2, axis=0).any(axis=1)))

    if breaks(offsets) * _LONGEST_PERIOD < len(offsets):
        return offsets
    return min(map(by_period, range(1, _LONGEST_PERIOD + 1)), key=breaks)


def _stacks(offsets: np.ndarray, most: int) -> Iterator[Stack]:
    first = 0
    while first < len(offsets):
        steps = np.diff(offsets[first : first + most], axis=0)
        # A store cannot step backwards.
        is_even = (steps == steps[:1]).all(axis=1) & (steps[:, 2] > 0)
        planes = 1 + int(np.logical_and.accumulate(is_even).sum())
        pitches = steps[0].tolist() if planes > 1 else (0, 0, 0)
        yield Stack(tuple(offsets[first].tolist()), tuple(pitches), planes)
        first += planes
