"""`tilemac.compile`: tracing each call, and running the plan that was made for its trace."""

import functools
import threading
import types
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from ...errors import CompileError
from ...runtime import dtypes
from ...runtime.array import DeviceArray
from ...runtime.device import Device, launcher_of
from ...runtime.opening import chosen_device
from ...runtime.operand import Operand
from ..execution import LoadedPlan
from ..network import Placement
from ..weights import Weights
from . import integers, rules, units  # noqa: F401  The rules register themselves.
from .lowering import Lowering
from .trace import Trace, Value
from .tracer import Tracer

#: The traces whose programs stay loaded.
_KEPT_PLANS = 8


def compile(
    function: Callable[..., Any] | None = None,
    *,
    precision: str | None = None,
    device: Device | str | None = None,
) -> Any:
    """A NumPy function as one that runs on a device. It is also a decorator, with options or not.

    precision: as for `matmul`. With "int8", on a device with float lanes, all of the function runs
        there. Otherwise its products do, and the host does the rest.
    device: a Device or a URI. By default it is the arguments' device, or else as for `open`.

    The results are DeviceArrays if an argument is one, and otherwise NumPy arrays.
    """
    dtypes.check_precision(precision)
    if not isinstance(device, Device | str | None):
        raise TypeError(f"device must be a Device or a URI such as 'sim', not {device!r}")
    if function is None:
        return functools.partial(compile, precision=precision, device=device)
    if not callable(function):
        raise TypeError(f"compile takes a function, not {type(function).__name__}")
    return CompiledFunction(function, precision, device)


class CompiledFunction:
    """Its Python runs at every call, so no result is stale. Only a new trace is compiled."""

    def __init__(
        self, function: Callable[..., Any], precision: str | None, device: Device | str | None
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._precision, self._device = function, precision, device
        # Its holder gives up on a device that makes no progress, so it needs no timeout of its own.
        self._lock = threading.RLock()
        self._constants = weakref.WeakValueDictionary[str, np.ndarray]()
        #: The least recently used first. Each trace keeps its constants known.
        self._loaded: dict[Hashable, tuple[LoadedPlan, Weights, Trace]] = {}

    @property
    def placement(self) -> tuple[Placement, ...]:
        """The steps of the latest call, in order, each with where it ran."""
        steps = [*self._loaded.values()][-1][0].plan.steps if self._loaded else ()
        return tuple(Placement(step.name, step.op, step.where) for step in steps)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        name = getattr(self._function, "__qualname__", self._function)
        return f"<compiled function {name}, precision={self._precision!r}>"

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        leaves = _leaves((args, options))
        if any(isinstance(leaf, Tracer) for leaf in leaves):
            return self._function(*args, **options)
        with self._lock, chosen_device(self._device, leaves) as device:
            trace, arguments = Trace(self._constants), dict[str, Any]()
            inputs = [
                _map_leaves(functools.partial(_argument, trace, arguments, device), it)
                for it in (*args, options)
            ]
            if not any(map(_is_array, leaves + list(arguments.values()))):
                raise TypeError("a compiled function needs an array among its arguments")
            results = _map_leaves(functools.partial(_result, trace), self._trace(*inputs))

            outputs = [leaf for leaf in _leaves(results) if isinstance(leaf, Value)]
            resident = any(isinstance(leaf, DeviceArray) for leaf in leaves)
            loaded = self._load(device, trace, arguments, tuple(dict.fromkeys(outputs)))
            values = loaded.run(arguments, on_device=resident)

        def given(leaf: Any) -> Any:
            if not isinstance(leaf, Value):
                return leaf
            return values[leaf.name] if resident or leaf.shape else values[leaf.name][()]

        return _map_leaves(given, results)

    def _trace(self, *inputs: Any) -> Any:
        try:
            return self._function(*inputs[:-1], **inputs[-1])
        except ValueError as error:
            # NumPy wraps what an element raises when it is stored in an array.
            if isinstance(error.__cause__, CompileError):
                raise error.__cause__ from None
            raise

    def _load(
        self, device: Device, trace: Trace, arguments: dict[str, Any], outputs: tuple[Value, ...]
    ) -> LoadedPlan:
        trace.prune(outputs)
        whole = self._precision == "int8" and device.config.float_lanes
        ranged = (it for it in trace.inputs if whole and integers.is_integer(it.dtype))
        ranges = {it.name: integers.of_argument(arguments[it.name]) for it in ranged}
        key = device, trace.key(), outputs, tuple(ranges.values())
        if not (entry := self._loaded.pop(key, None)):
            plan = Lowering(trace, ranges).plan(outputs) if whole else trace.plan()
            shared = (it for _, it, _ in self._loaded.values() if it.device is device)
            weights, names = next(shared, None) or Weights(device), [it.name for it in outputs]
            entry = LoadedPlan(plan, names, weights, self._precision), weights, trace
        self._loaded = dict([*self._loaded.items(), (key, entry)][-_KEPT_PLANS:])
        return entry[0]


def _is_array(value: Any) -> bool:
    """A NumPy scalar, like a Python number, is a constant of the trace."""
    return hasattr(value, "__array__") and not isinstance(value, np.generic | type)


def _is_numbers(value: Any) -> bool:
    """Whether it is a list that stands for an array, as it does for `matmul`."""
    number = int | float | np.number
    return bool(type(value) is list and value) and all(
        isinstance(item, number) or _is_numbers(item) for item in value
    )


def _map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nest of tuples, lists and dicts, with the function's result for all else in it."""
    if isinstance(tree, dict):
        return {key: _map_leaves(function, item) for key, item in tree.items()}
    if not isinstance(tree, tuple | list) or isinstance(tree, Value) or _is_numbers(tree):
        return function(tree)
    return getattr(tree, "_make", type(tree))([_map_leaves(function, item) for item in tree])


def _leaves(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    _map_leaves(leaves.append, tree)
    return leaves


def _argument(trace: Trace, arguments: dict[str, Any], device: Device, leaf: Any) -> Any:
    """A tracer for an array, which is added to `arguments`."""
    if not (_is_array(leaf) or _is_numbers(leaf)):
        return leaf
    name = f"argument_{len(arguments)}"
    operand = Operand.of(leaf, "an argument", launcher_of(device), packed=True)
    if operand.weights is not None or 0 in operand.shape:
        return Tracer(trace, trace.constant(leaf))
    resident = isinstance(leaf, DeviceArray)
    arguments[name] = leaf if resident else operand.values().astype(operand.dtype, copy=False)
    return Tracer(trace, trace.input(name, operand.shape, operand.dtype))


def _result(trace: Trace, leaf: Any) -> Any:
    if isinstance(leaf, Tracer) and leaf.__tilemac_trace__ is trace:
        return leaf.value
    if _is_array(leaf):
        return trace.constant(leaf)
    if isinstance(leaf, int | float | str | np.generic | np.dtype | None) or _is_numbers(leaf):
        return leaf
    raise TypeError(
        "a compiled function returns arrays and numbers, alone or in tuples, lists and dicts, "
        f"not {type(leaf).__name__}"
    )
