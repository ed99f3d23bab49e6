"""A kernel's array arguments, and the blocks that it loads from them and stores to them."""

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ..errors import CompileError
from . import dtypes, floats
from .block import Block
from .dtypes import BOUNDS, float32
from .machine import Shape, current
from .operations import block as checked_block
from .operations import machine_of
from .scalars import describe, integer, integers, sizes


@dataclass(frozen=True)
class Array:
    """What a kernel sees of an array argument. Names for the same memory share a slot."""

    name: str
    slot: int
    shape: Shape
    dtype: np.dtype

    __array_priority__ = Block.__array_priority__

    @property
    def ndim(self) -> int:
        """As in NumPy."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """As in NumPy."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        corner, shape = ("(row, column)", "(rows, columns)") if self.ndim > 1 else ("start", "size")
        raise CompileError(
            f"{self.name} is in device memory, and a kernel computes only on blocks: read one with "
            f"tl.load({self.name}, {corner}, {shape}), and write one with "
            f"tl.store({self.name}, {corner}, block)"
        )

    __getitem__ = __setitem__ = __array__ = __bool__ = __matmul__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __mod__ = __neg__ = __abs__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse

    @property
    def description(self) -> str:
        """A few words for it in an error."""
        return f"the array {self.name}"


def load(array: Any, start: Any, shape: Any, other: float = 0) -> Block:
    """The block of this shape whose first element is `array[start]`.

    The block lies along the array's last axes. Where it is outside the array it holds `other`.
    """
    shape = sizes(shape)
    start = _start("tl.load", array, start, shape)
    bounds = BOUNDS[array.dtype]
    what = f"other, for an array of {array.dtype},"
    other = floats.number(other, what) if array.dtype == float32 else integer(other, what, bounds)
    return Block(current().load(array, start, shape, other), shape, array.dtype, bounds)


def store(array: Any, start: Any, block: Block) -> None:
    """Write a block with its first element at `array[start]`, except what falls outside."""
    block = checked_block(block, "what tl.store writes")
    start = _start("tl.store", array, start, block.shape)
    if array.dtype == float32 and block.bounds.within(floats.EXACT):
        block = block.to(float32)
    if (array.dtype == float32) != (block.dtype == float32):
        raise CompileError(
            f"{array.name} is {array.dtype}, which may not hold a block of {block.dtype} exactly; "
            f"round the block with .to({array.name}.dtype)"
        )
    if not block.bounds.within(BOUNDS[array.dtype]):
        raise CompileError(
            f"{array.name} is {array.dtype}, and this block is {block.dtype} that may run "
            f"{block.bounds}; make {array.name} {dtypes.holding(block.bounds)}, or narrow the "
            f"block with tl.requantize or .to({array.name}.dtype), which saturates"
        )
    machine_of(block).store(array, start, block)


def _start(what: str, array: Any, start: Any, shape: Shape) -> Shape:
    if not isinstance(array, Array):
        raise CompileError(
            f"{what} takes one of the kernel's array arguments, not {describe(array)}"
        )
    if array.dtype not in dtypes.TYPES:
        raise CompileError(
            f"{array.name} is {array.dtype}, and a kernel's arrays are {dtypes.NAMES}; "
            "convert it with .astype(), or quantise it first"
        )
    start = integers(start, "a block's position")
    if len(start) != array.ndim:
        raise CompileError(
            f"{array.name} has shape {array.shape}, so a position in it has {array.ndim} "
            f"number{'s' * (array.ndim > 1)}, and {start} has {len(start)}"
        )
    if len(shape) > array.ndim:
        raise CompileError(
            f"{array.name} has one axis, so its blocks have shapes such as ({max(shape)},), not "
            f"{shape}; x[None, :] and x[:, None] add an axis, and x[0] and x[:, 0] drop one"
        )
    return start
