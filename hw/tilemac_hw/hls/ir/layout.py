"""Where each element of a partitioned array lies: in which bank, and at which word."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import Refusal
from ..language.directives import Partition


@dataclass(frozen=True)
class Layout:
    """Dimension `dim` is spread over `banks`, in turn or in blocks. With no `dim`, all are."""

    shape: tuple[int, ...]
    banks: int = 1
    dim: int | None = 0
    in_blocks: bool = False

    @classmethod
    def of(cls, shape: tuple[int, ...], partition: Partition | None, name: str) -> "Layout":
        """The layout of the array `name` under its directive."""
        size = math.prod(shape)
        if partition is None:
            return cls(shape) if size > 1 else cls.spread(shape)
        if partition.dim is None:
            return cls.spread(shape)
        if not -len(shape) <= partition.dim < len(shape):
            raise Refusal(f"{name!r} has shape {shape}, so it has no dimension {partition.dim}")
        dim = partition.dim % len(shape)
        banks = partition.factor or shape[dim]
        if shape[dim] % banks:
            raise Refusal(
                f"{name!r} cannot be partitioned into {banks} banks: "
                f"that does not divide its length, {shape[dim]}"
            )
        if banks == size:
            return cls.spread(shape)
        return cls(shape, banks, dim, partition.style == "block")

    @classmethod
    def spread(cls, shape: tuple[int, ...]) -> "Layout":
        """A bank for each element. A scalar has the shape ()."""
        return cls(shape, math.prod(shape), None)

    @property
    def depth(self) -> int:
        """The words in each bank."""
        return math.prod(self.shape) // self.banks

    def locate(self, indices: Sequence[Any]) -> tuple[Any, Any]:
        """An element's bank and word. The indices may be anything that computes as integers do."""
        bank: Any = 0
        word: Any = 0
        for dim, (index, size) in enumerate(zip(indices, self.shape, strict=True)):
            if self.dim is None:
                bank = index + bank * size
            elif dim != self.dim:
                word = index + word * size
            elif self.in_blocks:
                length = size // self.banks
                bank, word = index // length, index % length + word * length
            else:
                length = size // self.banks
                bank, word = index % self.banks, index // self.banks + word * length
        return bank, word

    def order(self) -> list[int]:
        """The elements' row-major positions, in the order of a stream: by word, then by bank."""
        places = [self.locate(at)[::-1] for at in itertools.product(*map(range, self.shape))]
        return sorted(range(len(places)), key=places.__getitem__)
