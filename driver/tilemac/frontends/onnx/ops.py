"""One node of an ONNX graph, in Python's terms."""

import copy
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import onnx
from onnx import AttributeProto, GraphProto, NodeProto, helper

PRODUCTS = {"Conv", "ConvInteger", "Gemm", "MatMul", "MatMulInteger"}
#: Other operators that multiply matrices. Only the host runs these.
_HOST_PRODUCTS = {
    *("Attention", "CausalConvWithState", "ConvTranspose", "DeformConv", "FlexAttention", "GRU"),
    *("GroupedMatMul", "LinearAttention", "LinearClassifier", "LinearRegressor", "LSTM"),
    *("QLinearConv", "QLinearMatMul", "RNN", "SVMClassifier", "SVMRegressor"),
}

#: The operators of onnxruntime's own that `fusions` spells out, and the inputs that each must have.
FUSED = {
    **{
        f"com.microsoft.{name}": count
        for count, names in {
            1: "FastGelu Gelu MultiHeadAttention QuickGelu",
            2: "Attention BiasGelu FusedMatMul",
            3: "DynamicQuantizeMatMul MatMulNBits SkipLayerNormalization",
            4: "MatMulIntegerToFloat RotaryEmbedding",
            5: "QAttention",
            7: "EmbedLayerNormalization",
        }.items()
        for name in names.split()
    },
    "com.microsoft.SkipSimplifiedLayerNormalization": 3,
    # It puts these two in the standard domain, at any opset.
    **dict.fromkeys(["LayerNormalization", "SimplifiedLayerNormalization"], 2),
}

#: The version of each domain's operators. The standard domain is "".
Opsets = Mapping[str, int]


class Op:
    """A node. `origin` is the file's own node, if this is one of several that stand for it.

    Such a node may be written for an `opset` other than the model's.
    """

    def __init__(self, proto: NodeProto, origin: "Op | None" = None, opset: int = 0) -> None:
        if proto.domain == "ai.onnx":
            proto = copy.deepcopy(proto)
            proto.domain = ""
        self.proto, self.origin, self.opset = proto, origin, opset
        domain = proto.domain
        #: Outside the standard domain it is qualified, as in "com.microsoft.QGemm".
        self.type: str = f"{domain}.{proto.op_type}" if domain else proto.op_type
        self.inputs: tuple[str, ...] = tuple(proto.input)
        self.outputs: tuple[str, ...] = tuple(proto.output)
        self.name: str = proto.name or next((name for name in self.outputs if name), self.type)
        #: The values that it needs. A subgraph may use those of the graph around it.
        self.reads = tuple(name for name in dict.fromkeys(_reads(proto)) if name)

    @classmethod
    def make(
        cls, type: str, inputs: Sequence[str], output: str, origin: "Op", **attributes: Any
    ) -> Self:
        """A standard node that does part of the work of `origin`."""
        return cls(helper.make_node(type, inputs, [output], origin.name, **attributes), origin)

    @property
    def holds_product(self) -> bool:
        """Whether it multiplies matrices. An Einsum of one operand only adds or transposes."""
        is_contraction = self.type == "Einsum" and len(self.inputs) > 1
        return is_contraction or self.proto.op_type in PRODUCTS | _HOST_PRODUCTS

    def version(self, opsets: Opsets) -> int:
        """The opset in which the operator last changed, or 0 if onnx does not define it."""
        return _since(self.proto.op_type, opsets.get(self.proto.domain, 0), self.proto.domain)

    def own(self, opsets: Opsets) -> Opsets:
        """The opsets that it is written for, in a model of these."""
        return {"": self.opset} if self.opset else opsets

    def is_fused(self, opsets: Opsets) -> bool:
        """Whether it is a well-formed one of `FUSED`."""
        enough = len(self.inputs) >= FUSED.get(self.type, math.inf) and any(self.outputs[:1])
        return enough and not self.version(self.own(opsets))

    def input(self, place: int) -> str:
        """An input's name, which is empty if it is left out."""
        return self.inputs[place] if place < len(self.inputs) else ""

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute's value."""
        return attributes(self.proto, name).get(name, default)


@functools.lru_cache(maxsize=1024)
def _since(*key: Any) -> int:
    return onnx.defs.get_schema(*key).since_version if onnx.defs.has(*key) else 0


def attributes(node: NodeProto, *names: str) -> dict[str, Any]:
    """Those of these attributes that the node has, with tuples for lists and str for text."""
    found = {a.name: helper.get_attribute_value(a) for a in node.attribute if a.name in names}
    for name, value in found.items():
        if isinstance(value, bytes):
            found[name] = value.decode(errors="replace")
        elif isinstance(value, list):
            found[name] = tuple(value)
    return found


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    """The branches or the body of a node such as If or Loop."""
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.type == AttributeProto.GRAPH else attribute.graphs


def nested(op: Op) -> Iterator[Op]:
    """A node, and then all the nodes in its subgraphs."""
    yield op
    for graph in subgraphs(op.proto):
        for node in graph.node:
            yield from nested(Op(node))


def _reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in _reads(inner)]
        yield from (name for name in (*used, *(v.name for v in graph.output)) if name not in own)
