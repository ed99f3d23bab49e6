"""The QOperator form, rewritten as the QDQ form, so that the rest of the importer knows only one.

Each such operator is defined as DequantizeLinear of its operands, a float operator, and
QuantizeLinear. Those of the domain com.microsoft are what onnxruntime's quantiser writes.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .geometry import WINDOW_ATTRIBUTES
from .ops import Op, attributes

#: Operators whose inputs are (value, scale, zero point) for each operand, and then the output's
#: scale and zero point: the float operator, its operands, and the attributes that it shares.
_REGULAR = {
    "com.microsoft.QLinearAdd": ("Add", 2, ()),
    "com.microsoft.QLinearMul": ("Mul", 2, ()),
    "com.microsoft.QLinearSigmoid": ("Sigmoid", 1, ()),
    "com.microsoft.QLinearLeakyRelu": ("LeakyRelu", 1, ("alpha",)),
    "com.microsoft.QLinearGlobalAveragePool": ("GlobalAveragePool", 1, ()),
    "com.microsoft.QLinearAveragePool": ("AveragePool", 1, WINDOW_ATTRIBUTES),
}


class _Expansion:
    """The standard nodes for one operator, as they are made."""

    def __init__(self, op: Op, fresh: Callable[[str], str]) -> None:
        self.op, self._fresh = op, fresh
        self.nodes: list[Op] = []

    def add(self, type: str, inputs: Sequence[str], **options: Any) -> str:
        output = self._fresh(f"{self.op.outputs[0]}/{len(self.nodes)}")
        self.nodes.append(Op.make(type, inputs, output, self.op, **options))
        return output

    def operand(self, place: int, axis: int = 1) -> str:
        inputs = [self.op.input(place + n) for n in range(3)]
        return self.add("DequantizeLinear", inputs, axis=axis)

    def bias(self, place: int) -> list[str]:
        """An int32 bias counts in the product of the two operands' scales."""
        if not self.op.input(place):
            return []
        scale = self.add("Mul", [self.op.input(1), self.op.input(4)])
        if (alpha := self.op.get("alpha", 1.0)) != 1:
            scale = self.add("Mul", [scale, self.add("Constant", [], value_float=alpha)])
        return [self.add("DequantizeLinear", [self.op.input(place), scale], axis=-1)]

    def finish(self, type: str, operands: Sequence[str], place: int, **options: Any) -> list[Op]:
        """The float operator, and then the scale at `place` if there is one."""
        op = self.op
        if not op.input(place):
            return [*self.nodes, Op.make(type, operands, op.outputs[0], op, **options)]
        inputs = [self.add(type, operands, **options), op.input(place), op.input(place + 1)]
        return [*self.nodes, Op.make("QuantizeLinear", inputs, op.outputs[0], op)]


def expand(op: Op, fresh: Callable[[str], str]) -> list[Op]:
    """The nodes that stand for `op`, or itself. `fresh` turns a hint into an unused name."""
    made = _Expansion(op, fresh)
    if op.type in _REGULAR and not op.get("channels_last"):
        type, count, shared = _REGULAR[op.type]
        operands = [made.operand(3 * n) for n in range(count)]
        return made.finish(type, operands, 3 * count, **attributes(op.proto, *shared))
    match op.type:
        case "QLinearMatMul":
            return made.finish("MatMul", [made.operand(0, -2), made.operand(3, -1)], 6)
        case "QLinearConv":
            operands = [made.operand(0), made.operand(3, 0), *made.bias(8)]
            return made.finish("Conv", operands, 6, **attributes(op.proto, *WINDOW_ATTRIBUTES))
        case "com.microsoft.QGemm":
            operands = [made.operand(0), made.operand(3, 0 if op.get("transB") else 1)]
            options = attributes(op.proto, "transA", "transB", "alpha")
            return made.finish("Gemm", operands + made.bias(6), 7, **options)
        case "com.microsoft.QLinearConcat":
            operands = [made.operand(place) for place in range(2, len(op.inputs), 3)]
            return made.finish("Concat", operands, 0, axis=op.get("axis"))
        case "com.microsoft.QLinearSoftmax":
            return made.finish("Softmax", [made.operand(0)], 3, axis=op.get("axis", -1))
        case "com.microsoft.QLinearWhere":
            return made.finish("Where", [op.input(0), made.operand(1), made.operand(4)], 7)
        case "com.microsoft.QuantizeLinear" | "com.microsoft.DequantizeLinear":
            # onnxruntime writes these for 4 and 16 bits where the standard's opset has only 8.
            options = attributes(op.proto, "axis")
            return [Op.make(op.proto.op_type, op.inputs, op.outputs[0], op, **options)]
    return [op]
