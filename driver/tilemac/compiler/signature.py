"""The arrays that a kernel is compiled for, and how each lies in its slot."""

import math
from typing import NamedTuple

from .ir import Type


class Parameter(NamedTuple):
    """A row-major array whose rows, along its last axis, are `pitch` bytes apart."""

    name: str
    slot: int
    shape: tuple[int, ...]
    type: Type
    pitch: int
    #: For a constant, which the caller does not give: its elements, with no padding.
    data: bytes | None = None

    @property
    def rows(self) -> int:
        """Rows in all."""
        return math.prod(self.shape[:-1])

    @property
    def columns(self) -> int:
        """Elements in a row."""
        return self.shape[-1] if self.shape else 1

    @property
    def nbytes(self) -> int:
        """The size of its buffer."""
        return self.rows * self.pitch


Signature = tuple[Parameter, ...]
