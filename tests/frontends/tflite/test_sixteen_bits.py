"""Activations of 16 bits, with weights of 8, have LiteRT's bytes."""

import numpy as np
import pytest

from .builder import Builder


@pytest.fixture
def build(rng):
    return Builder(rng, "int16")


def test_convolutions(build, same_as_litert, survives_saving, each_device):
    x = build.input((2, 7, 6, 5))
    outputs = [
        build.conv(x, 19),
        build.conv(x, 7, (2, 4), stride=(2, 1), padding="VALID", activation="RELU"),
        build.conv(x, 6, dilation=(2, 1), per_channel=False, activation="RELU_N1_TO_1"),
        build.conv(x, 18, bias="int32"),
        build.conv(x, 10, depthwise=True),
    ]
    survives_saving(same_as_litert(build, *outputs, device=each_device), build.samples)


def test_fully_connected(build, same_as_litert, each_device):
    x = build.input((40, 30))
    outputs = [build.dense(x, 9), build.dense(x, 33, per_channel=False, activation="RELU")]
    same_as_litert(build, *outputs, build.dense(x, 4, bias=False), device=each_device)


@pytest.mark.parametrize(("divisor", "host"), [(8, []), (1234.567, []), (98, ["RESCALE"])])
def test_fully_connected_at_the_ends_of_steps(build, same_as_litert, rng, divisor, host):
    """As a double, 1 / 98 sends some ties down and others up."""
    sums = np.rint((rng.integers(-33_000, 33_000, 3000) + 0.5) * np.float32(divisor).item())
    x = build.input((3, 1), 1.0, sample=[-1, 0, 1])
    weights = build.tensor((len(sums), 1), 1.0, 0, "int8", np.ones(len(sums)))
    inputs = [x, weights, build.tensor([len(sums)], 1.0, 0, "int64", sums)]
    y = build.operator(
        "FULLY_CONNECTED", inputs, build.tensor((3, 3000), divisor), "FullyConnected"
    )
    same_as_litert(build, y, host=host)


@pytest.mark.parametrize("op", ["CONV_2D", "FULLY_CONNECTED"])
@pytest.mark.parametrize(("scale", "on_host"), [(30_000.7, False), (300_000.7, True)])
def test_sums_past_32_bits(build, same_as_litert, rng, op, scale, on_host):
    """They saturate on the device if the output would. Otherwise the host has the layer."""
    levels = np.linspace(-32_000, 32_000, 41)[:, None] + rng.integers(-700, 700, (41, 1000))
    x = build.input((1, 1, 41, 1000), 1.0, sample=levels)
    shape = (2, 1, 1, 1000) if op == "CONV_2D" else (2, 1000)
    weights = build.tensor(shape, 1.0, 0, "int8", rng.integers(120, 128, shape))
    inputs = [x, weights, build.tensor([2], 1.0, 0, "int64", [5, -9])]
    options = {"table": "Conv2D", "strideH": 1, "strideW": 1} if op == "CONV_2D" else {}
    y = build.operator(
        op, inputs, build.tensor((1,), scale), **options or {"table": "FullyConnected"}
    )
    if on_host:
        with pytest.warns(UserWarning, match=f"the host, and not the device, multiplies .* {op}"):
            same_as_litert(build, y, host=[op])
    else:
        same_as_litert(build, y)


def test_the_other_operators(build, same_as_litert, each_device):
    x, y = build.input((2, 6, 7, 9)), build.input((7, 9))
    narrow = build.operator("QUANTIZE", [x], build.tensor(x.shape, x.scale * 250, dtype="int8"))
    joined = build.like(x, (2, 6, 7, 18))
    outputs = [
        *(build.binary(op, x, y) for op in ("ADD", "SUB", "MUL")),
        build.pool("AVERAGE_POOL_2D", x, (3, 3), (2, 2), "SAME"),
        build.pool("MAX_POOL_2D", x, (2, 3), (2, 1)),
        build.mean(x, [1, 2]),
        build.pad(x, [(0, 0), (1, 2), (0, 1), (3, 0)]),
        build.operator("RELU6", [x], build.tensor(x.shape, x.scale * 0.9)),
        build.operator("TRANSPOSE", [x, build.integers([0, 3, 1, 2])], build.like(x, (1,))),
        build.operator("CONCATENATION", [x, x], joined, "Concatenation", axis=3),
        build.operator("QUANTIZE", [narrow], build.like(x, x.shape)),
        build.operator("TANH", [x], build.tensor(x.shape, 2**-15)),
    ]
    same_as_litert(build, *outputs, host=["TANH"], device=each_device)
