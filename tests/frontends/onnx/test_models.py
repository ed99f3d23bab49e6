"""Whole models, as onnxruntime's quantisers write them."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    quantize_dynamic,
    quantize_static,
)

import tilemac as tm
from tilemac.frontends.onnx import lowering

from .graphs import Graph, assert_agrees, expected, floats, load, operators

UNSIGNED = {"activation_type": QuantType.QUInt8}
SETTINGS = {
    "defaults": {},
    "unsigned": UNSIGNED | {"weight_type": QuantType.QUInt8, "per_channel": True},
    "symmetric": {"per_channel": True, "extra_options": {"ActivationSymmetric": True}},
    "weights as floats": {"extra_options": {"AddQDQPairToWeight": True, "QuantizeBias": False}},
    "operators": UNSIGNED | {"quant_format": QuantFormat.QOperator, "per_channel": True},
}


class Samples(CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


def small_network(rng):
    """A residual block, a gate, two branches, and the view(batch, -1) that PyTorch exports."""
    graph = Graph(opset=13)

    def conv(x, outputs, inputs, taps, **options):
        w = floats(rng, outputs, inputs, taps, taps, scale=(inputs * taps**2) ** -0.5)
        return graph.Conv(x, w, floats(rng, outputs, scale=0.2), pads=[taps // 2] * 4, **options)

    x = graph.Relu(conv(graph.input(floats(rng, 4, 3, 12, 12), ["n", 3, 12, 12]), 8, 3, 3))
    x = graph.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = graph.Clip(conv(x, 8, 1, 3, group=8), np.float32(0), np.float32(6))
    x = graph.Relu(graph.Add(conv(y, 8, 8, 1), x))
    x = graph.Mul(x, graph.Sigmoid(conv(graph.GlobalAveragePool(x), 8, 8, 1)))
    x = graph.Concat(x, graph.LeakyRelu(conv(x, 4, 8, 1), alpha=0.2), axis=1)
    x = graph.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = graph.Reshape(x, graph.Concat(graph.Gather(graph.Shape(x), [0]), [-1], axis=0))
    x = graph.Gemm(x, floats(rng, 16, 108, scale=0.1), floats(rng, 16), transB=1)
    graph.Softmax(graph.MatMul(x, floats(rng, 16, 10, scale=0.2)))
    return graph


def quantised(graph, folder, **settings):
    quantize_static(graph.model(), folder / "static.onnx", Samples(graph.feeds), **settings)
    return onnx.load(folder / "static.onnx")


@pytest.mark.parametrize("settings", SETTINGS)
def test_static_quantisation(settings, rng, device, tmp_path):
    graph = small_network(rng)
    model = quantised(graph, tmp_path, **SETTINGS[settings])
    network = load(model, tmp_path, device)
    assert network.inputs[0].shape == ("n", 3, 12, 12)
    for batch in (4, 1):
        feeds = {"x0": graph.feeds["x0"][:batch]}
        (ours,), (theirs,) = network.run(feeds).values(), expected(model, feeds).values()
        np.testing.assert_allclose(ours, theirs, atol=0.02, strict=True)
    layers = network._runner.check(graph.feeds)
    assert not [layer for layer in layers if layer.differing]
    assert {node.name for node in network.placement if node.where == "device"} <= {
        layer.name for layer in layers
    }
    edges = {"QuantizeLinear", "Transpose", "DequantizeLinear"}
    assert set(operators(network, "host")) == edges
    assert len(network._runner.load(graph.feeds).stages) == 3


def test_the_rtl_gives_the_models_bytes(rng, device, tmp_path):
    graph = small_network(rng)
    model, feeds = quantised(graph, tmp_path), {"x0": graph.feeds["x0"][:1]}
    with tm.open("sim") as rtl:
        np.testing.assert_equal(*(load(model, tmp_path, it).run(feeds) for it in (rtl, device)))


def test_the_check_names_the_layer_that_is_wrong(rng, device, tmp_path, monkeypatch):
    graph, bias = small_network(rng), lowering._bias

    def wrong_bias(draft, layer, *others):
        right = bias(draft, layer, *others)
        return -right if layer.op == "Gemm" else right

    monkeypatch.setattr(lowering, "_bias", wrong_bias)
    layers = load(quantised(graph, tmp_path), tmp_path, device)._runner.check(graph.feeds)
    assert [layer.op for layer in layers if layer.differing] == ["Gemm"]


def test_dynamic_quantisation(rng, device, tmp_path):
    graph = small_network(rng)
    quantize_dynamic(graph.model(), tmp_path / "dynamic.onnx", weight_type=QuantType.QUInt8)
    model = onnx.load(tmp_path / "dynamic.onnx")
    network = load(model, tmp_path, device)
    assert_agrees(network, model, graph.feeds)
    assert set(operators(network, "device")) == {"ConvInteger", "MatMulInteger"}
    assert not [layer for layer in network._runner.check(graph.feeds) if layer.differing]


def test_floats(rng, agreed):
    network = agreed(small_network(rng))
    assert operators(network, "device") == ["Conv"] * 5 + ["Gemm", "MatMul"]


def test_an_empty_batch(rng, device, tmp_path):
    graph = Graph()
    x = graph.rounded(graph.input(floats(rng, 0, 3, 5, 5), ["n", 3, "h", "w"]))
    w = graph.DequantizeLinear(np.ones((2, 3, 3, 3), np.int8), np.float32(1))
    graph.rounded(graph.MaxPool(graph.rounded(graph.Conv(x, w)), kernel_shape=[2, 2]))
    network = load(graph.model(), tmp_path, device)
    assert operators(network, "device") == ["Conv", "MaxPool"]
    assert [y.shape for y in network.run(graph.feeds).values()] == [(0, 2, 2, 2)]
    with pytest.raises(ValueError, match="Conv_"):
        network.run({"x0": floats(rng, 1, 3, 2, 2)})


def test_a_reshape_that_was_exported_for_another_batch(rng, device, tmp_path):
    graph = Graph()
    x = graph.rounded(graph.Relu(graph.rounded(graph.input(floats(rng, 2, 3, 2), ["n", 3, 2]))))
    graph.rounded(graph.Relu(graph.rounded(graph.Reshape(x, [1, 6]))))
    with pytest.raises(ValueError, match=r"Reshape 'Reshape_5' failed on float32\(2, 3, 2\)"):
        load(graph.model(), tmp_path, device).run(graph.feeds)


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13])
def test_old_operators_keep_their_meaning(opset, rng, agreed):
    graph = Graph(opset)
    x = graph.input(floats(rng, 2, 3, 4, 4))
    if opset == 10:
        x = graph.Resize(x, np.float32([1, 1, 2, 2]))
    graph.LogSoftmax(graph.Softmax(x), axis=2)
    agreed(graph)


def test_branches_functions_and_unsorted_nodes(rng, device, tmp_path):
    graph = Graph()
    x = graph.input(floats(rng, 3, 4))
    y = graph.Twice(x, floats(rng, 4, 4), domain="mine")
    out = helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, None)
    then, otherwise = (
        helper.make_graph([helper.make_node(op, [y], ["out"])], op, [], [out])
        for op in ("Neg", "Abs")
    )
    graph.If(graph.input(np.array(True)), then_branch=then, else_branch=otherwise)
    model = graph.model()
    body = [helper.make_node("MatMul", [a, "w"], [b]) for a, b in ("ab", "bc")]
    opsets = [helper.make_opsetid("", 19)]
    model.functions.append(helper.make_function("mine", "Twice", "aw", "c", body, opsets))
    unsorted = onnx.ModelProto.FromString(model.SerializeToString())
    unsorted.graph.node.reverse()
    network = load(unsorted, tmp_path, device)
    assert_agrees(network, model, graph.feeds)
    assert operators(network, "device") == ["MatMul", "MatMul"]
