"""An ONNX model as a `Network` sees it."""

import copy
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from ..importer import Arrays, Comparison, Importer, Target
from ..plan import Plan
from ..units import Replacements
from .check import compare_layers
from .draft import Draft
from .dynamic import with_float_products
from .files import read_proto
from .inference import Kind
from .layers import find_layers
from .model import Model
from .planner import draft_of, plan_of
from .ports import with_scales

#: Stands for an open size other than the batch before the first run. Most windows fit it.
_LIKELY_SIZE = 224


def read(path: Path, units: Replacements | None = None) -> Importer:
    """The model in this file."""
    return OnnxImporter(read_proto(path), str(path), units)


class OnnxImporter(Importer):
    """`source` names the model in messages."""

    reference = "onnxruntime"

    def __init__(self, proto: ModelProto, source: str, units: Replacements | None = None) -> None:
        self._model = Model(proto, source)
        self.inputs = with_scales(self._model.inputs, self._model.ops, self._model.constants)
        self.outputs = with_scales(self._model.outputs, self._model.ops, self._model.constants)
        self._layers, self._target = find_layers(self._model, self._model.ops), Target()
        self._units = units or Replacements()
        self._units.require_among(source, {layer.name: layer.op for layer in self._layers})
        self._is_quantised = bool(units) or any(layer.quantize for layer in self._layers)
        self._has_fusions = any(op.is_fused(self._model.opsets) for op in self._model.ops)
        self._memo: dict[Any, Any] = {}

    def for_target(self, target: Target) -> Importer:
        other = copy.copy(self)
        matters = self._is_quantised or target.takes_floats
        other._target = target if matters else Target()  # noqa: SLF001, since it is a copy of self
        return other

    @property
    def _needs_shapes(self) -> bool:
        """Products and host steps take whatever shapes come."""
        return self._is_quantised or self._has_fusions or self._target.takes_floats

    @property
    def is_fixed(self) -> bool:
        return not self._needs_shapes or super().is_fixed

    def key(self, inputs: Arrays) -> Hashable:
        return self._target, super().key(inputs) if self._needs_shapes else ()

    def example(self) -> Arrays:
        def sizes(shape: tuple[int | str | None, ...]) -> list[int]:
            likely = [1, *[_LIKELY_SIZE] * len(shape)]
            return [size if isinstance(size, int) else likely[n] for n, size in enumerate(shape)]

        return {
            port.name: np.broadcast_to(np.zeros((), port.dtype), sizes(port.shape or ()))
            for port in self.inputs
        }

    def plan(self, inputs: Arrays) -> Plan:
        return plan_of(self._draft(inputs))

    def compared(self, inputs: Arrays, plan: Plan) -> Collection[str]:
        held = {tensor.name for tensor, _ in self._draft(inputs).held.values()}
        inner = self._model.unused_prefix
        return [n for n in super().compared(inputs, plan) if n in held or not n.startswith(inner)]

    def compare(self, inputs: Arrays, values: Arrays) -> list[Comparison]:
        return compare_layers(self._draft(inputs), values)

    def _draft(self, inputs: Arrays) -> Draft:
        kinds = {
            port.name: Kind(
                port.dtype, inputs[port.name].shape if self._needs_shapes or port.is_fixed else None
            )
            for port in self.inputs
        }
        layers = self._layers
        if self._target.takes_floats:
            layers = find_layers(self._model, with_float_products(self._model))
        return draft_of(self._model, layers, kinds, self._memo, self._target, self._units)
