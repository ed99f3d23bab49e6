"""The graph IR: layers on whole tensors, in order, all of which the device can run.

It is plain data, and names no property of the device. An importer turns a framework's scales and
zero points into `Arithmetic`, so nothing here knows of any framework. Tensors are row-major, and
images are NHWC: [batch, height, width, channels]. The nodes on float32 are in `float_nodes`.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from tilemac_spec.custom import UnitSpec

from ..tile.ir import Type
from ..tile.windows import NO_PADDING, POINT, Padding, Window
from ..vector.arithmetic import IDENTITY, Arithmetic

DTYPES: dict[Type, np.dtype] = {
    Type.INT8: np.dtype("i1"),
    Type.UINT8: np.dtype("u1"),
    Type.INT16: np.dtype("<i2"),
    Type.INT32: np.dtype("<i4"),
    Type.FLOAT32: np.dtype("<f4"),
}
#: The integer types, which every device takes.
TYPES = {dtype: type for type, dtype in DTYPES.items() if dtype.kind != "f"}


@dataclass(frozen=True)
class Tensor:
    """A value that is not empty. Its name is unique in its graph. A constant has `values`."""

    name: str
    shape: tuple[int, ...]
    type: Type
    values: np.ndarray | None = field(default=None, compare=False, repr=False)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def nbytes(self) -> int:
        """Its size in memory."""
        return math.prod(self.shape) * self.type.nbytes


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    """One layer. Its name is only for reports."""

    name: str
    inputs: tuple[Tensor, ...]
    output: Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(Node):
    """A node that runs on the array. Its int32 sums are the first operand of `arithmetic`."""

    #: One int32 for each output channel. The last two come together, in place of `arithmetic`'s.
    bias: np.ndarray | None = None
    multipliers: np.ndarray | None = None
    shifts: np.ndarray | None = None
    arithmetic: Arithmetic = IDENTITY


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Product):
    """(a - a_zero) @ (b - b_zero), of 8-bit inputs whose leading axes broadcast as in NumPy."""

    a_zero: int = 0
    b_zero: int = 0

    @property
    def macs(self) -> int:
        """Useful multiply-accumulates."""
        return math.prod(self.output.shape) * self.inputs[0].shape[-1]


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Product):
    """A convolution of one 8-bit input.

    With the default window and no padding the input may have any rank, so it is a dense layer too.
    """

    #: [kernel height, kernel width, input channels / groups, output channels], with zero points
    #: already subtracted: any integers from -255 to 255.
    weights: np.ndarray
    #: Subtracted from the input, so it is also the value of the padding.
    input_zero: int = 0
    window: Window = POINT
    padding: Padding = NO_PADDING
    groups: int = 1

    @property
    def macs(self) -> int:
        """Useful multiply-accumulates."""
        return math.prod(self.output.shape[:-1]) * self.weights.size


@dataclass(frozen=True, eq=False, kw_only=True)
class Elementwise(Node):
    """`arithmetic` on one input or two, which broadcast as in NumPy."""

    arithmetic: Arithmetic = IDENTITY
    #: 256 values of the output's 8-bit type. A result's low byte picks one, so -1 picks the last.
    table: np.ndarray | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitCall(Node):
    """A custom unit on each element, or each row. The types must suit the unit's own."""

    unit: UnitSpec
    #: Whether the input may be wider than the unit's, which then takes its low bits.
    narrows: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelCall(Node):
    """A tile kernel, whose buffers are the inputs and then the output. It stores all the output."""

    #: The tile IR as text.
    kernel: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Node):
    """`arithmetic` on the taps of a window over one image. Taps in the padding are left out.

    Every output position must have a tap in the image. The taps' own scale must be 1.
    """

    window: Window
    padding: Padding = NO_PADDING
    arithmetic: Arithmetic
    #: For an average: the output's (multiplier, shift) where a position has only so many taps.
    by_count: dict[int, tuple[int, int]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Node):
    """The softmax of each column of a matrix of bytes, in gemmlowp's fixed point.

    The results span their type of 8 or 16 bits, from 0 to 1. A column's sum saturates at 2,048.
    """

    #: As int32 over 2**31, for each of the 256 distances below a column's largest element.
    exponentials: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshape(Node):
    """The same bytes under the output's shape. It costs nothing."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Transpose(Node):
    """As np.transpose. It is slow if the last axis moves."""

    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Slice(Node):
    """The elements at `range(start, stop, step)` on each axis, as `slice.indices` gives them.

    It is slow if the last axis has a step other than 1.
    """

    ranges: tuple[tuple[int, int, int], ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Broadcast(Node):
    """As np.broadcast_to, to the output's shape."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Pad(Node):
    """An 8-bit input with `value` around it: (before, after) on each axis."""

    widths: tuple[tuple[int, int], ...]
    value: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Concat(Node):
    """As np.concatenate, on inputs of the output's type."""

    axis: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Update(Node):
    """Overwrite part of a state, the first input, with the second, from `start` on each axis.

    The output is the whole new state, in the same bytes. No later node may read the old one.
    """

    start: tuple[int, ...]
    #: The axis, if any, along which each run's `position` is added to `start`. A state that is
    #: updated so, such as a key-value cache, may not be read before its update either.
    moving_axis: int | None = None


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in an order in which they can run. Any node's output may be one of `outputs`."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    nodes: tuple[Node, ...]
    #: Tensors that start as zeros, and in each later run as the last `Update` left them.
    states: tuple[Tensor, ...] = ()

    def without_dead_nodes(self) -> "Graph":
        """The same, less the nodes that neither an output nor a state needs."""
        needed, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if node.output in needed or isinstance(node, Update):
                needed.update(node.inputs)
                nodes.append(node)
        return replace(self, nodes=tuple(reversed(nodes)))
