"""What a function did to its arrays: steps on named values, with each one's shape and dtype."""

import hashlib
import math
from collections.abc import Collection, Hashable, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...compiler import origins
from ...compiler.compose import GraphBuilder
from ...compiler.graph.nodes import TYPES, Tensor
from ...errors import CompileError
from ...runtime.dtypes import check_dtype
from ..plan import DeviceStep, HostStep, Plan, ProductStep, Step
from .host import evaluate

Shape = tuple[int, ...]


class Value(NamedTuple):
    """An argument, a constant, or the result of a step."""

    name: str
    shape: Shape
    dtype: np.dtype


class Call(NamedTuple):
    """One step. Its `op` is the name of a NumPy function, and its attributes can be hashed."""

    op: str
    inputs: tuple[Value, ...]
    attributes: tuple[tuple[str, Any], ...]
    output: Value


def refusal(message: str) -> CompileError:
    """An error that shows the user's line which is running."""
    return origins.located(message, origins.of_caller())


class Trace:
    """Constants are named by their contents, so equal `key`s mean equal computations."""

    def __init__(self, known: MutableMapping[str, np.ndarray] | None = None) -> None:
        """`known` holds earlier traces' constants, which this one then need not copy."""
        self.inputs: list[Value] = []
        self.constants: dict[str, np.ndarray] = {}
        self.calls: list[Call] = []
        #: The user's line that made each value, by its name.
        self.origins: dict[str, origins.Origin] = {}
        self._known = {} if known is None else known

    def input(self, name: str, shape: Shape, dtype: np.dtype) -> Value:
        """An array that each run is given."""
        self.inputs.append(Value(name, shape, dtype))
        return self.inputs[-1]

    def constant(self, values: Any) -> Value:
        """A copy of an array as it is now."""
        array = np.asarray(values)
        try:
            check_dtype(array.dtype, "a constant")
        except TypeError as error:
            raise refusal(str(error)) from None
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        order = "F" if array.flags.f_contiguous else "C"
        digest = hashlib.sha256(f"{array.shape} {array.dtype} {order}".encode())
        digest.update(array.ravel(order).view(np.uint8).data)  # type: ignore[arg-type]
        name = f"constant_{digest.hexdigest()}"
        if (copy := self._known.get(name)) is None:
            copy = self._known[name] = array.copy("K")
        self.constants[name] = copy
        return Value(name, array.shape, array.dtype)

    def record(
        self, op: str, inputs: Sequence[Value], shape: Shape, dtype: np.dtype, /, **attributes: Any
    ) -> Value:
        """The result of a step. One that needs no argument, and no product, is a constant."""
        if not math.prod(shape):
            return self.constant(np.empty(shape, dtype))
        if not all(math.prod(it.shape) for it in inputs):
            zeros = (np.zeros(it.shape, it.dtype) for it in inputs)
            return self.constant(evaluate(op, *zeros, **attributes).astype(dtype))
        if op not in ("matmul", "compose", "unit") and all(
            it.name in self.constants for it in inputs
        ):
            arrays = (self.constants[it.name] for it in inputs)
            return self.constant(evaluate(op, *arrays, **attributes))
        output = Value(f"{op}_{len(self.calls)}", shape, dtype)
        self.calls.append(Call(op, tuple(inputs), tuple(attributes.items()), output))
        self.origins[output.name] = origins.of_caller()
        return output

    def prune(self, outputs: Collection[Value]) -> None:
        """Drop the steps and constants that these do not need."""
        needed, kept = set(outputs), []
        for call in reversed(self.calls):
            if call.output in needed:
                needed.update(call.inputs)
                kept.append(call)
        self.calls = kept[::-1]
        names = {value.name for value in needed}
        self.constants = {name: it for name, it in self.constants.items() if name in names}

    def key(self) -> Hashable:
        """All that a plan depends on."""
        return tuple(self.inputs), tuple(self.calls)

    def plan(self) -> Plan:
        """With the products and custom units on the device, and all else on the host."""
        return Plan(tuple(map(step_of, self.calls)), self.constants)


def step_of(call: Call) -> Step:
    """A call as a step that needs no float lanes."""
    name, inputs = call.output.name, tuple(value.name for value in call.inputs)
    common: dict[str, Any] = {"name": name, "op": call.op, "inputs": inputs, "outputs": (name,)}
    if call.op == "unit":
        (x,), g = call.inputs, GraphBuilder(prefix=f"{name} %")
        y = dict(call.attributes)["unit"].apply(g, Tensor(x.name, x.shape, TYPES[x.dtype]))
        return DeviceStep(name=name, op="unit", nodes=g.nodes({Tensor(name, y.shape, y.type): y}))
    if call.op == "matmul":
        return ProductStep(**common)
    return HostStep(framework="numpy", attributes=dict(call.attributes), **common)
