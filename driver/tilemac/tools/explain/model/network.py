"""Measuring a model's file or a saved program, on inputs of zeros."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np

from ....compiler.executable import Role
from ....frontends.execution import LoadedPlan
from ....frontends.importer import Arrays
from ....frontends.network import Network, runner_of
from ....frontends.plan import DeviceStep, HostStep
from ....frontends.stages import GraphStage, LayerCost, ProductStage
from ....loading import file_format, read_model
from ....runtime.device import Device
from ....saved import load_program
from ....saved.kernels import KernelProgram
from . import figures
from .figures import Data


def measure(path: Path, open_device: Callable[[], Device], precision: str | None) -> Data:
    """A model's file is read first, since a simulator may take minutes to build."""
    if file_format(path) != "saved":
        importer, device = read_model(path), open_device()
        return _network(Network(importer, device, precision), importer.example(), device, precision)
    program = load_program(path, device=(device := open_device()), precision=precision)
    # Every size in a saved program is fixed.
    zeros = {port.name: np.zeros(cast(Any, port.shape), port.dtype) for port in program.inputs}
    if isinstance(program, KernelProgram):
        return _kernel(program, zeros, device, path.stem)
    return _network(program, zeros, device, precision)


def _kernel(program: KernelProgram, arrays: Arrays, device: Device, name: str) -> Data:
    first, again = (figures.profile_of(device, lambda: program(**arrays)) for _ in range(2))
    layers = [figures.layer(name, ["kernel"], again, "device", "host")]
    # Its arrays are sent for every call, and only its commands stay.
    memory = {"weights": first.bytes_to_device - again.bytes_to_device}
    return figures.describe(first, again, layers, memory) | {"inputs": _inputs(arrays)}


def _network(network: Network, inputs: Arrays, device: Device, precision: str | None) -> Data:
    run, runner = functools.partial(network.run, inputs), runner_of(network)
    first, again = (figures.profile_of(device, run) for _ in range(2))
    _, costs = runner.run_by_layer(inputs)
    loaded = runner.load(inputs)
    steps = loaded.plan.steps
    on_host = {port.name for port in network.outputs}
    on_host |= {name for step in steps if isinstance(step, HostStep) for name in step.inputs}
    # A product's dtypes decide whether its operands and its result pass through the host.
    unsure = {name for step in steps if not isinstance(step, DeviceStep) for name in step.inputs}

    def describe(cost: LayerCost) -> Data:
        head, made = cost.steps[0], {name for step in cost.steps for name in step.outputs}
        stays = isinstance(head, DeviceStep) and not made & unsure
        result = "host" if made & on_host or head.where == "host" else "device" if stays else None
        # TensorFlow joins the names of all that it fused with semicolons.
        name = head.name.partition(";")[0] or head.name
        # A step that only converts a layer's result has that layer's name.
        name += f" ({head.op})" * (head.where == "host")
        return figures.layer(
            name, (step.op for step in cost.steps), cost.profile, head.where, result
        )

    data = figures.describe(first, again, list(map(describe, costs)), _memory(loaded, precision))
    return data | {"inputs": _inputs(inputs)}


def _memory(loaded: LoadedPlan, precision: str | None) -> dict[str, int]:
    graphs = [stage for stage in loaded.stages if isinstance(stage, GraphStage)]
    products = [stage for stage in loaded.stages if isinstance(stage, ProductStage)]
    weights = {weight for stage in products for weight in stage.weights.values()}
    nbytes = sum(graph.nbytes for graph in graphs) + sum(it.nbytes(precision) for it in weights)
    return {
        "weights": max(0, nbytes - loaded.streamed_bytes),
        "streamed": loaded.streamed_bytes,
        "arena": max((figures.slot_bytes(it.slots, Role.ARENA) for it in graphs), default=0),
        "state": sum(loaded.plan.constants[name].nbytes for name in loaded.plan.states),
    }


def _inputs(arrays: Arrays) -> list[str]:
    return [f"{name}, {array.dtype} of shape {array.shape}" for name, array in arrays.items()]
