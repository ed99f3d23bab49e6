"""Which nodes to quantise: the products, and what keeps their results on the device."""

from onnx import GraphProto, NodeProto

from ...frontends.onnx.elementwise import BINARY, TABLES
from ...frontends.onnx.planner import INTEGER_LOWERINGS

_PRODUCTS = "Conv", "ConvTranspose", "Gemm", "MatMul"
#: Of the functions of one value, these end a network. Others after it decode its results.
_ACTIVATIONS = {"Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "HardSwish"}


def chosen_nodes(graph: GraphProto) -> list[NodeProto]:
    """A node that the device can run is taken if its activations are quantised anyway.

    After the last product, arithmetic with constants stays in floats. That is how a detector
    decodes its boxes, which need more than 256 values.
    """
    constants = {tensor.name for tensor in graph.initializer}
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
        varying = set(operands) - constants
        is_bias = op == "Add" and varying <= unbiased
        with_constant = op in BINARY and not constants.isdisjoint(operands) and not is_bias
        decodes = with_constant or op in TABLES - _ACTIVATIONS
        suits = op in INTEGER_LOWERINGS and not node.domain and varying and varying <= quantised
        if op in _PRODUCTS or (suits and (node.output[0] in before_products or not decodes)):
            chosen.append(node)
            if op not in ("ArgMax", "ArgMin"):
                quantised.update(node.output)
    return chosen
