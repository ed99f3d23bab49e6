"""Values keep the device's order of bytes between its layers, whatever the model does to them."""

import math

import numpy as np
import pytest

import tilemac as tm
from tilemac.compiler.graph.nodes import Transpose
from tilemac.frontends.plan import DeviceStep

from .graphs import Graph, expected, integers, load, operators


def transposes(network):
    steps = [step for step in network._runner.latest.plan.steps if isinstance(step, DeviceStep)]
    return sum(isinstance(node, Transpose) for step in steps for node in step.nodes)


def exact_weights(graph, rng, *shape):
    """Powers of two as scales, so that onnxruntime's floats round nothing."""
    return graph.DequantizeLinear(integers(rng, *shape), np.float32(2**-8))


def random_move(graph, rng, x, shape):
    """One operator that rounds nothing, and its result's shape."""
    rank, axis = len(shape), int(rng.integers(len(shape)))
    match rng.integers(8):
        case 0:
            perm = rng.permutation(rank).tolist()
            return graph.Transpose(x, perm=perm), [shape[n] for n in perm]
        case 1:
            size, sizes = math.prod(shape), []
            for _ in range(rng.integers(1, 4)):
                sizes.append(int(rng.choice([n for n in range(1, 7) if size % n == 0])))
                size //= sizes[-1]
            return graph.Reshape(x, [*sizes, -1]), [*sizes, size]
        case 2:
            return graph.Flatten(x, axis=axis), [math.prod(shape[:axis]), math.prod(shape[axis:])]
        case 3:
            pads = rng.integers(2, size=(2, rank))
            return graph.Pad(x, pads.ravel(), np.float32(1)), (shape + pads.sum(0)).tolist()
        case 4:
            other = graph.real(integers(rng, *shape), 0.25)
            doubled = [size * (1 + (n == axis)) for n, size in enumerate(shape)]
            return graph.Concat(other, x, axis=axis - rank), doubled
        case 5:
            return graph.Add(x, graph.real(integers(rng, *shape[axis:]), 0.125)), shape
        case 6 if rank in (3, 4):
            taps = [1] * (rank - 2)
            return graph.Conv(x, exact_weights(graph, rng, 3, shape[1], *taps)), [
                shape[0],
                3,
                *shape[2:],
            ]
    return graph.MatMul(x, exact_weights(graph, rng, shape[-1], 4)), [*shape[:-1], 4]


@pytest.mark.parametrize("seed", range(40))
def test_any_chain_of_moves(seed, agreed):
    rng, graph = np.random.default_rng(seed), Graph()
    shape = [int(rng.integers(1, 3)), 4, 3, int(rng.integers(1, 4))]
    x = graph.MaxPool(graph.real(integers(rng, *shape), 0.5), kernel_shape=[1, 1])
    outputs = [graph.rounded(x, 0.5)]
    for _ in range(5):
        x, shape = random_move(graph, rng, outputs[-1], shape)
        outputs.append(graph.rounded(x, rng.choice([0.5, 0.5, 1])))
    network = agreed(graph, outputs[2], outputs[-1])
    assert len(operators(network, "device")) == 6
    assert set(operators(network, "host")) <= {"Transpose", "DequantizeLinear"}


def test_a_flattened_image_meets_its_dense_layer_where_it_lies(rng, agreed):
    graph = Graph()
    x = graph.Conv(
        graph.real(integers(rng, 2, 3, 5, 5), 0.5), exact_weights(graph, rng, 4, 3, 3, 3)
    )
    flat = graph.rounded(graph.Flatten(graph.rounded(x, 2)), 2)
    graph.rounded(graph.Gemm(flat, exact_weights(graph, rng, 6, 36), transB=1), 4)
    assert transposes(agreed(graph)) == 0


def test_a_transposition_between_channels_first_and_last_is_free(rng, agreed):
    graph = Graph()
    x = graph.rounded(graph.Relu(graph.real(integers(rng, 1, 5, 6, 3), 0.5)), 0.5)
    x = graph.rounded(graph.Transpose(x, perm=[0, 3, 1, 2]), 0.5)
    x = graph.rounded(graph.Conv(x, exact_weights(graph, rng, 4, 3, 3, 3)), 2)
    graph.rounded(graph.Transpose(x, perm=[0, 2, 3, 1]), 2)
    network = agreed(graph)
    assert transposes(network) == 0 and operators(network, "host") == ["DequantizeLinear"]


def test_host_nodes_on_a_side_branch_do_not_split_the_submission(rng, agreed):
    graph = Graph()
    x = graph.rounded(graph.Relu(graph.real(integers(rng, 3, 8), 0.5)), 0.5)
    side = graph.Softmax(x)
    y = graph.rounded(graph.MatMul(x, exact_weights(graph, rng, 8, 4)), 1)
    places = [node.where for node in agreed(graph, side, y).placement]
    assert places[:2] == ["device"] * 2 and set(places[2:]) == {"host"}


def convolutions(rng, first, last):
    """Two layers on NCHW images. `first` and `last` are the dtypes of the input and the output."""
    graph, image = Graph(), integers(rng, 2, 3, 9, 7)
    x = (
        graph.real(image, 0.5)
        if first == np.int8
        else graph.rounded(graph.input(image / first(3)), 0.5)
    )
    x = graph.rounded(graph.Conv(x, exact_weights(graph, rng, 8, 3, 3, 3)), 2)
    x = graph.rounded(graph.Conv(x, exact_weights(graph, rng, 5, 8, 1, 1)), 2)
    if last == np.int8:
        graph.nodes.pop()
    return graph.model(dtype=last), graph.feeds


@pytest.mark.parametrize(
    ("config", "dtype"), [("default", np.int8), ("tiny", np.int8), ("transformer", np.float32)]
)
def test_a_warm_run_on_device_arrays_stays_there(config, dtype, rng, tmp_path):
    model, feeds = convolutions(rng, dtype, dtype)
    with tm.open("model", config=config) as device:
        network = load(model, tmp_path, device)
        resident = {name: device.asarray(value) for name, value in feeds.items()}
        network.run(resident, on_device=True)
        with device.profile() as profile:
            outputs = network.run(resident, on_device=True)
        assert profile.submissions == 1 and not operators(network, "host")
        assert profile.bytes_to_device + profile.bytes_from_device <= 256
        theirs = expected(model, feeds)
        np.testing.assert_equal({name: np.asarray(it) for name, it in outputs.items()}, theirs)

        # The host transposes what it has anyway, which costs the device nothing.
        for inputs, on_device, count in (feeds, False, 0), (feeds, True, 1), (resident, False, 1):
            outputs = network.run(inputs, on_device=on_device)
            np.testing.assert_equal({name: np.asarray(it) for name, it in outputs.items()}, theirs)
            assert transposes(network) == count


def test_without_float_lanes_the_host_quantises_a_device_array(rng, device, tmp_path):
    model, feeds = convolutions(rng, np.float32, np.float32)
    network = load(model, tmp_path, device)
    [ours] = network.run({"x0": device.asarray(feeds["x0"])}, on_device=True).values()
    np.testing.assert_equal(np.asarray(ours), *expected(model, feeds).values())
    assert {"QuantizeLinear", "DequantizeLinear"} <= set(operators(network, "host"))
