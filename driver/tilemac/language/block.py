"""A block of numbers on the chip, and its operators."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from ..errors import CompileError
from . import dtypes, floats, operations
from .machine import Operand
from .scalars import describe, integer

_NO_BRANCH = (
    "the device cannot branch on data, nor use it as a number: a kernel's commands are fixed "
    "before any block has values. Choose between values with tl.where, tl.maximum, tl.minimum or "
    "tl.clamp. Branches, loops and positions may use tl.program_id, shapes and scalar arguments"
)


def _binary(name: str) -> tuple[Callable[..., "Block"], Callable[..., "Block"]]:
    """An operator and its reflection."""

    def operator(x: Any, y: Any) -> "Block":
        if name == "divide" or floats.involved(x, y):
            return floats.operator(name, x, y)
        return getattr(operations, name)(x, y)

    return operator, lambda self, other: operator(other, self)


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise CompileError(message)

    return refuse


class Block(Operand):
    """A 2-D or 1-D piece of data in a kernel. It never changes: `x += y` makes a new one."""

    __slots__ = ()
    # With this a NumPy scalar on the left leaves the operator to the block.
    __array_priority__ = 1000

    def to(self, dtype: Any) -> "Block":
        """The same values as another dtype. Those that do not fit saturate, and floats round."""
        dtype = dtypes.checked(dtype)
        if dtypes.float32 in (dtype, self.dtype):
            return floats.convert(self, dtype)
        if dtype == np.bool_:
            return operations.not_equal(self, 0)
        return operations.clamp(self, *dtypes.BOUNDS[dtype], dtype)

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("subtract")
    __mul__, __rmul__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide")
    __mod__, __rmod__ = _binary("remainder")
    __lshift__, __rlshift__ = _binary("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift")
    __and__, __rand__ = _binary("both")
    __or__, __ror__ = _binary("either")
    __gt__, __lt__ = _binary("greater")
    __ge__, __le__ = _binary("greater_equal")
    __eq__ = _binary("equal")[0]  # type: ignore[assignment]
    __ne__ = _binary("not_equal")[0]  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __pos__(self) -> "Block":
        return self

    def __neg__(self) -> "Block":
        return floats.elementwise("negative", self) if floats.involved(self) else 0 - self

    def __abs__(self) -> "Block":
        if floats.involved(self):
            return floats.elementwise("absolute", self)
        return operations.absolute(self)

    def __invert__(self) -> "Block":
        return self == 0 if self.dtype == np.bool_ else operations.subtract(-1, self)

    __bool__ = __index__ = __int__ = __float__ = _refusal(_NO_BRANCH)
    __matmul__ = __rmatmul__ = _refusal("multiply blocks as matrices with tl.dot(a, b)")
    __pow__ = __rpow__ = _refusal("the device has no powers: multiply, or use tl.exp or tl.lookup")
    __round__ = _refusal("round a block with .to(tl.int32), which gives the nearest integers")
    __xor__ = __rxor__ = _refusal("the device has no ^: for conditions use !=")
    __setitem__ = _refusal("a block never changes: make a new one, as with tl.where")

    @property
    def T(self) -> "Block":
        """The transpose."""
        if len(self.shape) < 2:
            return self
        value = operations.machine_of(self).transpose(self)
        return Block(value, self.shape[::-1], self.dtype, self.bounds)

    def __getitem__(self, key: Any) -> "Block":
        """Integers, slices and None, as in NumPy."""
        items = list(key) if isinstance(key, tuple) else [key]
        lengths, spans, shape = list(self.shape), [], []
        if (missing := len(lengths) - sum(item is not None for item in items)) < 0:
            raise CompileError(f"{self.description} has too few axes for this index")
        for item in items + [slice(None)] * missing:
            if item is None:
                shape.append(1)
                continue
            spans.append(span := _span(item, lengths.pop(0)))
            shape += [len(span)] * isinstance(item, slice)
        if len(shape) > 2:
            raise CompileError(f"a block has at most two axes, so it cannot be {tuple(shape)}")
        value = operations.machine_of(self).index(self, spans, tuple(shape))
        return Block(value, tuple(shape), self.dtype, self.bounds)

    def __iter__(self) -> Iterator["Block"]:
        if not self.shape:
            raise CompileError(_NO_BRANCH)
        return (self[row] for row in range(self.shape[0]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not isinstance(self.value, np.ndarray):
            raise CompileError(
                "NumPy cannot compute on a block, which has no values until the device runs. "
                "Use the functions of tilemac.language, or set TILEMAC_INTERPRET=1 to look at it"
            )
        return self.value.astype(dtype or self.dtype)

    def __repr__(self) -> str:
        if isinstance(self.value, np.ndarray):
            return f"Block({np.array2string(np.asarray(self), prefix='Block(')}, {self.dtype})"
        return f"<Block {self.shape} {self.dtype}; TILEMAC_INTERPRET=1 shows its values>"

    def __tilemac_unit__(self, unit: Any) -> "Block":
        """What a custom unit does when it is called on a block."""
        return operations.through_unit(unit, self)

    @property
    def description(self) -> str:
        """A few words for it in an error."""
        return f"a {self.shape} block of {self.dtype}"


def _span(item: Any, length: int) -> range:
    if isinstance(item, Block):
        raise CompileError("the device can index by data only in a table, with tl.lookup")
    if not isinstance(item, slice):
        at = integer(item, "an index into this axis", (-length, length - 1)) % length
        return range(at, at + 1)
    for end in item.start, item.stop:
        if end is not None and not hasattr(end, "__index__"):
            raise CompileError(f"a slice's ends must be integers, not {describe(end)}")
    if item.step not in (None, 1) or not (span := range(length)[item]):
        raise CompileError(f"a slice of a block takes at least one of its {length}, in steps of 1")
    return span
