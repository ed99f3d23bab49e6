"""A model's plans on one device: one for each set of input shapes, loaded when first needed."""

import functools
import threading
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.link import BITS_PER_BYTE

from ..runtime import dtypes
from ..runtime.device import Device, launcher_of
from ..runtime.operand import held
from .execution import LoadedPlan
from .importer import Arrays, Comparison, Importer
from .inputs import checked
from .stages import Layer
from .weights import Weights

#: The sets of input shapes whose programs stay loaded.
_KEPT_PLANS = 8


class StreamingWarning(UserWarning):
    """A model does not fit the device's memory, so part of it is sent on every run."""


class Runner:
    """Runs, measures and checks a model. Threads may share it."""

    def __init__(self, importer: Importer, device: Device, precision: str | None) -> None:
        dtypes.check_precision(precision)
        self._importer, self._launcher, self._precision = importer, launcher_of(device), precision
        self._weights = Weights(device)
        # Its holder gives up on a device that makes no progress, so it needs no timeout of its own.
        self._lock = threading.RLock()
        #: For each key, a list that holds its plan once that is loaded.
        self._loaded = functools.lru_cache(_KEPT_PLANS)(_empty)
        self._keeping_all: LoadedPlan | None = None
        self.latest: LoadedPlan | None = None
        if importer.is_fixed:
            self.load(importer.example())

    def run(self, inputs: Mapping[str, ArrayLike], *, on_device: bool) -> dict[str, Any]:
        """`Network.run`."""
        arrays = checked(self._importer.inputs, inputs)
        for name, array in arrays.items():
            inner = held(array, name, packed=True)
            if inner and (inner.owner is not self._launcher or inner.weights is not None):
                arrays[name] = np.asarray(array)
        with self._lock:
            return self.load(arrays).run(arrays, on_device=on_device)

    def run_by_layer(self, inputs: Arrays) -> tuple[dict[str, np.ndarray], list[Layer]]:
        """The outputs, and what each layer costs in a submission of its own."""
        arrays = checked(self._importer.inputs, inputs)
        with self._lock:
            return self.load(arrays).run_by_layer(arrays)

    def check(self, inputs: Arrays) -> list[Comparison]:
        """Run with every value kept, and compare each layer with the framework's own runtime."""
        arrays = checked(self._importer.inputs, inputs)
        with self._lock:
            plan = self.load(arrays).plan
            if self._keeping_all is None or self._keeping_all.plan is not plan:
                names = [name for step in plan.steps for name in step.outputs if name]
                self._keeping_all = LoadedPlan(plan, names, self._weights, self._precision)
            values = self._keeping_all.run(arrays)
        return self._importer.compare(arrays, {**plan.constants, **arrays, **values})

    def load(self, inputs: Arrays) -> LoadedPlan:
        """The plan for inputs like these, with its commands compiled."""
        self._launcher.check()
        if not (kept := self._loaded(self._importer.key(inputs))):
            outputs = [port.name for port in self._importer.outputs]
            plan = self._importer.plan(inputs)
            ready = self._importer.compiled(self._launcher.config)
            loaded = LoadedPlan(plan, outputs, self._weights, self._precision, ready)
            if loaded.streamed_bytes:
                cost = _link_cost(self._launcher.device, loaded.streamed_bytes)
                warnings.warn(cost, StreamingWarning, stacklevel=5)
            kept.append(loaded)
        self.latest = kept[0]
        return kept[0]


def _empty(key: Hashable) -> list[LoadedPlan]:
    return []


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
