"""Choosing what runs one node: onnxruntime if it can, and otherwise a fallback."""

import contextlib
import re
import warnings
from typing import Any

import numpy as np

from ...errors import CompileError, TilemacError
from . import control, fallbacks
from .ops import Op, Opsets, nested, subgraphs
from .sessions import Runner, Session, Types, Values, newest_opset

_FLOATS = ("tensor(float)",) * 2
_AS_FLOAT = {f"tensor({name})": _FLOATS[0] for name in ("bfloat16", "double", "float16")}
#: Scan's first version has a batch axis, which `control` does not know.
_BATCHED_SCAN = 8


def choose(op: Op, opsets: Opsets, types: Types, prepare: control.Prepare) -> Runner:
    """What runs one node on values of these types. Raises CompileError if nothing can.

    `prepare` gives the runner of a subgraph.
    """
    if run := fallbacks.replacement(op, opsets, types):
        return run
    cause = "it lacks this version of the operator"
    for version in _versions(op, opsets, types):
        session = Session([op], {**opsets, "": version}, [name for name in op.outputs if name])
        try:
            session.build(types)
            return session
        except Exception as error:
            cause = cause_of(error)
    if op.type in control.OPERATORS and op.version(opsets) != _BATCHED_SCAN:
        return control.runner(op, prepare)
    is_quantiser = op.type == "QuantizeLinear"
    # In bfloat16, the older formula's difference of squares loses most of its digits.
    cancels = op.type == "MeanVarianceNormalization" and op.version(opsets) < 29
    # The reference's QuantizeLinear wraps beyond int32, so it serves only for float results.
    wraps = is_quantiser and types[:2] != _FLOATS
    if op.proto.op_type in fallbacks.NO_KERNEL and not wraps and not cancels:
        return fallbacks.reference(op, opsets)
    others = _FLOATS + types[2:] if is_quantiser else tuple(_AS_FLOAT.get(it, it) for it in types)
    if others != types:
        with contextlib.suppress(CompileError):
            return _in_float32(op, choose(op, opsets, others, prepare), types, others)
    raise CompileError(f"onnxruntime has no kernel for it on {', '.join(types)}: {cause}")


def is_ordinary(op: Op, opsets: Opsets, types: Types) -> bool:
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
        return versions if is_ordinary(op, opsets, types) else []
    # These two have a kernel for doubles, which only raises an error.
    if op.type in ("GRU", "LSTM") and "tensor(double)" in types:
        return []
    own = op.version(opsets)
    versions = [*versions, max(own, 7)] if own <= newest_opset() else []
    return list(dict.fromkeys(versions + [own - 1] * (op.type in fallbacks.WIDENED and own > 21)))


def _in_float32(op: Op, run: Runner, types: Types, others: Types) -> Runner:
    """`run` on inputs of the `others` types. Its float32 results get the node's own type back."""
    cast = [name for name, a, b in zip(op.reads, types, others, strict=True) if a != b]
    if "tensor(double)" in types:
        text = f"onnxruntime has no float64 kernel for {op.type}, so it is computed in float32"
        warnings.warn(text, stacklevel=1)

    def converted(values: Values) -> dict[str, Any]:
        results = run({**values, **{name: values[name].astype(np.float32) for name in cast}})
        dtype = values[cast[0]].dtype
        return {
            name: y.astype(dtype) if y.dtype == np.float32 else y for name, y in results.items()
        }

    return converted


def cause_of(error: Exception) -> str:
    """An error's text, without onnxruntime's codes and the places in its source."""
    text = str(error if isinstance(error, TilemacError) else error.__cause__ or error)
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status .*? Message: ", "", text)
    return " ".join(re.sub(r"\S+\.(cc|h):\d+ .*?\)( const)?( \[with .*?\])? ", "", text).split())
