"""A model that is loaded on a device."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from ..runtime.device import Device
from .importer import Importer, Port
from .runner import Runner


class Placement(NamedTuple):
    """Where one of a model's operators runs: "device" or "host"."""

    name: str
    op: str
    where: str


class Network:
    """A model on a device. `tilemac.load_model` makes one. Threads may share it."""

    def __init__(self, importer: Importer, device: Device, precision: str | None = None) -> None:
        self._importer, self._device = importer, device
        self._runner = Runner(importer, device, precision)

    @property
    def inputs(self) -> tuple[Port, ...]:
        """What `run` takes. Each has a name, a shape and a dtype."""
        return self._importer.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        """What `run` gives."""
        return self._importer.outputs

    @property
    def placement(self) -> tuple[Placement, ...]:
        """The operators in the order in which they run, for the latest inputs' shapes."""
        return tuple(Placement(step.name, step.op, step.where) for step in self._runner.plan.steps)

    def run(self, inputs: Mapping[str, ArrayLike], *, on_device: bool = False) -> dict[str, Any]:
        """The model's outputs for these inputs, both by name. `on_device` gives DeviceArrays."""
        return self._runner.run(inputs, on_device=on_device)

    def reset(self) -> None:
        """Forget the earlier runs of a model that has state, as if it had just been loaded."""
        self._runner.reset()

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<Network on {self._device.uri}, from {inputs} to {outputs}>"


def runner_of(network: Network) -> Runner:
    """What runs a network, for the tools that measure and check it."""
    return network._runner  # noqa: SLF001, since users should not see it on the class
