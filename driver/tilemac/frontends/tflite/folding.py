"""Constant folding of the integer arithmetic with which a model computes shapes.

The inputs' shapes are fixed, so SHAPE gives a constant, and so does all that follows from it.
"""

from collections.abc import Callable

import numpy as np

from . import layout, slices
from .model import Operator, require, supported

#: A shape is a short list. The limit keeps a chain of broadcasts from taking the host's memory.
_MAX_ELEMENTS = 1024
#: These read only their input's shape.
_OF_SHAPE = ("SHAPE", "RANK")


def is_foldable(operator: Operator) -> bool:
    """Whether the operator makes plain integers of small constants, or of a shape."""
    if operator.op not in FOLDS or not operator.outputs:
        return False
    if not all(value.type in ("int32", "int64") for value in operator.outputs):
        return False
    return operator.op in _OF_SHAPE or all(
        value and value.constant is not None and value.size <= _MAX_ELEMENTS
        for value in operator.inputs
    )


def fold(operator: Operator) -> None:
    """Make the operator's outputs constants."""
    activation = operator.options.get("FusedActivationFunction", "NONE")
    supported(activation == "NONE", f"its fused activation is {activation}")
    try:
        result = FOLDS[operator.op](operator)
    except (IndexError, TypeError, OverflowError) as error:
        raise ValueError(f"its constants do not fit it: {error}") from None
    results = list(result) if operator.op == "UNPACK" else [result]
    require(len(results) == len(operator.outputs), f"it has {len(operator.outputs)} outputs")
    for output, values in zip(operator.outputs, results, strict=True):
        output.constant = np.asarray(values).astype(output.type)
        output.shape = output.constant.shape


def _array(operator: Operator, index: int = 0) -> np.ndarray:
    return operator.input(index).known()


def _arrays(operator: Operator) -> list[np.ndarray]:
    return [_array(operator, index) for index in range(len(operator.inputs))]


def _axis(operator: Operator) -> int:
    return operator.options.get("Axis", 0)


def _binary(function: Callable[..., np.ndarray]) -> Callable[[Operator], np.ndarray]:
    return lambda operator: function(_array(operator, 0), _array(operator, 1))


def _division(function: Callable[..., np.ndarray]) -> Callable[[Operator], np.ndarray]:
    def divide(operator: Operator) -> np.ndarray:
        require(_array(operator, 1).all(), "it divides by zero")
        return function(_array(operator, 0), _array(operator, 1))

    return divide


def _gather(operator: Operator) -> np.ndarray:
    supported(not operator.options.get("BatchDims"), "it has batch axes")
    require(min(operator.input(1).integers(), default=0) >= 0, "it has a negative index")
    return np.take(_array(operator), _array(operator, 1), _axis(operator))


def _reduce_prod(operator: Operator) -> np.ndarray:
    x = _array(operator)
    axes = {layout.axis_of(axis, x.ndim) for axis in operator.input(1).integers()}
    return x.prod(tuple(axes), keepdims=bool(operator.options.get("KeepDims")))


FOLDS: dict[str, Callable[[Operator], np.ndarray]] = {
    "SHAPE": lambda operator: np.array(operator.input().shape),
    "RANK": lambda operator: np.array(len(operator.input().shape)),
    "CAST": _array,
    "PACK": lambda operator: np.stack(_arrays(operator), _axis(operator)),
    "UNPACK": lambda operator: np.moveaxis(_array(operator), _axis(operator), 0),
    "CONCATENATION": lambda operator: np.concatenate(_arrays(operator), _axis(operator)),
    "STRIDED_SLICE": lambda operator: _array(operator)[tuple(slices.strided_index(operator))],
    "SLICE": lambda operator: _array(operator)[tuple(slices.plain_index(operator))],
    "GATHER": _gather,
    "REDUCE_PROD": _reduce_prod,
    "ADD": _binary(np.add),
    "SUB": _binary(np.subtract),
    "MUL": _binary(np.multiply),
    "MAXIMUM": _binary(np.maximum),
    "MINIMUM": _binary(np.minimum),
    "DIV": _division(lambda a, b: (a - np.fmod(a, b)) // b),
    "FLOOR_DIV": _division(np.floor_divide),
    "FLOOR_MOD": _division(np.mod),
    **dict.fromkeys(layout.NEW_SHAPES, lambda it: _array(it).reshape(layout.new_shape(it))),
}
