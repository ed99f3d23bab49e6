"""The graph's nodes on float32, which need a Config with float lanes, and their rules.

Each node rounds once to float32, as the lanes do after each step. So the bits of a result depend
neither on which nodes are fused, nor on how they are tiled. `compose` builds larger functions.
"""

import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tilemac_spec.floats import Reduction

from ..tile.ir import Type
from .nodes import Node


class Step(enum.StrEnum):
    """What the lanes can do to each element. A comparison gives 1 or 0."""

    #: To or from float32, int32 or int8. An integer result is rounded to even, and saturated.
    CONVERT = "convert"
    EXP2 = "exp2"
    LOG2 = "log2"
    RECIPROCAL = "reciprocal"
    RSQRT = "rsqrt"
    NORMAL_CDF = "normal_cdf"
    #: x less the nearest integer.
    REMAINDER = "remainder"
    ABS = "abs"
    ADD = "add"
    SUBTRACT = "subtract"
    MULTIPLY = "multiply"
    MAX = "max"
    MIN = "min"
    LESS = "less"
    LESS_EQUAL = "less_equal"
    GREATER = "greater"
    GREATER_EQUAL = "greater_equal"
    EQUAL = "equal"
    NOT_EQUAL = "not_equal"
    #: As np.where, with any value but 0 as true.
    SELECT = "select"

    @property
    def arity(self) -> int:
        """How many inputs it takes."""
        steps = list(Step)
        return 3 if self is Step.SELECT else 1 + (steps.index(self) >= steps.index(Step.ADD))


@dataclass(frozen=True, eq=False, kw_only=True)
class FloatStep(Node):
    """One step on inputs that broadcast as in NumPy."""

    step: Step


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Node):
    """One float32 from each row. The last axis stays, with a size of 1."""

    reduction: Reduction


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaledMatMul(Node):
    """A float32 product of int8 matrices with a scale for each group along their depth.

    The inputs are a [..., M, K], its scales [..., M, G], b [..., K, N] and its scales [..., G, N].
    The leading axes broadcast, and so does any axis of the scales. Each group in turn adds

        ((a - a_zero) @ (b - b_zero)) * a's scales * b's scales
    """

    #: The depth of a group. The last may be shorter.
    group: int
    a_zero: int = 0
    b_zero: int = 0
    #: 4 if b is a constant from -8 to 7, which an array with 4-bit weights then takes packed.
    b_bits: int = 8
    #: Whether it only refines another product, so that its work does not count as useful.
    correction: bool = False

    @property
    def macs(self) -> int:
        """Useful multiply-accumulates."""
        return 0 if self.correction else math.prod(self.output.shape) * self.inputs[0].shape[-1]


def has_floats(nodes: Iterable[Node]) -> bool:
    """Whether any of these nodes needs the float lanes."""
    return any(isinstance(node, FloatStep | Reduce | ScaledMatMul) for node in nodes)


#: What the lanes read and write.
LANE_TYPES = Type.FLOAT32, Type.INT32, Type.INT8


def float_output_shape(node: FloatStep | Reduce | ScaledMatMul) -> tuple[int, ...]:
    """The shape that a node gives. An ill-formed one raises a ValueError."""
    shapes = [tensor.shape for tensor in node.inputs]
    types = [tensor.type for tensor in (*node.inputs, node.output)]
    if isinstance(node, ScaledMatMul):
        wanted = [Type.INT8, Type.FLOAT32] * 2 + [Type.FLOAT32]
    elif isinstance(node, Reduce):
        wanted = [Type.FLOAT32] * 2
    elif node.step is Step.CONVERT:
        wanted = [it if it in LANE_TYPES else Type.FLOAT32 for it in (types[0], types[-1])]
    else:
        wanted = [Type.FLOAT32] * (node.step.arity + 1)
    if types != wanted:
        raise ValueError(f"its types must be {', '.join(wanted)}, not {', '.join(types)}")
    if isinstance(node, FloatStep):
        return np.broadcast_shapes(*shapes)
    if isinstance(node, ScaledMatMul):
        return _product_shape(node)
    if not (shapes[0] and node.reduction):
        raise ValueError("it needs an axis and a reduction")
    return (*shapes[0][:-1], 1)


def _product_shape(node: ScaledMatMul) -> tuple[int, ...]:
    a, a_scales, b, b_scales = (tensor.shape for tensor in node.inputs)
    if not (a[1:] and b[1:] and a[-1] == b[-2] and node.group > 0):
        raise ValueError(f"{a} @ {b} in groups of {node.group} is no product")
    batch, groups = np.broadcast_shapes(a[:-2], b[:-2]), -(-a[-1] // node.group)
    for given, wanted in (a_scales, (*batch, a[-2], groups)), (b_scales, (*batch, groups, b[-1])):
        if np.broadcast_shapes(given, wanted) != wanted:
            raise ValueError(f"its scales of shape {given} do not broadcast to {wanted}")
    if not -128 <= min(node.a_zero, node.b_zero) <= max(node.a_zero, node.b_zero) <= 127:
        raise ValueError("a zero point is no int8")
    values = node.inputs[2].values
    narrow = node.b_bits == 4 and values is not None and -8 <= values.min() <= values.max() <= 7
    if node.b_bits != 8 and (node.b_zero or not narrow):
        raise ValueError(f"its right operand is no constant of {node.b_bits} bits")
    return (*batch, a[-2], b[-1])
