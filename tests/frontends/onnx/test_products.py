"""Float products, and integer ones whose operands or zero points come at run time."""

import numpy as np
import pytest

from .graphs import Graph, assert_agrees, floats, integers, load, operators
from .test_layers import CONVOLUTIONS


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_float_conv(case, rng, agreed):
    x, w, options = CONVOLUTIONS[case]
    graph = Graph()
    graph.Conv(graph.input(floats(rng, *x)), floats(rng, *w), floats(rng, w[0]), **options)
    assert operators(agreed(graph), "device") == ["Conv"]


@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_conv_integer_with_zero_points_at_run_time(case, rng, agreed):
    x, w, options = CONVOLUTIONS[case]
    graph = Graph()
    image, filters = (integers(rng, *shape, dtype=np.uint8) for shape in (x, w))
    zeros = (graph.input(np.array(zero, np.uint8)) for zero in (201, 77))
    graph.ConvInteger(graph.input(image), filters, *zeros, **options)
    assert set(operators(agreed(graph, dtype=np.int32), "device")) == {"ConvInteger"}


@pytest.mark.parametrize(
    ("a", "b"), [((4, 9), (9, 4)), ((2, 1, 3, 9), (4, 9, 2)), ((9,), (2, 9, 5)), ((3, 9), (9,))]
)
def test_matmul_integer_takes_one_pass(a, b, rng, device, agreed):
    graph = Graph()
    zero = integers(rng, b[1]) if len(b) == 2 else np.int8(-3)
    x, x_zero = graph.input(integers(rng, *a, dtype=np.uint8)), graph.input(np.array(130, np.uint8))
    graph.MatMulInteger(x, integers(rng, *b), x_zero, zero)
    network = agreed(graph, dtype=np.int32)
    with device.profile() as profile:
        (y,) = network.run(graph.feeds).values()
    assert profile.macs == 9 * y.size


def test_scales_and_zero_points_for_each_row_and_column(rng, device, tmp_path):
    a, b, graph = integers(rng, 4, 9), integers(rng, 9, 4), Graph()
    (sa, sb), (za, zb) = np.float32(2.0 ** rng.integers(-6, -3, (2, 4))), integers(rng, 2, 4) // 9
    graph.QLinearMatMul(graph.input(a), sa, za, b, sb, zb, np.float32(1), np.int8(0))
    (y,) = load(graph.model(dtype=np.int8), tmp_path, device).run(graph.feeds).values()
    real = ((a.T.astype(int) - za) * sa).T @ ((b.astype(int) - zb) * sb)
    np.testing.assert_array_equal(y, np.rint(real).clip(-128, 127))


def test_two_quantised_activations(rng, device, agreed):
    graph = Graph()
    a, b = graph.real(integers(rng, 2, 5, 8)), graph.real(integers(rng, 2, 8, 6), zero=-9)
    graph.rounded(graph.MatMul(a, b), 1.03)
    network = agreed(graph, step=1.03)
    with device.profile() as profile:
        network.run(graph.feeds)
    assert profile.macs == 2 * 5 * 8 * 6


def test_wide_integers_keep_their_dtype(rng, agreed):
    graph = Graph()
    graph.MatMul(
        graph.input(rng.integers(-999, 999, (3, 5), np.int32)), np.int32(integers(rng, 5, 4))
    )
    assert operators(agreed(graph, dtype=np.int32), "device") == ["MatMul"]


def test_one_quantised_pass_on_request(rng, device, tmp_path):
    graph, x, w = Graph(), floats(rng, 4, 32), floats(rng, 32, 8)
    graph.MatMul(graph.input(x), w)
    network = load(graph.model(), tmp_path, device, precision="int8")
    with device.profile() as profile:
        (y,) = network.run(graph.feeds).values()
    assert profile.passes == 1
    np.testing.assert_allclose(y, x @ w, atol=0.3)


@pytest.mark.parametrize("op", ["MatMulInteger", "ConvInteger", "Gemm"])
def test_weights_are_sent_once(op, rng, device, tmp_path, monkeypatch):
    graph, tail = Graph(), (1, 1) if op == "ConvInteger" else ()
    x = graph.input(floats(rng, 1, 256, *tail), ["batch", 256, *tail])
    if op == "Gemm":
        graph.Gemm(x, floats(rng, 256, 256), transB=1)
    else:
        graph.DynamicQuantizeLinear(x)
        graph.nodes[-1].output[:] = "q", "scale", "zero"
        getattr(graph, op)("q", integers(rng, 256, 256, *tail), "zero", np.int8(0))
    model = graph.model(dtype=np.float32 if op == "Gemm" else np.int32)
    network, row = load(model, tmp_path, device), floats(rng, 1, 256, *tail)
    assert_agrees(network, model, {x: row})

    transport, sent = device._driver.transport, []
    write = transport.write_memory
    monkeypatch.setattr(
        transport,
        "write_memory",
        lambda at, data: sent.append(memoryview(data).nbytes) or write(at, data),
    )
    # A convolution's weights are packed for one shape, and a matrix serves all.
    assert_agrees(network, model, {x: (row + 1).repeat(1 if tail else 3, axis=0)})
    assert 256 <= sum(sent) < 256 * 256 // 2
