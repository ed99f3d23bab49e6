"""A strided array of any rank in a buffer, from which the tile IR's views are cut."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..tile.ir import Type, View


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

    def view(self) -> View:
        """The last three axes, with a repeated one cut to one element. The others must be of 1."""
        *_, planes, rows, columns = self.shape
        *_, plane_pitch, pitch, _ = self.strides
        if rows == 1 or not pitch:
            rows, pitch = 1, columns * self.type.nbytes
        if planes == 1 or not plane_pitch:
            planes, plane_pitch = 1, 0
        return View(self.slot, self.offset, rows, columns, pitch, self.type, planes, plane_pitch)
