"""A plan's steps, made ready to run on one device. Neighbouring device steps become one stage."""

import abc
import dataclasses
import functools
import importlib
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compiler.executable import Executable
from ..compiler.graph.nodes import Graph
from ..errors import CompileError
from ..runtime.array import DeviceArray
from ..runtime.conv.conv2d import conv2d
from ..runtime.device import Device, launcher_of
from ..runtime.graph.loaded import LoadedGraph
from ..runtime.operand import Operand
from ..runtime.profiling.profile import Profile
from .importer import Arrays
from .plan import DeviceStep, HostStep, ProductStep, Step
from .weights import Weights

#: The module that runs each framework's host steps.
_HOSTS = {"numpy": ".numpy.host", "onnx": ".onnx.host", "tflite": ".tflite.host"}
_NAMED_PRODUCTS = 5

#: NumPy arrays, and DeviceArrays for what a stage left on the device.
Values = Mapping[str, Any]


class LayerCost(NamedTuple):
    """Steps that ran as one, and what they cost the device."""

    steps: tuple[Step, ...]
    profile: Profile | None


class Stage(abc.ABC):
    """Takes values by name, and gives others."""

    steps: tuple[Step, ...]

    @abc.abstractmethod
    def run(self, values: Values) -> Values:
        """The values that it makes."""

    def run_by_layer(self, values: Values) -> tuple[Values, list[LayerCost]]:
        """As `run`, with the cost of each layer."""
        return self.run(values), [LayerCost((step,), None) for step in self.steps]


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
        self._widened = {name for step in steps for name in step.widened}
        self.graph = graph_of(steps, wanted)
        self._launcher = launcher_of(device)
        self._loaded = LoadedGraph(self._launcher, self.graph, ready)
        self.precompiled, self.slots = self._loaded.precompiled, self._loaded.slots
        self.nbytes, self.streamed_bytes = self._loaded.nbytes, self._loaded.streamed_bytes

    def run(self, values: Values) -> Values:
        return self._arrays(self._loaded.run(self._inputs(values)))

    def run_by_layer(self, values: Values) -> tuple[Values, list[LayerCost]]:
        outputs, costs = self._loaded.run_by_layer(self._inputs(values))
        layers = [
            LayerCost(tuple(dict.fromkeys(self._step_of[node] for node in nodes)), profile)
            for nodes, profile in costs
            if profile.bytes_written
        ]
        # A step such as a reshape has no commands, and so nothing to measure.
        measured = {step for layer in layers for step in layer.steps}
        layers += [LayerCost((step,), None) for step in self.steps if step not in measured]
        place = {step: number for number, step in enumerate(self.steps)}
        return self._arrays(outputs), sorted(layers, key=lambda layer: place[layer.steps[0]])

    def _inputs(self, values: Values) -> dict[str, Operand]:
        names = (tensor.name for tensor in self.graph.inputs)
        return {
            name: Operand.of(values[name], f"the input {name!r}", self._launcher) for name in names
        }

    def _arrays(self, outputs: Mapping[str, Operand]) -> Values:
        arrays = {name: DeviceArray(self._launcher, operand) for name, operand in outputs.items()}
        wide = self._widened & arrays.keys()
        return {**arrays, **{name: np.asarray(arrays[name]).astype(np.int64) for name in wide}}


class ProductStage(Stage):
    """A matmul or a convolution, by the runtime's own path for its dtypes."""

    def __init__(
        self, weights: Weights, step: ProductStep, constants: Arrays, precision: str | None
    ) -> None:
        self.steps, self._step = (step,), step
        self._device, self._precision = weights.device, precision
        self.weights = {n: weights.of(constants[n]) for n in step.inputs[:2] if n in constants}

    def run(self, values: Values) -> Values:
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
        return {step.outputs[0]: result if result.dtype == np.int32 else np.asarray(result)}

    def run_by_layer(self, values: Values) -> tuple[Values, list[LayerCost]]:
        with self._device.profile() as profile:
            outputs = self.run(values)
        return outputs, [LayerCost(self.steps, profile)]


class HostStage(Stage):
    """Neighbouring operators of one framework, computed by the host."""

    def __init__(self, steps: Sequence[HostStep], wanted: Collection[str]) -> None:
        self.steps = tuple(steps)
        first = steps[0]
        if first.framework not in _HOSTS:
            raise ValueError(
                f"{first.op} {first.name!r} is of no known framework: {first.framework!r}"
            )
        host = importlib.import_module(_HOSTS[first.framework], __package__)
        self._run: Callable[[Arrays], Arrays]
        #: The steps that multiply matrices, each with the operators in it that do.
        self.products: dict[HostStep, list[str]] = {}
        if first.framework == "onnx":
            self._run = host.runner(steps, wanted)
        else:
            self._run = functools.partial(_run_kernel, host.kernel(first), first)
        if first.framework != "numpy":
            self.products = {step: found for step in steps if (found := host.products(step))}

    def run(self, values: Values) -> Values:
        read = (name for step in self.steps for name in step.inputs if name in values)
        return self._run({name: on_host(values[name]) for name in dict.fromkeys(read)})


def on_host(value: Any) -> Any:
    """A value as the host's operators take it."""
    return np.asarray(value) if isinstance(value, DeviceArray) else value


def _run_kernel(kernel: Callable[..., Sequence[Any]], step: HostStep, values: Arrays) -> Arrays:
    results = kernel(*(values[name] if name else None for name in step.inputs))
    # An operator may give optional outputs that the model does not name.
    return {name: value for name, value in zip(step.outputs, results, strict=False) if name}


def warn_of_host_products(stages: Sequence[Stage]) -> None:
    """Say which of a model's matrix products the device does not do."""
    found = [
        f"{step.op} {step.name!r}"
        + ("" if inside == [step.op] else f" (with {', '.join(dict.fromkeys(inside))})")
        for stage in stages
        if isinstance(stage, HostStage)
        for step, inside in stage.products.items()
    ]
    if found:
        more = f" and {len(found) - _NAMED_PRODUCTS} more" if found[_NAMED_PRODUCTS:] else ""
        warnings.warn(
            "the host, and not the device, multiplies the matrices of "
            f"{', '.join(found[:_NAMED_PRODUCTS])}{more}, so no profile counts that work",
            stacklevel=7,
        )
