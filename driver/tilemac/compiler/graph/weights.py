"""How the weights of float products lie in memory, and one copy of them for several graphs."""

import numpy as np

from tilemac_spec.memory import round_up

from ..tile.ir import Type
from .nodes import Tensor

#: Each matrix starts on a beat of the widest bus.
_ALIGNMENT = 64


def stored_shape(weights: Tensor) -> tuple[int, int]:
    """The rows of bytes that a nest's weights take."""
    return weights.type.array_format.stored_rows(weights.shape[0]), weights.shape[1]


def lay_out(weights: Tensor, target: np.ndarray | None = None) -> np.ndarray:
    """Those bytes, written to zeros: rows padded to the bus, and two in one if of 4 bits."""
    values = weights.values
    assert values is not None
    target = np.zeros(stored_shape(weights), np.int8) if target is None else target
    used = target[:, : values.shape[1]]
    if weights.type is Type.INT4:
        used[:] = values[::2] & 0xF
        used[: len(values) // 2] |= values[1::2] << 4
    else:
        used[:] = values
    return target


class WeightPool:
    """The weights of any number of graphs, in one buffer. An array is stored once."""

    def __init__(self) -> None:
        self.nbytes = 0
        self._placed: dict[tuple[int, Type], tuple[Tensor, int]] = {}

    def offset(self, weights: Tensor) -> int:
        """Where a nest's weights lie. New ones go at the end."""
        key = id(weights.values), weights.type
        if key not in self._placed:
            self._placed[key] = weights, self.nbytes
            rows, pitch = stored_shape(weights)
            self.nbytes += round_up(rows * pitch, _ALIGNMENT)
        return self._placed[key][1]

    def image(self) -> np.ndarray:
        """All the bytes so far."""
        image = np.zeros(self.nbytes, np.int8)
        for weights, offset in self._placed.values():
            lay_out(weights, np.ndarray(stored_shape(weights), np.int8, image, offset))
        return image
