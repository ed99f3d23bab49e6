"""From a TFLite file to a plan."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..importer import Arrays, Comparison, Importer, Port, refusal
from ..plan import Plan
from . import elementwise, flatbuffer, layout, products, reference, scaling, tables, windows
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
    "RESHAPE": layout.reshape,
    "SQUEEZE": layout.squeeze,
    "EXPAND_DIMS": layout.expand_dims,
    "TRANSPOSE": layout.transpose,
    "PAD": layout.pad,
    "PADV2": layout.pad,
    "CONCATENATION": layout.concatenation,
    **dict.fromkeys(scaling.ACTIVATIONS.keys() - {"NONE"}, elementwise.relu),
    **dict.fromkeys(tables.FUNCTIONS, elementwise.by_table),
}
_CHANGES_TYPE = ("QUANTIZE", "DEQUANTIZE", "SOFTMAX")


class TFLiteImporter(Importer):
    """Its shapes are those stored in the file, so it has one plan."""

    reference = "LiteRT's reference kernels"

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self._model = model = flatbuffer.parse(path, self._data)
        self._operators = _needed(model)
        steps = _convert(path, model, self._operators)
        used = {name for step in steps for name in step.inputs} | {v.name for v in model.outputs}
        constants = {
            v.name: v.constant for v in model.values if v.constant is not None and v.name in used
        }
        self._plan = Plan(tuple(steps), constants)
        self.inputs = tuple(_port(path, value) for value in model.inputs)
        self.outputs = tuple(_port(path, value) for value in model.outputs)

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


def _reads(operator: Operator) -> list[Value]:
    """Shapes are fixed, so whatever computes one for a RESHAPE has nothing to add."""
    inputs = operator.inputs[:1] if operator.op == "RESHAPE" else operator.inputs
    return [value for value in inputs if value is not None]


def _needed(model: Model) -> list[Operator]:
    """The operators that an output depends on. One with no output can only be there for effect."""
    wanted, needed = set(model.outputs), []
    for operator in reversed(model.operators):
        if not operator.outputs or wanted.intersection(operator.outputs):
            wanted.update(_reads(operator))
            needed.append(operator)
    return needed[::-1]


def _convert(path: Path, model: Model, operators: list[Operator]) -> Steps:
    steps: Steps = []
    refused = []
    ready = {*model.inputs, *(value for value in model.values if value.constant is not None)}
    for operator in operators:
        try:
            steps += _steps(operator, ready)
        except ValueError as error:
            refused.append((operator.name if operator.outputs else "", operator.op, str(error)))
        ready.update(operator.outputs)
    if refused:
        raise refusal(path, refused)
    if missing := [value.name for value in model.outputs if value not in ready]:
        raise ValueError(f"{path} is damaged: nothing makes its output {missing[0]!r}")
    return steps


def _steps(operator: Operator, ready: set[Value]) -> Steps:
    require(operator.op in CONVERTERS, "this operator is not supported")
    require(len(operator.outputs) == 1, f"it has {len(operator.outputs)} outputs")
    x, output = operator.input(), operator.output
    require(output not in ready, "its output already has a value")
    # A damaged scale overflows on its way to being refused.
    with np.errstate(all="ignore"):
        steps = CONVERTERS[operator.op](operator)
    same_type = x.type == output.type or operator.op in _CHANGES_TYPE
    require(same_type, f"it makes {output.type} of {x.type}")
    for value in _reads(operator):
        require(value in ready, f"nothing before it makes its input {value.name!r}")
    return steps


def _port(path: Path, value: Value) -> Port:
    if value.type not in flatbuffer.NUMPY_TYPES:
        raise ValueError(f"{path} has {value.name!r} of type {value.type}, which NumPy lacks")
    dtype = np.dtype(value.type)
    if (
        dtype.kind in "iu"
        and value.scales.size == value.zeros.size == 1
        and 0 < value.scales[0] < np.inf
    ):
        return Port(value.name, value.shape, dtype, float(value.scales[0]), int(value.zeros[0]))
    return Port(value.name, value.shape, dtype)
