"""Operations on float32 blocks: their checks, and the shape and dtype of each result."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..compiler.vector.bounds import FLAG, WORD, Bounds
from ..errors import CompileError
from . import operations
from .dtypes import BOUNDS, float32, int8, int32
from .machine import Operand
from .operations import BOOL, machine_of
from .scalars import describe

if TYPE_CHECKING:
    from .block import Block

#: The integers that float32 holds exactly.
EXACT = Bounds(-(1 << 24), 1 << 24)
COMPARISONS = frozenset({"greater", "greater_equal", "equal", "not_equal"})
_ARITHMETIC = frozenset({"add", "subtract", "multiply", "divide"})
_LEAST_NORMAL = float(np.finfo(np.float32).smallest_normal)


def involved(*operands: Any) -> bool:
    """Whether any is a float or a block of them, which makes an operation one on float32."""
    return any(
        x.dtype == float32 if isinstance(x, Operand) else isinstance(x, float | np.floating)
        for x in operands
    )


def number(value: Any, what: str) -> float:
    """The nearest float32 that the lanes hold, or a CompileError that calls it `what`."""
    if not isinstance(value, float | int | np.floating | np.integer | np.bool_):
        raise CompileError(f"{what} must be a plain number, not {describe(value)}")
    try:
        with np.errstate(over="raise"):
            rounded = float(np.float32(value))
    except (FloatingPointError, OverflowError):
        raise CompileError(f"{what} must fit float32, and {value} does not") from None
    return rounded * 0 if abs(rounded) < _LEAST_NORMAL else rounded


def elementwise(name: str, *operands: Any) -> "Block":
    """The block that the machine's float operation of this name gives. Integers are converted."""
    checked = [
        x if isinstance(x, Operand) else number(x, "an operand that is no block") for x in operands
    ]
    blocks = [operations.block(x, name) for x in checked if isinstance(x, Operand)]
    shape = operations.broadcast([x.shape for x in blocks])
    value = machine_of(*blocks).floating(name, shape, checked)
    return type(blocks[0])(
        value, shape, *((BOOL, FLAG) if name in COMPARISONS else (float32, WORD))
    )


def operator(name: str, x: Any, y: Any) -> "Block":
    """A binary operator, by its name in `operations`."""
    if name not in _ARITHMETIC | COMPARISONS:
        raise CompileError(
            f"//, %, <<, >>, & and | take integers, not {describe(x)} and {describe(y)}; "
            "divide floats with /, or convert them with .to(tl.int32)"
        )
    return elementwise(name, x, y)


def convert(x: "Block", dtype: np.dtype) -> "Block":
    """To or from float32. An integer is the nearest one, with ties to even, and saturates."""
    if dtype == x.dtype:
        return x
    if dtype == BOOL:
        return elementwise("not_equal", x, 0)
    direct = dtype if dtype in (float32, int8) else int32
    result = type(x)(machine_of(x).convert(x, direct), x.shape, direct, BOUNDS[direct])
    return result if direct == dtype else result.to(dtype)
