"""Multiplying chosen pairs of 8-bit slices, in the way that suits the operands' shapes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence, Set

import numpy as np

from ..launch import Launcher
from ..matmul.jobs import Job
from ..matmul.pieces import results
from ..matmul.shapes import Geometry
from .levels import multiply_levels
from .slices import Pair, Slices

#: With fewer rows than this, other layouts save less than they cost in copies and round trips.
_TALL = 1024


def multiply_pairs(
    launcher: Launcher, geometry: Geometry, a: Slices, b: Slices, pairs: Sequence[Pair]
) -> Iterator[tuple[int, np.ndarray]]:
    """The exact product of slice s of `a` and slice t of `b` for each pair, with its level s + t.

    The slices of `a` that meet one slice of `b` pass through it as one tall matrix. Where `b` is
    narrow, as a vector or a depthwise filter is, its slices fill the array's idle columns instead,
    and each slice of `a` passes only once. Where the results outweigh the weights, the device adds
    up the products of a level, and they come as one.
    """
    launcher.count(passes=len(pairs))
    chosen = set(pairs)
    of_a, of_b = (sorted({pair[side] for pair in pairs}) for side in (0, 1))
    is_narrow = b.are_int8 and len(of_b) * geometry.n <= launcher.config.cols
    is_tall = geometry.c_stack[0] * geometry.m >= _TALL
    levels = len({s + t for s, t in pairs})
    can_sum = a.are_int8 and b.are_int8 and levels < len(pairs) and 4 * geometry.m >= geometry.k
    if is_tall and can_sum and not (is_narrow and levels * geometry.n > launcher.config.cols):
        yield from multiply_levels(launcher, geometry, a, b, pairs)
    elif is_tall and is_narrow:
        partners = {s: tuple(t for t in of_b if (s, t) in chosen) for s in of_a}
        for numbers in dict.fromkeys(partners.values()):
            meeting = {numbers: {s for s in of_a if partners[s] == numbers}}
            yield from _multiply(launcher, geometry, a, b, of_a, meeting)
    else:
        meeting = {(t,): {s for s in of_a if (s, t) in chosen} for t in of_b}
        yield from _multiply(launcher, geometry, a, b, of_a, meeting)


def _multiply(
    launcher: Launcher,
    geometry: Geometry,
    a: Slices,
    b: Slices,
    of_a: Sequence[int],
    meeting: Mapping[tuple[int, ...], Set[int]],
) -> Iterator[tuple[int, np.ndarray]]:
    """`meeting` gives, for equally many slices of `b` side by side, those `of_a` that they meet."""
    m, n, k = geometry.m, geometry.n, geometry.k
    a_items, b_items = geometry.pairing()
    jobs, job_slices = [], []
    # One matrix has one signedness, so signed and unsigned slices stack apart.
    for unsigned in (False, True):
        stack = tuple(s for s in of_a if (s in a.unsigned) == unsigned)
        for numbers, met in meeting.items():
            for run in _runs([s in met for s in stack]):
                a_rows = (a_items * len(stack) + run.start) * m
                left, right = a.matrix(stack), b.side_by_side(numbers)
                b_rows = b_items * right.format.stored_rows(k)
                jobs.append(Job(left, right, len(run) * m, len(numbers) * n, k, a_rows, b_rows))
                job_slices.append((stack[run.start : run.stop], numbers))
    for (down, across), products in zip(job_slices, results(launcher, jobs), strict=True):
        for s, rows in zip(down, np.split(products, len(down), axis=1), strict=True):
            for t, product in zip(across, np.split(rows, len(across), axis=2), strict=True):
                yield s + t, product


def _runs(flags: list[bool]) -> Iterator[range]:
    """The stretches of true flags."""
    start = 0
    for flag, group in itertools.groupby(flags):
        stop = start + len(list(group))
        if flag:
            yield range(start, stop)
        start = stop
