"""Measuring a model's file or a saved program, on made-up inputs."""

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
from ....frontends.stages import GraphStage, LayerCost
from ....loading import file_format, read_model
from ....runtime.device import Device
from ....runtime.limits import check_fits_host
from ....runtime.profiling.profile import Profile
from ....saved import load_program
from ....saved.kernels import KernelProgram
from . import figures
from .figures import Data

_FLOATS = ("float16", "bfloat16", "float32", "float64")


def measure(path: Path, open_device: Callable[[], Device], precision: str | None) -> Data:
    """A model's file is read first, since a simulator may take minutes to build."""
    if file_format(path) != "saved":
        importer, device = read_model(path), open_device()
        return _network(Network(importer, device, precision), _filled(importer.example()), device)
    program = load_program(path, device=(device := open_device()), precision=precision)
    # Every size in a saved program is fixed.
    zeros = {port.name: np.zeros(cast(Any, port.shape), port.dtype) for port in program.inputs}
    if isinstance(program, KernelProgram):
        return _kernel(program, _filled(zeros), device, path.stem)
    return _network(program, _filled(zeros), device)


def _filled(examples: Arrays) -> dict[str, np.ndarray]:
    """Zeros would cost too little, since a wide product skips the digits that are all zero.

    Floats are random. Integers may be indices or masks, so they are ones.
    """
    check_fits_host(8 * sum(it.size for it in examples.values()), "the model's inputs")
    rng = np.random.default_rng(0)
    return {
        name: np.asarray(rng.random(it.shape), it.dtype)
        if it.dtype.name in _FLOATS
        else np.ones(it.shape, it.dtype)
        for name, it in examples.items()
    }


def _kernel(program: KernelProgram, arrays: Arrays, device: Device, name: str) -> Data:
    first, again = (figures.profile_of(device, lambda: program(**arrays)) for _ in range(2))
    layers = [figures.layer(name, ["kernel"], again, "device", "host")]
    # Its arrays are sent for every call, and only its commands stay.
    memory = {"weights": first.bytes_to_device - again.bytes_to_device}
    return figures.describe(first, again, layers, memory) | {"inputs": _inputs(arrays)}


def _network(network: Network, inputs: Arrays, device: Device) -> Data:
    run, runner = functools.partial(network.run, inputs), runner_of(network)
    first, again = (figures.profile_of(device, run) for _ in range(2))
    _, costs = runner.run_by_layer(inputs)
    loaded = runner.load(inputs)
    steps = loaded.plan.steps
    on_host = {port.name for port in network.outputs}
    on_host |= {name for step in steps if isinstance(step, HostStep) for name in step.inputs}
    # A product's dtypes decide whether its operands and its result pass through the host.
    unsure = {name for step in steps if not isinstance(step, DeviceStep) for name in step.inputs}
    # One step may be several layers, and has its result only after the last.
    last = {step: cost for cost in costs for step in cost.steps}

    def describe(cost: LayerCost) -> Data:
        head = cost.steps[0]
        made = {name for step in cost.steps if last[step] is cost for name in step.outputs}
        stays = isinstance(head, DeviceStep) and made and not made & unsure
        result = "host" if made & on_host or head.where == "host" else "device" if stays else None
        # TensorFlow joins the names of all that it fused with semicolons.
        name = head.name.partition(";")[0] or head.name
        return figures.layer(
            name, (step.op for step in cost.steps), cost.profile, head.where, result
        )

    memory = _memory(loaded, first, again)
    data = figures.describe(first, again, list(map(describe, costs)), memory)
    return data | {"inputs": _inputs(inputs)}


def _memory(loaded: LoadedPlan, first: Profile, again: Profile) -> dict[str, int]:
    """What was sent only once has stayed. State stays only if the device makes it."""
    plan, graphs = loaded.plan, [it for it in loaded.stages if isinstance(it, GraphStage)]
    made = {name for graph in graphs for step in graph.steps for name in step.outputs}
    state = sum(plan.constants[name].nbytes for name, after in plan.states.items() if after in made)
    return {
        "weights": max(0, first.bytes_to_device - again.bytes_to_device - state),
        "streamed": loaded.streamed_bytes,
        "arena": max((figures.slot_bytes(it.slots, Role.ARENA) for it in graphs), default=0),
        "state": state,
    }


def _inputs(arrays: Arrays) -> list[str]:
    return [
        f"{name} is {'random' if it.dtype.name in _FLOATS else 'ones in'} {it.dtype}, "
        f"of shape {it.shape}"
        for name, it in arrays.items()
    ]
