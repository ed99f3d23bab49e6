"""The arrays that a kernel is compiled for."""

import math
from typing import NamedTuple

from .tile.ir import Type


class Parameter(NamedTuple):
    """An array that lies in its slot row-major, with no padding."""

    name: str
    slot: int
    shape: tuple[int, ...]
    type: Type

    @property
    def pitch(self) -> int:
        """Bytes from one row, along the last axis, to the next."""
        return math.prod(self.shape[-1:]) * self.type.nbytes

    @property
    def nbytes(self) -> int:
        """Its size."""
        *planes, rows = self.shape[:-1] or (1,)
        return math.prod(planes) * self.type.array_format.stored_rows(rows) * self.pitch


Signature = tuple[Parameter, ...]
