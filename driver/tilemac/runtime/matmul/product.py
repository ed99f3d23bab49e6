"""One matmul: check what was asked, then pick the method that its dtypes need."""

import math
from typing import Any

import numpy as np

from tilemac_spec.formats import Format

from .. import dtypes
from ..launch import Launcher
from ..limits import check_fits_host
from ..numerics import methods
from ..operand import Operand
from ..residency import Matrix
from .jobs import INT32, Job, try_start
from .pieces import stream
from .shapes import Geometry, check_out, per_column
from .units import UnitCall


def multiply(
    launcher: Launcher,
    a: object,
    b: object,
    bias: object,
    precision: str | None,
    out: np.ndarray | None = None,
    unit: Any = None,
) -> Operand:
    """The result. If it is int32 and fits the device, it is left there and not waited for."""
    row = None if bias is None else Operand.of(bias, "bias").values()
    left = Operand.of(a, "the left operand", launcher)
    right = Operand.of(b, "the right operand", launcher, packed=True)
    product = Product(left, right, row, precision)
    with launcher.using("matmul", left, right):
        if product.format is not Format.INT8:
            methods.check_device(product.format, launcher.config)
        if unit is not None:
            return UnitCall(unit, launcher).after(product, out)
        check_out(out, product.geometry.result, product.dtype)
        return product.run(launcher)


class Product:
    """Operands that have passed every check that needs no device."""

    def __init__(
        self, a: Operand, b: Operand, bias: np.ndarray | None, precision: str | None
    ) -> None:
        dtypes.check_precision(precision)
        self.a, self.b, self.precision = a, b, precision
        self.geometry = geometry = Geometry.of(a.shape, b.shape)
        self.native = dtypes.is_native(a.dtype) and dtypes.is_native(b.dtype)
        plain = self.native and b.weights is None
        self.format, dtype, costs = (Format.INT8, None, (2, 8)) if plain else methods.plan(self)
        if size := math.prod(geometry.result):
            nbytes = costs[0] * (math.prod(a.shape) + math.prod(b.shape)) + costs[1] * size
            check_fits_host(nbytes, f"the product of shapes {a.shape} and {b.shape}")
        self.bias = None if bias is None else per_column(bias, geometry.n)
        if dtype is None:
            dtype = dtypes.product_dtype(a.dtype, b.dtype, geometry.k, self.bias)
        self.dtype = dtype

    def run(self, launcher: Launcher) -> Operand:
        """The result, by one pass if the accumulators hold it as it is."""
        shape = self.geometry.result
        if self.dtype != np.int32 or self.geometry.k == 0 or 0 in shape:
            return Operand(shape, methods.in_passes(launcher, self).reshape(shape))
        launcher.count(passes=1)
        job = self.job(self.bias)
        return Operand(shape, try_start(launcher, [job]) or stream(launcher, job).reshape(shape))

    def job(self, bias: np.ndarray | None) -> Job:
        """The single pass that 8-bit operands need."""
        m, n, k = self.geometry.m, self.geometry.n, self.geometry.k
        a_items, b_items = self.geometry.pairing()
        row = None if bias is None else Matrix.of(bias.astype(INT32).reshape(1, n))
        b_rows = b_items * self.format.stored_rows(k)
        return Job(self.a.matrix(k), self.b.matrix(n), m, n, k, a_items * m, b_rows, row)
