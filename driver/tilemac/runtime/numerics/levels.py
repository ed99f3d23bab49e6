"""Summing each level on the device. Level n is the sum of the products of slices s and n - s.

With the slices of `a` side by side and those of `b` one under another, that sum is one deeper
product. Fewer results then cross the bus, and a short K leaves fewer of the array's rows idle.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ...compiler.tile.layout import ceil_div
from ..launch import Launcher
from ..matmul.jobs import Job
from ..matmul.pieces import results
from ..matmul.shapes import Geometry
from .slices import Blocks, Pair, Slices

#: The host slices and sums each row of these products, and is the slower of the two by far. So
#: they give up more of their cycles for fewer commands than others do.
_Job = functools.partial(Job, halving_cost=0.01)


def multiply_levels(
    launcher: Launcher, geometry: Geometry, a: Slices, b: Slices, pairs: Sequence[Pair]
) -> Iterator[tuple[int, np.ndarray]]:
    """Levels, or parts of them, with their exact sums. Each pair is in one."""
    m, n, k, config = geometry.m, geometry.n, geometry.k, launcher.config
    of_a = tuple(sorted({s for s, _ in pairs}))
    of_b = tuple(sorted({t for _, t in pairs}, reverse=True))
    levels, runs = sorted({s + t for s, t in pairs}), list(_runs(pairs, of_a, of_b))

    def weight_tiles(down: int, across: int) -> int:
        return ceil_div(down * k, config.rows) * ceil_div(across * n, config.cols)

    if weight_tiles(len(of_a), len(levels)) < sum(weight_tiles(len(run), 1) for run in runs):
        chosen = set(pairs)
        rows = [tuple(at - s if (s, at - s) in chosen else None for at in levels) for s in of_a]
        return zip(levels, _in_one_product(launcher, geometry, a, b, of_a, rows), strict=True)
    a_items, b_items = geometry.pairing()
    left, right, jobs = a.side_by_side(of_a), b.matrix(of_b), []
    for run in runs:
        s, t = run[0]
        b_rows, column = (b_items * len(of_b) + of_b.index(t)) * k, of_a.index(s) * k
        jobs.append(_Job(left, right, m, n, len(run) * k, a_items * m, b_rows, a_columns=column))
    return zip((sum(run[0]) for run in runs), results(launcher, jobs), strict=True)


def _in_one_product(
    launcher: Launcher,
    geometry: Geometry,
    a: Slices,
    b: Slices,
    of_a: tuple[int, ...],
    rows: Blocks,
) -> np.ndarray:
    """Narrow weights leave columns idle, so all the levels lie side by side.

    Where columns are still idle, as with a depthwise filter, products of the batch share them as a
    block-diagonal group.
    """
    (products, m, n), k, levels = geometry.c_stack, geometry.k, len(rows[0])
    room = launcher.config.cols // (levels * n) if geometry.a_batch == geometry.b_batch else 1
    group = max((size for size in range(1, room + 1) if products % size == 0), default=1)
    a_items, b_items = (items[::group] // group for items in geometry.pairing())
    left, right, depth = a.side_by_side(of_a, group), b.blocks(rows, group), group * len(rows) * k
    job = _Job(left, right, m, right.columns, depth, a_items * m, b_items * depth)
    [sums] = results(launcher, [job])
    # The blocks of zeros are padding.
    zeros = group * len(rows) * levels - sum(it is not None for row in rows for it in row)
    launcher.count(macs=-zeros * products * m * n * k)
    by_level = sums.reshape(-1, m, group, levels, n).transpose(3, 0, 2, 1, 4)
    return by_level.reshape(levels, products, m, n)


def _runs(pairs: Sequence[Pair], of_a: Sequence[int], of_b: Sequence[int]) -> Iterator[list[Pair]]:
    """The pairs of one level whose slices follow each other in both operands."""

    def key(item: tuple[int, Pair]) -> tuple[int, int, int]:
        position, (s, t) = item
        return s + t, of_a.index(s) - position, of_b.index(t) - position

    for _, run in itertools.groupby(enumerate(sorted(pairs, key=lambda it: (sum(it), it))), key):
        yield [pair for _, pair in run]
