"""Running a model in LiteRT itself, to compare with."""

import warnings
from collections.abc import Sequence

import numpy as np

from ..importer import Arrays, missing_extra
from .model import Model, Value


def run(data: bytes, model: Model, inputs: Arrays, wanted: Sequence[Value]) -> Arrays:
    """The `wanted` values by name, from the reference kernels. The fast ones round otherwise."""
    try:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    except ModuleNotFoundError as error:
        raise missing_extra("comparing with LiteRT", "check", error) from None

    index = {value: number for number, value in enumerate(model.values)}
    try:
        with warnings.catch_warnings(action="ignore"):  # That keeping all tensors costs memory.
            interpreter = Interpreter(
                model_content=data,
                experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
                experimental_preserve_all_tensors=True,
            )
        interpreter.allocate_tensors()
        for value in model.inputs:
            interpreter.set_tensor(index[value], np.array(inputs[value.name], order="C"))
        interpreter.invoke()
    except RuntimeError as error:
        raise ValueError(f"LiteRT cannot run this model: {error}") from None
    return {value.name: interpreter.get_tensor(index[value]) for value in wanted}
