"""A model that is loaded on a device."""

import threading
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.link import BITS_PER_BYTE

from ..runtime import dtypes
from ..runtime.device import Device, launcher_of
from .execution import LoadedPlan
from .importer import Arrays, Comparison, Importer, Port
from .inputs import checked
from .plan import Plan
from .stages import Layer
from .weights import Weights

#: The sets of input shapes whose programs stay loaded.
_KEPT_PLANS = 8


class Placement(NamedTuple):
    """Where one of a model's operators runs: "device" or "host"."""

    name: str
    op: str
    where: str


class StreamingWarning(UserWarning):
    """A model does not fit the device's memory, so part of it is sent on every run."""


class Network:
    """A model on a device. `tilemac.load_model` makes one. Threads may share it."""

    def __init__(self, importer: Importer, device: Device, precision: str | None = None) -> None:
        dtypes.check_precision(precision)
        self._launcher = launcher_of(device)
        self._importer, self._device, self._precision = importer, device, precision
        self._weights = Weights(device)
        # Its holder gives up on a device that makes no progress, so it needs no timeout of its own.
        self._lock = threading.RLock()
        #: In the order of their last use.
        self._loaded: dict[Hashable, LoadedPlan] = {}
        self._latest: Plan | None = None
        self._keeping_all: LoadedPlan | None = None
        if importer.is_fixed:
            self._load(importer.example())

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
        plan = self._latest or self._importer.plan(self._importer.example())
        return tuple(Placement(step.name, step.op, step.where) for step in plan.steps)

    def run(self, inputs: Mapping[str, ArrayLike], *, on_device: bool = False) -> dict[str, Any]:
        """The model's outputs for these inputs, both by name. `on_device` gives DeviceArrays."""
        arrays = checked(self.inputs, inputs)
        with self._lock:
            return self._load(arrays).run(arrays, on_device=on_device)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<Network on {self._device.uri}, from {inputs} to {outputs}>"

    def _run_by_layer(self, inputs: Arrays) -> tuple[dict[str, np.ndarray], list[Layer]]:
        arrays = checked(self.inputs, inputs)
        with self._lock:
            return self._load(arrays).run_by_layer(arrays)

    def _check(self, inputs: Arrays) -> list[Comparison]:
        """Run with every value kept, and compare each layer with the framework's own runtime."""
        arrays = checked(self.inputs, inputs)
        with self._lock:
            plan = self._load(arrays).plan
            if self._keeping_all is None or self._keeping_all.plan is not plan:
                names = [name for step in plan.steps for name in step.outputs if name]
                self._keeping_all = LoadedPlan(plan, names, self._weights, self._precision)
            values = self._keeping_all.run(arrays)
        return self._importer.compare(arrays, {**plan.constants, **arrays, **values})

    def _load(self, inputs: Arrays) -> LoadedPlan:
        self._launcher.check()
        key = self._importer.key(inputs)
        loaded = self._loaded.pop(key, None)
        if loaded is None:
            if len(self._loaded) >= _KEPT_PLANS:
                del self._loaded[next(iter(self._loaded))]
            outputs = [port.name for port in self.outputs]
            plan = self._importer.plan(inputs)
            ready = self._importer.compiled(self._device.config)
            loaded = LoadedPlan(plan, outputs, self._weights, self._precision, ready)
            if loaded.streamed_bytes:
                cost = _link_cost(self._device, loaded.streamed_bytes)
                warnings.warn(cost, StreamingWarning, stacklevel=4)
        self._loaded[key], self._latest = loaded, loaded.plan
        return loaded


def _link_cost(device: Device, nbytes: int) -> str:
    transport = launcher_of(device).driver.transport
    text = (
        f"the model does not fit the {len(transport.memory):,} bytes of {device.uri}, so it is "
        f"streamed by layer: about {nbytes:,} bytes cross the link on every run"
    )
    if transport.baud is None:
        return text
    seconds = nbytes * BITS_PER_BYTE / transport.baud
    return f"{text}, which takes {seconds:,.2f} s at {transport.baud:,} baud"
