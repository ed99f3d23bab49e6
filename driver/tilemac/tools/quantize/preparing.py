"""A float model, made ready for the quantiser."""

from pathlib import Path

import onnx
import onnx.inliner
import onnx.version_converter
from onnx import ModelProto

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
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    session(model, folder / "folded.onnx")
    model = onnx.load(folder / "folded.onnx")

    domains = {"", *(node.domain for node in model.graph.node)}
    imports = [it for it in model.opset_import if it.domain in domains]
    model.ClearField("opset_import")
    model.opset_import.extend(imports)
    taken = {""}
    for number, node in enumerate(model.graph.node):
        while node.name in taken:
            node.name = f"{node.name or node.op_type}_{number}"
        taken.add(node.name)
    return model
