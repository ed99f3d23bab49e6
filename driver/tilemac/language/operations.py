"""Operations on integers: their checks, and the shape, dtype and bounds of each result."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tilemac_spec.custom import UnitSpec
from tilemac_spec.vector import INT32_MIN, Rounding

from ..compiler.vector.arithmetic import LARGEST_SHIFT
from ..compiler.vector.bounds import FLAG, WORD, Bounds, exactly, unit_bounds
from ..compiler.vector.recipes import DIVIDENDS
from ..errors import CompileError
from ..transport.units import describe as describe_unit
from . import dtypes
from .dtypes import float32, int32
from .machine import Machine, Operand, Shape, current
from .scalars import describe, integer

if TYPE_CHECKING:
    from .block import Block

BOOL = np.dtype(bool)


def machine_of(*operands: Any) -> Machine:
    """The machine of the running program, which must have made each of these blocks."""
    machine = current()
    for x in operands:
        if isinstance(x, Operand) and x.machine is not machine:
            raise CompileError(
                "this block was made by another program; programs share data only through arrays"
            )
    return machine


def block(x: Any, what: str) -> "Block":
    """`x`, which must be a block."""
    if not isinstance(x, Operand):
        raise CompileError(
            f"{what} must be a block, as tl.load or tl.full gives, and not {describe(x)}"
        )
    return cast("Block", x)


def integer_block(x: Any, what: str) -> "Block":
    """`x`, which must be a block of integers."""
    if (x := block(x, what)).dtype == float32:
        raise CompileError(
            f"{what} must be integers, not float32; scale the block, and round it with .to(tl.int8)"
        )
    return x


def operand(x: Any) -> "Block | int":
    """`x` as a block or as an int32."""
    if isinstance(x, Operand):
        return integer_block(x, "this operand")
    if not isinstance(x, int | np.integer | np.bool_):
        raise CompileError(
            f"an operand must be a block or a number, not {describe(x)}; "
            "data comes from the kernel's array arguments, by tl.load"
        )
    return integer(x, "a number that meets a block")


def bounds(x: Any) -> Bounds:
    """The bounds of an operand."""
    x = operand(x)
    return exactly(x) if isinstance(x, int) else x.bounds


def elementwise(
    name: str, dtype: np.dtype, result: Bounds, *operands: Any, options: tuple[Any, ...] = ()
) -> "Block":
    """The block that the machine's operation of this name gives."""
    checked = [operand(x) for x in operands]
    shape = broadcast([x.shape for x in checked if not isinstance(x, int)])
    value = machine_of(*checked).elementwise(name, shape, result, checked, options)
    return _kind(*checked)(value, shape, dtype, result)


def _kind(*operands: "Block | int") -> type["Block"]:
    """The class of blocks, which is not imported because its operators are these functions."""
    return next(type(x) for x in operands if not isinstance(x, int))


def broadcast(shapes: list[Shape]) -> Shape:
    """The shape that blocks of these shapes have together."""
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise CompileError(
            f"blocks of shapes {' and '.join(map(str, shapes))} do not broadcast together"
        ) from None


def choice(name: str, result: Bounds, *operands: Any, among: int = 2) -> "Block":
    """An operation that picks among its last operands, and so keeps their dtype if it can."""
    own = [x.dtype for x in operands[-among:] if isinstance(x, Operand)]
    dtype = dtypes.holding(result, np.result_type(*own) if own else int32)
    return elementwise(name, dtype, result, *operands)


def add(x: Any, y: Any) -> "Block":
    """x + y."""
    return elementwise("add", int32, bounds(x).plus(bounds(y)).wrap(), x, y)


def subtract(x: Any, y: Any) -> "Block":
    """x - y."""
    return elementwise("subtract", int32, bounds(x).minus(bounds(y)).wrap(), x, y)


def multiply(x: Any, y: Any) -> "Block":
    """x * y."""
    return scale(x, y, 0, Rounding.FLOOR)


def scale(x: Any, multiplier: Any, shift: Any, rounding: Rounding) -> "Block":
    """x * multiplier / 2**shift, rounded once and saturated."""
    product = bounds(x).times(bounds(multiplier))
    if isinstance(shift, Operand):
        shapes = [y.shape for y in (multiplier, shift) if isinstance(y, Operand)]
        if any(len(shape) == 2 and shape[0] > 1 for shape in shapes):
            raise CompileError(
                "the device holds one shift for each column, and one multiplier with it: each must "
                f"be a single row, not {' and '.join(map(str, shapes))}"
            )
        result = product.shift(None)
    else:
        shift = integer(shift, "a shift", (0, LARGEST_SHIFT))
        result = product.shift(shift, rounding)
    return elementwise("scale", int32, result, x, multiplier, shift, options=(rounding,))


def left_shift(x: Any, count: Any) -> "Block":
    """x << count."""
    return multiply(x, 1 << integer(count, "a shift to the left", (0, 30)))


def right_shift(x: Any, count: Any) -> "Block":
    """x >> count."""
    return scale(x, 1, count, Rounding.FLOOR)


def _divisor(x: Any, given: Any) -> int:
    divisor = integer(given, "a divisor", (1, WORD.high))
    low, high = bounds(x)
    low -= low % divisor
    if divisor & divisor - 1 and (high - low > DIVIDENDS or low < INT32_MIN):
        raise CompileError(
            f"the device divides by {divisor} exactly over a range of 2**30, and these values may "
            f"run {bounds(x)}; narrow them with tl.clamp, or use tl.requantize(x, 1 / {divisor})"
        )
    return divisor


def floor_divide(x: Any, divisor: Any) -> "Block":
    """x // divisor."""
    divisor = _divisor(x, divisor)
    low, high = bounds(x)
    return elementwise("floor_divide", int32, Bounds(low // divisor, high // divisor), x, divisor)


def remainder(x: Any, divisor: Any) -> "Block":
    """x % divisor."""
    divisor = _divisor(x, divisor)
    return elementwise("remainder", int32, Bounds(0, divisor - 1), x, divisor)


def absolute(x: Any) -> "Block":
    """abs(x)."""
    low, high = bounds(x)
    result = Bounds(max(0, low, -high), max(-low, high)).clamp(*WORD)
    return elementwise("absolute", int32, result, x)


def clamp(x: Any, low: int, high: int, dtype: np.dtype) -> "Block":
    """`x` between two numbers, as a dtype that holds the result."""
    return elementwise("clamp", dtype, bounds(x).clamp(low, high), x, low, high)


def greater(x: Any, y: Any) -> "Block":
    """x > y."""
    return elementwise("greater", BOOL, FLAG, x, y)


def greater_equal(x: Any, y: Any) -> "Block":
    """x >= y."""
    return elementwise("greater_equal", BOOL, FLAG, x, y)


def equal(x: Any, y: Any) -> "Block":
    """x == y."""
    return elementwise("equal", BOOL, FLAG, x, y)


def not_equal(x: Any, y: Any) -> "Block":
    """x != y."""
    return elementwise("not_equal", BOOL, FLAG, x, y)


def both(x: Any, y: Any) -> "Block":
    """x & y, of two conditions, or of a block and a mask of its low bits."""
    if bounds(x).within(FLAG) and bounds(y).within(FLAG):
        return choice("minimum", FLAG, x, y)
    for value, mask in (x, operand(y)), (y, operand(x)):
        if isinstance(mask, int) and 0 <= mask < WORD.high and not mask & mask + 1:
            return remainder(value, mask + 1)
    raise CompileError("the device has & only for two conditions, and for low bits, as in x & 15")


def either(x: Any, y: Any) -> "Block":
    """x | y, of two conditions."""
    if not (bounds(x).within(FLAG) and bounds(y).within(FLAG)):
        raise CompileError("the device has | only for two conditions; join separate bits with +")
    return choice("maximum", FLAG, x, y)


def through_unit(given: Any, x: Any) -> "Block":
    """A custom unit's results."""
    unit = describe_unit(given) if hasattr(given, "as_unit") else getattr(given, "unit_spec", given)
    if not isinstance(unit, UnitSpec):
        raise CompileError(f"tl.apply takes a custom unit and then a block, not {describe(given)}")
    x = integer_block(x, f"the input of {unit.name}")
    takes, result = unit_bounds(unit)
    if not x.bounds.within(takes):
        raise CompileError(
            f"{unit.name} takes values {takes}, and these may run {x.bounds}; "
            "narrow them with tl.clamp or tl.requantize"
        )
    shape = x.shape
    if not unit.elementwise:
        if shape[-1:] != (unit.inputs,):
            raise CompileError(f"{unit.name} takes rows of {unit.inputs}, not {x.description}")
        shape = (*shape[:-1], unit.outputs)
    return _kind(x)(machine_of(x).unit(unit, x, result), shape, dtypes.holding(result), result)
