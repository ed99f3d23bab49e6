"""onnx's own node cases, and the rest of `onnx.backend.base.Backend`."""

import importlib

import numpy as np
import onnx.backend.base
import pytest
from onnx import helper
from onnx.backend.test.case import node as node_cases

from tilemac import onnx_backend

from .graphs import Graph, floats, integers

OPERATORS = "MatMulInteger", "QLinearMatMul", "ConvInteger", "QLinearConv", "MatMul", "Gemm", "Conv"

# A module makes its cases as it is imported. onnx's loader would import all of them, slowly.
for operator in OPERATORS:
    importlib.import_module(f"{node_cases.__name__}.{operator.lower()}")
CASES = [it for it in node_cases._NodeTestCases if it.model.graph.node[0].op_type in OPERATORS]


def test_every_operator_has_cases():
    assert {case.model.graph.node[0].op_type for case in CASES} == set(OPERATORS)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node_case(case, device):
    prepared = onnx_backend.prepare(case.model, device)
    for inputs, outputs in case.data_sets:
        with device.profile() as profile:
            results = prepared.run(inputs)
        for ours, theirs in zip(results, outputs, strict=True):
            np.testing.assert_allclose(ours, theirs, case.rtol, case.atol, strict=True)
        assert profile.macs >= min(results[0].size, inputs[0].size)
    operator = case.model.graph.node[0].op_type
    assert {node.where for node in prepared.network.placement if node.op == operator} == {"device"}


def test_inputs_and_outputs_go_by_position_or_by_name(rng, device):
    graph, x, w = Graph(), floats(rng, 2, 3), floats(rng, 3, 4)
    name = graph.MatMul(graph.input(x), w)
    prepared = onnx_backend.prepare(graph.model(), device)
    assert issubclass(onnx_backend.Backend, onnx.backend.base.Backend)
    for inputs in (x, [x], (x,), {"x0": x}):
        outputs = prepared.run(inputs)
        assert outputs[0] is outputs[name]
        np.testing.assert_allclose(outputs[0], x @ w, atol=1e-5)
    with pytest.raises(ValueError, match=r"takes the inputs \['x0'\], and was given 2"):
        prepared.run([x, x])


def test_one_node_runs_on_the_default_device(rng, monkeypatch):
    monkeypatch.setenv("TILEMAC_DEVICE", "model")
    a, b = integers(rng, 2, 5, dtype=np.uint8), integers(rng, 5, 3)
    node = helper.make_node("MatMulInteger", ["a", "b", "", "zero"], ["y"])
    (y,) = onnx_backend.run_node(node, [a, b, np.int8(7)])
    np.testing.assert_array_equal(y, a.astype(np.int32) @ (b.astype(np.int32) - 7), strict=True)


def test_what_the_backend_cannot_take(rng):
    graph = Graph()
    graph.Relu(graph.input(floats(rng, 2)))
    assert onnx_backend.is_compatible(graph.model())
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA:1")
    with pytest.raises(ValueError, match="not 'CUDA'"):
        onnx_backend.prepare(graph.model(), "CUDA")
    with pytest.raises(TypeError, match="load_model takes a path"):
        onnx_backend.prepare("model.onnx")
    graph.Invented(graph.nodes[-1].name)
    assert not onnx_backend.is_compatible(graph.model())
