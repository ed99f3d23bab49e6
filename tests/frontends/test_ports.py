"""The scale and zero point of `Network.inputs` and `Network.outputs`."""

import numpy as np
import onnx
import pytest

import tilemac as tm
from tests.frontends.onnx.graphs import Graph
from tests.frontends.tflite.builder import Builder
from tests.saved.samples import MODEL

BYTES = np.zeros((2, 3), np.uint8)


def pairs(network):
    return [(port.scale, port.zero_point) for port in (*network.inputs, *network.outputs)]


@pytest.fixture
def load(tmp_path):
    def load(proto):
        onnx.save(proto, tmp_path / "m.onnx")
        return tm.load_model(tmp_path / "m.onnx", device="model")

    return load


def test_tflite_and_its_saved_program(cli, rng, tmp_path):
    build = Builder(rng)
    x, floats = build.input((4,), 0.25, -3), build.input((4,), dtype="float32")
    # Converters leave a scale on some floats, where it means nothing.
    build.graph.tensors[floats.index].quantization = build.graph.tensors[x.index].quantization
    y = build.operator("QUANTIZE", [floats], build.tensor((4,), 0.5, 7))
    (tmp_path / "m.tflite").write_bytes(build.finish(y, build.softmax(x)))
    assert cli("compile", tmp_path / "m.tflite", "-o", tmp_path / "m.tmc").status == 0
    expected = [(0.25, -3), (None, None), (0.5, 7), (1 / 256, -128)]
    assert pairs(tm.load_model(tmp_path / "m.tflite", device="model")) == expected
    assert pairs(tm.load_program(tmp_path / "m.tmc", device="model")) == expected


def test_a_program_saved_without_them_has_none():
    assert set(pairs(tm.load_program(MODEL, device="model"))) == {(None, None)}


def test_onnx_through_operators_that_only_move_integers(load):
    graph = Graph()
    x = graph.DequantizeLinear(graph.Transpose(graph.input(BYTES)), np.float32(0.25), np.uint8(9))
    graph.Flatten(graph.QuantizeLinear(graph.Relu(x), np.float32(0.5)))
    assert pairs(load(graph.model(dtype=np.uint8))) == [(0.25, 9), (0.5, 0)]


def test_onnx_in_the_qoperator_form(load):
    graph, weights = Graph(), (np.ones((3, 2), np.uint8), np.float32(1), np.uint8(0))
    x = graph.input(BYTES), np.float32(0.25), np.uint8(9)
    graph.QLinearMatMul(*x, *weights, np.float32(2), np.uint8(100))
    assert pairs(load(graph.model(dtype=np.uint8))) == [(0.25, 9), (2, 100)]


def test_onnx_with_no_single_pair(load):
    graph = Graph()
    twice, by_axis, real = graph.input(BYTES), graph.input(BYTES), graph.input(np.float32(BYTES))
    graph.Sum(
        graph.DequantizeLinear(twice, np.float32(1)),
        graph.DequantizeLinear(twice, np.float32(2)),
        graph.DequantizeLinear(by_axis, np.float32([1, 2, 3])),
        graph.rounded(real),
    )
    assert pairs(load(graph.model())) == [(None, None)] * 4
