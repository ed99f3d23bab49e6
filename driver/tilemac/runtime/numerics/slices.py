"""An operand's 8-bit slices, and the matrices in which they go to the device."""

from collections.abc import Callable, Sequence

import numpy as np

from tilemac_spec.formats import Format

from ..residency import Matrix
from .packing import sparse_matrix

Pair = tuple[int, int]
#: Rows of blocks, each the number of a slice, or None for zeros.
Blocks = list[tuple[int | None, ...]]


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
        self._wide: dict[tuple[tuple[int, ...], int], Matrix] = {}
        self._blocks: tuple[Blocks, int, Matrix] | None = None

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

    def side_by_side(self, numbers: tuple[int, ...], group: int = 1) -> Matrix:
        """These slices as the columns of one, for each `group` of the stack's matrices in turn."""
        if len(numbers) == group == 1:
            return self.matrix(numbers)
        if (numbers, group) not in self._wide:
            wide = np.concatenate([self._cut(number) for number in numbers], axis=-1)
            *_, rows, columns = wide.shape
            wide = wide.reshape(-1, group, rows, columns).swapaxes(1, 2)
            self._wide[numbers, group] = Matrix.of(wide.reshape(-1, group * columns))
        return self._wide[numbers, group]

    def blocks(self, rows: Blocks, group: int) -> Matrix:
        """A block matrix for each matrix of the stack, with each `group` of those on a diagonal.

        The layout varies with the other operand's values, so only the latest is kept.
        """
        if not self._blocks or self._blocks[:2] != (rows, group):
            numbers = {it for row in rows for it in row if it is not None}
            cut: dict[int | None, np.ndarray] = {it: self._cut(it) for it in numbers}
            zeros = np.zeros_like(next(iter(cut.values())))
            each = np.block([[cut.get(number, zeros) for number in row] for row in rows])
            *_, depth, width = each.shape
            diagonal = np.eye(group, dtype=np.int8).reshape(group, 1, group, 1)
            whole = each.reshape(-1, group, depth, 1, width) * diagonal
            self._blocks = rows, group, Matrix.of(whole.reshape(-1, group * width))
        return self._blocks[2]
