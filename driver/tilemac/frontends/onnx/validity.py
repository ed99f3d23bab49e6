"""What is wrong with a node. onnx's check of a whole model refuses many that runtimes accept."""

import functools
from collections.abc import Iterator, Sequence

import onnx
from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from . import host
from .ops import Op, Opsets, nested, subgraphs


def check_text(proto: ModelProto, source: str) -> None:
    """protobuf gives bytes in place of a name that is not UTF-8."""
    graph = proto.graph
    names = [value.name for value in (*graph.input, *graph.output, *graph.initializer)]
    names += [opset.domain for opset in proto.opset_import]
    for node in _nodes(graph):
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute]
    if garbled := [name for name in names if not isinstance(name, str)]:
        raise ValueError(f"{source} is damaged: the name {garbled[0]!r} is not UTF-8")


def check_inlining(proto: ModelProto, source: str) -> None:
    """Functions that each call the next twice would make a small file as large as it likes."""
    functions = {(it.domain, it.name, it.overload): it for it in proto.functions}

    def size(body: GraphProto | FunctionProto) -> int:
        calls = ((node.domain, node.op_type, node.overload) for node in _nodes(body))
        own = sum(node.ByteSize() for node in body.node)
        return own + sum(size_of_call(key) for key in calls if key in functions)

    size_of_call = functools.cache(lambda key: size(functions[key]))
    written = sum(it.ByteSize() for it in (*proto.graph.node, *proto.functions))
    try:
        inlined = size(proto.graph)
    except RecursionError:
        raise ValueError(
            f"{source} is damaged: its functions call each other without end"
        ) from None
    if inlined > (limit := (16 << 20) + 100 * written):
        raise ValueError(
            f"inlining the functions of {source} would make more than {limit:,} bytes of nodes"
        )


def _nodes(graph: GraphProto | FunctionProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for inner in subgraphs(node):
            yield from _nodes(inner)


def objection(op: Op, parts: Sequence[Op], opsets: Opsets) -> str | None:
    """Why a node is not valid, if it is not. `parts` are the standard nodes that stand for it."""
    if op.is_fused(opsets):
        return None
    is_rewritten = parts[0] is not op
    try:
        if is_rewritten and not op.proto.domain:
            _check(op, opsets)
        for inner in (inner for part in parts for inner in nested(part)):
            own_opsets = dict(host.step_of(inner, opsets).attributes["opsets"])
            if not inner.version(own_opsets):
                where = "a standard domain" if inner.proto.domain else f"opset {opsets['']}"
                what = "it" if inner in parts else f"its {inner.type!r} node {inner.name!r}"
                return f"{what} is not an operator of {where}"
            _check(inner, own_opsets)
    except onnx.checker.ValidationError as error:
        return str(error).partition("\n")[0].partition(", schema.")[0]
    return None


def _check(op: Op, opsets: Opsets) -> None:
    # The checker would not see the values that a subgraph takes from outside.
    if not any(subgraphs(op.proto)):
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(opsets)
        onnx.checker.check_node(op.proto, context)
    if op.type == "TfIdfVectorizer":
        _check_ngrams(op)


def _check_ngrams(op: Op) -> None:
    """onnxruntime aborts the process when it finds an n-gram that has no index."""
    starts, indexes = op.get("ngram_counts"), op.get("ngram_indexes")
    pool = op.get("pool_strings") or op.get("pool_int64s", ())
    spans = zip(starts, (*starts[1:], len(pool)), strict=False)
    count = sum((stop - start) // n for n, (start, stop) in enumerate(spans, 1))
    if count > len(indexes):
        raise onnx.checker.ValidationError(
            f"its pool has {count} n-grams, and ngram_indexes has {len(indexes)}"
        )
