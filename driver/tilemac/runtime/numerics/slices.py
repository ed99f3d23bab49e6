"""Multiplying chosen pairs of 8-bit slices, with each slice of weights loaded once."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence, Set

import numpy as np

from tilemac_spec.formats import Format

from ..launch import Launcher
from ..matmul.jobs import Job
from ..matmul.pieces import results
from ..matmul.shapes import Geometry
from ..residency import Matrix
from .packing import sparse_matrix

Pair = tuple[int, int]
#: With fewer rows than this, a narrow product saves less than its extra round trips cost.
_TALL = 1024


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
        self._wide: dict[tuple[int, ...], Matrix] = {}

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

    @property
    def are_int8(self) -> bool:
        """Whether all are signed bytes, one to an element, so that any can share a matrix."""
        return self._format is Format.INT8 and not self.unsigned

    def side_by_side(self, numbers: tuple[int, ...]) -> Matrix:
        """These slices as the columns of one, for each matrix of the stack in turn."""
        if len(numbers) == 1:
            return self.matrix(numbers)
        if numbers not in self._wide:
            wide = np.concatenate([self._cut(number) for number in numbers], axis=-1)
            self._wide[numbers] = Matrix.of(wide.reshape(-1, wide.shape[-1]))
        return self._wide[numbers]


def multiply_pairs(
    launcher: Launcher, geometry: Geometry, a: Slices, b: Slices, pairs: Sequence[Pair]
) -> Iterator[tuple[Pair, np.ndarray]]:
    """Each pair (s, t), with the exact product of slice s of `a` and slice t of `b`.

    The slices of `a` that meet one slice of `b` pass through it as one tall matrix. Where `b` is
    narrow, as a vector or a depthwise filter is, its slices fill the array's idle columns instead,
    and each slice of `a` passes only once.
    """
    launcher.count(passes=len(pairs))
    chosen = set(pairs)
    of_a, of_b = (sorted({pair[side] for pair in pairs}) for side in (0, 1))
    is_narrow = b.are_int8 and len(of_b) * geometry.n <= launcher.config.cols
    if is_narrow and len(geometry.pairing()[0]) * geometry.m >= _TALL:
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
) -> Iterator[tuple[Pair, np.ndarray]]:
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
                yield (s, t), product


def _runs(flags: list[bool]) -> Iterator[range]:
    """The stretches of true flags."""
    start = 0
    for flag, group in itertools.groupby(flags):
        stop = start + len(list(group))
        if flag:
            yield range(start, stop)
        start = stop
