"""Softmax, slices, resizes, arg-max, transposed convolutions and LSTMs, against onnxruntime."""

import warnings

import numpy as np
import pytest

import tilemac as tm

from .graphs import Graph, assert_agrees, expected, floats, integers, load, operators
from .test_layers import weights

EDGES = {"QuantizeLinear", "DequantizeLinear", "Transpose"}


@pytest.fixture(params=[False, True], ids=["input", "channels last"])
def image(request, rng):
    """A graph and a quantised [2, 5, 6, 7] in it, which lies on the device in either order."""

    def make(opset=19):
        graph = Graph(opset)
        x = graph.real(
            integers(rng, 2, 5, 6, 7, dtype=np.uint8 if request.param else np.int8), 0.05, 4
        )
        if request.param:
            x = graph.rounded(graph.MaxPool(x, kernel_shape=[1, 1]), 0.05, 4, np.uint8)
        return graph, x, np.uint8 if request.param else np.int8

    return make


def on_device(network):
    assert set(operators(network, "host")) <= EDGES
    return set(operators(network, "device")) - {"MaxPool", "QuantizeLinear"}


@pytest.mark.parametrize(("opset", "axis"), [(19, -1), (19, 1), (11, 2)])
@pytest.mark.parametrize("scale", [1 / 256, 1 / 255])
def test_softmax(image, agreed, opset, axis, scale):
    graph, x, dtype = image(opset)
    graph.rounded(graph.Softmax(x, axis=axis), scale, np.iinfo(dtype).min, dtype)
    assert on_device(agreed(graph, step=scale)) == {"Softmax"}


def test_slices_splits_and_gathers(image, agreed):
    graph, x, dtype = image()
    parts = [
        graph.Slice(x, *np.int64([[1, -2], [99, -99], [1, -1], [2, -2]])),
        graph.Slice(x, np.int64([1]), np.int64([2])),
        *graph.Split(x, np.int64([2, 3]), axis=1, outputs=2),
        *graph.Split(x, axis=-1, num_outputs=3, outputs=3),
        graph.Gather(x, np.int64([[0, -1], [2, 2]]), axis=2),
        graph.Gather(x, np.int64(3), axis=1),
    ]
    outputs = [
        graph.rounded(it, 0.05 * (1 + n % 2 * 0.137), 4, dtype) for n, it in enumerate(parts)
    ]
    assert on_device(agreed(graph, *outputs, step=0.06)) == {"Slice", "Split", "Gather"}


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize(image, agreed, mode):
    graph, x, dtype = image()
    outputs = [graph.Resize(x, "", np.float32([1, 1, 4, 3]), mode=mode)]
    for how, rounding, size in [
        ("align_corners", "round_prefer_ceil", (12, 8)),
        ("asymmetric", "floor", (6, 15)),
        ("pytorch_half_pixel", "ceil", (1, 5)),
    ]:
        options = {"coordinate_transformation_mode": how, "nearest_mode": rounding, "mode": mode}
        outputs.append(graph.Resize(x, "", "", np.int64([2, 5, *size]), **options))
    outputs = [graph.rounded(it, 0.05, 4, dtype) for it in outputs]
    assert on_device(agreed(graph, *outputs, step=0.05 * (mode == "linear"))) == {"Resize"}


def test_a_linear_resize_to_finer_steps(image, agreed):
    graph, x, dtype = image()
    graph.feeds["x0"] //= 8
    y = graph.Resize(x, "", np.float32([1, 1, 4, 2]), mode="linear")
    graph.rounded(y, 0.0093, 4, dtype)
    assert on_device(agreed(graph, step=0.0093)) == {"Resize"}


def test_a_cubic_resize_is_the_hosts(image, agreed):
    graph, x, dtype = image()
    graph.rounded(graph.Resize(x, "", np.float32([1, 1, 2, 2]), mode="cubic"), 0.05, 4, dtype)
    assert "Resize" in operators(agreed(graph), "host")


def test_arg_max_and_arg_min(image, agreed):
    graph, x, _ = image()
    graph.feeds["x0"] //= 64
    outputs = [
        graph.ArgMax(x, axis=1),
        graph.ArgMax(x, axis=-1, keepdims=0, select_last_index=1),
        graph.ArgMin(x, axis=2, keepdims=0),
        graph.ArgMin(x, axis=1, select_last_index=1),
    ]
    assert on_device(agreed(graph, *outputs, dtype=np.int64)) == {"ArgMax", "ArgMin"}


TRANSPOSED = {
    "doubling": ((3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
    "uneven": ((2, 5), {"strides": [3, 2], "pads": [0, 3, 1, 0]}),
    "longer": ((2, 2), {"strides": [2, 2], "output_padding": [1, 0]}),
    "upper": ((3, 4), {"strides": [2, 1], "auto_pad": "SAME_UPPER"}),
    "lower": ((3, 4), {"strides": [2, 1], "auto_pad": "SAME_LOWER"}),
    "shaped": ((3, 3), {"strides": [2, 2], "output_shape": [8, 10]}),
    "shrunk": ((2, 3), {"output_shape": [5, 4]}),
    "line": ((4,), {"strides": [3], "pads": [1, 0]}),
}


@pytest.mark.parametrize("case", TRANSPOSED)
def test_a_quantised_conv_transpose(case, rng, agreed):
    graph, (taps, options) = Graph(), TRANSPOSED[case]
    x = graph.real(integers(rng, 2, 3, *(4, 5)[-len(taps) :]))
    y = graph.ConvTranspose(x, weights(graph, rng, (3, 6, *taps), 1), floats(rng, 6), **options)
    graph.rounded(graph.Relu(y), 0.05, -100)
    assert on_device(agreed(graph, step=0.05)) == {"ConvTranspose"}


@pytest.mark.parametrize("case", [*TRANSPOSED, "groups"])
def test_a_float_conv_transpose(case, rng, device, tmp_path):
    graph = Graph(13)
    taps, options = TRANSPOSED.get(case, ((2, 2), {"group": 2, "dilations": [2, 1]}))
    x = graph.input(floats(rng, 2, 4, *(4, 5)[-len(taps) :]))
    bias = floats(rng, 3 * options.get("group", 1))
    graph.ConvTranspose(x, floats(rng, 4, 3, *taps), bias, **options)
    assert_multiplies(graph.model(), graph.feeds, device, tmp_path)


def test_a_dilated_conv_transpose_of_one_axis_is_the_hosts(rng, device, tmp_path):
    graph = Graph()
    graph.ConvTranspose(graph.input(floats(rng, 1, 2, 6)), floats(rng, 2, 3, 3), dilations=[2])
    with pytest.warns(UserWarning, match="the host, and not the device"):
        assert_agrees(load(graph.model(), tmp_path, device), graph.model(), graph.feeds)


def assert_multiplies(model, feeds, device, folder):
    """The device does, since a product on the host would warn."""
    with warnings.catch_warnings(action="error"):
        network = load(model, folder, device)
    with device.profile() as profile:
        assert_agrees(network, model, feeds)
    assert profile.macs


@pytest.mark.parametrize(
    ("direction", "sides"), [("forward", 1), ("reverse", 1), ("bidirectional", 2)]
)
def test_lstm(direction, sides, rng, device, tmp_path):
    graph = Graph(14)
    inputs = [
        graph.input(floats(rng, 3, 2, 6)),
        floats(rng, sides, 20, 6),
        floats(rng, sides, 20, 5),
    ]
    if direction != "forward":
        states = [graph.input(floats(rng, sides, 2, 5)) for _ in range(2)]
        inputs += [floats(rng, sides, 40), "", *states, floats(rng, sides, 15)]
    graph.LSTM(*inputs, hidden_size=5, direction=direction, outputs=3)
    assert_multiplies(graph.model(), graph.feeds, device, tmp_path)


def test_a_segmenter_is_one_submission_and_can_be_saved(rng, cli, tmp_path):
    graph = Graph()
    x = graph.real(integers(rng, 1, 3, 4, 5))
    x = graph.rounded(graph.ConvTranspose(x, weights(graph, rng, (3, 6, 2, 2), 1), strides=[2, 2]))
    x = graph.rounded(graph.Resize(x, "", np.float32([1, 1, 2, 2])))
    graph.ArgMax(graph.rounded(graph.Softmax(x, axis=1), 1 / 255, -128), axis=1)
    model = graph.model(dtype=np.int64)
    with tm.open("model", config="tiny") as device:
        network = load(model, tmp_path, device)
        with device.profile() as profile:
            [ours] = network.run(graph.feeds).values()
        assert profile.submissions == 1
        assert cli("compile", tmp_path / "model.onnx", "-o", tmp_path / "m.tmc").status == 0
        [again] = tm.load_program(tmp_path / "m.tmc", device=device).run(graph.feeds).values()
    np.testing.assert_array_equal(again, ours, strict=True)
    assert np.mean(ours == next(iter(expected(model, graph.feeds).values()))) > 0.95
