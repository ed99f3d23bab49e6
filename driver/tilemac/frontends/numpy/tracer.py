"""The array that a function is given while it is traced. It has a shape, and no values."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .trace import Shape, Trace, Value, refusal

#: What stands for each of NumPy's functions, and for each method of its ufuncs, by name.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

#: The methods of an array that are the function of the same name.
_METHODS = {"all", "any", "argmax", "argmin", "clip", "copy", "cumsum", "diagonal", "dot", "max"}
_METHODS |= {"mean", "min", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum"}
_METHODS |= {"swapaxes", "take", "trace", "var"}
_IN_PLACE = {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"}
_IN_PLACE |= {"lshift", "rshift"}
_NO_VALUES = "an array that tm.compile traces has no values yet"


def implements(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Mark what a tracer does for these functions. It names the arguments that it supports."""

    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(functions, rule))
        return rule

    return register


class Tracer(NDArrayOperatorsMixin):
    """`+=` and item assignment give a tracer a new value, and leave its other views unusable."""

    __slots__ = ("__tilemac_trace__", "_is_scalar", "_parts", "_seen", "_value", "_writes")

    def __init__(self, trace: Trace, value: Value, writes: list[Value] | None = None) -> None:
        """Tracers that would share memory in NumPy share their `writes`."""
        self.__tilemac_trace__, self._value = trace, value
        #: The values that it and its views have been given in place, and how many it has seen.
        self._writes = [] if writes is None else writes
        self._seen = len(self._writes)
        #: The latest view at each index.
        self._parts: dict[str, Tracer] = {}
        #: Whether NumPy would have a scalar here, such as a sum, and not an array with no axes.
        self._is_scalar = not value.shape and value not in trace.inputs

    @property
    def value(self) -> Value:
        """What it stands for."""
        if self._seen < len(self._writes):
            raise refusal(
                "this array shares memory with one that has since been changed in place, which "
                "tm.compile cannot trace; write x = x + y there, or take a .copy()"
            )
        return self._value

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def dtype(self) -> np.dtype:
        return self._value.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> "Tracer":
        return self.transpose()

    @property
    def mT(self) -> "Tracer":
        return self.swapaxes(-1, -2)

    def astype(self, dtype: Any, **options: Any) -> "Tracer":
        return _dispatch(np.astype, "astype", (self, dtype), options)

    def flatten(self, *order: str) -> "Tracer":
        return self.ravel(*order).copy()

    def reshape(self, *shape: Any, **options: Any) -> "Tracer":
        sizes = shape[0] if len(shape) == 1 else shape
        return _dispatch(np.reshape, "reshape", (self, sizes), options)

    def transpose(self, *axes: Any) -> "Tracer":
        return FUNCTIONS[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def viewed_as(self, value: Value) -> "Tracer":
        """A tracer of another value, which shares this one's memory in NumPy."""
        return Tracer(self.__tilemac_trace__, value, self._writes)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            function = getattr(np, name)
            return lambda *args, **options: _dispatch(function, name, (self, *args), options)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise refusal(f"tm.compile cannot trace an array's .{name}")

    def __tilemac_unit__(self, function: Any) -> "Tracer":
        """What a custom unit does when it is called on a traced array."""
        return FUNCTIONS["unit"](self, function)

    def __len__(self) -> int:
        return len(stub(self))

    def __iter__(self) -> Iterator["Tracer"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> "Tracer":
        part = FUNCTIONS["getitem"](self, index)
        if self.shape and not part.shape:
            # One element is a copy, unless the index has an ellipsis.
            if not (isinstance(index, tuple) and any(item is ... for item in index)):
                return part.copy()
            part._is_scalar = False  # noqa: SLF001
        self._parts[repr(index)] = part
        return part

    def __setitem__(self, index: Any, new: Any) -> None:
        # Python runs x[i] += y as: change the view x[i] in place, and then assign that to x[i].
        part = self._parts.get(repr(index))
        if part is not None and new is part and self._writes[self._seen :] == [part.value]:
            self._seen += 1
        self._value = FUNCTIONS["setitem"](self, index, new).value
        self._writes.append(self._value)
        self._seen = len(self._writes)

    def __repr__(self) -> str:
        return f"<traced array {self.shape} {self.dtype}>"

    def __format__(self, spec: str) -> str:
        return format(float(self), spec) if spec else repr(self)

    def __copy__(self, memo: Any = None) -> "Tracer":
        return self.copy()

    __deepcopy__ = __copy__

    def __bool__(self) -> NoReturn:
        raise refusal(f"{_NO_VALUES}, so Python cannot branch on it; use np.where")

    def __float__(self, *_: Any) -> NoReturn:
        raise refusal(f"{_NO_VALUES}, so it cannot be a Python number; keep it as an array")

    __int__ = __index__ = __complex__ = __round__ = __trunc__ = __float__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal(
            f"{_NO_VALUES}, so it cannot become a NumPy array, be stored in one, or index one; "
            "use it as it is, join several with np.stack, and look up tables outside the function"
        )

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _dispatch(function, f"np.{function.__name__}", args, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
        target, *_ = options.pop("out", [None])
        if target is not None and not isinstance(target, Tracer):
            raise refusal(f"{_NO_VALUES}, so a NumPy array cannot take it in place; use x = x + y")
        if ufunc.signature:
            result = _dispatch(ufunc, name, inputs, options)
        else:
            result = _dispatch(method, name, (ufunc, *inputs), options)
        if target is None:
            return result
        if not np.can_cast(result.dtype, target.dtype, "same_kind"):
            raise TypeError(f"cannot cast the {result.dtype} of {name} to {target.dtype} in place")
        target[...] = result
        return target


def _in_place(name: str) -> Callable[[Tracer, Any], Any]:
    """A scalar cannot change, so `s += 1` makes a new one, and its other names keep theirs."""
    change = getattr(NDArrayOperatorsMixin, name)
    return lambda x, other: NotImplemented if x._is_scalar else change(x, other)  # noqa: SLF001


for _name in _IN_PLACE:
    setattr(Tracer, f"__i{_name}__", _in_place(f"__i{_name}__"))


def _dispatch(function: Any, name: str, args: Sequence[Any], options: dict[str, Any]) -> Any:
    if (rule := FUNCTIONS.get(function)) is None:
        raise refusal(f"tm.compile cannot trace {name}")
    try:
        return rule(*args, **options)
    except TypeError:
        try:
            inspect.signature(rule).bind(*args, **options)
        except TypeError as error:
            raise refusal(f"tm.compile cannot trace this call of {name}: {error}") from None
        raise


def stub(x: Any) -> np.ndarray:
    """An array of this shape that takes no memory, on which NumPy gives its shapes and errors."""
    return np.broadcast_to(np.int8(0), x.shape)


def traced(*operands: Any) -> list[Tracer]:
    """The operands, of which one is a tracer, with the others as constants of its trace."""
    trace, *others = {it.__tilemac_trace__ for it in operands if isinstance(it, Tracer)}
    if others:
        raise refusal("an array that was kept from an earlier call of a traced function is used")
    return [it if isinstance(it, Tracer) else Tracer(trace, trace.constant(it)) for it in operands]


def step(
    op: str, operands: Sequence[Any], shape: Shape, dtype: Any, /, **attributes: Any
) -> Tracer:
    """Record one step, and give its result."""
    inputs = traced(*operands)
    trace, values = inputs[0].__tilemac_trace__, [it.value for it in inputs]
    return Tracer(trace, trace.record(op, values, shape, np.dtype(dtype), **attributes))


def view(op: str, x: Tracer, shape: Shape, /, **attributes: Any) -> Tracer:
    """Record a step whose result shares x's memory in NumPy."""
    return x.viewed_as(step(op, [x], shape, x.dtype, **attributes).value)


def compose(build: Callable[..., Any], operands: Sequence[Any], shape: Shape) -> Tracer:
    """A float32 step that only the graph has: `build(graph_builder, *tensors)` adds its nodes."""
    return step("compose", operands, shape, np.float32, build=build)
