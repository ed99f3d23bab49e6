"""LiteRT's interpreter: for the operators that the device lacks, and to compare with."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..importer import Arrays, missing_extra
from .model import Model, Value


def interpreter(data: bytes, purpose: str, extra: str, **options: Any) -> Any:
    """With the reference kernels, since the fast ones round otherwise, unless one is missing."""
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ModuleNotFoundError as error:
        raise missing_extra(purpose, extra, error) from None

    def using(kernels: Any) -> Any:
        return Interpreter(model_content=data, experimental_op_resolver_type=kernels, **options)

    with warnings.catch_warnings(action="ignore"):  # That keeping all tensors costs memory.
        try:
            return using(OpResolverType.BUILTIN_REF)
        except ValueError:
            return using(OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def reference(data: bytes, model: Model, inputs: Arrays, wanted: Sequence[Value]) -> Arrays:
    """The `wanted` values by name, after a first run of the whole model."""
    try:
        whole = interpreter(
            data, "comparing with LiteRT", "check", experimental_preserve_all_tensors=True
        )
        whole.allocate_tensors()
        for value in model.inputs:
            whole.set_tensor(value.index, np.array(inputs[value.name], order="C"))
        whole.invoke()
    except RuntimeError as error:
        raise ValueError(f"LiteRT cannot run this model: {error}") from None
    return {value.name: _read(whole, value.index) for value in wanted}


def _read(source: Any, index: int) -> np.ndarray:
    """An empty tensor has no memory to read."""
    details = source._get_tensor_details(index, 0)  # noqa: SLF001, as the public call lists all
    if 0 in details["shape"]:
        return np.empty(details["shape"], details["dtype"])
    return source.get_tensor(index)


class Excerpt:
    """A model of one operator. Its variables are the last of its inputs, and of its outputs."""

    def __init__(self, op: str, model: bytes) -> None:
        self._op = op
        self._interpreter = it = interpreter(model, f"running {op} on the host", "tflite")
        self._inputs, self._outputs = (
            [port["index"] for port in ports]
            for ports in (it.get_input_details(), it.get_output_details())
        )
        self._shapes = [tuple(port["shape"]) for port in it.get_input_details()]
        self._allocated = False

    def shapes(self) -> list[tuple[int, ...] | None]:
        """Those of the outputs. One that depends on the inputs' values is None."""
        self._interpreter.allocate_tensors()
        found: list[tuple[int, ...] | None] = []
        for index in self._outputs:
            try:
                # This makes no copy, and fails if the tensor has no memory yet.
                found.append(self._interpreter.tensor(index)().shape)
            except ValueError:
                found.append(None)
        return found

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        it, shapes = self._interpreter, [np.shape(x) for x in inputs]
        try:
            if shapes != self._shapes or not self._allocated:
                self._allocated = False
                for index, shape in zip(self._inputs, shapes, strict=True):
                    it.resize_tensor_input(index, shape)
                it.allocate_tensors()
                self._shapes, self._allocated = shapes, True
            for index, x in zip(self._inputs, inputs, strict=True):
                if np.size(x):
                    it.set_tensor(index, np.array(x, order="C"))
            it.invoke()
        except RuntimeError as error:
            raise ValueError(f"LiteRT cannot run {self._op} on these inputs: {error}") from None
        return [_read(it, index) for index in self._outputs]
