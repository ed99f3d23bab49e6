"""An LSTM, unrolled. The device multiplies, and the host's `cells` finish each time step.

All the inputs take one product, for the four gates at once. Each step then takes one of its own.
"""

import math
from typing import Any

import numpy as np

from . import scaling
from .floats import Matrix, host_step, product, weights_of
from .model import Operator, Steps, Value, require, supported

#: Where each group of inputs starts. Gates come in the order input, forget, cell, output.
_WEIGHTS, _RECURRENT, _PEEPHOLES, _BIASES, _PROJECTION, _STATES, _NORMS = 1, 5, 9, 12, 16, 18, 20
#: Each time step is a few steps of the plan.
_MOST_STEPS = 4096
#: The scale of an integer gate's argument.
_GATE_SCALE = np.float32(2**-12)


def lstm(operator: Operator) -> Steps:
    """UNIDIRECTIONAL_SEQUENCE_LSTM, and LSTM, which is one step of it."""
    x, name, options = operator.input(), operator.name, operator.options
    supported(options.get("KernelType", 0) == 0, "it is of the basic kind")
    supported(not options.get("DiagonalRecurrentTensors"), "its recurrent weights are diagonal")
    supported(not any(operator.inputs[_NORMS:]), "it normalises its layers")
    supported(x.type in ("int8", "float32") and x.size, f"{x.name!r} is {x.type} of {x.shape}")
    sequence = operator.op != "LSTM"
    require(len(x.shape) == 2 + sequence, f"its input has the shape {x.shape}")
    axis = (0 if options.get("TimeMajor") else 1) if sequence else None
    length, batch = (1, x.shape[0]) if axis is None else (x.shape[axis], x.shape[1 - axis])
    supported(length <= _MOST_STEPS, f"it has over {_MOST_STEPS:,} time steps")

    layer = _Layer(operator, batch)
    sums = f"{name} (input sums)"
    steps = product(operator, x.name, layer.weights, f"{sums} made")
    # So that they leave the device once, and not for each time step.
    steps.append(host_step("RESHAPE", [f"{sums} made"], [sums], to=(*x.shape[:-1], -1)))
    output, cell = (state.name for state in layer.states)
    outputs = []
    for time in range(length):
        now, before = f"{name} (step {time})", cell
        steps += product(operator, output, layer.recurrent, f"{now} sums")
        output, cell = now, f"{now} cell"
        hidden = f"{now} hidden" if layer.projection else output
        inputs = [sums, f"{now} sums", before, *layer.constants]
        where = {"time": time, "axis": axis, "shape": (batch, layer.cells)}
        steps.append(host_step("LSTM_CELL", inputs, [hidden, cell], **where, **layer.settings))
        if layer.projection:
            steps += product(operator, hidden, layer.projection, f"{now} projected")
            inputs = [f"{now} projected", layer.projection_bias]
            steps.append(host_step("LSTM_OUTPUT", inputs, [output], **layer.ending))
        outputs.append(output)
    for state, last in zip(layer.states, (output, cell), strict=True):
        operator.carry(state, last)
    operator.output.shape = (*x.shape[:-1], layer.width)
    return [*steps, host_step("LSTM_SEQUENCE", outputs, [name], axis=axis)]


class _Layer:
    """The constants of an LSTM, checked and joined. Without an input gate it has three."""

    def __init__(self, operator: Operator, batch: int) -> None:
        self._operator, options, x = operator, operator.options, operator.input()
        self._integers = x.type == "int8"
        self._gates = range(operator.optional(_WEIGHTS) is None, 4)
        inner = operator.input(_RECURRENT + 1)
        require(len(inner.shape) == 2, f"its recurrent weights have the shape {inner.shape}")
        self.cells, self.width = inner.shape
        self.states = operator.input(_STATES), operator.input(_STATES + 1)
        types = ("int8", "int16") if self._integers else ("float32", "float32")
        for state, size, type in zip(self.states, (self.width, self.cells), types, strict=True):
            require(state.is_variable, f"its state {state.name!r} is not a variable")
            supported(state.type == type, f"its state {state.name!r} is {state.type}")
            require(state.size == batch * size, f"{state.name!r} has the shape {state.shape}")
            state.shape = (batch, size)

        own, recurrent = self._of_gates(_WEIGHTS), self._of_gates(_RECURRENT)
        self.weights = self._matrix("weights", own, (self.cells, x.shape[-1]))
        self.recurrent = self._matrix("recurrent weights", recurrent, inner.shape)
        bias = np.stack([self._vector(it, self.cells) for it in self._of_gates(_BIASES)])
        peepholes = [operator.optional(_PEEPHOLES + n) for n in range(3)]
        self.projection, self.projection_bias = None, ""
        if projection := operator.optional(_PROJECTION):
            self.projection = self._matrix("projection", [projection], (self.width, self.cells))
        require(projection or self.width == self.cells, "its output is not as wide as its cell")
        given = operator.optional(_PROJECTION + 1)
        last_bias = self._vector(given, self.width) if given else np.zeros(self.width, bias.dtype)

        kind = options.get("FusedActivationFunction", "NONE")
        supported(kind == "TANH" or kind in scaling.ACTIVATIONS, f"its activation is {kind}")
        self.settings: dict[str, Any] = {"clip": options.get("CellClip", 0.0), "activation": kind}
        self.ending: dict[str, Any] = {"clip": options.get("ProjClip", 0.0)}
        if self._integers:
            supported(not any(peepholes) and not projection, "it has peepholes or a projection")
            self._quantise(own, recurrent)
            # The products are of the integers as they are, so their zero points go here.
            pairs = (x, own), (self.states[0], recurrent)
            zeros = [[-it.zero * w.known().sum(axis=1) for w in ws] for it, ws in pairs]
            bias = np.stack([bias + zeros[0], zeros[1]])
        elif projection:
            self.projection_bias = operator.constant("projection bias", last_bias)
        self.constants = [operator.constant("biases", bias), ""]
        if any(peepholes):
            rows = [self._peephole(it) if it else np.zeros(self.cells, "f4") for it in peepholes]
            self.constants[1] = operator.constant("peepholes", np.stack(rows))

    def _of_gates(self, first: int) -> list[Value]:
        return [self._operator.input(first + gate) for gate in self._gates]

    def _matrix(self, name: str, parts: list[Value], shape: tuple[int, ...]) -> Matrix:
        for part in parts:
            alike = part.shape == shape and part.type == parts[0].type
            require(alike, f"{part.name!r} is {part.type} of shape {part.shape}")
            require(part.type == "int8" or not self._integers, f"{part.name!r} is {part.type}")
        values, scales = zip(*(weights_of(part, 2, 0) for part in parts), strict=True)
        joined = self._operator.constant(name, np.concatenate(values).T)
        if self._integers or scales[0] is None:
            return Matrix(joined)
        asymmetric = bool(self._operator.options.get("AsymmetricQuantizeInputs"))
        return Matrix(joined, np.concatenate(scales), asymmetric)

    def _vector(self, value: Value, size: int) -> np.ndarray:
        fits = value.shape == (size,) and value.type == ("int32" if self._integers else "float32")
        require(fits, f"{value.name!r} is {value.type} of shape {value.shape}")
        return value.known()

    def _peephole(self, value: Value) -> np.ndarray:
        require(value.shape == (self.cells,), f"{value.name!r} has the shape {value.shape}")
        values, scales = weights_of(value, 1, 0)
        return values if scales is None else values * scales

    def _quantise(self, own: list[Value], recurrent: list[Value]) -> None:
        """The kernel works out its multipliers in float32."""
        operator, (output, cell) = self._operator, self.states
        supported(len(operator.intermediates) == 5, "it does not have five intermediates")
        hidden, exponent = operator.intermediates[4], math.log2(cell.scale)
        require(abs(exponent - round(exponent)) < 1e-3, "its cell's scale is no power of two")
        supported(-15 <= round(exponent) <= -9, f"its cell's scale is {cell.scale}")
        scales = [
            [scaling.fixed_point(w.scale * it.scale / _GATE_SCALE) for w in ws]
            for it, ws in ((operator.input(), own), (output, recurrent))
        ]
        self.settings = {
            "clip": int(np.clip(np.float32(self.settings["clip"]) / cell.scale, 0, 32767)),
            "scales": np.array(scales),
            "integer_bits": 15 + round(exponent),
            "output": (*scaling.fixed_point(np.float32(2**-30 / float(hidden.scale))), hidden.zero),
        }
