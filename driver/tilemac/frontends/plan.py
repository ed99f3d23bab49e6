"""What an importer makes of a model: steps in order, as plain data that holds no code.

Steps pass values to each other by name. Each step is one line of `Network.placement`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..compiler.graph.nodes import Node
from ..compiler.tile.windows import NO_PADDING, Padding, Pair


@dataclass(frozen=True, eq=False, kw_only=True)
class DeviceStep:
    """One of the model's operators, as nodes of the graph IR. A tensor's name is its value's."""

    where: ClassVar[str] = "device"

    name: str
    op: str
    nodes: tuple[Node, ...]
    #: Those of its int32 values that become int64 as they leave the device, which has no such type.
    widened: tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        """The values that it takes from other steps."""
        read = (t.name for node in self.nodes for t in node.inputs if t.values is None)
        return tuple(name for name in dict.fromkeys(read) if name not in self.outputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        """Every value that it makes."""
        return tuple(node.output.name for node in self.nodes)


@dataclass(frozen=True)
class Convolution:
    """The geometry that `tilemac.conv2d` takes."""

    stride: Pair = (1, 1)
    padding: Padding = NO_PADDING
    dilation: Pair = (1, 1)
    groups: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class ProductStep:
    """A call of `tilemac.matmul` or `tilemac.conv2d`, in any dtype and shape that they take."""

    where: ClassVar[str] = "device"

    name: str
    op: str
    #: Both operands, and then the bias if there is one. A constant operand stays on the device.
    inputs: tuple[str, ...]
    outputs: tuple[str]
    #: None for a matmul.
    convolution: Convolution | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class HostStep:
    """An operator that the host computes, by its framework's `host` module."""

    where: ClassVar[str] = "host"

    name: str
    op: str
    framework: str
    #: An empty name is an optional value that is left out. The kernel gets None for it.
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    #: Numbers, strings, bytes, arrays, and tuples of those.
    attributes: Mapping[str, Any] = field(default_factory=dict)


Step = DeviceStep | ProductStep | HostStep


@dataclass(frozen=True, eq=False)
class Plan:
    """A model for one set of input shapes. Its inputs and outputs are values of their own names."""

    steps: tuple[Step, ...]
    #: The values that no step makes. Plans that hold the same array share its copy on the device.
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)
    #: The constants that are only first values. Each names the value that the next run has instead.
    states: Mapping[str, str] = field(default_factory=dict)
