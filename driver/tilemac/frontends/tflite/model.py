"""A TFLite model in memory, and what every operator asks of its tensors.

Whatever cannot be converted raises ValueError, with the reason as a clause about the operator. If
the operator may yet be valid, that error is `Unsupported`, and LiteRT is asked to run it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...compiler.compose import GraphBuilder
from ...compiler.graph.nodes import TYPES, Node, Tensor
from ..plan import DeviceStep, HostStep, Step

#: LiteRT counts a tensor's elements in 32 bits.
_MAX_ELEMENTS = 2**31 - 1
#: The types of the activations that the device works on.
QUANTISED = ("int8", "uint8", "int16")
#: Where the operand that an operator works on is not its first input.
_DATA_INPUTS = {"SPLIT": 1, "TRANSPOSE_CONV": 2}

Steps = list[Step]


class Unsupported(ValueError):
    """The device lacks this form of an operator."""


def supported(condition: object, reason: str) -> None:
    """Leave the operator to LiteRT unless the condition holds."""
    if not condition:
        raise Unsupported(reason)


def require(condition: object, reason: str) -> None:
    """Refuse the operator unless the condition holds."""
    if not condition:
        raise ValueError(reason)


@dataclass(eq=False)
class Value:
    """One of the file's tensors. Its real values are scale x (integer - zero)."""

    name: str
    shape: tuple[int, ...]
    #: As NumPy spells it, if NumPy has it.
    type: str
    #: One of each, or one for each index of `axis`. A float has none.
    scales: np.ndarray
    zeros: np.ndarray
    axis: int = 0
    #: Any other kind of quantisation keeps its parameters elsewhere.
    scheme: str = "affine"
    constant: np.ndarray | None = None
    #: Why the file's values for it cannot be read, such as "sparse".
    storage: str = ""
    #: Its number in its subgraph.
    index: int = 0
    #: Whether its shape depends on the inputs' values, so that `shape` means nothing.
    is_dynamic: bool = False

    @property
    def is_variable(self) -> bool:
        """Whether the operator that reads it also leaves a new value in it, for the next run."""
        return self.storage == "a variable"

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    @property
    def scale(self) -> np.float32:
        """The one scale. Tables use it as a float32, and multipliers as a double."""
        self.check_quantised()
        require(self.scales.size == 1, f"{self.name!r} has a scale for each channel")
        return self.scales[0]

    @property
    def zero(self) -> int:
        """The one zero point."""
        self.check_quantised()
        require(self.scales.size == 1, f"{self.name!r} has a zero point for each channel")
        return int(self.zeros[0])

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the largest integer of its type."""
        return int(np.iinfo(self.type).min), int(np.iinfo(self.type).max)

    @property
    def tensor(self) -> Tensor:
        """The same tensor in the graph IR."""
        self.check_type()
        supported(self.size, f"{self.name!r} is empty")
        return Tensor(self.name, self.shape, TYPES[np.dtype(self.type)], self.constant)

    def check_size(self) -> None:
        """Refuse a shape that no runtime could hold."""
        require(
            self.size <= _MAX_ELEMENTS,
            f"{self.name!r} of shape {self.shape} has over {_MAX_ELEMENTS:,} elements",
        )

    def check_type(self) -> None:
        """Refuse all but the types of quantised activations."""
        supported(self.type in QUANTISED, f"{self.name!r} is {self.type}")

    def check_quantised(self) -> None:
        """Refuse all but integers with usable scales and zero points."""
        self.check_type()
        require(self.scheme == "affine", f"{self.name!r} has {self.scheme} quantisation")
        supported(self.scales.size, f"{self.name!r} has no scale")
        usable = self.zeros.size and np.isfinite(self.scales).all()
        require(usable and self.scales.min() > 0, f"{self.name!r} has no positive scale")
        require(
            self.zeros.size in (1, self.scales.size),
            f"{self.name!r} has {self.scales.size} scales and {self.zeros.size} zero points",
        )
        low, high = self.limits
        fit = low <= self.zeros.min() and self.zeros.max() <= high
        require(fit, f"{self.name!r} has a zero point outside {self.type}")

    def is_like(self, other: "Value") -> bool:
        """Whether the same integers mean the same in both."""
        pairs = (self.scales, other.scales), (self.zeros, other.zeros)
        return self.type == other.type and all(np.array_equal(*pair) for pair in pairs)

    def known(self) -> np.ndarray:
        """The values, which must be in the file or follow from those that are."""
        if self.constant is None:
            raise Unsupported(f"{self.name!r} is {self.storage or 'not a constant'}")
        return self.constant

    def integers(self) -> list[int]:
        """A constant list, such as a shape."""
        require(self.type in ("int32", "int64"), f"{self.name!r} is {self.type}, not a list")
        return self.known().reshape(-1).tolist()


@dataclass(eq=False)
class Operator:
    """One of the file's operators. It is known by its first output's name."""

    op: str
    #: None is an optional input that is left out.
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    #: By the schema's names, with an enum's value as its name.
    options: dict[str, Any] = field(default_factory=dict)
    #: Options that the file sets, and that are newer than this reader.
    unknown_options: list[str] = field(default_factory=list)
    #: Its number in its subgraph, and the tensors that only hold the scales of its inner values.
    index: int = 0
    intermediates: tuple[Value, ...] = ()
    #: What its steps add to the plan's fields of these names.
    constants: dict[str, np.ndarray] = field(default_factory=dict)
    states: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name that reports give it."""
        return self.output.name if self.outputs else f"operator {self.index}"

    @property
    def output(self) -> Value:
        """The first output."""
        return self.outputs[0]

    @property
    def data(self) -> Value:
        """The input that it works on, whose type chooses its kernel."""
        return self.input(_DATA_INPUTS.get(self.op, 0))

    def constant(self, what: str, values: np.ndarray) -> str:
        """The name of a new constant of the plan."""
        self.constants[name := f"{self.name} ({what})"] = np.ascontiguousarray(values)
        return name

    def carry(self, variable: Value, after: str = "") -> str:
        """Make a variable one of the plan's states, and give the name of its next value."""
        variable.check_size()
        zero = variable.zeros[0] if variable.type == "int8" and variable.zeros.size else 0
        self.constants[variable.name] = np.broadcast_to(
            np.array(zero).astype(variable.type), variable.shape
        )
        self.states[variable.name] = after or f"{variable.name} (next)"
        return self.states[variable.name]

    def optional(self, index: int) -> Value | None:
        """An input, if it is given."""
        return self.inputs[index] if index < len(self.inputs) else None

    def input(self, index: int = 0) -> Value:
        """An input that must be given."""
        if (value := self.optional(index)) is None:
            raise ValueError(f"it lacks input {index}")
        return value

    def result(self, shape: Sequence[int]) -> Tensor:
        """The output, with the shape that follows from the inputs, whatever the file says."""
        self.output.shape = tuple(shape)
        self.output.check_size()
        return self.output.tensor

    def on_device(self, *nodes: Node) -> Steps:
        """The operator as these nodes."""
        return [DeviceStep(name=self.name, op=self.op, nodes=nodes)]

    def builder(self) -> GraphBuilder:
        """For the nodes of an operator that takes several."""
        g = GraphBuilder(prefix=f"{self.name} %")
        g.label = self.name
        return g

    def built(self, g: GraphBuilder, *results: Tensor) -> Steps:
        """The operator as the nodes that make these results, one for each of its outputs."""
        require(len(results) == len(self.outputs), f"it has {len(self.outputs)} outputs")
        named = {}
        for output, x in zip(self.outputs, results, strict=True):
            output.shape = x.shape
            output.check_size()
            named[Tensor(output.name, x.shape, x.type)] = x
        return self.on_device(*g.nodes(named))

    def on_host(
        self, shape: Sequence[int], *, op: str = "", source: str = "", **attributes: Any
    ) -> Steps:
        """The operator as a host kernel of one input: by default its own, and its first."""
        self.output.shape = tuple(shape)
        step = HostStep(
            name=self.name,
            op=op or self.op,
            framework="tflite",
            inputs=(source or self.input().name,),
            outputs=(self.name,),
            attributes=attributes,
        )
        return [step]


@dataclass(eq=False)
class Model:
    """The file's first subgraph, which is the one that LiteRT runs."""

    #: In the file's order, so that an index here is LiteRT's too.
    values: list[Value]
    inputs: list[Value]
    outputs: list[Value]
    operators: list[Operator]
    #: The keys of the signatures whose graphs are other subgraphs.
    other_signatures: list[str]
    #: Reads the operators of another subgraph.
    subgraph: Callable[[int], list[Operator]]
