"""A launch's grid and arguments: which are arrays, and which are constants."""

import inspect
import math
import operator
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilemac_spec.commands import INDEX_BITS, SLOTS

from ..errors import CompileError
from ..runtime.array import DeviceArray
from ..runtime.operand import held
from .arrays import Array
from .machine import AXES, Shape
from .scalars import constexpr

MOST_PROGRAMS = 1 << INDEX_BITS


class ArraySpec(NamedTuple):
    """Stands for an array when a kernel is only traced."""

    shape: Shape
    dtype: Any


@dataclass(frozen=True)
class Arguments:
    """What a kernel is called with."""

    grid: Shape
    #: By parameter: an `Array`, or a constant.
    seen: dict[str, Any]
    #: By slot: the first `Array` that has it, and what was given for that.
    arrays: list[Array]
    values: list[Any]

    @classmethod
    def bind(cls, signature: inspect.Signature, grid: Any, given: Mapping[str, Any]) -> "Arguments":
        """Sort out each parameter's value. Only the same view of the same memory is one slot."""
        seen, values = {}, []
        arrays: list[Array] = []
        slots: dict[Hashable, int] = {}
        for name, value in given.items():
            if is_constexpr(signature.parameters[name]) or (array := _array(name, value)) is None:
                seen[name] = _constant(value)
                continue
            slot = slots.setdefault(_identity(name, array), len(slots))
            dtype = np.dtype(array.dtype).newbyteorder("=")
            seen[name] = Array(name, slot, tuple(array.shape), dtype)
            if slot == len(arrays):
                arrays.append(seen[name])
                values.append(array)
        if len(arrays) > SLOTS:
            raise CompileError(f"a kernel can take {SLOTS} arrays, not {len(arrays)}")
        return cls(_grid(grid(dict(seen)) if callable(grid) else grid), seen, arrays, values)


def is_constexpr(parameter: inspect.Parameter) -> bool:
    """Whether it is annotated so. An annotation may be text."""
    note = parameter.annotation
    return note is constexpr or (isinstance(note, str) and note.endswith("constexpr"))


def _array(name: str, value: Any) -> Any:
    if isinstance(value, ArraySpec):
        return value
    held(value, name)
    if not hasattr(type(value), "__array__") or not np.ndim(value):
        return None
    if isinstance(value, DeviceArray):
        return value
    array = np.asarray(value)
    if not isinstance(value, np.ndarray) and not np.may_share_memory(array, np.asarray(value)):
        # It gives copies, so a store to one would be lost.
        array.flags.writeable = False
    return array


def _constant(value: Any) -> Any:
    """NumPy's scalars become Python's, whose sums do not overflow."""
    if hasattr(type(value), "__array__") and not np.ndim(value):
        return np.asarray(value).item()
    return value


def _identity(name: str, array: Any) -> Hashable:
    if isinstance(array, np.ndarray) and array.size:
        return array.__array_interface__["data"], array.shape, array.strides, array.dtype
    return id(array) if isinstance(array, DeviceArray) else name


def _grid(given: Any) -> Shape:
    lengths = given if isinstance(given, tuple | list) else (given,)
    try:
        grid = tuple(map(operator.index, lengths))
    except TypeError:
        raise TypeError(
            f"a grid is whole numbers, as tm.cdiv gives, or a function that returns them, "
            f"not {given!r}"
        ) from None
    if not 1 <= len(grid) <= AXES or min(grid) < 0:
        raise ValueError(f"a grid has 1 to {AXES} lengths, none of them negative, not {grid}")
    if math.prod(grid) > MOST_PROGRAMS:
        raise CompileError(
            f"a grid can have {MOST_PROGRAMS:,} programs, and {grid} has {math.prod(grid):,}; "
            "use larger blocks"
        )
    return grid
