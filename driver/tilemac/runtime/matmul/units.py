"""Running a custom unit: on an array, or fused after a product."""

import contextlib
import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import INT32_MAX, INT32_MIN

from ...compiler.graph.nodes import TYPES
from ...compiler.ops.custom import UnitStep, compile_fused, compile_rows, result_shape
from ...compiler.tile.ir import Type, View
from ...compiler.vector.arithmetic import Arithmetic
from ...compiler.vector.selection import require_unit
from ...errors import CompileError, OutOfDeviceMemory
from ...transport import units
from ..launch import Launcher
from ..operand import Operand
from ..residency import Matrix
from .jobs import launch, problems
from .shapes import check_out

if TYPE_CHECKING:
    from .product import Product

_RESULT_DTYPES = [np.dtype(name) for name in ("i1", "u1", "<i2", "<i4", "<u4")]


def _span(bits: int, signed: bool) -> tuple[int, int]:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def _holds(dtype: np.dtype, low: int, high: int) -> bool:
    return np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max


class UnitCall:
    """One of a device's units, on raw integers."""

    def __init__(self, function: Any, launcher: Launcher) -> None:
        self._launcher = launcher
        self._unit: UnitSpec = units.describe(function)
        require_unit(self._unit, launcher.config)
        self._overflow = function.as_unit().overflow if function is not self._unit else "wrap"
        results = _span(self._unit.output_bits, self._unit.output_signed)
        self._dtype = next(dtype for dtype in _RESULT_DTYPES if _holds(dtype, *results))

    def apply(self, x: Operand) -> Operand:
        """Its results for each element of `x`, or for each row."""
        shape = result_shape(self._unit, x.shape)
        if x.dtype.kind not in "biu":
            raise TypeError(
                f"{self._unit.name} takes integers, and a fixed-point number as its bits, "
                f"not {x.dtype}"
            )
        if not math.prod(shape):
            return Operand(shape, np.zeros(shape, self._dtype))
        if isinstance(x.storage, Matrix) and x.dtype in TYPES and x.shape:
            rows = x.rows()
        else:
            rows = Matrix.of(self._narrowed(x.values()).reshape(-1, x.shape[-1] if x.shape else 1))
        return Operand(shape, self._rows(rows))

    def after(self, product: "Product", out: object) -> Operand:
        """Its results for a product's sums."""
        a, b, shape = product.a, product.b, product.geometry.result
        if product.dtype != np.int32:
            raise TypeError(
                f"a unit takes a product's int32 sums, and this product of {a.dtype} and {b.dtype} "
                f"is {product.dtype}; use 8-bit operands, with a depth and a bias that fit"
            )
        results, step = result_shape(self._unit, shape), self._step(np.dtype(np.int32))
        check_out(out, results, self._dtype)
        # The sums of a matrix and a vector are a column.
        by_rows = self._unit.elementwise or len(b.shape) > 1
        if by_rows and product.geometry.k and math.prod(shape):
            # If the memories are too small for that, the sums are stored and loaded again.
            with contextlib.suppress(OutOfDeviceMemory, CompileError):
                return Operand(results, self._fused(product, step))
        return self.apply(product.run(self._launcher))

    def _narrowed(self, values: np.ndarray) -> np.ndarray:
        """Values of any integer dtype, in one that the vector unit reads."""
        if values.dtype in TYPES:
            return values
        low, high = int(values.min()), int(values.max())
        for dtype in _RESULT_DTYPES[:-1]:
            if _holds(dtype, low, high):
                return values.astype(dtype)
        if self._overflow == "wrap":
            return values.astype("<i4")
        raise ValueError(
            f"the vector unit reads 32-bit integers, and these run from {low} to {high}"
        )

    def _step(self, dtype: np.dtype) -> UnitStep:
        """The socket keeps a value's low bits. To saturate, the vector unit clamps it first."""
        unit, arithmetic = self._unit, Arithmetic()
        low, high = _span(unit.input_bits, unit.input_signed)
        if self._overflow in ("sat", "sat_sym"):
            arithmetic = Arithmetic(low=max(low, INT32_MIN), high=min(high, INT32_MAX))
        elif self._overflow != "wrap" and (np.iinfo(dtype).min < low or high < np.iinfo(dtype).max):
            raise TypeError(
                f"{dtype} can overflow the parameter of {unit.name}, and on the way to a unit a "
                f"value can wrap or saturate, but not {self._overflow!r}; convert in the function"
            )
        return UnitStep(unit, arithmetic, TYPES.get(self._dtype, Type.INT32))

    def _rows(self, source: Matrix) -> Matrix:
        launcher, step = self._launcher, self._step(source.dtype)
        target = Matrix((source.rows, step.columns(source.columns)), self._dtype)
        try:
            launcher.memory.place([source, target])
            views = (
                View(slot, 0, matrix.rows, matrix.columns, matrix.pitch, type)
                for slot, matrix, type in ((0, source, TYPES[source.dtype]), (1, target, step.type))
            )
            executable = compile_rows(step, *views, launcher.config)
            launcher.launch(executable, {"source": source, "target": target}).wait()
            return target
        except OutOfDeviceMemory:
            axis = int(source.rows == 1)
            if axis and (source.columns == 1 or not self._unit.elementwise):
                raise
        target.buffer = None
        halves = np.array_split(source.read(), 2, axis)
        parts = [self._rows(Matrix.of(half)).read() for half in halves]
        return Matrix.of(np.concatenate(parts, axis))

    def _fused(self, product: "Product", step: UnitStep) -> Matrix:
        job = product.job(product.bias)
        target = Matrix((job.result_rows, step.columns(job.n)), self._dtype)
        self._launcher.memory.place([*job.operands, target])
        for problem in problems(job, target.pitch, 0):
            compiler = functools.partial(compile_fused, step)
            launch(self._launcher, problem, [job.a, job.b, target, job.bias], compiler)
        self._launcher.count(passes=1)
        return target
