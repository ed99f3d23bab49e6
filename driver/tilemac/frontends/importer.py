"""The seam between a `Network` and a file format."""

import abc
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from tilemac_spec.config import Config

from ..compiler.executable import Executable
from ..errors import CompileError, ToolchainError
from .plan import Plan

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Port:
    """An input or an output of a model."""

    name: str
    #: A size that the model leaves open is its name, or None. So is a shape of unknown rank.
    shape: tuple[int | str | None, ...] | None
    dtype: np.dtype
    #: A quantised port's real values are scale x (integer - zero_point). Any other has None.
    scale: float | None = None
    zero_point: int | None = None

    @property
    def is_fixed(self) -> bool:
        """Whether only one shape fits."""
        return self.shape is not None and all(isinstance(size, int) for size in self.shape)

    def __str__(self) -> str:
        return f"{self.name!r}: {self.dtype} of {'any shape' if self.shape is None else self.shape}"


@dataclass(frozen=True)
class Comparison:
    """One layer's output, beside that of the framework's own runtime."""

    name: str
    op: str
    elements: int
    #: How many differ by more than `tolerance`, and the largest difference of all.
    differing: int
    largest: float
    tolerance: float

    @classmethod
    def of(
        cls, name: str, op: str, ours: np.ndarray, theirs: np.ndarray, tolerance: float = 0
    ) -> Self:
        """NaN equals NaN. Where the shapes differ, so does every element."""
        if ours.shape != theirs.shape:
            size = max(ours.size, theirs.size, 1)
            return cls(name, op, size, size, np.inf, tolerance)
        with np.errstate(invalid="ignore"):
            same = (ours == theirs) | ((ours != ours) & (theirs != theirs))
            gaps = np.where(same, 0, np.abs(ours.astype(np.float64) - theirs))
        gaps = np.where(np.isnan(gaps), np.inf, gaps)
        differing = int(np.count_nonzero(gaps > tolerance))
        return cls(name, op, ours.size, differing, float(gaps.max(initial=0)), tolerance)


class Target(NamedTuple):
    """What a plan may count on."""

    #: Whether the device has float lanes, and whether float products may be rounded to int8.
    float_lanes: bool = False
    int8: bool = False
    #: The inputs that lie on the device, and whether the outputs are to stay there.
    resident_inputs: frozenset[str] = frozenset()
    resident_outputs: bool = False

    @property
    def takes_floats(self) -> bool:
        """Whether a model's float operators go to the lanes."""
        return self.float_lanes and self.int8


class Importer(abc.ABC):
    """One model. Making it reads the file, and raises ValueError if that is damaged."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    #: The runtime that `compare` uses, for reports.
    reference: str

    @abc.abstractmethod
    def plan(self, inputs: Arrays) -> Plan:
        """The steps for these inputs, which fit their ports, and for all with the same `key`."""

    @abc.abstractmethod
    def compare(self, inputs: Arrays, values: Arrays) -> list[Comparison]:
        """Each layer in order, given the `compared` values that a run made from these inputs."""

    def compared(self, inputs: Arrays, plan: Plan) -> Collection[str]:
        """The values of the plan for these inputs that `compare` needs."""
        return [name for step in plan.steps for name in step.outputs if name]

    def for_target(self, target: Target) -> "Importer":
        """The model as it is planned for this. Where that changes a plan, it changes its `key`."""
        return self

    def key(self, inputs: Arrays) -> Hashable:
        """All that `plan` depends on."""
        return tuple(inputs[port.name].shape for port in self.inputs)

    def compiled(self, config: Config) -> Sequence[Sequence[Executable]]:
        """Each run of device steps, if it has been compiled for this Config already."""
        return ()

    def example(self) -> Arrays:
        """Inputs to plan for before the first run: zeros, with 1 for each open size."""
        return {
            port.name: np.broadcast_to(
                np.zeros((), port.dtype),
                [size if isinstance(size, int) else 1 for size in port.shape or ()],
            )
            for port in self.inputs
        }

    @property
    def is_fixed(self) -> bool:
        """Whether the example's plan serves every run, so that loading can compile it."""
        return all(port.is_fixed for port in self.inputs)


def refusal(model: Path | str, nodes: Sequence[tuple[str, str, str]]) -> CompileError:
    """The error for all the nodes that nothing can run, each as (name, operator, reason)."""
    count = "1 node" if len(nodes) == 1 else f"{len(nodes)} nodes"
    lines = "".join(f"\n  {repr(op)[1:-1]} {name!r}: {reason}" for name, op, reason in nodes)
    return CompileError(f"{model} has {count} that neither the device nor the host can run:{lines}")


def missing_extra(purpose: str, extra: str, error: ModuleNotFoundError) -> ToolchainError:
    """The error for a package that an optional extra would bring."""
    return ToolchainError(
        f"{purpose} needs the package {error.name}; install it with `pip install '.[{extra}]'`"
    )
