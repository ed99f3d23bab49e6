"""Float and dynamic-range files: each product is on the device, and the results are LiteRT's."""

import numpy as np
import pytest

import tilemac as tm

from .builder import Builder

ACTIVATIONS = {"RELU", "RELU6"}
QUANTISING = {"QUANTIZE_BATCH", "DEQUANTIZE_SUMS"}


def layers(build):
    x = build.input((2, 6, 5, 4), dtype="float32")
    outputs = [
        build.conv(x, 7, stride=(2, 1), activation="RELU"),
        build.conv(x, 3, (2, 2), padding="VALID", dilation=(2, 1), per_channel=False),
        build.conv(x, 8, depthwise=True, activation="RELU6"),
        build.dense(x, 5, keep=True, bias=False),
        build.dense(x, 9, depth=20, per_channel=False),
        build.dense(x, 9, per_channel=False),
    ]
    build.graph.operators[-1].builtinOptions.asymmetricQuantizeInputs = True
    return outputs


@pytest.mark.parametrize("dynamic_range", [False, True])
def test_layers(rng, same_as_litert, survives_saving, dynamic_range):
    build = Builder(rng, "float32", dynamic_range)
    host = {"RESHAPE", *ACTIVATIONS, *(QUANTISING if dynamic_range else ())}
    network = same_as_litert(build, *layers(build), host=host, within=1e-5)
    assert [layer for layer in network._runner.check(build.samples) if layer.differing] == []
    survives_saving(network, build.samples)


def test_a_dynamic_range_layer_of_zeros_or_of_nan(rng, device, save):
    build = Builder(rng, "float32", dynamic_range=True)
    y = build.dense(build.input((2, 4), dtype="float32"), 3, bias=False)
    network = tm.load_model(save(build.finish(y)), device=device)
    assert network.run({"t0": np.zeros((2, 4), "f4")})["t2"].tolist() == [[0] * 3] * 2
    with pytest.raises(ValueError, match="was given NaN"):
        network.run({"t0": np.full((2, 4), np.nan, "f4")})


def test_transposed_convolutions_and_batched_products(rng, same_as_litert):
    build = Builder(rng, "float32")
    x = build.input((2, 4, 5, 3), dtype="float32")
    matrix = build.tensor((6, 3), values=build.random((6, 3)))
    outputs = [
        build.transpose_conv(x, 4, (3, 4), (2, 2), activation="RELU"),
        build.transpose_conv(x, 2, (1, 3), (2, 1), "VALID", bias=False),
        build.operator("BATCH_MATMUL", [x, x], build.tensor((1,)), "BatchMatMul", adjX=True),
        build.operator("BATCH_MATMUL", [x, matrix], build.tensor((1,)), "BatchMatMul", adjY=True),
    ]
    same_as_litert(build, *outputs, host={"COL2IM", "RELU", "MATRIX_TRANSPOSE"}, within=1e-5)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamic_range_transposed_convolution(rng, same_as_litert, per_channel):
    build = Builder(rng, "float32", dynamic_range=True)
    x = build.input((2, 4, 5, 3), dtype="float32")
    y = build.transpose_conv(x, 4, (3, 2), (2, 2), per_channel=per_channel)
    same_as_litert(build, y, host={"COL2IM", *QUANTISING}, within=1e-5)


def test_float16_weights_are_widened_at_load(rng, same_as_litert):
    build = Builder(rng, "float32")
    x = build.input((3, 20), dtype="float32")
    half = build.tensor((7, 20), dtype="float16", values=build.random((7, 20)))
    weights = build.operator("DEQUANTIZE", [half], build.tensor(half.shape))
    y = build.operator(
        "FULLY_CONNECTED", [x, weights, None], build.tensor((3, 7)), "FullyConnected"
    )
    same_as_litert(build, y, within=1e-5)
