"""Running a plan: its stages in order, with each value dropped after its last use."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from tilemac_build import progress

from ..compiler.executable import Executable
from ..runtime.array import DeviceArray
from ..runtime.device import Device, launcher_of
from .plan import DeviceStep, HostStep, Plan, Step
from .stages import (
    GraphStage,
    HostStage,
    LayerCost,
    ProductStage,
    Stage,
    Values,
    on_host,
    warn_of_host_products,
)
from .weights import Weights


def _stage_key(step: Step) -> object:
    """Neighbours with equal keys share a stage: a submission, or a session of onnxruntime."""
    if isinstance(step, HostStep) and step.framework == "onnx":
        return step.framework
    return isinstance(step, DeviceStep) or step


def groups(plan: Plan, outputs: Collection[str]) -> Iterator[tuple[list[Step], set[str]]]:
    """The steps of each stage, and those of their values that are needed after it."""
    last_use = {name: number for number, step in enumerate(plan.steps) for name in step.inputs}
    last_use |= dict.fromkeys((*outputs, *plan.states.values()), len(plan.steps))
    end = 0
    for _, run in itertools.groupby(plan.steps, _stage_key):
        steps = list(run)
        end += len(steps)
        made = (name for step in steps for name in step.outputs)
        if wanted := {name for name in made if last_use.get(name, -1) >= end}:
            yield steps, wanted


class LoadedPlan:
    """A plan whose programs and weights are on a device."""

    def __init__(
        self,
        plan: Plan,
        outputs: Collection[str],
        weights: Weights,
        precision: str | None,
        ready: Sequence[Sequence[Executable]] = (),
    ) -> None:
        compiled = iter(ready)
        self.plan, self._outputs, self._device = plan, tuple(outputs), weights.device
        self.stages: list[Stage] = []
        fixed = {name: array for name, array in plan.constants.items() if name not in plan.states}
        for steps, wanted in groups(plan, outputs):
            first = steps[0]
            if isinstance(first, DeviceStep):
                run = [step for step in steps if isinstance(step, DeviceStep)]
                self.stages.append(GraphStage(weights.device, run, wanted, next(compiled, ())))
            elif isinstance(first, HostStep):
                on_host = [step for step in steps if isinstance(step, HostStep)]
                self.stages.append(HostStage(on_host, wanted))
            else:
                self.stages.append(ProductStage(weights, first, fixed, precision))
        warn_of_host_products(self.stages)
        self._last_reader: dict[str, Stage | None] = {
            name: stage for stage in self.stages for step in stage.steps for name in step.inputs
        }
        self._last_reader |= dict.fromkeys((*outputs, *plan.states.values()))
        #: What must cross the link on every run, because it does not fit the device.
        self.streamed_bytes = self._streamed_bytes(weights.device, precision)

    def _streamed_bytes(self, device: Device, precision: str | None) -> int:
        """The least recently used weights give way, so of several stages none is ever in place."""
        graphs = [stage for stage in self.stages if isinstance(stage, GraphStage)]
        products = [stage for stage in self.stages if isinstance(stage, ProductStage)]
        weights = {weight for stage in products for weight in stage.weights.values()}
        if len(graphs) == 1 and not weights:
            return graphs[0].streamed_bytes
        total = sum(graph.nbytes for graph in graphs) + sum(w.nbytes(precision) for w in weights)
        with (launcher := launcher_of(device)).using():
            room = launcher.context.heap.usage()[0] + launcher.memory.evictable_bytes()
        return total if total > room or any(graph.streamed_bytes for graph in graphs) else 0

    def run(
        self, inputs: Values, *, on_device: bool = False, state: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """The outputs by name: NumPy arrays, or DeviceArrays that are not waited for.

        `state` is what earlier runs left of the plan's states. A run that succeeds renews it.
        """
        return self._run(inputs, lambda stage, values: stage.run(values), on_device, state)

    def run_by_layer(self, inputs: Values) -> tuple[dict[str, np.ndarray], list[LayerCost]]:
        """As `run`, but each layer is a submission of its own, so that it can be measured."""
        layers: list[LayerCost] = []

        def measure(stage: Stage, values: Values) -> Values:
            outputs, measured = stage.run_by_layer(values)
            layers.extend(measured)
            return outputs

        return self._run(inputs, measure, False, None), layers

    def _run(
        self,
        inputs: Values,
        run: Callable[[Stage, Values], Values],
        on_device: bool,
        state: dict[str, Any] | None,
    ) -> dict[str, Any]:
        values = {**self.plan.constants, **(state or {}), **inputs}
        with progress.task("Running the model", len(self.plan.steps)) as task:
            for stage in self.stages:
                values.update(run(stage, values))
                for name in {name for step in stage.steps for name in step.inputs}:
                    if self._last_reader[name] is stage:
                        values.pop(name, None)
                task.advance(len(stage.steps))
        if state is not None:
            state.update({name: values[after] for name, after in self.plan.states.items()})
        # An output may be a constant or an input, or a view of one, and the caller may change it.
        if not on_device:
            return {name: np.array(on_host(values[name]), order="C") for name in self._outputs}
        given = {id(value) for value in inputs.values() if isinstance(value, DeviceArray)}
        outputs = {name: values[name] for name in self._outputs}
        return {
            name: it.astype(it.dtype) if id(it) in given else self._device.asarray(it)
            for name, it in outputs.items()
        }
