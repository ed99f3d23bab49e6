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
    """The weights of any number of graphs, in one buffer. An array is stored once.

    `with_scales`, their scales lie there too, and not among each graph's own constants.
    """

    def __init__(self, *, with_scales: bool = False) -> None:
        self.nbytes, self._with_scales = 0, with_scales
        #: The offsets of scales, by their bytes, since a graph may make its own copy.
        self._scales: dict[bytes, int] = {}
        self._known: dict[int, tuple[np.ndarray, int]] = {}
        self._placed: dict[tuple[int, Type], tuple[Tensor, int]] = {}

    def offset(self, weights: Tensor) -> int:
        """Where a nest's weights lie. New ones go at the end."""
        key = id(weights.values), weights.type
        if key not in self._placed:
            self._placed[key] = weights, self.nbytes
            rows, pitch = stored_shape(weights)
            self.nbytes += round_up(rows * pitch, _ALIGNMENT)
        return self._placed[key][1]

    def add_scales(self, scales: Tensor) -> None:
        """Take those of a nest's weights, if it is to."""
        if self._with_scales and (values := scales.values) is not None and values.size > 1:
            if (key := values.astype("<f4", copy=False).tobytes()) not in self._scales:
                self._scales[key] = self.nbytes
                self.nbytes += round_up(len(key), _ALIGNMENT)
            self._known[id(values)] = values, self._scales[key]

    def find(self, values: np.ndarray) -> int | None:
        """Where a constant lies, if it was added as scales."""
        return self._known[id(values)][1] if id(values) in self._known else None

    def image(self) -> np.ndarray:
        """All the bytes so far."""
        image = np.zeros(self.nbytes, np.int8)
        for weights, offset in self._placed.values():
            lay_out(weights, np.ndarray(stored_shape(weights), np.int8, image, offset))
        for scales, offset in self._scales.items():
            image[offset : offset + len(scales)] = np.frombuffer(scales, np.int8)
        return image
