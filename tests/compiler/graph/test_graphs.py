import dataclasses

import numpy as np
import pytest

import tilemac as tm
from tests.compiler.graph.loaded import LoadedGraph
from tests.compiler.graph.networks import Net, random_network
from tests.compiler.graph.oracle import evaluate
from tilemac.compiler.graph import nodes
from tilemac.compiler.graph.schedule import Schedule
from tilemac.compiler.tile.ir import Type
from tilemac.compiler.tile.windows import Window
from tilemac.compiler.vector.arithmetic import fixed_point
from tilemac_spec.config import PRESETS
from tilemac_spec.vector import Combine

THREE, ROUND = Window((3, 3)), ((1, 1), (1, 1))
CRAMPED = tm.Config(
    rows=5, cols=6, bus_bits=64, activation_kib=1, weight_kib=1, parameter_kib=1, accumulator_rows=8
)


def scheduled(graph, config=PRESETS["default"]):
    return Schedule(graph, config)


def check(device, graph, inputs):
    loaded = LoadedGraph(device, graph)
    outputs, expected = loaded.run(inputs), evaluate(graph, inputs)
    assert outputs.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(outputs[name], values, strict=True, err_msg=name)
    return loaded


def residual_blocks(net, count, size=8, channels=16):
    x = net.input(1, size, size, channels)
    for _ in range(count):
        inner = net.conv(net.conv(x, channels, THREE, ROUND), channels, THREE, ROUND)
        x = net.combine(inner, x)
    return net.graph(x)


@pytest.mark.parametrize(
    ("uri", "config", "seeds"),
    [
        ("model", "tiny", range(30)),
        ("model", "default", range(30, 70)),
        ("model", "large", range(70, 80)),
        ("model", CRAMPED, range(80, 90)),
        ("sim", "tiny", range(100, 115)),
        ("sim?stall=0.3&seed=1", "default", range(115, 140)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_random_networks_equal_the_oracle(uri, config, seeds):
    with tm.open(uri, config=config) as device:
        for seed in seeds:
            print("seed", seed)
            check(device, *random_network(seed))


@pytest.mark.parametrize("config", ["tiny", CRAMPED], ids=["tiny", "cramped"])
def test_windows_too_large_for_the_chip_go_in_parts(config):
    net = Net(1)
    image, line = net.input(1, 33, 40, 2), net.input(1, 1, 301, 1)
    outputs = (
        net.pool(image, Window((33, 40))),
        net.pool(line, Window((1, 300)), combine=Combine.MAX),
        net.conv(image, 3, Window((30, 2), dilation=(1, 39))),
        net.conv(line, 2, Window((1, 299))),
    )
    with tm.open("model", config=config) as device:
        check(device, net.graph(*outputs), net.values)


def test_a_residual_add_is_fused_and_its_inner_value_never_written():
    net = Net(2)
    graph = residual_blocks(net, 3)
    with tm.open("model") as device:
        with device.profile() as profile:
            loaded = check(device, graph, net.values)
        _, costs = loaded.run_by_layer(net.values)
    assert [len(nodes) for nodes, _ in costs] == [1, 2] * 3
    assert [alone.bytes_written for _, alone in costs] == [8 * 8 * 16] * 6
    assert profile.bytes_written == 8 * 8 * 16
    assert profile.macs == 6 * 8 * 8 * 9 * 16 * 16


def test_a_value_that_is_read_twice_or_is_an_output_is_not_fused_away():
    net = Net(3)
    inner = net.conv(net.input(2, 5), 4)
    outer = net.combine(inner)
    assert len(scheduled(net.graph(outer)).layers) == 1
    assert len(scheduled(net.graph(outer, inner)).layers) == 2
    layers = scheduled(net.graph(net.combine(inner, outer))).layers
    assert [len(layer.nodes) for layer in layers] == [1, 2]


@pytest.mark.parametrize(("value", "layers"), [(7, 1), (8, 2)])
def test_padding_with_the_zero_point_joins_the_convolution(value, layers):
    net = Net(4)
    widths = (0, 0), (0, 1), (2, 1), (0, 0)
    x = net.node(
        nodes.Pad, [net.input(1, 4, 4, 3)], (1, 5, 7, 3), Type.INT8, widths=widths, value=value
    )
    graph = net.graph(net.conv(x, 5, THREE, ((1, 0), (0, 0)), input_zero=7))
    assert len(scheduled(graph).layers) == layers
    with tm.open("model", config="tiny") as device:
        check(device, graph, net.values)


def test_layers_overlap_and_the_estimate_follows_the_rtl():
    net = Net(2)
    graph = residual_blocks(net, 2, size=24)
    for node in graph.nodes[:2] + graph.nodes[3:5]:
        node.weights.clip(-128, 127, out=node.weights)
    with tm.open("sim") as device, device.profile() as profile:
        check(device, graph, net.values)
    assert profile.utilization > 0.9
    assert profile.estimated_cycles == pytest.approx(profile.cycles, rel=0.03)


def test_memory_is_planned_by_lifetime():
    assert (
        Schedule(residual_blocks(Net(5), 10), CRAMPED, in_arena=True).memory.nbytes
        == 3 * 8 * 8 * 16
    )


def test_a_depthwise_layer_counts_only_its_useful_products():
    net = Net(6)
    graph = net.graph(net.conv(net.input(1, 6, 6, 40), 40, THREE, groups=40))
    with tm.open("model") as device, device.profile() as profile:
        check(device, graph, net.values)
    assert profile.macs == 4 * 4 * 40 * 9


@pytest.fixture
def traffic(monkeypatch):
    """Start to list the sizes of the host's writes to a device's memory."""

    def listen(device):
        sizes, transport = [], device._driver.transport
        write = transport.write_memory
        monkeypatch.setattr(
            transport, "write_memory", lambda at, data: (sizes.append(len(data)), write(at, data))
        )
        return sizes

    return listen


def test_a_second_run_sends_only_its_input_and_one_submission(traffic):
    net = Net(7)
    with tm.open("model") as device:
        loaded = check(device, residual_blocks(net, 2), net.values)
        sent = traffic(device)
        loaded.run(net.values)
    assert (loaded.streamed_bytes, sent) == (0, [8 * 8 * 16, 64])


def test_weights_beyond_the_memory_stream_through_it(traffic):
    net = Net(8)
    x = net.input(3, 200)
    for outputs in 700, 100, 300:
        x = net.conv(x, outputs)
    graph = net.graph(x)
    with tm.open("model?memory=64KiB") as device:
        kept = device.asarray(np.arange(100, dtype=np.int8))
        loaded = check(device, graph, net.values)
        free, sent = device.info()["free_bytes"], traffic(device)
        outputs, costs = loaded.run_by_layer(net.values)
        sent.clear()
        assert (loaded.run(net.values)[x.name] == outputs[x.name]).all()
        assert device.info()["free_bytes"] == free
        assert np.asarray(kept)[99] == 99
    assert loaded.streamed_bytes <= sum(sent) < 1.02 * loaded.streamed_bytes
    assert [(node, profile.macs) for [node], profile in costs] == [(n, n.macs) for n in graph.nodes]


def test_networks_that_do_not_fit_together_take_turns():
    nets = [Net(seed) for seed in (9, 10, 11)]
    graphs = [net.graph(net.conv(net.input(1, 100), 100)) for net in nets]
    with tm.open("model?memory=32KiB") as device:
        loaded = [check(device, graph, net.values) for graph, net in zip(graphs, nets, strict=True)]
        for each, graph, net in zip(loaded, graphs, nets, strict=True):
            assert each.streamed_bytes == 0
            np.testing.assert_equal(each.run(net.values), evaluate(graph, net.values))


def test_activations_beyond_the_memory_are_refused_with_their_size():
    graph = residual_blocks(Net(12), 1, size=64)
    with tm.open("model?memory=64KiB") as device:
        with pytest.raises(tm.OutOfDeviceMemory, match="activations need 196,608 bytes"):
            LoadedGraph(device, graph)


def test_without_a_vector_unit_only_raw_sums_compile():
    net, config = Net(13), dataclasses.replace(PRESETS["tiny"], lanes=0)
    x = net.input(1, 5, 5, 3)
    with tm.open("model", config=config) as device:
        check(device, net.graph(net.conv(x, 4, THREE, type=Type.INT32)), net.values)
        with pytest.raises(tm.CompileError, match="lanes=0"):
            LoadedGraph(device, net.graph(net.conv(x, 4)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": 3}, "cannot have 3 groups"),
        ({"weights": np.full((3, 3, 16, 16), 256)}, "a weight is too large"),
        ({"bias": np.zeros(3, np.int32)}, "one value for each channel"),
        ({"padding": ((0, 0), (1, 1))}, r"gives \(1, 6, 8, 16\), not"),
        ({"inputs": (nodes.Tensor("stray", (1, 8, 8, 16), Type.INT8),)}, "nothing before it"),
    ],
)
def test_an_ill_formed_node_is_named(change, message):
    graph = residual_blocks(Net(14), 1)
    spoilt = dataclasses.replace(graph.nodes[0], **change), *graph.nodes[1:]
    with pytest.raises(tm.CompileError, match=f"Conv0 is ill-formed: .*{message}"):
        scheduled(dataclasses.replace(graph, nodes=spoilt))


@pytest.mark.parametrize(
    ("scale", "expected"),
    [(1, (2**30, 30)), (-0.75, (-3 << 29, 31)), (1 - 2**-40, (2**30, 30)), (2**-70, (0, 63))],
)
def test_fixed_point(scale, expected):
    assert fixed_point(scale) == expected
