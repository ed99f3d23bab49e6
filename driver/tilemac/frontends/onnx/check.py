"""Each layer against onnxruntime, which is given the file's own nodes and our inputs to them.

So one layer's rounding never counts against the next.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

from ..importer import Arrays, Comparison, missing_extra
from .draft import Draft
from .layers import Layer
from .ops import Op

#: Floats may differ by this share of the layer's largest result, or by 8 eps of it if that is more.
_FLOAT_TOLERANCE = 1e-4


def compare_layers(draft: Draft, layers: Sequence[Layer], made: Arrays) -> list[Comparison]:
    """`made` holds every value of the draft's plan. Layers that did not run are left out."""
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise missing_extra("comparing with onnxruntime", "check", error) from None

    values = {**draft.constants, **made}
    for name, (tensor, layout) in draft.held.items():
        if tensor.name in made:
            values[name] = layout.restore(made[tensor.name], draft.kind(name).shape or ())
    dequantizers = {op.outputs[0]: op for op in draft.model.ops if op.type == "DequantizeLinear"}
    comparisons, unchecked = [], []
    for layer in layers:
        names = [name for name in layer.outputs if name in values and name not in draft.constants]
        nodes = _file_nodes(layer, values, dequantizers)
        # A part of a QOperator node has no counterpart in onnxruntime.
        if not names or not all(name in nodes[-1].outputs for name in names):
            continue
        try:
            theirs = _run(onnxruntime, draft, nodes, values, names)
        except Exception as error:
            unchecked.append(f"{layer.op} {layer.name!r}: {error}")
            continue
        each = [_compare(layer, values[n], y) for n, y in zip(names, theirs, strict=True)]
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


def _run(
    onnxruntime: Any, draft: Draft, ops: Sequence[Op], values: Arrays, outputs: Sequence[str]
) -> list[np.ndarray]:
    inside = {name for op in ops for name in op.outputs}
    read = dict.fromkeys(name for op in ops for name in op.reads if name not in inside)
    feeds = {name: np.array(values[name]) for name in read if name not in draft.constants}
    nodes: list[NodeProto] = [op.proto for op in ops]
    graph = helper.make_graph(
        nodes,
        "layer",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(values[name], name) for name in read if name not in feeds],
    )
    imports = [helper.make_opsetid(*opset) for opset in draft.model.opsets.items()]
    version = max(helper.find_min_ir_version_for(imports, ignore_unknown=True), 4)
    model = helper.make_model(graph, opset_imports=imports, ir_version=version)

    options = onnxruntime.SessionOptions()
    # Each node runs as ONNX defines it. Fused, and on x86 without VNNI, 8-bit sums can saturate.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return session.run(None, feeds)


def _compare(layer: Layer, ours: Any, theirs: Any) -> Comparison:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    tolerance = 0.0
    if theirs.dtype.kind in "OU":
        ours, theirs = ours == theirs, np.ones(theirs.shape, bool)
    elif theirs.dtype.kind == "f":
        share = max(_FLOAT_TOLERANCE, 8 * float(np.finfo(theirs.dtype).eps))
        tolerance = share * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
    elif layer.ops[-1].type in ("QuantizeLinear", "DynamicQuantizeLinear"):
        # A value close to a tie may round either way.
        tolerance = 1
    return Comparison.of(layer.name, layer.op, ours, theirs, tolerance)
