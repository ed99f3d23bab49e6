"""A board's Config, of one lane and a DRAM: adds run on the array, and weights are prefetched."""

import dataclasses

import numpy as np
import pytest

import tilemac as tm
from tests.compiler.graph.networks import Net
from tests.compiler.graph.test_graphs import ROUND, THREE, check
from tests.compiler.graph.test_on_chip import random_chain
from tilemac.compiler.graph import schedule
from tilemac.compiler.graph.nodes import Elementwise
from tilemac.compiler.tile.ir import Type
from tilemac.compiler.vector.arithmetic import Arithmetic, fixed_point
from tilemac.compiler.vector.linear import linear_form
from tilemac_spec.config import Config
from tilemac_spec.vector import Rounding

BOARD = Config(
    bus_bits=32,
    activation_kib=64,
    weight_kib=64,
    lanes=1,
    depthwise=False,
    memory_bits=16,
    memory_latency=26,
)


def quantised_add(rng, types, sign=1):
    """As TFLite's ADD, or its SUB."""
    first, second, output = rng.uniform(0.3, 1, 3)
    twice = 2 * max(first, second)
    scales = {"": first / twice * 2**20, "second_": sign * second / twice * 2**20}
    fields = {}
    for prefix, scale in (scales | {"output_": twice / 2**20 / output}).items():
        fields[f"{prefix}multiplier"], fields[f"{prefix}shift"] = fixed_point(scale)
    zeros = [int(rng.integers(*type.limits)) for type in types]
    return Arithmetic(
        **fields,
        first_offset=-zeros[0],
        second_offset=-zeros[1],
        rounding=Rounding.HALF_AWAY,
        early=11,
        output_rounding=Rounding.HALF_AWAY,
        output_early=31,
        output_offset=zeros[2],
        low=int(rng.choice([zeros[2] - 50, -1000])),
    )


def compiled(graph, config=BOARD):
    [executable] = (made := schedule.Schedule(graph, config)).compile()
    return executable, [layer.linear for layer in made.layers if layer.linear]


def add(net, x, y, how):
    return net.node(Elementwise, [x, y], x.shape, x.type, arithmetic=how)


@pytest.mark.parametrize("type", [Type.INT8, Type.UINT8])
def test_an_add_on_the_array_is_exact_for_every_pair(type):
    values = np.arange(type.limits[0], type.limits[1] + 1)
    identity, found = np.eye(16, dtype=int)[None, None], 0
    copy = {"weights": identity, "input_zero": 0, "bias": None, "arithmetic": Arithmetic()}
    copy |= {"multipliers": None, "shifts": None, "type": type}
    with tm.open("model", config=BOARD) as device:
        for seed in range(4):
            net = Net(seed)
            x, y = (net.input(1, 64, 64, 16, type=type) for _ in "xy")
            for tensor, grid in zip((x, y), np.meshgrid(values, values), strict=True):
                net.values[tensor.name][:] = grid.reshape(tensor.shape)
            how = quantised_add(net.rng, [type] * 3, sign=(-1) ** seed)
            operands = [net.conv(net.conv(x, 16, **copy), 16, **copy), y][:: net.pick(1, -1)]
            graph = net.graph(add(net, *operands, how))
            check(device, graph, net.values)
            found += len(compiled(graph)[1])
    assert found >= 3


def test_an_add_that_needs_more_passes_stays_on_the_lanes():
    types = (Type.INT8,) * 3
    how = quantised_add(np.random.default_rng(4), types)
    passes = linear_form(how, types, 64).passes
    assert passes > 2 and linear_form(how, types, 2) is None


def residual_blocks(side, channels):
    net = Net(1)
    x = net.conv(net.input(1, side, side, 3), channels, THREE, ROUND)
    for _ in range(2):
        y = net.conv(net.conv(x, channels, THREE, ROUND, input_zero=3), channels)
        x = add(net, x, y, quantised_add(net.rng, [Type.INT8] * 3))
    return net.graph(x), net.values


@pytest.mark.parametrize(("side", "channels"), [(24, 16), (16, 40), (48, 16)])
def test_residual_blocks_are_exact_and_quicker(side, channels, monkeypatch):
    graph, inputs = residual_blocks(side, channels)
    with tm.open("model", config=BOARD) as device:
        check(device, graph, inputs)
    executable, forms = compiled(graph)
    monkeypatch.setattr(schedule, "with_array_add", lambda layer, _: layer)
    assert forms and executable.estimated_cycles < 0.95 * compiled(graph)[0].estimated_cycles


def test_with_many_lanes_the_array_has_no_adds():
    assert compiled(residual_blocks(24, 16)[0], Config())[1] == []


def test_a_late_layers_weights_arrive_during_the_early_layers(monkeypatch):
    net = Net(2)
    x = net.input(1, 9, 9, 3)
    for _ in range(40):
        x = net.conv(x, 16)
    x = net.conv(x, 16, THREE._replace(stride=(4, 4)), ROUND)
    graph = net.graph(net.conv(x, 400, THREE, weights=net.rng.integers(-9, 9, (3, 3, 16, 400))))
    with tm.open("model", config=BOARD) as device:
        check(device, graph, net.values)
    cycles = compiled(graph)[0].estimated_cycles
    monkeypatch.setattr(schedule, "prefetch_weights", lambda *_: None)
    assert cycles < compiled(graph)[0].estimated_cycles - 5_000


def test_random_chains_equal_the_oracle():
    config, forms = dataclasses.replace(BOARD, activation_kib=16, weight_kib=12), 0
    with tm.open("model", config=config) as device:
        for seed in range(16):
            print("seed", seed)
            graph, inputs = random_chain(seed, 60)
            check(device, graph, inputs)
            forms += len(compiled(graph, config)[1])
    assert forms
