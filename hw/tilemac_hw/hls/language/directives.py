"""Directives: how a function becomes hardware. None changes what it computes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .arrays import MOST_ELEMENTS
from .scalars import whole_number

#: For `ii` and `pipeline`: the smallest initiation interval that can be met.
MIN = "min"
FULL = "full"
_MOST_CYCLES = 1 << 40


@dataclass(frozen=True)
class Partition:
    """How one dimension of an array is spread over banks. With no `dim`, it is all registers."""

    style: str
    factor: int | None
    dim: int | None

    def __post_init__(self) -> None:
        if self.style != "complete":
            whole_number(self.factor, "a partition's factor", 1, MOST_ELEMENTS)
        if self.style != "complete" or self.dim is not None:
            whole_number(self.dim, "a partition's dim", -32, 31)


def cyclic(factor: int, dim: int = -1) -> Partition:
    """`factor` banks, with neighbouring elements in different ones."""
    return Partition("cyclic", factor, dim)


def block(factor: int, dim: int = -1) -> Partition:
    """`factor` banks, each with one run of neighbouring elements."""
    return Partition("block", factor, dim)


def complete(dim: int | None = None) -> Partition:
    """A register for each element, or with `dim`, a bank for each index of that dimension."""
    return Partition("complete", None, dim)


@dataclass(frozen=True, kw_only=True)
class Directives:
    """A loop is named by its variable, and an array by the variable that first holds it."""

    ii: int | str | None = None
    pipeline: Mapping[str, int | str] = field(default_factory=dict)
    unroll: Mapping[str, int | str] = field(default_factory=dict)
    partition: Mapping[str, Partition] = field(default_factory=dict)
    multipliers: int | None = None
    clock_mhz: float = 100
    #: Of a dataflow region's FIFOs.
    depth: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.ii is not None:
            object.__setattr__(self, "ii", _count_or(MIN, self.ii, "ii"))
        self._check_each("pipeline", "{'i': 1}", lambda value, what: _count_or(MIN, value, what))
        self._check_each("unroll", "{'i': 4}", lambda value, what: _count_or(FULL, value, what))
        self._check_each("partition", "{'a': hls.cyclic(4)}", _partition)
        self._check_each(
            "depth", "{'a': 64}", lambda n, what: whole_number(n, what, 1, MOST_ELEMENTS)
        )
        if self.multipliers is not None:
            whole_number(self.multipliers, "multipliers", 0, MOST_ELEMENTS)
        clock = self.clock_mhz
        if isinstance(clock, bool) or not isinstance(clock, int | float):
            raise TypeError(f"clock_mhz must be a number, not {clock!r}")
        if not (math.isfinite(clock) and 0.001 <= clock <= 10_000):
            raise ValueError(f"clock_mhz must be from 0.001 to 10,000, not {clock}")

    def _check_each(self, name: str, example: str, check: Callable[[Any, str], Any]) -> None:
        given = getattr(self, name)
        if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
            hint = "; to pipeline the whole function, give ii" if name == "pipeline" else ""
            raise TypeError(f"{name} must be a dict such as {example}, not {given!r}{hint}")
        checked = {key: check(value, f"{name}[{key!r}]") for key, value in given.items()}
        object.__setattr__(self, name, checked)


def _count_or(word: str, value: Any, what: str) -> int | str:
    if isinstance(value, str):
        if value != word:
            raise ValueError(f"{what} must be an integer or {word!r}, not {value!r}")
        return word
    return whole_number(value, what, 1, _MOST_CYCLES)


def _partition(value: Any, what: str) -> Partition:
    if not isinstance(value, Partition):
        raise TypeError(
            f"{what} must be hls.cyclic(n), hls.block(n) or hls.complete(), not {value!r}"
        )
    return value
