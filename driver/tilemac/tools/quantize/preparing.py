"""A float model, made ready for the quantiser."""

import copy
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from ...frontends.importer import Arrays
from ...frontends.onnx.ops import Op
from ...frontends.onnx.sessions import newest_opset, onnxruntime

#: The first opset with a scale for each channel.
_PER_CHANNEL_OPSET = 13
_QUANTISED = "Quantize", "Dequantize", "QLinear", "Integer", "NBits", "QGemm", "QAttention"


def check_is_float(model: ModelProto, source: Path) -> None:
    """Refuse a model that has been through a quantiser."""
    for node in model.graph.node:
        if any(part in node.op_type for part in _QUANTISED):
            raise ValueError(f"{source} is quantised already: it has a {node.op_type}")


def session(model: ModelProto, folded_into: Path | None = None) -> onnxruntime.InferenceSession:
    """It runs each node as it is, or else first folds the model and saves that."""
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level, options.graph_optimization_level = 4, levels.ORT_DISABLE_ALL
    if folded_into:
        options.graph_optimization_level = levels.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded_into)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def runs(model: ModelProto, names: Collection[str], samples: Sequence[Arrays]) -> Iterator[Arrays]:
    """These values of the model, for each sample."""
    model = copy.deepcopy(model)
    more = set(names) - {value.name for value in model.graph.output}
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, more))
    running, wanted = session(model), list(dict.fromkeys(names))
    for sample in samples:
        yield dict(zip(wanted, running.run(wanted, dict(sample)), strict=True))


def prepared(model: ModelProto, folder: Path) -> ModelProto:
    """With constants and batch norms folded into the weights, and a name for each node."""
    model = onnx.inliner.inline_local_functions(model, convert_version=True)
    # Old exporters list the weights among the inputs, where nothing may fold them.
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    opset = next(it.version for it in model.opset_import if it.domain in ("", "ai.onnx"))
    if (wanted := min(max(opset, _PER_CHANNEL_OPSET), newest_opset())) != opset:
        model = onnx.version_converter.convert_version(model, wanted)
    model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    session(model, folder / "folded.onnx")
    model = onnx.load(folder / "folded.onnx")

    domains = {"", *(node.domain for node in model.graph.node)}
    imports = [it for it in model.opset_import if it.domain in domains]
    model.ClearField("opset_import")
    model.opset_import.extend(imports)
    nodes = list(_rewritten(model.graph))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    read = {name for node in nodes for name in Op(node).reads}
    read.update(value.name for value in model.graph.output)
    for unread in [it for it in model.graph.initializer if it.name not in read]:
        model.graph.initializer.remove(unread)
    taken = {""}
    for number, node in enumerate(model.graph.node):
        while node.name in taken:
            node.name = f"{node.name or node.op_type}_{number}"
        taken.add(node.name)
    return model


def _rewritten(graph: GraphProto) -> Iterator[NodeProto]:
    """The nodes, without the forms that the quantiser gets wrong. It adds constants to `graph`."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    outputs = {value.name for value in graph.output}
    for node in map(copy.deepcopy, graph.node):
        if node.op_type in ("Relu", "Clip") and node.input[0] in outputs:
            # The quantiser gives what only this node reads the range of its result. It does not
            # count the model's outputs among the readers.
            source, node.input[0] = node.input[0], f"{node.output[0]}/input"
            yield helper.make_node("Identity", [source], node.input[:1])
        if node.op_type == "Gemm" and node.input[2:] and node.input[2] in constants:
            # The quantiser drops beta, and takes only a vector for a bias.
            options = {it.name: it for it in node.attribute}
            bias = numpy_helper.to_array(constants[node.input[2]])
            if beta := options.get("beta"):
                bias, beta.f = np.asarray(bias * beta.f), 1
            if weights := constants.get(node.input[1]):
                columns = weights.dims[0 if "transB" in options and options["transB"].i else 1]
                if bias.ndim < 2 or len(bias) == 1:
                    bias = np.broadcast_to(bias.ravel(), columns)
            node.input[2] = name = f"{node.output[0]}/bias"
            graph.initializer.append(numpy_helper.from_array(bias, name))
            if bias.ndim != 1:
                total, node.output[0] = node.output[0], f"{node.output[0]}/product"
                del node.input[2]
                yield node
                node = helper.make_node("Add", [node.output[0], name], [total])
        yield node
