"""The functions that a kernel calls on blocks."""

import builtins
from typing import Any

import numpy as np

from tilemac_spec.vector import TABLE_BYTES, Rounding

from ..compiler.vector import arithmetic
from ..compiler.vector.bounds import Bounds, exactly, saturated
from ..errors import CompileError
from . import dtypes, floats, operations
from .block import Block
from .dtypes import BOUNDS, float32, int8, int32, uint8
from .machine import current
from .operations import block, bounds, integer_block, machine_of
from .scalars import integer, sizes

_ROUNDINGS = {rounding.name.lower(): rounding for rounding in Rounding}


def full(shape: Any, value: float, dtype: Any = int32) -> Block:
    """A block of one value."""
    shape, dtype = sizes(shape), dtypes.checked(dtype)
    if dtype == float32:
        value = floats.number(value, "the value of a block of float32")
        return Block(current().full(shape, value), shape, dtype, BOUNDS[dtype])
    value = integer(value, f"the value of a block of {dtype}", BOUNDS[dtype])
    return Block(current().full(shape, value), shape, dtype, exactly(value))


def zeros(shape: Any, dtype: Any = int32) -> Block:
    """A block of zeros."""
    return full(shape, 0, dtype)


def arange(start: int, end: int) -> Block:
    """The int32 block of the numbers from `start` up to `end`."""
    start = integer(start, "the start of tl.arange", floats.EXACT)
    end = integer(end, "the end of tl.arange", (start + 1, floats.EXACT.high + 1))
    return Block(current().arange(start, end), (end - start,), int32, Bounds(start, end - 1))


def dot(a: Block, b: Block, acc: Block | None = None, *, a_zero: int = 0, b_zero: int = 0) -> Block:
    """acc + (a - a_zero) @ (b - b_zero), on the array. The operands have 8 bits, the sums 32."""
    a, b = block(a, "the left operand of tl.dot"), block(b, "the right operand of tl.dot")
    if len(a.shape) != 2 or len(b.shape) != 2 or a.shape[1] != b.shape[0]:
        raise CompileError(
            f"tl.dot multiplies (M, K) by (K, N), not {a.shape} by {b.shape}"
            + "; x[None, :] is a row and x[:, None] a column" * (len(a.shape + b.shape) < 4)
        )
    a_zero = integer(a_zero, "a_zero", BOUNDS[_byte(a, "the left operand of tl.dot")])
    b_zero = integer(b_zero, "b_zero", BOUNDS[_byte(b, "the right operand of tl.dot")])
    term = a.bounds.minus(exactly(a_zero)).times(b.bounds.minus(exactly(b_zero)))
    value = machine_of(a, b).dot(a, b, a_zero, b_zero)
    product = Block(value, (a.shape[0], b.shape[1]), int32, term.times(exactly(b.shape[0])).wrap())
    return product if acc is None else acc + product


def trans(x: Block) -> Block:
    """The transpose. That of a load is done by the load, where the device can."""
    return block(x, "the operand of tl.trans").T


def _byte(x: Block, what: str) -> np.dtype:
    """The 8-bit dtype that `x` counts as."""
    integer_block(x, what)
    dtype = x.dtype if x.dtype in (int8, uint8) else dtypes.holding(x.bounds)
    if dtype.itemsize > 1:
        raise CompileError(
            f"{what} must fit int8 or uint8, and this is {x.dtype} that may run {x.bounds}; "
            "pass an 8-bit array, or narrow the block with tl.requantize or .to(tl.int8)"
        )
    return dtype


def maximum(x: Any, y: Any) -> Any:
    """The larger of each pair of elements."""
    if not (isinstance(x, Block) or isinstance(y, Block)):
        return builtins.max(x, y)
    if floats.involved(x, y):
        return floats.elementwise("maximum", x, y)
    return operations.choice("maximum", bounds(x).maximum(bounds(y)), x, y)


def minimum(x: Any, y: Any) -> Any:
    """The lesser of each pair of elements."""
    if not (isinstance(x, Block) or isinstance(y, Block)):
        return builtins.min(x, y)
    if floats.involved(x, y):
        return floats.elementwise("minimum", x, y)
    return operations.choice("minimum", bounds(x).minimum(bounds(y)), x, y)


def clamp(x: Any, low: Any, high: Any) -> Any:
    """minimum(maximum(x, low), high)."""
    return minimum(maximum(x, low), high)


def abs(x: Any) -> Any:
    """The magnitude of each element."""
    return builtins.abs(x)


def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where the condition is not zero, and `y` elsewhere. Both are computed."""
    if not any(isinstance(operand, Block) for operand in (condition, x, y)):
        return x if condition else y
    if floats.involved(x, y):
        return floats.elementwise("where", condition, x, y)
    if floats.involved(condition):
        condition = condition != 0
    return operations.choice("where", bounds(x).join(bounds(y)), condition, x, y)


def requantize(
    x: Block,
    scale: Any,
    zero_point: int = 0,
    dtype: Any = int8,
    *,
    shift: Any = 0,
    rounding: str = "half_even",
) -> Block:
    """round(x * scale / 2**shift) + zero_point, saturated to `dtype`.

    `scale` is a float, which keeps 31 significant bits, an integer or a block. `shift` is an
    integer, or a row with one for each column.
    """
    x, dtype = integer_block(x, "the operand of tl.requantize"), dtypes.checked(dtype)
    if dtype == float32:
        raise CompileError("tl.requantize gives integers; for float32, multiply by a float")
    low, high = BOUNDS[dtype]
    zero_point = integer(zero_point, f"a zero point of {dtype}", (low, high))
    if not isinstance(rounding, str) or rounding not in _ROUNDINGS:
        raise CompileError(f"rounding is one of {', '.join(_ROUNDINGS)}, not {rounding!r}")
    if isinstance(scale, float | np.floating):
        shift = integer(shift, "the shift of a float scale", (0, arithmetic.LARGEST_SHIFT))
        try:
            scale, shift = arithmetic.fixed_point(float(scale) / 2**shift)
        except ValueError as error:
            raise CompileError(str(error)) from None
    x = operations.scale(x, scale, shift, _ROUNDINGS[rounding])
    # Clamping comes first, so that adding the zero point cannot wrap.
    x = operations.clamp(x, saturated(low - zero_point), saturated(high - zero_point), int32)
    x = x + zero_point if zero_point else x
    return Block(x.value, x.shape, dtype, x.bounds)


def lookup(table: Block, index: Block) -> Block:
    """table[index], for a table of 256 bytes. As in NumPy, a negative index counts from its end."""
    table = block(table, "the table of tl.lookup")
    index = integer_block(index, "the index of tl.lookup")
    if table.shape not in ((TABLE_BYTES,), (1, TABLE_BYTES)):
        raise CompileError(
            f"tl.lookup takes a table of shape ({TABLE_BYTES},) and then the index, "
            f"not a table of shape {table.shape}"
        )
    dtype = _byte(table, "a table")
    if not index.bounds.within(indices := Bounds(-TABLE_BYTES, TABLE_BYTES - 1)):
        raise CompileError(
            f"an index into a table must be {indices}, and this may run {index.bounds}; "
            "narrow it with tl.requantize, tl.clamp or .to(tl.int8)"
        )
    return Block(machine_of(table, index).lookup(table, index), index.shape, dtype, table.bounds)


def apply(unit: Any, x: Block) -> Block:
    """Pass each element, or each row, through one of the device's custom units."""
    return operations.through_unit(unit, x)


def sum(x: Block, axis: int | None = None, keep_dims: bool = False) -> Block:
    """The sum over an axis, or over all: float32 for floats, and else int32."""
    return _reduce("sum", x, axis, keep_dims)


def max(x: Block, axis: int | None = None, keep_dims: bool = False) -> Block:
    """The largest element along an axis, or of all."""
    return _reduce("max", x, axis, keep_dims)


def min(x: Block, axis: int | None = None, keep_dims: bool = False) -> Block:
    """The least element along an axis, or of all."""
    return _reduce("min", x, axis, keep_dims)


def argmax(x: Block, axis: int, keep_dims: bool = False) -> Block:
    """The int32 index of the first largest element along an axis."""
    return _reduce("argmax", _comparable(x, "tl.argmax", axis), axis, keep_dims)


def argmin(x: Block, axis: int, keep_dims: bool = False) -> Block:
    """The int32 index of the first least element along an axis."""
    return _reduce("argmax", -_comparable(x, "tl.argmin", axis), axis, keep_dims)


def _comparable(x: Block, name: str, axis: Any) -> Block:
    integer(axis, f"the axis of {name}")
    x = block(x, f"the operand of {name}")
    if x.dtype != float32 and not x.bounds.within(floats.EXACT):
        raise CompileError(
            f"{name} compares in float32, which holds integers {floats.EXACT}, and these may run "
            f"{x.bounds}; narrow them with tl.clamp, or round them with .to(tl.float32)"
        )
    return x.to(float32)


def _reduce(name: str, x: Block, axis: Any, keep_dims: bool) -> Block:
    x = block(x, f"the operand of tl.{name}")
    count = len(x.shape)
    if axis is None:
        # The vector unit is quickest down columns, and the float lanes along rows.
        for _ in range(count):
            x = _reduce(name, x, -floats.involved(x), keep_dims=False)
        return x[(None,) * count] if keep_dims else x
    if not count:
        raise CompileError(f"{x.description} is one number, and has no axis {axis}")
    axis = integer(axis, f"an axis of {x.description}", (-count, count - 1)) % count
    dtype, result = x.dtype, x.bounds
    if name == "argmax":
        dtype, result = int32, Bounds(0, x.shape[axis] - 1)
    elif name == "sum" and dtype != float32:
        dtype, result = int32, result.times(exactly(x.shape[axis])).wrap()
    value = machine_of(x).reduce(name, x, axis, result)
    reduced = Block(value, x.shape[:axis] + x.shape[axis + 1 :], dtype, result)
    return reduced[(slice(None),) * axis + (None,)] if keep_dims else reduced
