"""The order of a value's bytes on the device.

ONNX's images have their channels first, and the device wants them last. So a value on the device
has a layout, which layers pass on to each other, and a Transpose or a Reshape only renames it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

Shape = tuple[int, ...]


def channels_last(rank: int) -> Shape:
    """The device's order for the axes of [batch, channels, *sizes]."""
    return 0, *range(2, rank), 1


def permuted(values: Sequence[int], axes: Sequence[int]) -> Shape:
    """A shape after np.transpose."""
    return tuple(values[axis] for axis in axes)


def inverse(axes: Sequence[int]) -> Shape:
    """The transposition that undoes this one."""
    return tuple(axes.index(axis) for axis in range(len(axes)))


class Layout(NamedTuple):
    """The device holds `value.reshape(parts).transpose(axes)`."""

    parts: Shape
    axes: Shape

    @classmethod
    def plain(cls, shape: Shape) -> Self:
        """Row-major, as the host has it."""
        return cls(shape, tuple(range(len(shape))))

    @property
    def stored(self) -> Shape:
        """The shape that the device sees."""
        return permuted(self.parts, self.axes)

    @property
    def is_plain(self) -> bool:
        """Whether the bytes are in row-major order."""
        return self.matches(Layout.plain(self.parts))

    def matches(self, other: "Layout") -> bool:
        """Whether both put a value's bytes in the same order."""
        return self.walk() == other.walk()

    def axes_for(self, shape: Shape) -> Shape | None:
        """The same order as a transposition of `shape`, if it is one of the usual ones."""
        choices = [self.axes] if shape == self.parts else []
        choices.append(tuple(range(len(shape))))
        if len(shape) > 2:
            choices.append(channels_last(len(shape)))
        return next((axes for axes in choices if self.matches(Layout(shape, axes))), None)

    def row_order(self, length: int) -> np.ndarray | None:
        """Where each byte of a stored row comes from, if only bytes within rows are moved."""
        (count, stride), *inner = self.walk() or [(1, 1)]
        if (size := math.prod(self.parts)) > length:
            # The outermost loop must go through the rows in order, and so divide them evenly.
            if count * stride != size or length % stride:
                return None
            count = length // stride
        offsets = (np.arange(count) * stride for count, stride in [(count, stride), *inner])
        return np.ravel(sum(np.ix_(*offsets)))

    def store(self, value: np.ndarray) -> np.ndarray:
        """A value as the device holds it."""
        return value.reshape(self.parts).transpose(self.axes).copy()

    def restore(self, stored: np.ndarray, shape: Shape) -> np.ndarray:
        """The value that the device holds."""
        return stored.reshape(self.stored).transpose(inverse(self.axes)).reshape(shape)

    def walk(self) -> list[tuple[int, int]]:
        """The (count, stride) of the fewest loops that visit the value in stored order."""
        loops: list[tuple[int, int]] = []
        for axis in self.axes:
            count, stride = self.parts[axis], math.prod(self.parts[axis + 1 :])
            if count == 1:
                continue
            if loops and loops[-1][1] == count * stride:
                count *= loops.pop()[0]
            loops.append((count, stride))
        return loops
