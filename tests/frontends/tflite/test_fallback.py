"""Built-in operators that the device lacks run on the host, in LiteRT."""

import sys

import numpy as np
import pytest

import tilemac as tm

from .builder import Builder


def test_between_the_devices_steps(build, same_as_litert, survives_saving):
    x = build.conv(build.input((1, 4, 4, 2)), 8)
    x = build.operator("DEPTH_TO_SPACE", [x], build.like(x, (1, 1)), "DepthToSpace", blockSize=2)
    x = x._replace(shape=(1, 8, 8, 2))
    x = build.operator("PRELU", [x, build.constant((1, 1, 2))], build.like(x, x.shape))
    rows = build.dense(x, 10, depth=32)
    best = [build.like(rows, (4, 3)), build.tensor((4, 3), dtype="int32")]
    build.operator("TOPK_V2", [rows, build.integers(3)], best)
    network = same_as_litert(build, *best, host=["DEPTH_TO_SPACE", "PRELU", "TOPK_V2"], runs=2)
    assert [layer.largest for layer in network._runner.check(build.samples)] == [0] * 6
    survives_saving(network, build.samples)


def test_a_result_that_may_be_empty(rng, save, device):
    build = Builder(rng, "float32")
    x = build.input((6,), dtype="float32")
    above = build.operator(
        "GREATER", [x, build.tensor((), values=0)], build.tensor((6,), dtype="bool")
    )
    y = build.operator("WHERE", [above], build.tensor((1, 1), dtype="int64"))
    y = build.operator("GATHER", [x, y], build.tensor((1, 1)), "Gather")
    network = tm.load_model(save(build.finish(y)), device=device)
    assert network.run({"t0": [1, -2, 3, 0, 5, -6]})["t4"].tolist() == [[1], [3], [5]]
    assert network.run({"t0": [-1] * 6})["t4"].shape == (0, 1)


def a_loop(build, op):
    """Applies `op` to a matrix and itself, three times."""
    main = build.graph
    x = build.input((4, 4), dtype="float32")
    outputs = [build.tensor((), dtype="int32"), build.tensor((4, 4))]

    def arguments():
        number = build.subgraph()
        build.graph.inputs = [0, 1]
        return number, build.tensor((), dtype="int32"), build.tensor((4, 4))

    body, count, value = arguments()
    count = build.operator("ADD", [count, build.integers(1)], build.like(count, ()), "Add")
    value = build.operator(
        op, [value, value], build.tensor((4, 4)), op == "BATCH_MATMUL" and "BatchMatMul"
    )
    build.model.operatorCodes[-1].customCode = "Mine" if op == "CUSTOM" else None
    build.graph.outputs = [count.index, value.index]
    condition, count, _ = arguments()
    more = build.operator("LESS", [count, build.integers(3)], build.tensor((), dtype="bool"))
    build.graph.outputs, build.graph = [more.index], main
    options = {"condSubgraphIndex": condition, "bodySubgraphIndex": body}
    return build.operator("WHILE", [build.integers(0), x], outputs, "While", **options)[1]


def test_a_loop_and_a_warning_of_its_products(rng, same_as_litert):
    build = Builder(rng, "float32")
    with pytest.warns(
        UserWarning, match=r"multiplies the matrices of WHILE .* \(with BATCH_MATMUL\)"
    ):
        same_as_litert(build, a_loop(build, "BATCH_MATMUL"), host=["WHILE"], runs=2)


def test_a_custom_operator_in_a_loop_is_refused_by_name(rng, refused):
    build = Builder(rng, "float32")
    refused(build, a_loop(build, "CUSTOM"), "WHILE 't1': it holds the custom operator 'Mine'")


def test_without_litert(rng, save, device, monkeypatch):
    build = Builder(rng, "float32")
    y = build.operator("SIN", [build.input((4,), dtype="float32")], build.tensor((4,)))
    path = save(build.finish(y))
    result = tm.load_model(path, device=device).run(build.samples)["t1"]
    np.testing.assert_allclose(result, np.sin(build.samples["t0"]), 1e-5)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(tm.ToolchainError, match=r"running SIN on the host .*'\.\[tflite\]'"):
        tm.load_model(path, device=device)
