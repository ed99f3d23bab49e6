"""A plan's steps, made ready to run on one device. Neighbouring device steps become one stage."""

import abc
import dataclasses
import importlib
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compiler.executable import Executable
from ..compiler.graph.nodes import Graph
from ..errors import CompileError
from ..runtime.convolution import conv2d
from ..runtime.device import Device
from ..runtime.graphs import LoadedGraph
from ..runtime.profiling.profile import Profile
from .importer import Arrays
from .plan import DeviceStep, HostStep, ProductStep, Step
from .weights import Weights

#: The modules whose `kernel(step)` gives a function from a host step's inputs to its outputs.
_HOSTS = {"onnx": ".onnx.host", "tflite": ".tflite.host"}


class Layer(NamedTuple):
    """Steps that ran as one, and what they cost the device."""

    steps: tuple[Step, ...]
    profile: Profile | None


class Stage(abc.ABC):
    """Takes values by name, and gives others."""

    steps: tuple[Step, ...]

    @abc.abstractmethod
    def run(self, values: Arrays) -> Arrays:
        """The values that it makes."""

    def run_by_layer(self, values: Arrays) -> tuple[Arrays, list[Layer]]:
        """As `run`, with the cost of each layer."""
        return self.run(values), [Layer(self.steps, None)]


def graph_of(steps: Sequence[DeviceStep], wanted: Collection[str]) -> Graph:
    """The steps as one graph, whose outputs are those of their values that are `wanted`."""
    nodes = tuple(node for step in steps for node in step.nodes)
    made = {node.output.name: node.output for node in nodes}
    read = {t.name: t for node in nodes for t in node.inputs if t.values is None}
    return Graph(
        tuple(tensor for name, tensor in read.items() if name not in made),
        tuple(tensor for name, tensor in made.items() if name in wanted),
        nodes,
    )


class GraphStage(Stage):
    """A run of device steps, which is one submission."""

    def __init__(
        self,
        device: Device,
        steps: Sequence[DeviceStep],
        wanted: Collection[str],
        ready: Sequence[Executable] = (),
    ) -> None:
        if not device.config.lanes:
            raise CompileError(
                f"{device.uri} has no vector unit (its Config has lanes=0), and a quantised model "
                f"needs one, from its {steps[0].op} {steps[0].name!r} on; use a Config with lanes"
            )
        self.steps = tuple(steps)
        self._step_of = {node: step for step in steps for node in step.nodes}
        self.graph = graph_of(steps, wanted)
        self._loaded = LoadedGraph(device, self.graph, ready)
        self.precompiled = self._loaded.precompiled
        self.nbytes, self.streams = self._loaded.nbytes, bool(self._loaded.streamed_bytes)

    def run(self, values: Arrays) -> Arrays:
        return self._loaded.run(self._inputs(values))

    def run_by_layer(self, values: Arrays) -> tuple[Arrays, list[Layer]]:
        outputs, costs = self._loaded.run_by_layer(self._inputs(values))
        layers = [
            Layer(tuple(dict.fromkeys(self._step_of[node] for node in nodes)), profile)
            for nodes, profile in costs
            if profile.bytes_written
        ]
        # A step such as a reshape has no commands, and so nothing to measure.
        measured = {step for layer in layers for step in layer.steps}
        layers += [Layer((step,), None) for step in self.steps if step not in measured]
        place = {step: number for number, step in enumerate(self.steps)}
        return outputs, sorted(layers, key=lambda layer: place[layer.steps[0]])

    def _inputs(self, values: Arrays) -> dict[str, np.ndarray]:
        return {tensor.name: values[tensor.name] for tensor in self.graph.inputs}


class ProductStage(Stage):
    """A matmul or a convolution, by the runtime's own path for its dtypes."""

    def __init__(
        self, weights: Weights, step: ProductStep, constants: Arrays, precision: str | None
    ) -> None:
        self.steps, self._step = (step,), step
        self._device, self._precision = weights.device, precision
        self.weights = {n: weights.of(constants[n]) for n in step.inputs[:2] if n in constants}

    def run(self, values: Arrays) -> Arrays:
        step = self._step
        a, b, *bias = (
            self.weights[name].operand if name in self.weights else values[name]
            for name in step.inputs
        )
        options: dict[str, Any] = {"bias": bias[0] if bias else None, "precision": self._precision}
        if step.convolution is None:
            result = self._device.matmul(a, b, **options)
        else:
            geometry = dataclasses.asdict(step.convolution)
            result = conv2d(a, b, device=self._device, **geometry, **options)
        if self._precision == "bf16" and result.dtype == np.float32:
            # That precision gives float32 whatever the operands, and the next step expects theirs.
            result = np.asarray(result).astype(np.result_type(a.dtype, b.dtype), copy=False)
        return {step.outputs[0]: np.asarray(result)}

    def run_by_layer(self, values: Arrays) -> tuple[Arrays, list[Layer]]:
        with self._device.profile() as profile:
            outputs = self.run(values)
        return outputs, [Layer(self.steps, profile)]


class HostStage(Stage):
    """One operator, computed by the host."""

    def __init__(self, step: HostStep) -> None:
        if step.framework not in _HOSTS:
            raise ValueError(
                f"{step.op} {step.name!r} is of no known framework: {step.framework!r}"
            )
        self.steps, self._step = (step,), step
        self._kernel = importlib.import_module(_HOSTS[step.framework], __package__).kernel(step)

    def run(self, values: Arrays) -> Arrays:
        step = self._step
        results = self._kernel(*(values[name] if name else None for name in step.inputs))
        # An operator may give optional outputs that the model does not name.
        return {name: value for name, value in zip(step.outputs, results, strict=False) if name}
