"""Which nodes to quantise: the products, and what keeps their results on the device."""

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, numpy_helper

from ...frontends.onnx.elementwise import BINARY, TABLES
from ...frontends.onnx.planner import INTEGER_LOWERINGS

_PRODUCTS = "Conv", "ConvTranspose", "Gemm", "MatMul"
#: Of the functions of one value, these end a network. Others after it decode its results.
_ACTIVATIONS = {"Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "HardSwish"}
#: Models write minus infinity as a number of at least this size, in a mask or in padding.
_MASK = 1e4


def chosen_nodes(graph: GraphProto) -> list[NodeProto]:
    """A node that the device can run is taken if its activations are quantised anyway.

    After the last product, arithmetic with constants stays in floats. That is how a detector
    decodes its boxes, which need more than 256 values.
    """
    constants = {tensor.name: tensor for tensor in graph.initializer}
    products = [node for node in graph.node if node.op_type in _PRODUCTS]
    quantised = {name for node in products for name in node.input[:2]}
    before_products, unbiased = (
        set(quantised),
        {it.output[0] for it in products if not it.input[2:]},
    )
    for node in reversed(graph.node):
        if before_products.intersection(node.output):
            before_products.update(node.input)

    chosen = []
    for node in graph.node:
        op = node.op_type
        operands = node.input if op in (*BINARY, *TABLES, "Concat") else node.input[:1]
        varying = set(operands) - constants.keys()
        is_bias = op == "Add" and varying <= unbiased
        with_constant = op in BINARY and varying != set(operands) and not is_bias
        decodes = with_constant or op in TABLES - _ACTIVATIONS
        suits = op in INTEGER_LOWERINGS and not node.domain and varying and varying <= quantised
        suits = suits and not _needs_floats(node, constants)
        if op in _PRODUCTS or (suits and (node.output[0] in before_products or not decodes)):
            chosen.append(node)
            if op not in ("ArgMax", "ArgMin"):
                quantised.update(node.output)
    return chosen


def _needs_floats(node: NodeProto, constants: dict[str, TensorProto]) -> bool:
    """Whether a mask would take all the result's range, or a Clip's bound would be lost.

    The quantiser leaves a Clip to that range, which always holds zero.
    """
    if node.op_type not in ("Add", "Sub", "Sum", "Pad", "Clip"):
        return False
    given = {
        place: numpy_helper.to_array(constants[name])
        for place, name in enumerate(node.input)
        if name in constants
    }
    if node.op_type == "Clip":
        return bool(np.any(given.get(1, 0) > 0) or np.any(given.get(2, 0) < 0))
    return any(it.dtype.kind == "f" and (np.abs(it) >= _MASK).any() for it in given.values())
