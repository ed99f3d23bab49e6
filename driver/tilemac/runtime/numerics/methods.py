"""Which method a product takes when it is more than one pass of plain 8-bit integers."""

from typing import TYPE_CHECKING

import numpy as np

from tilemac_spec.config import Config
from tilemac_spec.formats import Format

from .. import dtypes
from ..launch import Launcher
from ..matmul.pieces import results
from .floats import FloatProduct
from .integers import multiply_integers
from .packed import multiply_bfloat16, multiply_quantized

if TYPE_CHECKING:
    from ..matmul.product import Product

_NEEDED_FOR = {
    Format.BF16: "precision='bf16'",
    Format.INT4: "4-bit weights",
    Format.SPARSE: "sparse weights",
}


def check_device(format: Format, config: Config) -> None:
    """Refuse a format that the device was built without."""
    if format not in config.formats:
        option = format.name.lower()
        raise ValueError(
            f"this device was built without {option}, the option for {_NEEDED_FOR[format]}; "
            f"open one with tm.open(config=tm.Config({option}=True))"
        )


def plan(product: "Product") -> tuple[Format, np.dtype | None, tuple[int, int]]:
    """The array's format, any dtype that the method fixes, and the host's bytes for an element.

    The bytes are those for each element of the operands and of the result, working copies included.
    """
    a, b = product.a, product.b
    floats = dtypes.is_float(a.dtype) or dtypes.is_float(b.dtype)
    if product.precision == "bf16" and floats:
        if b.weights is not None:
            raise ValueError(
                f"precision='bf16' takes plain weights, not {b.weights!r}; "
                "np.asarray() unpacks them"
            )
        return Format.BF16, np.dtype(np.float32), (16, 48)
    if hasattr(b.weights, "scales"):
        return b.format, np.dtype(np.float32), (16, 48)
    return b.format, None, (64, 48) if floats else (2, 8) if product.native else (16, 24)


def in_passes(launcher: Launcher, product: "Product") -> np.ndarray:
    """The result, for a product whose passes the host adds up."""
    geometry, a, b, bias = product.geometry, product.a, product.b, product.bias
    if geometry.k == 0 or 0 in geometry.result:
        total = np.zeros(geometry.c_stack, product.dtype)
    elif product.format is Format.BF16:
        total = multiply_bfloat16(launcher, geometry, a, b)
    elif hasattr(b.weights, "scales"):
        total = multiply_quantized(launcher, geometry, a, b, b.weights, product.precision)
    elif dtypes.is_float(product.dtype):
        return FloatProduct(launcher, geometry, a, b, product.dtype).run(product.precision, bias)
    elif not product.native:
        total = multiply_integers(launcher, geometry, a, b)
    else:
        launcher.count(passes=1)
        [total] = results(launcher, [product.job(None)])
        total = total.astype(np.int64, copy=False)
    if bias is not None:
        with np.errstate(all="ignore"):
            total += bias.astype(product.dtype)
    return total
