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
from . import glue, kernels
from .ops import Op, Opsets, nested
from .sessions import Runner, Session, Types, Values, newest_opset, type_of

#: The importer writes these with axes and types that older opsets lack. Their meaning is the same.
_QUANTISERS, _QUANTISERS_OPSET = ("QuantizeLinear", "DequantizeLinear"), 21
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
    opsets = op.own(opsets)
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
        parts += _by_opset(run) if shares else [[node] for node in run]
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
    def prepare(graph: GraphProto) -> Runner:
        steps = [step_of(Op(node), opsets) for node in graph.node]
        return runner(steps, [port.name for port in graph.output])

    return kernels.choose(op, opsets, types, prepare)


def _decoded(step: HostStep) -> _Node:
    if "node" not in step.attributes:
        return _Node(step, None, {})
    op = Op(NodeProto.FromString(step.attributes["node"]))
    return _Node(step, op, dict(step.attributes["opsets"]))


def _can_share(node: _Node, types: Types = ()) -> bool:
    return node.op is not None and kernels.is_ordinary(node.op, node.opsets, types)


def _by_opset(nodes: Sequence[_Node]) -> list[list[_Node]]:
    """A session has one opset, and the parts of a fused operator may have another."""
    parts: list[list[_Node]] = [[]]
    opset = None
    for node in nodes:
        if node.step.op not in _QUANTISERS:
            if opset not in (None, node.opsets[""]):
                parts.append([])
            opset = node.opsets[""]
        parts[-1].append(node)
    return parts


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
        raise kind(
            f"{step.op} {step.name!r} failed on {shapes}: {kernels.cause_of(error)}"
        ) from error
