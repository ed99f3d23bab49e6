"""Each quantised operator in the QDQ form, against onnxruntime."""

import ml_dtypes
import numpy as np
import pytest

from tilemac.frontends.onnx.elementwise import TABLES

from .graphs import Graph, floats, integers, load, operators

BYTES = np.int8, np.uint8
CONVOLUTIONS = {
    "plain": ((2, 5, 9, 8), (6, 5, 3, 3), {}),
    "uneven": ((1, 3, 11, 9), (4, 3, 3, 2), {"pads": [2, 0, 1, 1], "strides": [2, 1]}),
    "dilated": ((1, 4, 9, 9), (4, 4, 3, 3), {"dilations": [2, 3], "pads": [2, 3, 2, 3]}),
    "groups": ((1, 6, 5, 5), (9, 2, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
    "depthwise": ((1, 7, 6, 6), (7, 1, 3, 3), {"group": 7, "auto_pad": "VALID"}),
    "upper": ((1, 3, 8, 7), (4, 3, 3, 2), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    "lower": ((1, 3, 8, 7), (4, 3, 3, 2), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
    "line": ((2, 3, 17), (5, 3, 4), {"pads": [2, 1], "strides": [2]}),
    "volume": (
        (2, 4, 5, 4, 5),
        (6, 2, 2, 3, 2),
        {"pads": [1, 1, 0] * 2, "strides": [2, 1, 2], "group": 2},
    ),
}


def weights(graph, rng, shape, axis, dtype=np.int8):
    """Constants with a scale and a zero point for each channel."""
    scales = rng.uniform(0.002, 0.004, shape[axis]).astype(np.float32)
    zeros = integers(rng, shape[axis], dtype=dtype) // dtype(4)
    return graph.DequantizeLinear(integers(rng, *shape, dtype=dtype), scales, zeros, axis=axis)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_conv(case, dtype, rng, agreed):
    x, w, options = CONVOLUTIONS[case]
    graph = Graph()
    image = graph.real(integers(rng, *x, dtype=dtype), zero=100)
    y = graph.Conv(image, weights(graph, rng, w, 0, dtype), floats(rng, w[0]), **options)
    graph.rounded(y, 0.4, 90, dtype)
    network = agreed(graph, step=0.4)
    assert set(operators(network, "device")) == {"Conv"}
    assert ("Rescale" in operators(network, "host")) == (case == "volume")


@pytest.mark.parametrize("activation", ["Relu", "Clip"])
def test_an_activation_before_the_quantisation_joins_its_layer(activation, rng, agreed):
    graph = Graph()
    y = graph.MatMul(graph.real(integers(rng, 2, 9, 20)), weights(graph, rng, (20, 7), 1))
    bounds = np.float32([-1, 6]) if activation == "Clip" else []
    graph.rounded(getattr(graph, activation)(y, *bounds), 0.1)
    network = agreed(graph, step=0.1)
    assert [node.op for node in network.placement] == ["MatMul", "DequantizeLinear"]


def test_dead_channels_with_the_largest_biases(rng, agreed):
    graph, scales = Graph(), np.float32([2**-9, 2**-31, 2**-31, 2**-90])
    w = graph.DequantizeLinear(integers(rng, 20, 4), scales, axis=1)
    biases = np.int32([5, 2**31 - 1, 1 - 2**31, 0])
    bias = graph.DequantizeLinear(biases, scales / 16, axis=0)
    graph.rounded(graph.Gemm(graph.real(integers(rng, 30, 20), 1 / 16), w, bias), 0.0113)
    assert operators(agreed(graph, step=0.0113), "host") == ["DequantizeLinear"]


def test_ties_round_to_even(agreed):
    graph = Graph()
    x = graph.real(np.arange(-128, 128, dtype=np.int8)[:, None], 1, 0)
    graph.rounded(graph.MatMul(x, graph.DequantizeLinear(np.int8([[1]]), np.float32(1))), 2, 1)
    assert operators(agreed(graph), "device") == ["MatMul"]


@pytest.mark.parametrize("taps", [(1, 6), (2, 5), (6, 6), (14, 14), (30, 34)])
def test_an_averages_ties_round_to_even(taps, device, tmp_path):
    means = np.arange(-128, 127, 1 + 2 * taps[0])[:, None, None]
    tied = means + np.arange(taps[0] * taps[1]).reshape(taps) % 2
    above, below = tied.copy(), tied.copy()
    above[:, 0, 0] += 1
    below[:, 0, 1] -= 1
    graph = Graph()
    x = graph.real(np.int8([tied, above, below]), 0.1, 0)
    graph.QuantizeLinear(graph.GlobalAveragePool(x), np.float32(0.1), np.int8(0))
    network = load(graph.model(dtype=np.int8), tmp_path, device)
    (y,) = network.run(graph.feeds).values()
    assert operators(network, "device") == ["GlobalAveragePool"]
    np.testing.assert_array_equal(y, [means + means % 2, means + 1, means])


TIES = {
    "Relu": (lambda graph, a, b: graph.Relu(a), lambda a, b: np.maximum(a, 0)),
    "Add": (lambda graph, a, b: graph.Add(a, b), np.add),
    "Mul": (lambda graph, a, b: graph.Mul(a, b), np.multiply),
    "MatMul": (
        lambda graph, a, b: graph.MatMul(
            a, graph.DequantizeLinear(np.eye(256, dtype=np.int8), np.float32(1))
        ),
        lambda a, b: a,
    ),
    # The windows at the two ends have two taps and four, and the others six.
    "AveragePool": (
        lambda graph, a, b: graph.AveragePool(a, kernel_shape=[6], strides=[2], pads=[4, 2]),
        lambda a, b: np.stack(
            [a[..., max(n - 4, 0) : n + 2].mean(-1) for n in range(0, 257, 2)], -1
        ),
    ),
}


@pytest.mark.parametrize("scale", [1, 6, 10, 14])
@pytest.mark.parametrize("op", TIES)
def test_ties_round_to_even_at_any_ratio_of_scales(op, scale, rng, device, tmp_path):
    graph, a, b = Graph(), integers(rng, 1, 8, 256), integers(rng, 1, 8, 256) // 16
    y = TIES[op][0](graph, graph.real(a, 1, 0), graph.real(b, 1, 0))
    graph.QuantizeLinear(y, np.float32(scale), np.int8(0))
    network = load(graph.model(dtype=np.int8), tmp_path, device)
    (y,) = network.run(graph.feeds).values()
    assert operators(network, "device") == [op]
    exact = TIES[op][1](a.astype(np.float64), b) / scale
    np.testing.assert_array_equal(y, np.rint(exact).clip(-128, 127))


@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(trans_a, trans_b, rng, agreed):
    graph = Graph()
    x = graph.real(integers(rng, *((12, 5) if trans_a else (5, 12))))
    w = weights(graph, rng, (7, 12) if trans_b else (12, 7), 1 - trans_b)
    y = graph.Gemm(x, w, floats(rng, 1, 7), transA=trans_a, transB=trans_b, alpha=-0.5, beta=2.0)
    graph.rounded(y, 0.1)
    assert set(operators(agreed(graph, step=0.1), "host")) <= {"Transpose", "DequantizeLinear"}


def test_gemm_of_any_rank(rng, device, tmp_path):
    graph, x, w = Graph(opset=29), integers(rng, 2, 12, 5), integers(rng, 12, 7)
    b = graph.DequantizeLinear(w, np.float32(2**-8))
    graph.rounded(graph.Gemm(graph.real(x, 1, 0), b, np.float32("nan"), transA=1, beta=0.0), 2, 0)
    network = load(graph.model(), tmp_path, device)
    (y,) = network.run(graph.feeds).values()
    np.testing.assert_array_equal(y, 2 * np.rint(x.mT.astype(int) @ w / 512))
    assert operators(network, "host") == ["Transpose", "DequantizeLinear"]


def test_weights_of_four_bits(rng, agreed):
    graph = Graph(opset=21)
    w = graph.DequantizeLinear((integers(rng, 12, 6) >> 4).astype(ml_dtypes.int4), np.float32(0.04))
    graph.rounded(graph.MatMul(graph.real(integers(rng, 5, 12)), w), 0.1)
    assert operators(agreed(graph, step=0.1), "host") == ["DequantizeLinear"]


@pytest.mark.parametrize("oddity", ["scales along the sum", "a bias for each row", "16 bits"])
def test_a_product_that_the_graph_cannot_hold_still_runs_on_the_device(oddity, rng, agreed):
    graph = Graph(opset=21)
    x = integers(rng, 5, 12, dtype=np.int16 if oddity == "16 bits" else np.int8)
    w = weights(graph, rng, (12, 7), 0 if oddity == "scales along the sum" else 1)
    bias = floats(rng, 5, 1) if oddity == "a bias for each row" else floats(rng, 7)
    graph.rounded(graph.Gemm(graph.real(x, 6 / x.max()), w, bias), 0.1)
    assert set(operators(agreed(graph, step=0.1), "device")) == {"Gemm"}


POOLS = [
    {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
    {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1},
    {"kernel_shape": [2, 2], "strides": [3, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER"},
    {"kernel_shape": [2, 2], "dilations": [2, 3]},
    {"kernel_shape": [3], "pads": [1, 2]},
]


@pytest.mark.parametrize("options", POOLS, ids=str)
@pytest.mark.parametrize("kind", ["max", "average", "average of all"])
def test_pool(kind, options, rng, agreed):
    x = integers(rng, *(2, 5, 8, 7)[: 2 + len(options["kernel_shape"])])
    op = "MaxPool" if kind == "max" else "AveragePool"
    options = options | ({"count_include_pad": 1} if kind == "average of all" else {})
    quantised, plain = Graph(), Graph()
    quantised.rounded(getattr(quantised, op)(quantised.real(x), **options), 0.0473, -5)
    assert operators(agreed(quantised, step=0.0473), "device") == [op]
    getattr(plain, op)(plain.input(x.astype(np.float32)), **options)
    assert operators(agreed(plain), "host") == [op]


@pytest.mark.parametrize("op", ["GlobalAveragePool", "GlobalMaxPool", "ReduceMean"])
def test_global_pool(op, rng, agreed):
    graph = Graph()
    x = graph.real(integers(rng, 2, 9, 3, 5, dtype=np.uint8), zero=120)
    y = graph.ReduceMean(x, [-1, 2], keepdims=0) if op == "ReduceMean" else getattr(graph, op)(x)
    graph.rounded(y, 0.0313, 40, np.uint8)
    assert operators(agreed(graph, step=0.0313), "device") == [op]


@pytest.mark.parametrize("shape", [(2, 5, 4, 3), (5, 1, 1), (3,), ()], ids=str)
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Max", "Min"])
def test_binary(op, shape, rng, agreed):
    graph = Graph()
    a = graph.real(integers(rng, 2, 5, 4, 3))
    b = graph.DequantizeLinear(
        integers(rng, *shape, dtype=np.uint8), np.float32(0.013), np.uint8(99)
    )
    y = graph.rounded(getattr(graph, op)(b, a), 0.0731, -7)
    # The pool makes the operator work with its channels last.
    graph.rounded(graph.MaxPool(y, kernel_shape=[1, 1]), 0.0731, -7)
    assert operators(agreed(graph, step=0.0731), "device") == [op, "MaxPool"]


@pytest.mark.parametrize("op", sorted(TABLES - {"Swish"} | {"Relu", "Mul"}))
def test_a_function_of_one_value(op, agreed):
    graph = Graph(opset=20)
    is_positive = op in ("Log", "Sqrt", "Reciprocal")
    x = np.arange(1, 256, dtype=np.uint8) if is_positive else np.arange(-128, 128, dtype=np.int8)
    scalar = [np.float32(3)] if op in ("Div", "Pow", "PRelu", "Mul") else []
    graph.rounded(getattr(graph, op)(graph.real(x, zero=0), *scalar), 0.0311, 100, np.uint8)
    assert operators(agreed(graph, step=0.0311), "device") == [op]


def test_a_change_of_scale_alone(rng, agreed):
    graph = Graph()
    y = graph.rounded(graph.Relu(graph.real(integers(rng, 4, 9))))
    graph.rounded(y, 0.0731, 20, np.uint8)
    assert operators(agreed(graph, step=0.0731), "device") == ["Relu", "QuantizeLinear"]


def test_plain_bytes_that_would_wrap_stay_on_the_host(rng, agreed):
    graph = Graph()
    x = graph.input(integers(rng, 1, 3, 4, 4))
    pooled = graph.MaxPool(
        graph.QuantizeLinear(graph.DequantizeLinear(x, np.float32(1)), np.float32(1), np.int8(0)),
        kernel_shape=[2, 2],
    )
    graph.Add(pooled, pooled)
    network = agreed(graph, dtype=np.int8)
    assert "MaxPool" in operators(network, "device") and "Add" in operators(network, "host")
