"""From a TFLite file to a plan."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..importer import Arrays, Comparison, Importer, Port, refusal
from ..plan import Plan
from . import (
    elementwise,
    flatbuffer,
    folding,
    layout,
    products,
    reference,
    scaling,
    tables,
    windows,
)
from .model import Model, Operator, Steps, Value, require

CONVERTERS: dict[str, Callable[[Operator], Steps]] = {
    "CONV_2D": products.conv_2d,
    "DEPTHWISE_CONV_2D": products.depthwise_conv_2d,
    "FULLY_CONNECTED": products.fully_connected,
    "AVERAGE_POOL_2D": windows.pool_2d,
    "MAX_POOL_2D": windows.pool_2d,
    "MEAN": windows.mean,
    "ADD": elementwise.add,
    "SUB": elementwise.sub,
    "MUL": elementwise.mul,
    "QUANTIZE": elementwise.quantize,
    "DEQUANTIZE": elementwise.dequantize,
    "SOFTMAX": elementwise.softmax,
    "TRANSPOSE": layout.transpose,
    "PAD": layout.pad,
    "PADV2": layout.pad,
    "CONCATENATION": layout.concatenation,
    **dict.fromkeys(layout.NEW_SHAPES, layout.reshape),
    **dict.fromkeys(scaling.ACTIVATIONS.keys() - {"NONE"}, elementwise.relu),
    **dict.fromkeys(tables.FUNCTIONS, elementwise.by_table),
}
_CHANGES_TYPE = ("QUANTIZE", "DEQUANTIZE", "SOFTMAX")
#: The most inputs that each converter reads, where that is not one. CONCATENATION reads all.
_MAX_INPUTS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "PAD", "PADV2"), 3),
    **dict.fromkeys(("ADD", "SUB", "MUL", "MEAN", "RESHAPE", "EXPAND_DIMS", "TRANSPOSE"), 2),
}


class TFLiteImporter(Importer):
    """Its inputs have the shapes stored in the file, so it has one plan."""

    reference = "LiteRT's reference kernels"

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self._model = model = flatbuffer.parse(path, self._data)
        self.inputs = tuple(_port(path, value) for value in model.inputs)
        converted = _convert(path, model)
        # An operator whose output served only to give a shape has nothing left to do.
        self._operators = _needed(model, list(converted))
        steps = [step for operator in self._operators for step in converted[operator]]
        used = {name for step in steps for name in step.inputs} | {v.name for v in model.outputs}
        constants = {
            v.name: v.constant for v in model.values if v.constant is not None and v.name in used
        }
        self._plan = Plan(tuple(steps), constants)
        self.outputs = tuple(_port(path, value) for value in model.outputs)
        if others := ", ".join(map(repr, model.other_signatures)):
            text = f"only the first subgraph of {path} runs, and not its signatures {others}"
            warnings.warn(text, stacklevel=5)

    def plan(self, inputs: Arrays) -> Plan:
        return self._plan

    def compare(self, inputs: Arrays, values: Arrays) -> list[Comparison]:
        theirs = reference.run(self._data, self._model, inputs, [o.output for o in self._operators])
        return [
            Comparison.of(o.name, o.op, values[o.name], theirs[o.name], _tolerance(o))
            for o in self._operators
        ]


def _tolerance(operator: Operator) -> float:
    """A float exponential's last bit is the C library's choice. All else must be the same."""
    inexact = operator.op == "SOFTMAX" and operator.output.type == "float32"
    return 1e-6 if inexact else 0


def _needed(model: Model, operators: list[Operator]) -> list[Operator]:
    """The operators that an output depends on. One with no output can only be there for effect."""
    wanted: set[Value | None] = set(model.outputs)
    needed = []
    for operator in reversed(operators):
        if not operator.outputs or wanted.intersection(operator.outputs):
            wanted.update(operator.inputs)
            needed.append(operator)
    return needed[::-1]


def _convert(path: Path, model: Model) -> dict[Operator, Steps]:
    """The steps of each operator that is not folded into a constant."""
    converted, refused = {}, []
    operators = _needed(model, model.operators)
    ready = _given(model, operators)
    for operator in operators:
        try:
            _check_operands(operator, ready)
            # A damaged scale overflows on its way to being refused.
            with np.errstate(all="ignore"):
                if folding.is_foldable(operator):
                    folding.fold(operator)
                else:
                    converted[operator] = _steps(operator)
        except ValueError as error:
            refused.append((operator.name if operator.outputs else "", operator.op, str(error)))
        ready.update(operator.outputs)
    if refused:
        raise refusal(path, refused)
    for value in model.outputs:
        if value not in ready:
            cause = f", which is {value.storage}" if value.storage else ""
            raise ValueError(f"{path} is damaged: nothing makes its output {value.name!r}{cause}")
    return converted


def _given(model: Model, operators: list[Operator]) -> set[Value]:
    """The inputs and the constants. An empty list, such as a scalar's shape, needs no buffer."""
    given = set(model.inputs)
    made = {value for operator in operators for value in operator.outputs}
    for value in set(model.values) - given - made:
        if value.shape == (0,) and value.type in flatbuffer.NUMPY_TYPES:
            value.constant = np.empty(0, value.type)
    return given | {value for value in model.values if value.constant is not None}


def _check_operands(operator: Operator, ready: set[Value]) -> None:
    """What holds for every operator, whether it is folded or converted."""
    known = operator.op in CONVERTERS or operator.op in folding.FOLDS
    require(known, "this operator is not supported")
    unknown = " and ".join(operator.unknown_options)
    require(not unknown, f"it sets {unknown}, which is newer than this reader")
    require(ready.isdisjoint(operator.outputs), "its output already has a value")
    for value in operator.inputs:
        if value is not None and value not in ready:
            require(not value.storage, f"its input {value.name!r} is {value.storage}")
            readable = value.type in flatbuffer.NUMPY_TYPES
            require(readable, f"its input {value.name!r} is {value.type}")
            raise ValueError(f"nothing before it makes its input {value.name!r}")


def _steps(operator: Operator) -> Steps:
    require(operator.op in CONVERTERS, "this operator is supported only where it computes a shape")
    require(len(operator.outputs) == 1, f"it has {len(operator.outputs)} outputs")
    count = len(operator.inputs)
    fits = operator.op == "CONCATENATION" or count <= _MAX_INPUTS.get(operator.op, 1)
    require(fits, f"it has {count} inputs")
    x, output = operator.input(), operator.output
    steps = CONVERTERS[operator.op](operator)
    same_type = x.type == output.type or operator.op in _CHANGES_TYPE
    require(same_type, f"it makes {output.type} of {x.type}")
    return steps


def _port(path: Path, value: Value) -> Port:
    if value.type not in flatbuffer.NUMPY_TYPES:
        raise ValueError(f"{path} has {value.name!r} of type {value.type}, which NumPy lacks")
    try:
        value.check_size()
    except ValueError as error:
        raise ValueError(f"{path} is too large: {error}") from None
    dtype = np.dtype(value.type)
    single = value.scheme == "affine" and value.scales.size == value.zeros.size == 1
    if dtype.kind in "iu" and single and 0 < value.scales[0] < np.inf:
        return Port(value.name, value.shape, dtype, float(value.scales[0]), int(value.zeros[0]))
    return Port(value.name, value.shape, dtype)
