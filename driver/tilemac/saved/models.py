"""Saving a model's plan, and running a saved one."""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.config import Config

from ..compiler.executable import Executable, Role
from ..compiler.graph.nodes import Graph
from ..compiler.graph.schedule import Schedule
from ..frontends.execution import groups
from ..frontends.importer import Arrays, Comparison, Importer, Port, Target, missing_extra
from ..frontends.inputs import checked
from ..frontends.network import Network
from ..frontends.plan import DeviceStep, Plan, ProductStep
from ..frontends.stages import GraphStage, graph_of
from ..runtime.device import Device
from ..runtime.dtypes import check_precision
from ..runtime.graph.host_memory import check_host_memory
from .checks import check_executable
from .contents import ModelBuild, SavedModel, built_for


def save_model(
    importer: Importer,
    shapes: Mapping[str, tuple[int, ...]],
    configs: Sequence[Config],
    *,
    int8: bool = False,
) -> SavedModel:
    """Plan and compile a model. `shapes` fixes the sizes that its inputs leave open.

    With `int8` it is planned for float lanes at that precision, and runs only where there are some.
    """
    importer = importer.for_target(Target(float_lanes=int8, int8=int8))
    ports = {port.name: port for port in importer.inputs}
    if not importer.is_fixed:
        for port in ports.values():
            if not port.is_fixed and port.name not in shapes:
                raise ValueError(
                    f"a saved model has fixed shapes, and this one leaves open its input {port}; "
                    f"give one, as in --arg {port.name}={_likely(importer, port)}"
                )
    examples = dict(importer.example())
    for name, shape in shapes.items():
        examples[name] = np.broadcast_to(
            np.zeros((), getattr(ports.get(name), "dtype", "b")), shape
        )
    plan = importer.plan(checked(importer.inputs, examples))
    inputs = tuple(
        dataclasses.replace(port, shape=shapes.get(name, port.shape))
        for name, port in ports.items()
    )
    graphs = list(_graphs(plan, [port.name for port in importer.outputs]))
    builds = (
        ModelBuild(config, tuple(_compile(graph, config) for graph in graphs)) for config in configs
    )
    return SavedModel(inputs, importer.outputs, plan, tuple(builds) if graphs else ())


def _compile(graph: Graph, config: Config) -> tuple[Executable, ...]:
    check_host_memory(schedule := Schedule(graph, config), config)
    return tuple(schedule.compile())


def _likely(importer: Importer, port: Port) -> str:
    return "x".join(map(str, importer.example()[port.name].shape)) or "1x8"


def _graphs(plan: Plan, outputs: Collection[str]) -> Iterator[Graph]:
    for steps, wanted in groups(plan, outputs):
        if on_device := [step for step in steps if isinstance(step, DeviceStep)]:
            yield graph_of(on_device, wanted)


def _fits(executables: Sequence[Executable], graph: Graph) -> bool:
    """Whether they have the graph's ports. An old file may group its steps otherwise."""
    tensors = {(t.name, t.shape, t.type) for t in (*graph.inputs, *graph.outputs)}
    return all(
        {(s.name, s.shape, s.type) for s in it.slots if s.role in (Role.INPUT, Role.OUTPUT)}
        == tensors
        for it in executables
    )


class ModelProgram(Network):
    """A saved model on a device."""

    def __init__(self, model: SavedModel, name: str, device: Device, precision: str | None) -> None:
        self._name = name
        check_precision(precision)
        with self._blaming_the_file():
            super().__init__(SavedImporter(model, name), device, precision)

    @property
    def precompiled(self) -> bool:
        """Whether the commands are the file's own, and were not compiled on loading."""
        stages = self._runner.latest.stages if self._runner.latest else []
        graphs = [stage for stage in stages if isinstance(stage, GraphStage)]
        return bool(graphs) and all(stage.precompiled for stage in graphs)

    def run(self, inputs: Mapping[str, ArrayLike], *, on_device: bool = False) -> dict[str, Any]:
        """The model's outputs for these inputs, both by name."""
        arrays = checked(self.inputs, inputs)
        with self._blaming_the_file():
            return super().run(arrays, on_device=on_device)

    @contextlib.contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        """Report a host kernel's failure as a fault of the file, whose attributes it trusts."""
        try:
            yield
        except ModuleNotFoundError as error:
            raise missing_extra(f"a host step of {self._name}", "onnx", error) from None
        except (LookupError, AttributeError, ArithmeticError, TypeError) as error:
            raise ValueError(f"{self._name} holds a step that cannot run: {error!r}") from error


class SavedImporter(Importer):
    """Gives a `Network` a saved model's plan and commands. `name` is for error messages."""

    reference = "its framework"

    def __init__(self, model: SavedModel, name: str) -> None:
        _check_plan(model, name)
        self._model, self.inputs, self.outputs = model, model.inputs, model.outputs

    @property
    def is_fixed(self) -> bool:
        return True

    def key(self, inputs: Arrays) -> Hashable:
        return ()

    def plan(self, inputs: Arrays) -> Plan:
        return self._model.plan

    def compiled(self, config: Config) -> Sequence[Sequence[Executable]]:
        saved = built_for({build.config: build.graphs for build in self._model.builds}, config)
        for executable in itertools.chain(*saved):
            check_executable(executable, config)
        graphs = _graphs(self._model.plan, [port.name for port in self.outputs])
        return [it if _fits(it, graph) else () for it, graph in zip(saved, graphs, strict=False)]

    def compare(self, inputs: Arrays, values: Arrays) -> list[Comparison]:
        raise ValueError("a saved program cannot be checked against its framework; check the model")


def _check_plan(model: SavedModel, name: str) -> None:
    """Check that values are made before they are used. The graph compiler checks each node."""
    known = {"", *model.plan.constants, *(port.name for port in model.inputs)}
    for step in model.plan.steps:
        problem = next(
            (f"reads {v!r}, which nothing makes" for v in step.inputs if v not in known), ""
        )
        if not step.outputs or (isinstance(step, ProductStep) and len(step.inputs) not in (2, 3)):
            problem = "has the wrong number of values"
        if problem:
            raise ValueError(f"cannot load {name}: its step {step.name!r} {problem}")
        known.update(step.outputs)
    for state, after in model.plan.states.items():
        if state not in model.plan.constants or after not in known:
            raise ValueError(f"cannot load {name}: nothing makes its state {state!r}")
    for port in model.inputs:
        if any(isinstance(size, int) and size < 0 for size in port.shape or ()):
            raise ValueError(f"cannot load {name}: its input {port} has a negative size")
    for port in model.outputs:
        if port.name not in known:
            raise ValueError(f"cannot load {name}: nothing makes its output {port.name!r}")
