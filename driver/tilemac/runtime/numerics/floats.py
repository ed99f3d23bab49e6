"""Products of floats, made of products of 8-bit slices."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tilemac_spec.formats import Format

from ..launch import Launcher
from ..limits import check_fits_host
from ..matmul.shapes import Geometry, Shape
from ..operand import Operand
from . import ozaki
from .digits import Digits
from .pairs import multiply_pairs
from .slices import Slices

MAX_PASSES = 1024
#: Each float's eps, and half of the magnitude at which it overflows.
_LIMITS = {
    "float16": (2.0**-10, 2.0**15),
    "bfloat16": (2.0**-7, 2.0**127),
    "float32": (2.0**-23, 2.0**127),
    "float64": (2.0**-52, 2.0**1023),
}


def epsilon(dtype: np.dtype, precision: str | None) -> float:
    """The eps in the bound 4 x eps x (|a| @ |b|)."""
    own, _ = _LIMITS[dtype.name]
    return max(own, _LIMITS["float32"][0]) if precision == "float32" else own


def _per_line(flags: np.ndarray) -> np.ndarray:
    """How many flags are set in each line. Seldom is any, and short lines are slow to sum."""
    return flags.sum(axis=2) if flags.any() else np.zeros(flags.shape[:2], np.intp)


class Lines:
    """A float operand as lines along K: the left one's rows, or the right one's columns."""

    def __init__(self, stack: np.ndarray, *, left: bool, format: Format = Format.INT8) -> None:
        self._left, self._format = left, format
        self._stack = stack if left else stack.swapaxes(1, 2)

    @classmethod
    def of(cls, operand: Operand, stack: Shape, dtype: np.dtype, *, left: bool) -> "Lines":
        """The lines of an operand once it is promoted to `dtype`."""

        def make() -> Lines:
            values = operand.values().astype(dtype, copy=False).reshape(stack)
            return cls(values, left=left, format=operand.format)

        return operand.derive((dtype, stack, left), make)

    @cached_property
    def digits(self) -> Digits:
        """The finite values, cut exactly."""
        return Digits(self._finite(np.promote_types(self._stack.dtype, np.float32)))

    @cached_property
    def exact(self) -> Slices:
        """The slices of `digits`."""
        return self._slices(self.digits.slice)

    @cached_property
    def quantized(self) -> tuple[Slices, np.ndarray]:
        """One slice in which each line's largest magnitude is 127, and those magnitudes."""
        values = self._finite(np.dtype(np.float64))
        peak = np.abs(values).max(axis=1, keepdims=True)
        steps = np.rint(values / np.where(peak > 0, peak, 1) * 127).astype(np.int8)
        return self._slices(lambda _: steps), peak

    @cached_property
    def signs(self) -> Slices:
        """Slice 0 holds every value's sign, and slice 1 the signs of the infinities alone."""
        signs = (self._stack > 0).astype(np.int8) - (self._stack < 0)
        both = signs, signs * np.isinf(self._stack)
        return self._slices(both.__getitem__)

    @cached_property
    def infinities(self) -> np.ndarray:
        """How many infinities each line holds."""
        return _per_line(np.isinf(self._stack))

    @cached_property
    def has_nan(self) -> np.ndarray:
        """Whether each line holds a NaN."""
        return _per_line(np.isnan(self._stack)) > 0

    def _finite(self, dtype: np.dtype) -> np.ndarray:
        values = self._stack.astype(dtype, order="C").reshape(-1, self._stack.shape[2])
        values[~np.isfinite(values)] = 0
        return values

    def _slices(self, cut: Callable[[int], np.ndarray]) -> Slices:
        # The slices do not refer back to `self`, so they leave the device as soon as it goes.
        shape, axes = self._stack.shape, (0, 1, 2) if self._left else (0, 2, 1)
        return Slices(lambda number: cut(number).reshape(shape).transpose(axes), (), self._format)


class FloatProduct:
    """One product of two float operands."""

    def __init__(
        self, launcher: Launcher, geometry: Geometry, a: Operand, b: Operand, dtype: np.dtype
    ) -> None:
        self._launcher, self._geometry, self._dtype = launcher, geometry, dtype
        self._a = Lines.of(a, geometry.a_stack, dtype, left=True)
        self._b = Lines.of(b, geometry.b_stack, dtype, left=False)

    def run(self, precision: str | None, bias: np.ndarray | None) -> np.ndarray:
        """The product plus the bias, as a stack of matrices."""
        # Underflow is expected on the way, and overflow shows in the result.
        with np.errstate(all="ignore"):
            bias = None if bias is None else bias.astype(np.float64)
            total = self._quantized() if precision == "int8" else self._bounded(precision, bias)
            self._place_infinities(total)
            if self._a.has_nan.any() or self._b.has_nan.any():
                total[np.logical_or(*self._by_element(self._a.has_nan, self._b.has_nan))] = np.nan
            if bias is not None:
                total += bias
            return total.astype(self._dtype, copy=False)

    def _bounded(self, precision: str | None, bias: np.ndarray | None) -> np.ndarray:
        a, b = self._a.digits, self._b.digits
        tolerance = ozaki.DROPPED_EPS * epsilon(self._dtype, precision)
        largest_bias = 0 if bias is None else np.abs(bias).max(where=np.isfinite(bias), initial=0)
        if a.length * b.length + largest_bias > _LIMITS[self._dtype.name][1]:
            # Here the smallest error could turn a finite element into an infinite one.
            tolerance = 0
        pairs = ozaki.choose_pairs(a, b, tolerance)
        if len(pairs) > MAX_PASSES:
            others = "precision='int8' (one pass)"
            if self._dtype == np.float64 and precision is None:
                others = f"precision='float32' (fewer passes) or {others}"
            raise ValueError(
                f"the magnitudes within these operands' rows and columns span so wide a range "
                f"that the {precision or self._dtype} error bound needs {len(pairs):,} passes, "
                f"and the limit is {MAX_PASSES:,}; flush the tiny values to zero, or use {others}"
            )

        scale = np.add(*self._by_element(a.scale, b.scale))
        numbers = {s + t for s, t in pairs}
        check_fits_host(
            (8 * len(numbers) + max(numbers, default=0)) * scale.size,
            f"a product of {len(pairs)} passes with a result of shape {self._geometry.result}",
        )
        levels = {number: np.zeros(scale.shape, np.int64) for number in numbers}
        for level, product in multiply_pairs(
            self._launcher, self._geometry, self._a.exact, self._b.exact, pairs
        ):
            levels[level] += product
        return ozaki.sum_levels(levels, scale)

    def _quantized(self) -> np.ndarray:
        (a, a_peak), (b, b_peak) = self._a.quantized, self._b.quantized
        [(_, product)] = multiply_pairs(self._launcher, self._geometry, a, b, [(0, 0)])
        # The exponents are added apart, since the product of two peaks may overflow.
        (a_fraction, a_exponent), (b_fraction, b_exponent) = map(
            np.frexp, self._by_element(a_peak, b_peak)
        )
        return np.ldexp(product * a_fraction * b_fraction / 127**2, a_exponent + b_exponent)

    def _place_infinities(self, total: np.ndarray) -> None:
        """An element that meets infinities is infinite if all their terms have one sign, else NaN.

        The device sums the signs of those terms. Infinity times zero has sign 0, so it breaks
        the agreement just as a term of the opposite sign does.
        """
        a, b = self._a, self._b
        pairs = [pair for pair, lines in (((1, 0), a), ((0, 1), b)) if lines.infinities.any()]
        if not pairs:
            return
        signs = np.zeros(total.shape, np.int64)
        for _, product in multiply_pairs(self._launcher, self._geometry, a.signs, b.signs, pairs):
            signs += product
        terms = np.add(*self._by_element(a.infinities, b.infinities))
        value = np.where(np.abs(signs) == terms, np.copysign(np.inf, signs), np.nan)
        np.copyto(total, value, where=terms > 0)

    def _by_element(self, of_rows: np.ndarray, of_columns: np.ndarray) -> list[np.ndarray]:
        """A value for each row of a and one for each column of b, shaped to broadcast over c."""
        a_items, b_items = self._geometry.pairing()
        return [
            of_rows.reshape(-1, self._geometry.m, 1)[a_items],
            of_columns.reshape(-1, 1, self._geometry.n)[b_items],
        ]
