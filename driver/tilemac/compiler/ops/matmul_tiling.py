"""The search for a matrix product's tile sizes and loop order.

The result is cut into blocks. Each block stays in the accumulators while the depth streams past
in chunks, and is then stored.
"""

from collections.abc import Iterator

from tilemac_spec.config import Config

from ...errors import CompileError
from ..cost.matmul import price, price_floor
from ..tile.ir import Chip
from ..tile.layout import capacity, ceil_div
from .cuts import LONGEST_SIDE, Cut, Tiling, limits
from .problem import MatmulProblem


def choose_tiling(problem: MatmulProblem, config: Config, *, whole_rows: bool = False) -> Tiling:
    """The candidate with the lowest price. With `whole_rows`, a block is as wide as the result."""
    suitable = (it for it in _candidates(problem, config) if it.n.parts == 1 or not whole_rows)
    if not (floors := sorted((price_floor(it, problem, config), it) for it in suitable)):
        raise CompileError(f"the accumulators and the weights cannot hold rows of {problem.n}")
    lowest, best = float("inf"), floors[0][1]
    for floor, tiling in floors:
        if floor >= lowest:
            break
        lowest, best = min((lowest, best), (price(tiling, problem, config), tiling))
    return best


def _candidates(problem: MatmulProblem, config: Config) -> Iterator[Tiling]:
    activations, weights = capacity(Chip.ACTIVATION, config), capacity(Chip.WEIGHT, config)
    # One pass's depth, and the bytes of one of its vectors and of its weights.
    step, vector = problem.format.step(config.rows), problem.format.vector_bytes(config.rows)
    tile = problem.format.load_cycles(config.rows) * config.cols
    # Each memory holds at least two tiles, so that one can fill while the other is in use.
    sums = config.accumulator_rows // 2
    widest = min(sums, weights // (2 * tile), LONGEST_SIDE // config.cols)
    if problem.bias:
        widest = min(widest, capacity(Chip.PARAMETER, config) // (8 * config.cols))
    widest = min(widest, ceil_div(problem.n, config.cols))
    for n in dict.fromkeys(Cut.of(problem.n, config.cols, limit) for limit in limits(1, widest)):
        tiles = ceil_div(n.longest, config.cols)
        tallest = min(problem.m, sums // tiles, activations // (2 * vector))
        heights = limits(config.rows, tallest)
        for m in dict.fromkeys(Cut.of(problem.m, 1, limit) for limit in heights):
            steps = min(activations // (m.longest * vector), weights // (tiles * tile))
            depths = (max(1, min(steps, LONGEST_SIDE // step) // share) for share in (2, 4, 8, 16))
            for k in dict.fromkeys(Cut.of(problem.k, step, limit) for limit in depths):
                yield Tiling(m, n, k, rows_outermost=True)
                if m.parts > 1 and n.parts > 1:
                    yield Tiling(m, n, k, rows_outermost=False)
