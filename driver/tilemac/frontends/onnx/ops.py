"""One node of an ONNX graph, in Python's terms."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any, Self

from onnx import AttributeProto, GraphProto, NodeProto, helper

PRODUCTS = {"Conv", "ConvInteger", "Gemm", "MatMul", "MatMulInteger"}


class Op:
    """A node. `origin` is the file's own node, if this is one of several that stand for it."""

    def __init__(self, proto: NodeProto, origin: "Op | None" = None) -> None:
        if proto.domain == "ai.onnx":
            proto = copy.deepcopy(proto)
            proto.domain = ""
        self.proto, self.origin = proto, origin
        domain = proto.domain
        #: Outside the standard domain it is qualified, as in "com.microsoft.QGemm".
        self.type: str = f"{domain}.{proto.op_type}" if domain else proto.op_type
        self.inputs: tuple[str, ...] = tuple(proto.input)
        self.outputs: tuple[str, ...] = tuple(proto.output)
        self.name: str = proto.name or next((name for name in self.outputs if name), self.type)
        #: The values that it needs. A subgraph may use those of the graph round it.
        self.reads = tuple(name for name in dict.fromkeys(_reads(proto)) if name)

    @classmethod
    def make(
        cls, type: str, inputs: Sequence[str], output: str, origin: "Op", **attributes: Any
    ) -> Self:
        """A standard node that does part of the work of `origin`."""
        return cls(helper.make_node(type, inputs, [output], origin.name, **attributes), origin)

    def input(self, place: int) -> str:
        """An input's name, which is empty if it is left out."""
        return self.inputs[place] if place < len(self.inputs) else ""

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute's value."""
        return attributes(self.proto, name).get(name, default)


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


def _reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in subgraphs(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in _reads(inner)]
        yield from (name for name in (*used, *(v.name for v in graph.output)) if name not in own)
