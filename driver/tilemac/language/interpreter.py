"""The machine that computes each block on the host, for debugging and as the compiler's oracle.

It shares the checks with the compiler, and no arithmetic. Integers are int64, which holds any
product of two int32.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import Rounding

from ..compiler.vector.bounds import Bounds
from ..transport import units
from . import float_interpreter
from .arrays import Array
from .dtypes import float32
from .machine import Machine, Operand, Shape


def _wrap(x: Any) -> np.ndarray:
    return np.asarray(x, np.int64).astype(np.int32).astype(np.int64)


def _saturate(x: Any) -> np.ndarray:
    return np.clip(x, -(2**31), 2**31 - 1)


def _scale(x: np.ndarray, multiplier: np.ndarray, shift: np.ndarray, rule: Rounding) -> np.ndarray:
    product, shift = x * multiplier, shift & 63
    floor = product >> shift
    rest = product - (floor << shift)
    half = np.int64(1) << np.maximum(shift - 1, 0)
    above, tie = rest > half, rest == half
    up = {
        Rounding.FLOOR: False,
        Rounding.HALF_UP: above | tie,
        Rounding.HALF_EVEN: above | tie & (floor % 2 == 1),
        Rounding.HALF_AWAY: above | tie & (product > 0),
    }[rule]
    return _saturate(floor + up)


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": lambda x, y: _wrap(x + y),
    "subtract": lambda x, y: _wrap(x - y),
    "scale": _scale,
    "floor_divide": np.floor_divide,
    "remainder": np.remainder,
    "absolute": lambda x: _saturate(np.abs(x)),
    "maximum": np.maximum,
    "minimum": np.minimum,
    "clamp": np.clip,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "where": np.where,
}


class Memory:
    """Copies of a launch's arrays by slot, and which elements of each have been stored to."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.arrays = list(arrays)
        self.stored: dict[int, np.ndarray] = {}

    def writable(self, slot: int) -> tuple[np.ndarray, np.ndarray]:
        """An array and its marks. The caller's own array stays as it is."""
        if slot not in self.stored:
            self.arrays[slot] = self.arrays[slot].copy()
            self.stored[slot] = np.zeros(self.arrays[slot].shape, bool)
        return self.arrays[slot], self.stored[slot]


def interpret(
    function: Callable[..., Any], arguments: dict[str, Any], grid: Shape, memory: Memory
) -> None:
    """Run each program in turn."""
    for program in itertools.product(*map(range, grid)):
        Interpreter(program, grid, memory).run(function, arguments)


class Interpreter(Machine):
    """A block's value is a NumPy array."""

    def __init__(self, program: Shape, grid: Shape, memory: Memory) -> None:
        super().__init__(program, grid)
        self._memory = memory

    def full(self, shape: Shape, value: float) -> np.ndarray:
        return np.full(shape, value, np.float32 if isinstance(value, float) else np.int64)

    def load(self, array: Array, start: Shape, shape: Shape, other: float) -> np.ndarray:
        padded, of_array, of_block = _overlap(array, start, shape)
        values = self.full(padded, other)
        values[of_block] = self._memory.arrays[array.slot][of_array]
        return values.reshape(shape)

    def store(self, array: Array, start: Shape, block: Operand) -> None:
        padded, of_array, of_block = _overlap(array, start, block.shape)
        if (values := block.value.reshape(padded)[of_block]).size:
            target, stored = self._memory.writable(array.slot)
            target[of_array], stored[of_array] = values, True

    def dot(self, a: Operand, b: Operand, a_zero: int, b_zero: int) -> np.ndarray:
        return _wrap((a.value - a_zero) @ (b.value - b_zero))

    def elementwise(
        self,
        name: str,
        shape: Shape,
        bounds: Bounds,
        operands: Sequence[Operand | int],
        options: Sequence[Any],
    ) -> np.ndarray:
        values = [np.int64(x) if isinstance(x, int) else x.value for x in operands]
        return np.asarray(_ELEMENTWISE[name](*values, *options), np.int64)

    def floating(self, name: str, shape: Shape, operands: Sequence[Operand | float]) -> np.ndarray:
        values = [x.value if isinstance(x, Operand) else x for x in operands]
        return float_interpreter.elementwise(name, *values)

    def convert(self, x: Operand, dtype: np.dtype) -> np.ndarray:
        if dtype == float32:
            return float_interpreter.rounded(x.value)
        return float_interpreter.to_integers(x.value, dtype)

    def arange(self, start: int, stop: int) -> np.ndarray:
        return np.arange(start, stop, dtype=np.int64)

    def lookup(self, table: Operand, index: Operand) -> np.ndarray:
        return np.asarray(table.value.reshape(-1)[index.value])

    def unit(self, unit: UnitSpec, x: Operand, bounds: Bounds) -> np.ndarray:
        results = np.asarray(units.function_of(unit)(x.value.reshape(-1, unit.inputs).copy()))
        spare = 64 - unit.output_bits
        top = results.astype(np.uint64) << np.uint64(spare)
        results = top.astype(np.int64) >> spare if unit.output_signed else top >> np.uint64(spare)
        return _wrap(results).reshape(x.shape if unit.elementwise else (*x.shape[:-1], -1))

    def reduce(self, name: str, x: Operand, axis: int, bounds: Bounds) -> np.ndarray:
        if x.dtype == float32:
            return float_interpreter.reduce(name, x.value, axis)
        return _wrap(getattr(x.value, name)(axis))

    def index(self, x: Operand, spans: Sequence[range], shape: Shape) -> np.ndarray:
        part = x.value[tuple(slice(span.start, span.stop) for span in spans)]
        return np.asarray(part).reshape(shape)

    def transpose(self, x: Operand) -> np.ndarray:
        return np.asarray(x.value.T)


def _overlap(array: Array, start: Shape, shape: Shape) -> tuple[Shape, Any, Any]:
    """The block's shape with the array's axes, and their common elements as an index into each."""
    padded = (1,) * (array.ndim - len(shape)) + shape
    of_array, of_block = [], []
    for at, size, length in zip(start, padded, array.shape, strict=True):
        first, last = max(at, 0), min(at + size, length)
        of_array.append(slice(first, last) if first < last else slice(0))
        of_block.append(slice(first - at, last - at) if first < last else slice(0))
    return padded, tuple(of_array), tuple(of_block)
