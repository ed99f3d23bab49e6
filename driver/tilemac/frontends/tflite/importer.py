"""From a TFLite file to a plan."""

import math
import warnings
from pathlib import Path

import numpy as np

from ..importer import Arrays, Comparison, Importer, Port, refusal
from ..plan import Plan
from ..units import GraphUnit, Replacements
from . import converters, flatbuffer, folding, litert, variables
from .fallback import Fallback
from .model import Model, Operator, Steps, Unsupported, Value, require

#: How far a float may be from LiteRT's, as a share of its tensor's largest. Where activations are
#: quantised as the model runs, a last bit can move one of them by a whole step.
_FLOAT_TOLERANCE, _DYNAMIC_RANGE_TOLERANCE = 1e-4, 1e-2


class TFLiteImporter(Importer):
    """Its inputs have the shapes stored in the file, so it has one plan."""

    reference = "LiteRT's reference kernels"

    def __init__(self, path: Path, units: Replacements | None = None) -> None:
        self._data = path.read_bytes()
        self._model = model = flatbuffer.parse(path, self._data)
        self.inputs = tuple(_port(path, value) for value in model.inputs)
        converted = _convert(path, model, Fallback(self._data), units or Replacements())
        # An operator whose output served only to give a shape has nothing left to do.
        self._operators = _needed(model, [it for it, steps in converted.items() if steps])
        steps = [step for operator in self._operators for step in converted[operator]]
        states = {name: to for it in self._operators for name, to in it.states.items()}
        used = {name for step in steps for name in step.inputs} | {v.name for v in model.outputs}
        constants = {
            v.name: v.constant for v in model.values if v.constant is not None and v.name in used
        }
        constants |= {name: array for it in self._operators for name, array in it.constants.items()}
        self._plan = Plan(tuple(steps), constants, states)
        self.outputs = tuple(_port(path, value) for value in model.outputs)
        if others := ", ".join(map(repr, model.other_signatures)):
            text = f"only the first subgraph of {path} runs, and not its signatures {others}"
            warnings.warn(text, stacklevel=5)

    def plan(self, inputs: Arrays) -> Plan:
        return self._plan

    def compare(self, inputs: Arrays, values: Arrays) -> list[Comparison]:
        made = [(it.op, value) for it in self._operators for value in it.outputs]
        made = [(op, value) for op, value in made if value.name in values]
        theirs = litert.reference(self._data, self._model, inputs, [value for _, value in made])
        quantises = any(step.op == "QUANTIZE_BATCH" for step in self._plan.steps)
        share = _DYNAMIC_RANGE_TOLERANCE if quantises else _FLOAT_TOLERANCE
        return [
            Comparison.of(
                v.name, op, values[v.name], theirs[v.name], _tolerance(theirs[v.name], share)
            )
            for op, v in made
        ]


def _tolerance(values: np.ndarray, share: float) -> float:
    if values.dtype.kind != "f":
        return 0
    return share * float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _needed(model: Model, operators: list[Operator]) -> list[Operator]:
    """The operators that an output depends on. One with no output can only be there for effect."""
    wanted: set[Value | None] = set(model.outputs)
    needed = []
    for operator in reversed(operators):
        if not operator.outputs or wanted.intersection(operator.outputs):
            wanted.update(operator.inputs)
            needed.append(operator)
    return needed[::-1]


def _convert(
    path: Path, model: Model, fallback: Fallback, units: Replacements
) -> dict[Operator, Steps]:
    """The steps of each operator. One that is folded into a constant has none."""
    converted, refused = {}, []
    operators = _needed(model, model.operators)
    ready, resources = _given(model, operators), variables.Variables(model, operators)
    units.require_among(path, {operator.name: operator.op for operator in operators})
    for operator in operators:
        try:
            unit = units.of(operator.name, operator.op)
            require(
                unit or not operator.op.startswith("CUSTOM"), "custom operators are not supported"
            )
            _check_operands(operator, ready)
            # A damaged scale overflows on its way to being refused.
            with np.errstate(all="ignore"):
                if unit:
                    converted[operator] = _on_unit(operator, unit)
                elif operator.op in variables.OPERATORS:
                    converted[operator] = resources.steps(operator)
                else:
                    converted[operator] = _steps(operator, fallback)
        except ValueError as error:
            refused.append((operator.name, operator.op, str(error)))
        ready.update(operator.outputs, (it for it in operator.inputs if it and it.is_variable))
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
    """What holds for every operator, wherever it runs."""
    unknown = " and ".join(operator.unknown_options)
    require(not unknown, f"it sets {unknown}, which is newer than this reader")
    require(ready.isdisjoint(operator.outputs), "its output already has a value")
    silent = operator.op in ("CALL_ONCE", "ASSIGN_VARIABLE")
    require(silent != bool(operator.outputs), f"it has {len(operator.outputs)} outputs")
    for value in filter(None, operator.inputs):
        readable = value.type in flatbuffer.NUMPY_TYPES
        handle = value.type == "resource" and operator.op in variables.OPERATORS
        require(readable or handle, f"its input {value.name!r} is {value.type}")
        recurrent = value.is_variable and operator.op.endswith(("LSTM", "RNN", "SVDF"))
        require(not (recurrent and value in ready), f"it shares its variable {value.name!r}")
        expected = recurrent or (operator.op, value.storage) == ("DENSIFY", "sparse")
        if (value.storage or value not in ready) and not expected:
            require(not value.storage, f"its input {value.name!r} is {value.storage}")
            raise ValueError(f"nothing before it makes its input {value.name!r}")


def _steps(operator: Operator, fallback: Fallback) -> Steps:
    """Folded if it can be, or else on the device, or else in LiteRT."""
    reason = ""
    try:
        if not any(value and value.is_dynamic for value in operator.inputs):
            if folding.is_foldable(operator):
                folding.fold(operator)
                return []
            if operator.op in converters.CONVERTERS:
                return converters.convert(operator)
    except Unsupported as error:
        reason = f"{error}, and "
        operator.constants.clear()
    try:
        return fallback.steps(operator)
    except ValueError as error:
        raise ValueError(f"{reason}{error}") from None


def _on_unit(operator: Operator, unit: GraphUnit) -> Steps:
    """The unit gets the stored integers of the one input that is no constant."""
    varying = [value for value in operator.inputs if value and value.constant is None]
    require(len(varying) == len(operator.outputs) == 1, "a unit has one input and one output")
    x, y, g = varying[0], operator.output, operator.builder()
    for value in x, y:
        is_whole = value.type in ("int8", "uint8", "int16", "int32") and not value.is_dynamic
        require(
            is_whole,
            f"a unit works on integers of a known shape, and {value.name!r} is {value.type}",
        )
    result = unit.apply(g, x.tensor, y.tensor.type)
    given, needed = math.prod(result.shape), y.size
    require(given == needed, f"{unit.spec.name} gives {given:,} values, and {needed:,} are needed")
    return operator.built(g, g.reshape(result, y.shape))


def _port(path: Path, value: Value) -> Port:
    if value.type not in flatbuffer.NUMPY_TYPES:
        raise ValueError(f"{path} has {value.name!r} of type {value.type}, which NumPy lacks")
    try:
        value.check_size()
    except ValueError as error:
        raise ValueError(f"{path} is too large: {error}") from None
    dtype, shape = np.dtype(value.type), None if value.is_dynamic else value.shape
    single = value.scheme == "affine" and value.scales.size == value.zeros.size == 1
    if dtype.kind in "iu" and single and 0 < value.scales[0] < np.inf:
        return Port(value.name, shape, dtype, float(value.scales[0]), int(value.zeros[0]))
    return Port(value.name, shape, dtype)
