"""Running host steps. Neighbouring nodes share one session of onnxruntime.

The others run alone: the importer's own `glue`, and the nodes that `fallbacks` names.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto

from ...errors import CompileError, OutOfHostMemory, TilemacError
from ..plan import HostStep
from . import control, fallbacks, glue
from .fallbacks import Runner
from .ops import Op, Opsets, nested, subgraphs
from .sessions import Session, Types, Values, newest_opset, type_of

#: The importer writes these with axes and types that older opsets lack. Their meaning is the same.
_QUANTISERS, _QUANTISERS_OPSET = ("QuantizeLinear", "DequantizeLinear"), 21
#: Scan's first version has a batch axis, which `control` does not know.
_BATCHED_SCAN = 8
#: How onnxruntime and NumPy word it.
_OUT_OF_MEMORY = re.compile(
    "bad.alloc|(Failed|Unable) to allocate|[Ii]nteger overflow|size overflow"
)


class _Node(NamedTuple):
    """A step, decoded. Glue has no `op`."""

    step: HostStep
    op: Op | None
    opsets: Opsets


def step_of(op: Op, opsets: Opsets) -> HostStep:
    """The step that runs a node on the host."""
    if op.type in _QUANTISERS:
        opsets = {"": max(opsets[""], _QUANTISERS_OPSET)}
    return HostStep(
        name=op.name,
        op=op.proto.op_type,
        framework="onnx",
        inputs=op.reads,
        outputs=op.outputs,
        attributes={"node": op.proto.SerializeToString(), "opsets": tuple(opsets.items())},
    )


def runner(steps: Sequence[HostStep], wanted: Collection[str]) -> Runner:
    """The function from the values that these steps read to those `wanted` of them."""
    nodes = list(map(_decoded, steps))
    parts = []
    for shares, group in itertools.groupby(nodes, _can_share):
        run = list(group)
        parts += [run] if shares else [[node] for node in run]
    return _in_order(parts, wanted)


def products(step: HostStep) -> list[str]:
    """The operators that multiply matrices in a step or in its subgraphs."""
    op = _decoded(step).op
    return [it.proto.op_type for it in nested(op) if it.holds_product] if op else []


def missing_kernel(step: HostStep, dtypes: Sequence[np.dtype]) -> str | None:
    """Why a node's step cannot run on tensors of these dtypes, if it cannot."""
    _, op, opsets = _decoded(step)
    assert op is not None
    try:
        _choose(op, opsets, tuple(map(type_of, dtypes)))
    except CompileError as error:
        return str(error)
    return None


def _choose(op: Op, opsets: Opsets, types: Types) -> Runner:
    """What runs one node on values of these types. Raises CompileError if nothing can."""
    if run := fallbacks.replacement(op, opsets, types):
        return run
    cause = "onnxruntime does not know its version, or that of a node inside it"
    for version in _versions(op, opsets, types):
        session = Session([op], {**opsets, "": version}, [name for name in op.outputs if name])
        try:
            session.build(types)
            return session
        except Exception as error:
            cause = _cause(error)
    if op.type in control.OPERATORS and op.version(opsets) != _BATCHED_SCAN:
        return _control_flow(op, opsets)
    if op.proto.op_type in fallbacks.NO_KERNEL:
        return fallbacks.reference(op, opsets)
    raise CompileError(f"onnxruntime has no kernel for it on {', '.join(types)}: {cause}")


def _decoded(step: HostStep) -> _Node:
    if "node" not in step.attributes:
        return _Node(step, None, {})
    op = Op(NodeProto.FromString(step.attributes["node"]))
    return _Node(step, op, dict(step.attributes["opsets"]))


def _can_share(node: _Node, types: Types = ()) -> bool:
    return node.op is not None and _is_ordinary(node.op, node.opsets, types)


def _is_ordinary(op: Op, opsets: Opsets, types: Types) -> bool:
    """Whether onnxruntime can be given a node as it is, with all the nodes inside it."""
    return not any(
        (not it.proto.domain and it.version(opsets) > newest_opset())
        or fallbacks.replacement(it, opsets, types)
        # onnxruntime's Scan needs shapes, and a session is made without them.
        or (it.type == "Scan" and it.version(opsets) != _BATCHED_SCAN)
        for it in nested(op)
    )


def _versions(op: Op, opsets: Opsets, types: Types) -> list[int]:
    """The opsets in which a node means the same, to try in turn."""
    versions = [min(opsets[""], newest_opset())]
    if any(subgraphs(op.proto)) or op.proto.domain:
        return versions if _is_ordinary(op, opsets, types) else []
    own = op.version(opsets)
    versions = [*versions, max(own, 7)] if own <= newest_opset() else []
    return list(dict.fromkeys(versions + [own - 1] * (op.type in fallbacks.WIDENED and own > 21)))


def _in_order(parts: Sequence[Sequence[_Node]], wanted: Collection[str]) -> Runner:
    """Runs each part in turn, and drops each value after its last use."""
    needed, runners = set(wanted), []
    for part in reversed(parts):
        outputs = [name for node in part for name in node.step.outputs if name and name in needed]
        if outputs:
            spent = {name for node in part for name in node.step.inputs} - needed
            needed |= spent
            runners.append((_together(part, outputs) if part[1:] else _alone(part[0]), spent))

    def run(values: Values) -> dict[str, Any]:
        known = {name: values[name] for name in needed if name in values}
        for compute, spent in reversed(runners):
            known |= compute(known)
            for name in spent:
                known.pop(name, None)
        return {name: known[name] for name in wanted if name in known}

    return run


def _together(nodes: Sequence[_Node], outputs: Sequence[str]) -> Runner:
    """One session for all. If that fails, each half is tried, down to the node that needs help."""
    opsets = next((it for it in nodes if it.step.op not in _QUANTISERS), nodes[0]).opsets
    ops = [node.op for node in nodes if node.op]
    session = Session(ops, {**opsets, "": min(opsets[""], newest_opset())}, outputs)
    middle = len(nodes) // 2
    halves = functools.cache(lambda: _in_order([nodes[:middle], nodes[middle:]], outputs))
    suits: dict[Types, bool] = {}

    def run(values: Values) -> dict[str, Any]:
        types = tuple(type_of(values[name]) for name in session.inputs)
        if types not in suits:
            suits[types] = all(_can_share(node, types) for node in nodes)
        if suits[types]:
            with contextlib.suppress(Exception):
                return session(values)
        results = halves()(values)
        suits[types] = False
        return results

    return run


def _alone(node: _Node) -> Runner:
    step, op, opsets = node
    if op is None:
        function = functools.partial(glue.OPERATORS[step.op], **step.attributes)
    else:
        chosen = functools.cache(functools.partial(_choose, op, opsets))

    def run(values: Values) -> dict[str, Any]:
        inputs = [values[name] if name else None for name in step.inputs]
        # Infinities and NaN are ordinary values in a model.
        with _naming(step, inputs), np.errstate(all="ignore"):
            if op is None:
                return {step.outputs[0]: np.asarray(function(*inputs))}
            return chosen(tuple(type_of(values[name]) for name in op.reads))(values)

    return run


def _control_flow(op: Op, opsets: Opsets) -> Runner:
    def body(graph: GraphProto) -> control.Body:
        steps = [step_of(Op(node), opsets) for node in graph.node]
        return control.Body(graph, runner(steps, [port.name for port in graph.output]))

    bodies = {it.name: body(it.g) for it in op.proto.attribute if it.HasField("g")}
    function = functools.partial(control.OPERATORS[op.type], op, **bodies)
    return lambda values: dict(zip(op.outputs, function(values), strict=True))


@contextlib.contextmanager
def _naming(step: HostStep, inputs: Sequence[Any]) -> Iterator[None]:
    """Any error names the step and its inputs."""
    try:
        yield
    except Exception as error:
        shapes = ", ".join(f"{x.dtype}{x.shape}" for x in inputs if hasattr(x, "shape"))
        kind = type(error) if isinstance(error, TilemacError) else ValueError
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
            kind = OutOfHostMemory
        raise kind(f"{step.op} {step.name!r} failed on {shapes}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """An error's text, without onnxruntime's codes and the places in its source."""
    text = str(error if isinstance(error, TilemacError) else error.__cause__ or error)
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status .*? Message: ", "", text)
    return " ".join(re.sub(r"\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? ", "", text).split())
