"""A strided array of any rank in a buffer, from which the tile IR's views are cut."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..tile.ir import Type, View

#: A size, and the stride of each of some regions.
Axis = tuple[int, tuple[int, ...]]


class Region(NamedTuple):
    """`strides` are in bytes. An axis with a stride of 0 repeats its one element."""

    slot: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    type: Type

    @classmethod
    def dense(cls, slot: int, offset: int, shape: Sequence[int], type: Type) -> "Region":
        """Row-major, with no gaps."""
        strides = (type.nbytes * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(slot, offset, tuple(shape), tuple(strides), type)

    def cut(self, *ranges: range) -> "Region":
        """The part with these indices, one range for each axis."""
        pairs = list(zip(ranges, self.strides, strict=True))
        offset = self.offset + sum(indices.start * stride for indices, stride in pairs)
        strides = tuple(indices.step * stride for indices, stride in pairs)
        return Region(self.slot, offset, tuple(map(len, ranges)), strides, self.type)

    def broadcast(self, shape: tuple[int, ...]) -> "Region":
        """As np.broadcast_to."""
        strides = (
            stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)
        )
        return self._replace(
            shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + (*strides,)
        )

    def reshape(self, shape: tuple[int, ...]) -> "Region | None":
        """As np.reshape, or None if that would need a copy."""
        runs = merge_axes([(n, (it,)) for n, it in zip(self.shape, self.strides, strict=True)])
        strides, left, stride = [], 1, self.type.nbytes
        for size in reversed(shape):
            if left == 1 < size:
                left, (stride,) = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return self._replace(shape=shape, strides=tuple(reversed(strides)))

    def whole_view(self) -> View:
        """The last three axes. The others must be of 1."""
        *_, planes, rows, columns = self.shape
        *_, plane_pitch, pitch, _ = self.strides
        pitch, plane_pitch = (
            pitch if rows > 1 else columns * self.type.nbytes,
            plane_pitch * (planes > 1),
        )
        return View(self.slot, self.offset, rows, columns, pitch, self.type, planes, plane_pitch)

    def view(self) -> View:
        """The same, with a repeated row or plane cut to one."""
        pairs = zip(self.shape[-3:-1], self.strides[-3:-1], strict=True)
        shape = (*(size if stride else 1 for size, stride in pairs), self.shape[-1])
        return self._replace(shape=shape).whole_view()


def merge_axes(axes: Sequence[Axis]) -> list[Axis]:
    """The same elements on the fewest axes, none of them of size 1."""
    merged: list[Axis] = []
    for size, strides in axes:
        if merged and size > 1 and merged[-1][1] == tuple(size * it for it in strides):
            merged[-1] = merged[-1][0] * size, strides
        elif size > 1:
            merged.append((size, strides))
    return merged
