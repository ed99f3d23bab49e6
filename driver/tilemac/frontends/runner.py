"""A model's plans on one device: one for each set of input shapes, loaded when first needed."""

import functools
import threading
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilemac_spec.link import BITS_PER_BYTE

from ..runtime import dtypes
from ..runtime.device import Device, launcher_of
from ..runtime.operand import held
from .execution import LoadedPlan, groups
from .importer import Arrays, Comparison, Importer, Target
from .inputs import checked
from .plan import Plan
from .stages import LayerCost
from .weights import Weights

#: The sets of input shapes whose programs stay loaded.
_KEPT_PLANS = 8


class StreamingWarning(UserWarning):
    """A model does not fit the device's memory, so part of it is sent on every run."""


class Saving(NamedTuple):
    """Each count as it is, and as it would be with float lanes at `precision="int8"`."""

    round_trips: tuple[int, int]
    host_steps: tuple[int, int]


class Runner:
    """Runs, measures and checks a model. Threads may share it."""

    def __init__(self, importer: Importer, device: Device, precision: str | None) -> None:
        dtypes.check_precision(precision)
        self._launcher, self._precision = launcher_of(device), precision
        self._target = Target(device.config.float_lanes, precision == "int8")
        self._importer = importer = importer.for_target(self._target)
        self._weights = Weights(device)
        # Its holder gives up on a device that makes no progress, so it needs no timeout of its own.
        self._lock = threading.RLock()
        #: For each key, a list that holds its plan once that is loaded.
        self._loaded = functools.lru_cache(_KEPT_PLANS)(_empty)
        self._keeping_all: LoadedPlan | None = None
        #: A streaming model's states. Those that the device made are still there.
        self._state: dict[str, Any] = {}
        self.latest: LoadedPlan | None = None
        if importer.is_fixed:
            self.load(importer.example())

    @property
    def plan(self) -> Plan:
        """That of the latest inputs, or else of the model's example."""
        return self.latest.plan if self.latest else self._importer.plan(self._importer.example())

    def run(self, inputs: Mapping[str, ArrayLike], *, on_device: bool) -> dict[str, Any]:
        """`Network.run`."""
        arrays = checked(self._importer.inputs, inputs)
        resident = set()
        for name, array in arrays.items():
            inner = held(array, name, packed=True)
            if inner and (inner.owner is not self._launcher or inner.weights is not None):
                arrays[name] = np.asarray(array)
            elif inner:
                resident.add(name)
        target = self._target._replace(
            resident_inputs=frozenset(resident), resident_outputs=on_device
        )
        with self._lock:
            return self.load(arrays, target).run(arrays, on_device=on_device, state=self._state)

    def reset(self) -> None:
        """`Network.reset`."""
        with self._lock:
            self._state.clear()

    def run_by_layer(self, inputs: Arrays) -> tuple[dict[str, np.ndarray], list[LayerCost]]:
        """The outputs, and what each layer costs in a submission of its own, in a first run."""
        arrays = checked(self._importer.inputs, inputs)
        with self._lock:
            return self.load(arrays).run_by_layer(arrays)

    def check(self, inputs: Arrays) -> list[Comparison]:
        """Compare each layer of a first run with the framework's own runtime."""
        arrays = checked(self._importer.inputs, inputs)
        with self._lock:
            plan = self.load(arrays).plan
            if self._keeping_all is None or self._keeping_all.plan is not plan:
                names = self._importer.compared(arrays, plan)
                self._keeping_all = LoadedPlan(plan, names, self._weights, self._precision)
            values = self._keeping_all.run(arrays)
        return self._importer.compare(arrays, {**plan.constants, **arrays, **values})

    def saving_with_float_lanes(self, inputs: Arrays) -> Saving | None:
        """What they would save, if this run does not use them and they would save a round trip."""
        other = self._importer.for_target(Target(float_lanes=True, int8=True))
        if other.key(inputs) == self._importer.key(inputs):
            return None
        with self._lock:
            plans = self.load(inputs).plan, other.plan(inputs)
        outputs = [port.name for port in self._importer.outputs]
        now, then = (sum(it[0].where == "device" for it, _ in groups(p, outputs)) for p in plans)
        steps, fewer = (sum(step.where == "host" for step in plan.steps) for plan in plans)
        return Saving((now, then), (steps, fewer)) if then < now else None

    def load(self, inputs: Arrays, target: Target | None = None) -> LoadedPlan:
        """The plan for inputs like these, with its commands compiled."""
        self._launcher.check()
        importer = self._importer.for_target(target) if target else self._importer
        if not (kept := self._loaded(importer.key(inputs))):
            outputs = [port.name for port in self._importer.outputs]
            plan = importer.plan(inputs)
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
