"""The nodes that onnxruntime cannot be given as they are. docs/onnx.md lists them for users.

onnx's reference operators are wrong for many valid nodes, so only those named here may use them.
The tests hold each of these against an independent result.
"""

import copy
import functools
from typing import Any

import numpy as np
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from .geometry import WINDOW_ATTRIBUTES, axes_of, windows
from .ops import Op, Opsets, attributes
from .sessions import Runner, Session, Types, Values, newest_opset

INTEGER_PRODUCTS = {"MatMulInteger", "QLinearMatMul", "QLinearConv", "com.microsoft.QGemm"}
#: Their newest versions only add types or attributes, so the one before serves for all it takes.
WIDENED = {
    *("Bernoulli", "DequantizeLinear", "GatherND", "GlobalLpPool", "MaxRoiPool", "Multinomial"),
    *("Optional", "OptionalGetElement", "OptionalHasElement", "QuantizeLinear", "RandomNormal"),
    *("RandomNormalLike", "RandomUniform", "RandomUniformLike", "RoiAlign", "ScatterElements"),
    "ScatterND",
}

#: These use the reference where onnxruntime has no kernel: for a type, or for a new version.
_NO_KERNEL = """
Abs Acos Acosh Adagrad Adam Add ArgMax ArgMin Asin Asinh Atan Atanh Attention BitCast BitShift Cast
CastLike CausalConvWithState Ceil Celu Clip Cos Cosh CumSum DepthToSpace DequantizeLinear
DequantizePacked Det Div Einsum Elu Equal Erf Exp Expand Expm1 FlexAttention Floor GatherND GeGLU
Gelu GlobalAveragePool Greater GreaterOrEqual GroupedMatMul HammingWindow HardSigmoid HardSwish
ImageDecoder InstanceNormalization LeakyRelu Less LessOrEqual Log Log1p LogCumSumExp MatMul Max Mean
MeanVarianceNormalization Min Mish Mod Momentum Mul Neg OneHot Pack Pad Pow PRelu QuantizeLinear
Reciprocal ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Round ScatterElements ScatterND
Selu Sigmoid Sin Sinh Softplus Softsign SpaceToDepth Sqrt StringNormalizer Sub Sum SwiGLU
Swish Tan Tanh ThresholdedRelu Tile TopK Trilu Unpack Where
"""
NO_KERNEL = set(_NO_KERNEL.split())
_NARROW_INTEGERS = {
    f"tensor({name})": TensorProto.DataType.Value(name.upper())
    for name in ("int2", "uint2", "int4", "uint4")
}


def replacement(op: Op, opsets: Opsets, types: Types = ()) -> Runner | None:
    """What runs a node that onnxruntime gets wrong. Some depend on the `types` of its inputs."""
    match op.type:
        case "MaxPool" | "AveragePool" if _is_dilated_and_same(op):
            return functools.partial(_pool, op)
        case "RNN" | "GRU" | "LSTM" if op.get("layout"):
            return _batch_first(op, opsets)
        case type if type in INTEGER_PRODUCTS:
            return unsigned_product(op, opsets)
    return reference(op, opsets) if _is_faulty(op, opsets[""], types) else None


def _is_faulty(op: Op, opset: int, types: Types) -> bool:
    """Whether onnxruntime has a kernel that fails on such a node, or fails onnx's case of it."""
    is_short = "tensor(float16)" in types or "tensor(bfloat16)" in types
    match op.type:
        case "DFT" | "STFT":
            return "tensor(bfloat16)" not in types
        case "LinearAttention" | "SoftmaxCrossEntropyLoss":
            return True
        case "LogSoftmax":
            return opset >= 13
        case "Dropout":
            return bool(op.input(2)) and op.get("seed") is not None
        case "MaxUnpool":
            return len(op.get("kernel_shape")) > 3
        case "ReduceMax" | "ReduceMin":
            return "tensor(bool)" in types
        case "Attention":
            shows_scores = op.get("is_causal") and any(op.outputs[3:])
            masks_twice = op.input(3) and op.input(6)
            return bool(shows_scores or masks_twice or "tensor(float16)" in types)
        case "Softmax":
            return opset >= 13 and is_short
        case "Gelu":
            return op.get("approximate") == "tanh"
        case "Cast":
            return op.get("to") in _NARROW_INTEGERS.values()
        case "CastLike":
            return not _NARROW_INTEGERS.keys().isdisjoint(types)
        case "ScatterElements" | "ScatterND":
            return op.get("reduction") == "mean" or (
                is_short and op.get("reduction", "none") != "none"
            )
    return False


def reference(op: Op, opsets: Opsets) -> Runner:
    """onnx's own implementation of a node."""
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    named = [name for name in op.outputs if name]
    # As a function's body, a node needs no types for its inputs.
    evaluator = ReferenceEvaluator(
        helper.make_function("", "node", op.reads, named, [op.proto], imports)
    )

    def run(values: Values) -> dict[str, Any]:
        results = evaluator.run(None, {name: values[name] for name in op.reads}, attributes={})
        return dict(zip(named, map(np.asarray, results), strict=True))

    return run


def _is_dilated_and_same(op: Op) -> bool:
    return op.get("auto_pad", "").startswith("SAME") and max(op.get("dilations") or (1,)) > 1


def _pool(op: Op, values: Values) -> dict[str, Any]:
    """onnxruntime leaves the dilation out of SAME padding, and the reference is very slow."""
    if any(op.outputs[1:]):
        raise ValueError("it has no Indices with both dilations and SAME padding; give its pads")
    x, options = values[op.inputs[0]], attributes(op.proto, *WINDOW_ATTRIBUTES)
    axes = axes_of(options, x.shape[2:])
    taps = tuple(range(-len(axes), 0))
    if op.type == "MaxPool":
        least = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
        return {op.outputs[0]: windows(x, axes, least).max(taps)}
    with_padding = options.get("count_include_pad", False)
    counts = [axis.counts(np.arange(axis.places), with_padding) for axis in axes]
    means = windows(x, axes, 0).sum(taps, np.float64) / functools.reduce(np.multiply.outer, counts)
    return {op.outputs[0]: means.astype(x.dtype)}


def _by_position(op: Op, opsets: Opsets, inputs: int = 0) -> Session:
    """A node with time first, and with at least so many inputs, named "0", "1" and so on."""
    node = copy.deepcopy(op.proto)
    node.input[:] = [
        str(n) if op.input(n) or n < inputs else "" for n in range(max(inputs, len(op.inputs)))
    ]
    node.output[:] = [f"y{n}" for n in range(len(op.outputs))]
    for attribute in node.attribute:
        if attribute.name == "layout":
            attribute.i = 0
    return Session([Op(node)], {**opsets, "": min(opsets[""], newest_opset())}, node.output)


def _batch_first(op: Op, opsets: Opsets) -> Runner:
    """onnxruntime's recurrent layers take only the layout that has time first."""
    session = _by_position(op, opsets)

    def run(values: Values) -> dict[str, Any]:
        inputs = {
            str(n): values[name].swapaxes(0, 1) if n in (0, 5, 6) else values[name]
            for n, name in enumerate(op.inputs)
            if name
        }
        results = (np.moveaxis(y, -2, 0) for y in session(inputs).values())
        return dict(zip(op.outputs, results, strict=True))

    return run


def unsigned_product(op: Op, opsets: Opsets) -> Runner:
    """On x86 without VNNI, onnxruntime's int8 products saturate at 16 bits. Its uint8 ones do not.

    Adding 128 to an operand and to its zero point changes no result.
    """
    session = _by_position(op, opsets, inputs=4)

    def flipped(x: np.ndarray, dtype: type) -> np.ndarray:
        return np.asarray(x.view(np.uint8) ^ 128).view(dtype)

    def run(values: Values) -> dict[str, Any]:
        inputs = {str(n): values[name] for n, name in enumerate(op.inputs) if name}
        # Only MatMulInteger may leave its zero points out.
        inputs.setdefault("2", np.zeros((), inputs["0"].dtype))
        inputs.setdefault("3", np.zeros((), inputs["1"].dtype))
        signed = {n: flipped(x, np.uint8) for n, x in inputs.items() if x.dtype == np.int8}
        y = session(inputs | signed)["y0"]
        # A quantised result has the type of its zero point. QGemm's bias comes before that.
        zero = "8" if op.type == "com.microsoft.QGemm" else "7"
        is_signed = y.dtype == np.uint8 and zero in signed
        return {op.outputs[0]: flipped(y, np.int8) if is_signed else y}

    return run
