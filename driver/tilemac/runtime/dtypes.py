"""Which dtypes multiply, and the dtype of their product."""

import numpy as np

INT32_MAX = 2**31 - 1
PRECISIONS = ("int8", "float32", "bf16")

#: The dtypes that the array multiplies as they are, with their largest magnitudes.
_NATIVE = {np.dtype(bool): 1, np.dtype(np.int8): 128, np.dtype(np.uint8): 255}

#: They go by name, so that bfloat16 needs no import of ml_dtypes.
_FLOATS = ("float16", "bfloat16", "float32", "float64")


def is_native(dtype: np.dtype) -> bool:
    """Whether the array takes values of this dtype as they are."""
    return dtype in _NATIVE


def is_float(dtype: np.dtype) -> bool:
    """Whether this is one of the supported floats."""
    return dtype.kind in "fV" and dtype.name in _FLOATS


def check_dtype(dtype: np.dtype, role: str) -> None:
    """Refuse a dtype that has no row in the table."""
    if dtype.kind not in "biu" and not is_float(dtype):
        raise TypeError(
            f"{role} has dtype {dtype}; tilemac multiplies bool, integers, "
            f"{', '.join(_FLOATS)}: convert it to one of those"
        )


def check_precision(precision: object) -> None:
    """Refuse an unknown precision, whether or not the operands are floats."""
    if precision is not None and not (isinstance(precision, str) and precision in PRECISIONS):
        raise ValueError(f"precision must be None, 'bf16', 'int8' or 'float32', not {precision!r}")


def largest_term(a: np.dtype, b: np.dtype) -> int:
    """The largest magnitude of one product of these native dtypes."""
    return _NATIVE[a] * _NATIVE[b]


def product_dtype(a: np.dtype, b: np.dtype, k: int, bias: np.ndarray | None) -> np.dtype:
    """The dtype of a product of depth `k`. For 8-bit operands it is one that cannot wrap."""
    if is_float(a) or is_float(b):
        return np.result_type(a, b)
    if bias is not None and is_float(bias.dtype):
        raise TypeError(
            f"a product of {a} and {b} is an integer and cannot take a {bias.dtype} bias; "
            "add the bias afterwards"
        )
    if not (is_native(a) and is_native(b)):
        return np.dtype(np.int64)
    largest = k * largest_term(a, b)
    if bias is not None and bias.size:
        largest += max(int(bias.max()), -int(bias.min()))
    return np.dtype(np.int32 if largest <= INT32_MAX else np.int64)
