"""How far each quantised layer is from the float model, as onnxruntime runs the two."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import ModelProto

from ...frontends.importer import Arrays
from .preparing import runs

#: What the quantiser adds to the name of a model's output, before it is quantised.
_BEFORE = "_QuantizeLinear_Input"


class Error(NamedTuple):
    """The RMS of the differences over that of the float values. It includes the earlier layers'."""

    name: str
    op: str
    error: float


def measured(
    floats: ModelProto, integers: ModelProto, samples: Sequence[Arrays]
) -> tuple[list[Error], list[Error]]:
    """The errors of the layers, worst first, and those of the outputs.

    That of an output of integers, such as an arg-max, is the share of them that differ.
    """
    makers = {name: node for node in integers.graph.node for name in node.output}
    known = {name for node in floats.graph.node for name in node.output}
    #: For each name and operator, its value in the float model and in the other.
    layers: dict[tuple[str, str], tuple[str, str]] = {}
    for node in integers.graph.node:
        quantize = makers.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        if quantize and (name := quantize.input[0].removesuffix(_BEFORE)) in known:
            maker = makers[quantize.input[0]]
            layers.setdefault((maker.name, maker.op_type), (name, node.output[0]))
    outputs = {(value.name, ""): (value.name, value.name) for value in floats.graph.output}

    pairs = layers | outputs
    #: For each pair, the sums of the squares of its differences and of its values.
    sums = np.zeros((len(pairs), 2))
    exact, rounded = zip(*pairs.values(), strict=True)
    both = runs(floats, exact, samples), runs(integers, rounded, samples)
    for first, second in zip(*both, strict=True):
        sums += [_squares(first[a], second[b]) for a, b in pairs.values()]
    errors = [
        Error(key[0], key[1], _ratio(*row) ** (0.5 if first[name].dtype.kind == "f" else 1))
        for key, name, row in zip(pairs, exact, sums.tolist(), strict=True)
    ]
    return sorted(errors[: len(layers)], key=lambda it: -it.error), errors[len(layers) :]


def _squares(exact: np.ndarray, rounded: np.ndarray) -> tuple[float, float]:
    """The sums of the squares of the differences, and of the values."""
    if exact.shape != rounded.shape:
        return math.inf, 0.0
    if exact.dtype.kind != "f":
        return float(np.count_nonzero(exact != rounded)), float(exact.size)
    finite = np.isfinite(exact)
    values = exact[finite].astype(np.float64)
    return float(np.square(values - rounded[finite]).sum()), float(np.square(values).sum())


def _ratio(noise: float, signal: float) -> float:
    if not noise:
        return 0.0
    return noise / signal if signal and math.isfinite(noise) else math.inf
