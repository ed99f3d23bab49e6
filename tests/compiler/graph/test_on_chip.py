"""Images stay on the chip between layers: whole, or as the rings of a cascade."""

import dataclasses
import itertools

import numpy as np
import pytest

import tilemac as tm
from tests.compiler.graph.networks import Net
from tests.compiler.graph.oracle import evaluate
from tests.compiler.graph.test_graphs import ROUND, THREE, check
from tilemac.compiler.graph.cascades import plan_chip
from tilemac.compiler.graph.fuse import fuse
from tilemac.compiler.graph.line_buffers import laps_for
from tilemac.compiler.tile.ir import Type
from tilemac.compiler.tile.windows import NO_PADDING, POINT, Window
from tilemac_spec.config import PRESETS
from tilemac_spec.vector import Combine

#: Small images make cascades on this one.
SMALL = dataclasses.replace(PRESETS["default"], activation_kib=8, parameter_kib=8)


def random_chain(seed, side):
    """Convolutions and pools, with branches, residuals, tables and outputs along the way."""
    net = Net(seed)
    type = net.pick(Type.INT8, Type.UINT8)
    tensors = [net.input(1, net.number(side // 2, side), net.number(2, side // 2), 3, type=type)]
    for _ in range(net.number(2, 6)):
        x, kind = net.pick(*[tensors[-1]] * 8, net.pick(*tensors)), net.number(0, 9)
        if kind < 3:
            y = net.conv(x, net.pick(5, 16, 24), POINT, NO_PADDING, 1, type)
        elif kind < 9:
            groups = net.pick(1, x.shape[3])
            window = net.pick((THREE, ROUND), net.window(x, 3))
            y = net.conv(x, x.shape[3], *window, groups, type, input_zero=100)
        else:
            y = net.pool(x, THREE, ROUND, net.pick(Combine.ADD, Combine.MAX))
        if alike := [it for it in tensors if it.shape == y.shape and net.number(0, 1)]:
            y = net.combine(y, alike[-1], type=type, table=net.number(0, 3) == 0)
        tensors.append(y)
    return net.graph(*{tensors[-1]: None, net.pick(*tensors[-1:] * 4, *tensors): None}), net.values


@pytest.mark.parametrize(
    ("uri", "config", "seeds", "side"),
    [
        ("model", SMALL, range(40), 40),
        ("model", dataclasses.replace(SMALL, depthwise=False), range(40, 50), 40),
        ("sim", PRESETS["tiny"], range(50, 58), 30),
    ],
    ids=["small", "without the depthwise mode", "sim"],
)
def test_random_chains_equal_the_oracle(uri, config, seeds, side):
    cascades = residents = 0
    with tm.open(uri, config=config) as device:
        for seed in seeds:
            print("seed", seed)
            graph, inputs = random_chain(seed, side)
            check(device, graph, inputs)
            plan = plan_chip(fuse(graph), graph.outputs, config)
            cascades += any(len(it.layers) > 1 for it in plan.cascades)
            residents += bool(plan.residents)
    assert cascades >= len(seeds) // 8 and residents > len(seeds) // 2


@pytest.mark.parametrize(
    ("band", "taps", "stride"), list(itertools.product((1, 2, 5), (1, 3, 7), (1, 2, 3)))
)
def test_a_ring_never_loses_a_row_that_is_still_to_be_read(band, taps, stride):
    starts = range(0, 12 * band * stride, band * stride)
    windows = [range(start, start + (band - 1) * stride + taps) for start in starts]
    laps, ring, written = laps_for(windows), {}, 0
    for window in windows:
        for row, lap in itertools.product(range(written, window.stop), laps):
            if row in lap:
                ring[row - lap.start] = row
        start = max(lap.start for lap in laps if lap.start <= window.start)
        assert [ring[row - start] for row in window] == list(window)
        written = window.stop
    assert max(ring) < 2 * len(windows[0]) + band * stride


def inverted_residual(net, size):
    x = net.conv(net.input(1, size, size, 8), 16)
    wide = net.conv(net.conv(x, 96), 96, THREE, ROUND, 96)
    y = net.combine(net.conv(wide, 16), x)
    return net.graph(net.conv(net.pool(y, Window((2, 2), (2, 2))), 8))


@pytest.mark.parametrize(("size", "stored"), [(12, 0), (48, 2 * 48 * 48 * 16)])
def test_only_what_does_not_fit_is_written_to_memory(size, stored):
    net = Net(1)
    graph = inverted_residual(net, size)
    with tm.open("model") as device, device.profile() as profile:
        check(device, graph, net.values)
    assert profile.bytes_written == stored + graph.outputs[0].nbytes


def test_each_layer_of_a_cascade_can_still_be_measured_alone():
    net = Net(2)
    graph = inverted_residual(net, 24)
    with tm.open("model", config=SMALL) as device:
        outputs, costs = check(device, graph, net.values).run_by_layer(net.values)
    np.testing.assert_equal(outputs, evaluate(graph, net.values))
    assert [it.bytes_written for _, it in costs] == [nodes[-1].output.nbytes for nodes, _ in costs]
