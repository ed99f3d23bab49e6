"""Depthwise layers in the array's mode, and first layers whose input is unfolded."""

import dataclasses

import pytest

import tilemac as tm
from tests.compiler.graph.networks import Net
from tests.compiler.graph.test_graphs import ROUND, THREE, check, scheduled
from tilemac.compiler.tile.ir import Type
from tilemac.compiler.tile.windows import Window
from tilemac_spec.commands import Matmul
from tilemac_spec.config import PRESETS
from tilemac_spec.encoding import decode_all


def matmuls(graph, config=PRESETS["default"]):
    [part] = scheduled(graph, config).compile()
    return [command for command in decode_all(part.commands) if isinstance(command, Matmul)]


@pytest.mark.parametrize(
    ("uri", "config", "seeds"),
    [
        ("model", "default", range(25)),
        ("model", "tiny", range(25, 35)),
        ("model", "large", range(35, 40)),
        ("model", tm.Config(rows=12, cols=5, sparse=True), range(40, 45)),
        ("model", tm.Config(rows=4, cols=8), range(45, 48)),
        ("sim", "default", range(50, 56)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_window_equals_the_oracle(uri, config, seeds):
    with tm.open(uri, config=config) as device:
        for net in map(Net, seeds):
            channels, type = net.pick(2, 8, 16, 24, 70), net.pick(Type.INT8, Type.UINT8)
            x = net.input(net.pick(1, 2), net.number(1, 14), net.number(1, 19), channels, type=type)
            y = net.conv(x, channels, *net.window(x, 3), channels, net.pick(type, Type.INT32))
            check(device, net.graph(y), net.values)


@pytest.mark.parametrize(
    ("taps", "stride", "least_macs"), [(3, 1, 80), (3, 2, 28), (5, 1, 70), (5, 2, 55)]
)
def test_an_activation_meets_many_taps(taps, stride, least_macs):
    net, padding = Net(1), ((taps // 2,) * 2,) * 2
    window = Window((taps, taps), (stride, stride))
    y = net.conv(net.input(1, 56, 56, 32), 32, window, padding, 32)
    net.nodes[0].weights.clip(-128, 127, out=net.nodes[0].weights)
    with tm.open("sim") as device, device.profile() as profile:
        check(device, net.graph(y), net.values)
    assert profile.macs == net.nodes[0].macs
    assert profile.macs / profile.counters["matrix_busy"] > least_macs
    assert profile.estimated_cycles == pytest.approx(profile.cycles, rel=0.1)


def test_an_array_without_the_mode_uses_block_diagonal_weights():
    net = Net(2)
    graph = net.graph(net.conv(net.input(1, 6, 6, 20), 20, THREE, ROUND, 20))
    assert all(command.depthwise for command in matmuls(graph))
    plain = dataclasses.replace(PRESETS["default"], depthwise=False)
    assert not any(command.depthwise for command in matmuls(graph, plain))
    with tm.open("model", config=plain) as device:
        check(device, graph, net.values)


@pytest.mark.parametrize(
    ("shape", "window", "padding", "passes"),
    [
        ((2, 30, 33, 3), Window((7, 7), (2, 2)), ((3, 3), (3, 2)), 10),
        ((1, 49, 10, 1), Window((10, 4), (2, 2)), ((4, 5), (1, 1)), 3),
        ((1, 20, 20, 1), Window((5, 5)), ((6, 0), (0, 7)), 2),
    ],
)
def test_a_window_of_few_channels_is_one_run(shape, window, padding, passes):
    net = Net(3)
    graph = net.graph(net.conv(net.input(*shape, type=Type.UINT8), 64, window, padding))
    assert {it.taps_y * it.taps_x * -(-it.depth // 16) for it in matmuls(graph)} == {passes}
    with tm.open("model") as device:
        check(device, graph, net.values)
