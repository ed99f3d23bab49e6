"""Multiplying chosen pairs of 8-bit slices, with each slice of weights loaded once."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tilemac_spec.formats import Format

from ..launch import Launcher
from ..matmul.jobs import Job
from ..matmul.pieces import results
from ..matmul.shapes import Geometry
from ..residency import Matrix
from .packing import sparse_matrix

Pair = tuple[int, int]


class Slices:
    """An operand's numbered 8-bit slices, each a stack of matrices of the operand's shape.

    A zero is zero in every slice, so the slices of `sparse` weights are sparse too.
    """

    def __init__(
        self,
        cut: Callable[[int], np.ndarray],
        unsigned: Sequence[int] = (),
        format: Format = Format.INT8,
    ) -> None:
        self._cut, self._format = cut, format
        #: The numbers of the slices that are uint8. The others are int8.
        self.unsigned = unsigned
        #: What has been built, by slice numbers. These may stay on the device between products.
        self._matrices: dict[tuple[int, ...], Matrix] = {}

    @classmethod
    def whole(cls, matrix: Matrix) -> "Slices":
        """An 8-bit operand is its own slice 0, and is used where it lies."""
        slices = cls(lambda _: matrix.read(), unsigned=[0] if matrix.dtype == np.uint8 else [])
        slices._matrices[0,] = matrix
        return slices

    def matrix(self, numbers: tuple[int, ...]) -> Matrix:
        """These slices, one under another, for each matrix of the stack in turn."""
        if numbers not in self._matrices:
            stacked = np.stack([self._cut(number) for number in numbers], axis=1)
            if self._format is Format.SPARSE:
                self._matrices[numbers] = sparse_matrix(stacked)
            else:
                self._matrices[numbers] = Matrix.of(stacked.reshape(-1, stacked.shape[-1]))
        return self._matrices[numbers]


def multiply_pairs(
    launcher: Launcher, geometry: Geometry, a: Slices, b: Slices, pairs: Sequence[Pair]
) -> Iterator[tuple[Pair, np.ndarray]]:
    """Each pair (s, t), with the exact product of slice s of `a` and slice t of `b`.

    The slices of `a` that meet one slice of `b` pass through it as one tall matrix.
    """
    m, n, k = geometry.m, geometry.n, geometry.k
    a_items, b_items = geometry.pairing()
    jobs, job_pairs = [], []
    # One matrix has one signedness, so signed and unsigned slices stack apart.
    for unsigned in (False, True):
        chosen = {(s, t) for s, t in pairs if (s in a.unsigned) == unsigned}
        stack = tuple(sorted({s for s, _ in chosen}))
        for t in sorted({t for _, t in chosen}):
            for run in _runs([(s, t) in chosen for s in stack]):
                a_rows = (a_items * len(stack) + run.start) * m
                left, right = a.matrix(stack), b.matrix((t,))
                b_rows = b_items * right.format.stored_rows(k)
                jobs.append(Job(left, right, len(run) * m, n, k, a_rows, b_rows))
                job_pairs.append([(stack[place], t) for place in run])
    launcher.count(passes=len(pairs))
    for stacked, products in zip(job_pairs, results(launcher, jobs), strict=True):
        yield from zip(stacked, np.split(products, len(stacked), axis=1), strict=True)


def _runs(flags: list[bool]) -> Iterator[range]:
    """The stretches of true flags."""
    start = 0
    for flag, group in itertools.groupby(flags):
        stop = start + len(list(group))
        if flag:
            yield range(start, stop)
        start = stop
