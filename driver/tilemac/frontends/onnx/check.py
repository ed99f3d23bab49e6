"""The device's layers against onnxruntime, which is given the file's own nodes and our inputs.

So one layer's rounding never counts against the next. The host's layers are left out, since they
run in onnxruntime already.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..importer import Arrays, Comparison
from . import host
from .draft import Draft
from .fallbacks import INTEGER_PRODUCTS, unsigned_product
from .layers import Layer
from .ops import Op, Opsets
from .sessions import Runner, Session, newest_opset

#: Floats may differ by this share of the layer's largest result, or by 8 eps of it if that is more.
_FLOAT_TOLERANCE = 1e-4
#: The share for a product on the lanes, whose operands are rounded to int8.
_INT8_TOLERANCE = 0.05


def compare_layers(draft: Draft, made: Arrays) -> list[Comparison]:
    """The layers that the device had a part in. `made` holds every value of the draft's plan."""
    values = {**draft.constants, **made}
    for name, (tensor, layout) in draft.held.items():
        if tensor.name in made:
            dtype, shape = draft.kind(name)
            values[name] = layout.restore(made[tensor.name], shape or ()).astype(dtype, copy=False)
    dequantizers = {op.outputs[0]: op for op in draft.model.ops if op.type == "DequantizeLinear"}
    comparisons, unchecked = [], []
    for layer in draft.device_layers:
        names = [name for name in layer.outputs if name in values and name not in draft.constants]
        nodes = _file_nodes(layer, values, dequantizers)
        # A part of a QOperator node has no counterpart in onnxruntime.
        if not names or not all(name in nodes[-1].outputs for name in names):
            continue
        try:
            theirs = _oracle(nodes, draft.model.opsets, names)(values)
        except Exception as error:
            unchecked.append(f"{layer.op} {layer.name!r}: {error}")
            continue
        each = [_compare(layer, values[name], theirs[name]) for name in names]
        comparisons.append(max(each, key=lambda comparison: comparison.differing))
    comparisons += [it for op in draft.float_ops if (it := _compare_floats(draft, op, values))]
    place = {op.name: number for number, op in enumerate(draft.makers.values())}
    comparisons.sort(key=lambda comparison: place[comparison.name])
    if unchecked and not comparisons:
        raise ValueError(f"onnxruntime can run no layer of {draft.model.source}: {unchecked[0]}")
    if unchecked:
        lines = "".join(f"\n  {line}" for line in unchecked)
        warnings.warn(
            f"these are not checked, as onnxruntime cannot run them:{lines}", stacklevel=2
        )
    return comparisons


def _compare_floats(draft: Draft, op: Op, values: Arrays) -> Comparison | None:
    """A node on the lanes, with those before it that were folded into it, if its result is kept."""
    ops: dict[Op, None] = {}

    def visit(node: Op) -> None:
        for name in node.reads:
            if name not in values and draft.makers[name] not in ops:
                visit(draft.makers[name])
        ops[node] = None

    if not (names := [name for name in op.outputs if name in values]):
        return None
    visit(op)
    theirs = host.runner([host.step_of(it, draft.model.opsets) for it in ops], names)(values)
    share = _INT8_TOLERANCE if any(it.holds_product for it in ops) else _FLOAT_TOLERANCE
    each = [_compare(Layer(op), values[name], theirs[name], share) for name in names]
    return max(each, key=lambda comparison: comparison.differing)


def _file_nodes(layer: Layer, values: Arrays, dequantizers: Mapping[str, Op]) -> list[Op]:
    def with_sources(op: Op) -> Iterator[Op]:
        op = op.origin or op
        # Such as the DequantizeLinear before a Shape, which never ran.
        for name in op.reads:
            if name not in values and name in dequantizers:
                yield from with_sources(dequantizers[name])
        yield op

    return list(dict.fromkeys(node for op in layer.ops for node in with_sources(op)))


def _oracle(ops: Sequence[Op], opsets: Opsets, outputs: Sequence[str]) -> Runner:
    opsets = {**opsets, "": min(opsets[""], newest_opset())}
    if len(ops) == 1 and ops[0].type in INTEGER_PRODUCTS:
        return unsigned_product(ops[0], opsets)
    return Session(ops, opsets, outputs)


def _compare(
    layer: Layer, ours: np.ndarray, theirs: np.ndarray, share: float = _FLOAT_TOLERANCE
) -> Comparison:
    tolerance = 0.0
    if theirs.dtype.kind == "f":
        share = max(share, 8 * float(np.finfo(theirs.dtype).eps))
        tolerance = share * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    elif layer.ops[-1].type == "QuantizeLinear":
        # A value close to a tie may round either way.
        tolerance = 1
    return Comparison.of(layer.name, layer.op, ours, theirs, tolerance)
