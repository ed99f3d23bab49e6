"""Where a graph's inputs and outputs lie, and the nodes that only copy."""

import dataclasses

import numpy as np
import pytest

import tilemac as tm
from tests.compiler.graph.networks import Net
from tests.compiler.graph.test_graphs import CRAMPED, check, scheduled
from tilemac.compiler.executable import Role
from tilemac.compiler.graph import nodes
from tilemac.compiler.graph.schedule import Schedule
from tilemac.compiler.tile.ir import Type

INTEGERS = Type.INT8, Type.UINT8, Type.INT16, Type.INT32


def ports(slots):
    return {s.name: s for s in slots if s.role in (Role.INPUT, Role.OUTPUT)}


def test_inputs_and_outputs_have_dense_slots_of_their_own():
    net = Net(1)
    graph = net.graph(net.conv(net.conv(net.input(3, 5), 7), 2, type=Type.INT32))
    [executable] = scheduled(graph).compile()
    assert [(s.name, s.role, s.shape, s.type, s.offset) for s in executable.slots] == [
        ("constants", Role.CONSTANTS, (len(executable.constants),), Type.UINT8, 0),
        ("arena", Role.ARENA, (64,), Type.UINT8, 0),
        ("input0", Role.INPUT, (3, 5), Type.INT8, 0),
        ("Conv1", Role.OUTPUT, (3, 2), Type.INT32, 0),
    ]
    assert len({slot.index for slot in executable.slots}) == 4
    packed = Schedule(graph, tm.Config(), in_arena=True).memory.slots
    assert {slot.index for slot in packed} == {0}


def test_when_slots_run_out_the_smallest_lie_in_the_arena():
    net = Net(2)
    graph = net.graph(*(net.combine(net.input(size)) for size in range(1, 11)))
    slots = ports(scheduled(graph).memory.slots).values()
    assert sorted(slot.shape[0] for slot in slots if slot.index == 0) == [1, 1, 2, 2, 3, 3]
    with tm.open("model") as device:
        check(device, graph, net.values)


def test_an_output_may_be_a_constant_an_input_or_a_reshape_of_anything():
    net = Net(3)
    x, constant = net.input(4, 6), net.constant((2, 12), Type.INT16)
    made = net.combine(x)
    flat = [net.node(nodes.Reshape, [t], (24,), t.type) for t in (x, constant, made, made)]
    with tm.open("model") as device:
        check(device, net.graph(x, constant, made, made, *flat), net.values)


def test_a_reshaped_input_needs_no_vector_unit():
    net = Net(4)
    graph = net.graph(net.node(nodes.Reshape, [net.input(4, 6)], (24,), Type.INT8))
    with tm.open("model", config=dataclasses.replace(CRAMPED, lanes=0)) as device:
        check(device, graph, net.values)


@pytest.mark.parametrize(
    ("uri", "config", "seeds"),
    [("model", "default", range(40)), ("model", CRAMPED, range(40, 60)), ("sim", "tiny", range(8))],
    ids=["default", "cramped", "sim"],
)
def test_copies_are_exact(uri, config, seeds):
    with tm.open(uri, config=config) as device:
        for seed in seeds:
            net = Net(seed)
            shape = [net.pick(1, 2, 5, 9) for _ in range(net.number(0, 3))] + [net.pick(1, 7, 40)]
            x = net.any_slice(net.input(*shape, type=INTEGERS[seed % 4]))
            axes = tuple(map(int, net.rng.permutation(len(shape))))
            y = net.node(nodes.Transpose, [x], [x.shape[axis] for axis in axes], x.type, axes=axes)
            z = net.node(nodes.Concat, [y, y], (2 * y.shape[0], *y.shape[1:]), y.type, axis=0)
            check(device, net.graph(net.any_slice(z), x), net.values)


@pytest.mark.parametrize("shape", [(70_000,), (70_000, 2), (2, 70_000), (70_000, 2, 2)])
def test_copies_longer_than_a_command_counts_take_few_commands(shape):
    net = Net(5)
    x = net.input(*shape, type=Type.INT16)
    axes = tuple(reversed(range(len(shape))))
    turned = net.node(nodes.Transpose, [x], shape[::-1], x.type, axes=axes)
    graph = net.graph(turned, net.slice(x, *[np.s_[::-1]] * len(shape)))
    assert len(scheduled(graph).compile()[0].commands) < 64 * 2000
    with tm.open("model") as device:
        check(device, graph, net.values)


@pytest.mark.parametrize("indices", [(0, 6, 1), (5, 0, -1), (2, -2, -1), (0, 3, 0), (3, 3, 1)])
def test_a_slice_outside_its_input_is_refused(indices):
    net = Net(6)
    graph = net.graph(net.node(nodes.Slice, [net.input(5)], (3,), Type.INT8, ranges=(indices,)))
    with pytest.raises(tm.CompileError, match="Slice0 is ill-formed: range"):
        scheduled(graph)
