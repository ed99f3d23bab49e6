"""One matmul: check what was asked, then pick the method that its dtypes need."""

import math

import numpy as np

from tilemac_spec.formats import Format

from .. import dtypes
from ..limits import check_fits_host
from ..numerics.floats import FloatProduct
from ..numerics.formats import check_device, multiply_bfloat16, multiply_quantized
from ..numerics.integers import multiply_integers
from ..operand import Operand
from ..residency import Matrix
from ..weights import PackedOperand, QuantizedWeights
from .jobs import INT32, Job, Launcher
from .pieces import results, stream
from .shapes import Geometry


class Product:
    """A request that has passed every check that needs no device."""

    def __init__(
        self,
        a: Operand,
        b: Operand,
        bias: np.ndarray | None,
        precision: str | None,
        out: np.ndarray | None,
    ) -> None:
        dtypes.check_precision(precision)
        self.a, self.b, self.bias, self.precision = a, b, bias, precision
        weights = b.weights if isinstance(b, PackedOperand) else None
        self._quantized = weights if isinstance(weights, QuantizedWeights) else None
        self.geometry = Geometry.of(a.shape, b.shape)
        self._native = dtypes.is_native(a.dtype) and dtypes.is_native(b.dtype)
        self._check_size()
        if bias is not None:
            self.bias = per_column(bias, self.geometry.n)
        self.format = self._choose_format()
        if self.format is Format.BF16 or self._quantized:
            self.dtype = np.dtype(np.float32)
        else:
            self.dtype = dtypes.product_dtype(a.dtype, b.dtype, self.geometry.k, self.bias)
        if out is not None:
            check_out(out, self.geometry.result, self.dtype)

    def run(self, launcher: Launcher) -> Operand:
        """The result. If it is int32 and fits the device, it is left there and not waited for."""
        geometry, a, b = self.geometry, self.a, self.b
        check_device(self.format, launcher.config)
        if geometry.k == 0 or 0 in geometry.result:
            total = np.zeros(geometry.c_stack, self.dtype)
        elif self.format is Format.BF16:
            total = multiply_bfloat16(launcher, geometry, a, b)
        elif self._quantized:
            total = multiply_quantized(launcher, geometry, a, b, self._quantized, self.precision)
        elif dtypes.is_float(self.dtype):
            floats = FloatProduct(launcher, geometry, a, b, self.dtype)
            return self._result(floats.run(self.precision, self.bias))
        elif not self._native:
            total = multiply_integers(launcher, geometry, a, b)
        elif self.dtype == np.int32:
            launcher.tally.add(passes=1)
            job = self.job(self.bias)
            return self._result(launcher.try_start([job]) or stream(launcher, job))
        else:
            launcher.tally.add(passes=1)
            [total] = results(launcher, [self.job(None)])
            total = total.astype(np.int64, copy=False)
        if self.bias is not None:
            with np.errstate(all="ignore"):
                total += self.bias.astype(self.dtype)
        return self._result(total)

    def _choose_format(self) -> Format:
        floats = dtypes.is_float(self.a.dtype) or dtypes.is_float(self.b.dtype)
        if self.precision != "bf16" or not floats:
            return self.b.format
        if isinstance(self.b, PackedOperand):
            raise ValueError(
                f"precision='bf16' takes plain weights, not {self.b.weights!r}; "
                "np.asarray() unpacks them"
            )
        return Format.BF16

    def job(self, bias: np.ndarray | None) -> Job:
        """The single pass that 8-bit operands need."""
        m, n, k = self.geometry.m, self.geometry.n, self.geometry.k
        a_items, b_items = self.geometry.pairing()
        row = None if bias is None else Matrix.of(bias.astype(INT32).reshape(1, n))
        b_rows = b_items * self.format.stored_rows(k)
        return Job(self.a.matrix(k), self.b.matrix(n), m, n, k, a_items * m, b_rows, row)

    def _result(self, total: np.ndarray | Matrix) -> Operand:
        shape = self.geometry.result
        return Operand(shape, total if isinstance(total, Matrix) else total.reshape(shape))

    def _check_size(self) -> None:
        a, b, result = self.a.shape, self.b.shape, self.geometry.result
        if 0 in result:
            return
        # Bytes for each element of the operands and of the result, working copies included.
        if self._native:
            each_operand, each_result = 2, 8
        elif self._quantized or self.precision == "bf16":
            each_operand, each_result = 16, 48
        elif dtypes.is_float(self.a.dtype) or dtypes.is_float(self.b.dtype):
            each_operand, each_result = 64, 48
        else:
            each_operand, each_result = 16, 24
        check_fits_host(
            each_operand * (math.prod(a) + math.prod(b)) + each_result * math.prod(result),
            f"the product of shapes {a} and {b}",
        )


def check_out(out: object, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse an `out` that cannot take a result of that shape and dtype."""
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, not the result's {shape}")
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"out has dtype {out.dtype}, which cannot hold a {dtype} result")
    if not out.flags.writeable:
        raise ValueError("out is read-only")


def per_column(bias: np.ndarray, n: int) -> np.ndarray:
    """A bias as one value for each of `n` columns."""
    if bias.shape not in ((), (1,), (n,), (1, n)):
        raise ValueError(
            f"bias has shape {bias.shape}; it must hold one value for each of the result's "
            f"columns, so its shape must be ({n},)"
        )
    return np.broadcast_to(bias.reshape(-1), (n,))
