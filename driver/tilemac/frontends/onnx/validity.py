"""What is wrong with a node. onnx's check of a whole model refuses many that runtimes accept."""

from collections.abc import Mapping, Sequence

import onnx
from onnx import ModelProto

from . import host
from .ops import Op, subgraphs


def check_text(proto: ModelProto, source: str) -> None:
    """protobuf gives bytes in place of a name that is not UTF-8."""
    graph = proto.graph
    names = [value.name for value in (*graph.input, *graph.output, *graph.initializer)]
    names += [opset.domain for opset in proto.opset_import]
    for node in graph.node:
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute]
    if garbled := [name for name in names if not isinstance(name, str)]:
        raise ValueError(f"{source} is damaged: the name {garbled[0]!r} is not UTF-8")


def objection(op: Op, parts: Sequence[Op], opsets: Mapping[str, int]) -> str | None:
    """Why the host, which is every node's last resort, could not run `parts` for this one."""
    domain = op.type.rpartition(".")[0]
    is_rewritten = parts[0] is not op
    if not is_rewritten and not onnx.defs.has(op.proto.op_type, opsets.get(domain, 0), domain):
        where = "a standard domain" if domain else f"opset {opsets[domain]}"
        return f"it is not an operator of {where}"
    try:
        if is_rewritten and not domain:
            _check(op, opsets)
        for part in parts:
            step = host.step_of(part, opsets)
            _check(part, dict(step.attributes["opsets"]))
            if part.type != "Constant":
                host.kernel(step)
    except onnx.checker.ValidationError as error:
        return _first_line(error)
    except Exception as error:
        return f"onnx has no reference operator for it: {_first_line(error)}"
    return None


def _check(op: Op, opsets: Mapping[str, int]) -> None:
    # The checker would not see the values that a subgraph takes from outside.
    if not any(subgraphs(op.proto)):
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(opsets)
        onnx.checker.check_node(op.proto, context)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(", schema.")[0]
