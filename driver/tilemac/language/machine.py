"""One program of a grid, and the machine that carries out its operations on blocks."""

import abc
import contextvars
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tilemac_spec.custom import UnitSpec

from ..compiler import origins
from ..compiler.vector.bounds import Bounds
from ..errors import CompileError
from .scalars import describe, integer

if TYPE_CHECKING:
    from .arrays import Array

Shape = tuple[int, ...]
AXES = 3

_running: contextvars.ContextVar["Machine | None"] = contextvars.ContextVar("kernel", default=None)


class Operand:
    """What the language knows of a `Block`. Only `shape` and `dtype` are for the kernel's use."""

    __slots__ = ("bounds", "dtype", "machine", "shape", "value")

    def __init__(self, value: Any, shape: Shape, dtype: np.dtype, bounds: Bounds) -> None:
        self.shape, self.dtype, self.bounds = shape, dtype, bounds
        #: `value` is whatever this machine keeps for a block: a node, or an array.
        self.machine, self.value = current(), value


class Machine(abc.ABC):
    """Its methods get operations that have passed every check, and give a `Block`'s value."""

    def __init__(self, program: Shape, grid: Shape) -> None:
        self.program, self.grid = program, grid

    def run(self, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
        """Run the kernel's Python as this program."""
        token = _running.set(self)
        try:
            result = function(**arguments)
        except CompileError as error:
            # The traceback is cut, since what lies below the user's line is of no use to them.
            raise origins.located(str(error), origins.of_error(error)) from None
        finally:
            _running.reset(token)
        if result is not None:
            raise origins.located(
                f"a kernel gives its results with tl.store, and cannot return {describe(result)}",
                origins.of_function(function),
            )

    @abc.abstractmethod
    def full(self, shape: Shape, value: float) -> Any:
        """`tl.full`. The value is a float only for float32."""

    @abc.abstractmethod
    def load(self, array: "Array", start: Shape, shape: Shape, other: float) -> Any:
        """`tl.load`."""

    @abc.abstractmethod
    def store(self, array: "Array", start: Shape, block: Operand) -> None:
        """`tl.store`."""

    @abc.abstractmethod
    def dot(self, a: Operand, b: Operand, a_zero: int, b_zero: int) -> Any:
        """`tl.dot`."""

    @abc.abstractmethod
    def elementwise(
        self,
        name: str,
        shape: Shape,
        bounds: Bounds,
        operands: Sequence[Operand | int],
        options: Sequence[Any],
    ) -> Any:
        """The operation of this name, whose operands broadcast to `shape`."""

    @abc.abstractmethod
    def floating(self, name: str, shape: Shape, operands: Sequence[Operand | float]) -> Any:
        """The same in float32, on operands of any dtype. A comparison gives integers."""

    @abc.abstractmethod
    def convert(self, x: Operand, dtype: np.dtype) -> Any:
        """Integers as float32, or float32 as int8 or int32."""

    @abc.abstractmethod
    def arange(self, start: int, stop: int) -> Any:
        """`tl.arange`."""

    @abc.abstractmethod
    def lookup(self, table: Operand, index: Operand) -> Any:
        """`tl.lookup`."""

    @abc.abstractmethod
    def unit(self, unit: UnitSpec, x: Operand, bounds: Bounds) -> Any:
        """`tl.apply`."""

    @abc.abstractmethod
    def reduce(self, name: str, x: Operand, axis: int, bounds: Bounds) -> Any:
        """The "sum", "max", "min" or float32's "argmax" over an axis, which the result lacks."""

    @abc.abstractmethod
    def index(self, x: Operand, spans: Sequence[range], shape: Shape) -> Any:
        """A span of each axis, in a shape that differs from theirs only by axes of length 1."""

    @abc.abstractmethod
    def transpose(self, x: Operand) -> Any:
        """`tl.trans`."""


def is_running() -> bool:
    """Whether this thread is inside a kernel."""
    return _running.get() is not None


def current() -> Machine:
    """The machine of the program that this thread is running."""
    if (machine := _running.get()) is None:
        raise TypeError(
            "tilemac.language works only inside a @tm.jit kernel, launched as kernel[grid](...)"
        )
    return machine


def program_id(axis: int) -> int:
    """This program's place along an axis of the grid. It is a plain int."""
    return (*current().program, 0, 0)[integer(axis, "a grid's axis", (0, AXES - 1))]


def num_programs(axis: int) -> int:
    """The grid's length along an axis."""
    return (*current().grid, 1, 1)[integer(axis, "a grid's axis", (0, AXES - 1))]
