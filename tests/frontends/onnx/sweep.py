"""Seeded one-node models of the standard operators, over their opsets and attributes."""

import collections
import functools
import warnings

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper
from onnx.backend.test.case import node as node_cases

from .graphs import floats, integers

NEWEST = onnx.defs.onnx_opset_version()
#: Values to try for an attribute of each type, besides those in onnx's cases.
OTHER_VALUES = {AttributeProto.INT: [0, 1], AttributeProto.FLOAT: [0.25, 1.5]}
#: Their values must suit the inputs or each other, so they stay as a case has them.
FIXED = {"to", "dtype", "output_dtype", "output_datatype", "hidden_size", "kernel_shape", "group"}
FIXED |= {"ngram_counts", "ngram_indexes", "pool_int64s"}
FIXED |= {"stash_type", "softmax_precision", "precision", "num_scan_inputs", "block_size"}


@functools.cache
def onnx_cases():
    """onnx's whole node suite. Making it takes seconds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(node_cases.collect_testcases(None))


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)


def one_node(op, opset, inputs, outputs=1, **attributes):
    """A model and its feeds. None among the inputs leaves one out."""
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    node = helper.make_node(op, names, [f"y{n}" for n in range(outputs)], op, **attributes)
    return model_of(node, opset, feeds), feeds


def model_of(node, opset, feeds):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    model = helper.make_model(
        helper.make_graph([node], node.op_type, inputs, outputs),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=10,
    )
    model = onnx.shape_inference.infer_shapes(model)
    for output in model.graph.output:
        # Inference gives no type for a node that is not valid, or for some older versions.
        tensor = output.type.tensor_type
        tensor.elem_type = tensor.elem_type or inputs[0].type.tensor_type.elem_type
        tensor.ClearField("shape")
    return model


def opsets_of(op):
    """The first opset of each version of an operator, from 7 on."""
    opsets = (n for n in range(7, NEWEST + 1) if onnx.defs.has(op, n))
    return sorted({max(7, onnx.defs.get_schema(op, n).since_version) for n in opsets})


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def varied_cases(rng, each):
    """onnx's cases in every version of their operators, with attributes mixed among them."""
    by_operator = collections.defaultdict(list)
    for case in onnx_cases():
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        is_plain = not any(x is None or isinstance(x, list) for x in (*inputs, *outputs))
        if len(graph.node) == 1 and not graph.node[0].domain and is_plain and inputs:
            feeds = {port.name: as_array(x) for port, x in zip(graph.input, inputs, strict=True)}
            # onnxruntime's own Python interface takes only NumPy's types.
            arrays = *feeds.values(), *map(as_array, outputs)
            if all(x.dtype.type.__module__ == "numpy" and x.size < 20_000 for x in arrays):
                by_operator[graph.node[0].op_type].append((graph.node[0], feeds))
    for op, cases in sorted(by_operator.items()):
        seen = collections.defaultdict(list)
        for attribute in (attribute for node, _ in cases for attribute in node.attribute):
            seen[attribute.name].append(helper.get_attribute_value(attribute))
        for opset in opsets_of(op):
            for trial in range(each):
                node, feeds = pick(rng, *cases)
                yield model_of(varied(rng, node, opset, seen, trial), opset, feeds), feeds


def varied(rng, node, opset, seen, changes):
    schema = onnx.defs.get_schema(node.op_type, opset)
    given = {it.name: helper.get_attribute_value(it) for it in node.attribute}
    free = sorted(schema.attributes.keys() - FIXED)
    for name in rng.permutation(free)[: min(changes, 2)]:
        others = OTHER_VALUES.get(int(schema.attributes[name].type), [])
        if values := seen[name] + others + [-1, 2] * (name == "axis"):
            given[str(name)] = pick(rng, *values)
    given = {name: it for name, it in given.items() if name in schema.attributes and it != []}
    inputs, outputs = node.input[: schema.max_input], node.output[: schema.max_output]
    return helper.make_node(node.op_type, inputs, outputs, **given)


def window(rng, rank, opset_has_dilations=True):
    options = {"kernel_shape": rng.integers(2, 4, rank), "strides": rng.integers(1, 3, rank)}
    if rng.random() < 0.3:
        return options | {"auto_pad": pick(rng, "VALID", "SAME_UPPER", "SAME_LOWER")}
    if opset_has_dilations:
        options["dilations"] = rng.integers(1, 3, rank)
    return options | {"pads": rng.integers(0, 2, 2 * rank)}


def convolution(rng, op, opset):
    rank, groups = pick(rng, 1, 2, 2, 3), pick(rng, 1, 2, 4)
    options, each = window(rng, rank), pick(rng, 1, 2)
    shape = (4, each) if op == "ConvTranspose" else (each * groups, 4 // groups)
    x, w = floats(rng, 2, 4, *[6] * rank), floats(rng, *shape, *options["kernel_shape"])
    bias = pick(rng, None, floats(rng, each * groups))
    return one_node(op, opset, [x, w, bias], group=groups, **options)


def pool(rng, op, opset):
    known = onnx.defs.get_schema(op, opset).attributes
    rank = pick(rng, 1, 2, 3)
    options = window(rng, rank, "dilations" in known)
    options |= {it: pick(rng, 0, 1) for it in ("ceil_mode", "count_include_pad") if it in known}
    return one_node(op, opset, [floats(rng, 2, 2, *[7] * rank)], **options)


def recurrent(rng, op, opset):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[op]
    direction = pick(rng, "forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    inputs = [
        floats(rng, 4, 2, 3),
        floats(rng, ways, 5 * gates, 3),
        floats(rng, ways, 5 * gates, 5),
    ]
    optional = [floats(rng, ways, 10 * gates), np.int32([4, 2]), floats(rng, ways, 2, 5)]
    optional += [floats(rng, ways, 2, 5), floats(rng, ways, 15)] if op == "LSTM" else []
    options = {
        "clip": pick(rng, None, 0.5),
        "activations": [pick(rng, "Tanh", "Sigmoid", "Relu") for _ in range(ways * functions)],
    }
    if op != "RNN":
        options["linear_before_reset" if op == "GRU" else "input_forget"] = pick(rng, 0, 1)
    inputs += [pick(rng, None, x) for x in optional]
    outputs = 2 + (op == "LSTM")
    return one_node(op, opset, inputs, outputs, hidden_size=5, direction=direction, **options)


def resize(rng, op, opset):
    x, scales = floats(rng, 1, 2, 4, 5), np.float32([1, 1, *rng.choice([1, 1.5, 2, 3], 2)])
    mode = pick(rng, "nearest", "linear")
    if opset < 9:
        return one_node(op, opset, [x], mode=mode, scales=scales.tolist())
    return one_node(op, opset, [x, *[np.float32([])] * (opset > 10), scales], mode=mode)


def normalisation(rng, op, opset):
    x, (scale, bias, mean, spread) = floats(rng, 3, 4, 2, 5), floats(rng, 4, 4)
    if op == "MeanVarianceNormalization":
        return one_node(op, opset, [x], axes=pick(rng, None, [1], [0, 3]))
    if op == "LRN":
        return one_node(op, opset, [x], size=pick(rng, 1, 3, 5), alpha=0.5)
    statistics = [mean, spread**2] if op == "BatchNormalization" else []
    return one_node(op, opset, [x, scale, bias, *statistics], epsilon=pick(rng, 1e-5, 0.1))


def reduction(rng, op, opset):
    x, axes = np.abs(floats(rng, 2, 3, 4)), pick(rng, [0], [2, 1], None)
    if "axes" in onnx.defs.get_schema(op, opset).attributes:
        return one_node(op, opset, [x], axes=axes, keepdims=pick(rng, 0, 1))
    return one_node(op, opset, [x, axes and np.int64(axes)], keepdims=pick(rng, 0, 1))


def quantisation(rng, op, opset):
    x = floats(rng, 3, 4) * np.float32([1, 30, 1e10, np.inf])
    zero = integers(rng, 3, dtype=pick(rng, np.int8, np.uint8))
    if opset < 13:
        return one_node(op, opset, [x, np.float32(0.1), zero[0]])
    return one_node(op, opset, [x, np.float32([0.1, 1, 3]), zero], axis=0)


#: Operators with more options than onnx's cases show, or whose inputs were once attributes.
MAKERS = {
    convolution: "Conv ConvTranspose",
    pool: "AveragePool LpPool MaxPool",
    recurrent: "GRU LSTM RNN",
    resize: "Resize Upsample",
    normalisation: "BatchNormalization InstanceNormalization LRN MeanVarianceNormalization",
    reduction: "ReduceL1 ReduceL2 ReduceLogSum ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum",
    quantisation: "QuantizeLinear",
}


def all_cases(seed, each):
    """Models and their feeds. Many are not valid, which onnxruntime will tell."""
    rng = np.random.default_rng(seed)
    yield from varied_cases(rng, each)
    for make, operators in MAKERS.items():
        for op in operators.split():
            for opset in opsets_of(op):
                yield from (make(rng, op, opset) for _ in range(2 * each))
