"""The device's layers against onnxruntime, which is given the file's own nodes and our inputs.

So one layer's rounding never counts against the next. The host's layers are left out, since they
run in onnxruntime already.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..importer import Arrays, Comparison
from .draft import Draft
from .fallbacks import INTEGER_PRODUCTS, unsigned_product
from .layers import Layer
from .ops import Op, Opsets
from .sessions import Runner, Session, newest_opset

#: Floats may differ by this share of the layer's largest result, or by 8 eps of it if that is more.
_FLOAT_TOLERANCE = 1e-4


def compare_layers(draft: Draft, made: Arrays) -> list[Comparison]:
    """The layers that the device had a part in. `made` holds every value of the draft's plan."""
    values = {**draft.constants, **made}
    for name, (tensor, layout) in draft.held.items():
        if tensor.name in made:
            values[name] = layout.restore(made[tensor.name], draft.kind(name).shape or ())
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
    if unchecked and not comparisons:
        raise ValueError(f"onnxruntime can run no layer of {draft.model.source}: {unchecked[0]}")
    if unchecked:
        lines = "".join(f"\n  {line}" for line in unchecked)
        warnings.warn(
            f"these are not checked, as onnxruntime cannot run them:{lines}", stacklevel=2
        )
    return comparisons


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


def _compare(layer: Layer, ours: np.ndarray, theirs: np.ndarray) -> Comparison:
    tolerance = 0.0
    if theirs.dtype.kind == "f":
        share = max(_FLOAT_TOLERANCE, 8 * float(np.finfo(theirs.dtype).eps))
        tolerance = share * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    elif layer.ops[-1].type == "QuantizeLinear":
        # A value close to a tie may round either way.
        tolerance = 1
    return Comparison.of(layer.name, layer.op, ours, theirs, tolerance)
