"""Element-wise nodes fill the lanes whatever their shapes. Chains with scalars are one table."""

import pytest

import tilemac as tm
from tests.compiler.graph.networks import Net
from tests.compiler.graph.test_graphs import CRAMPED, check, scheduled
from tilemac.compiler.graph import tables
from tilemac.compiler.tile.ir import Type
from tilemac_spec.vector import Combine


def estimate(graph):
    return sum(part.estimated_cycles for part in scheduled(graph).compile())


@pytest.mark.parametrize("type", [Type.INT8, Type.UINT8])
@pytest.mark.parametrize("combine", Combine)
def test_a_chain_with_scalars_is_one_table(type, combine):
    net = Net(int(combine))
    x = net.input(2, 50, 3, type=type)
    term = net.combine(net.constant(()), type=Type.INT32)
    gate = net.combine(net.combine(x, term, type=Type.INT16), table=True)
    y = net.combine(net.constant((1, 1)), net.combine(x, gate, combine=combine), type=type)
    [layer] = scheduled(net.graph(y)).layers
    assert (layer.inputs, layer.chain, set(layer.nodes)) == ([x], (), set(net.nodes))
    with tm.open("model") as device:
        for outputs in (y,), (y, gate), (term, y):
            check(device, net.graph(*outputs), net.values)


def test_only_the_nodes_of_a_table_are_evaluated_and_only_once(monkeypatch):
    net, evaluated, apply = Net(2), [], tables._apply
    monkeypatch.setattr(tables, "_apply", lambda *it: evaluated.append(it[0]) or apply(*it))
    y = net.input(100)
    for _ in range(40):
        y = net.combine(y, y)
    chain = list(net.nodes)
    too_small = net.combine(net.combine(net.input(5)))
    scheduled(net.graph(y, too_small))
    assert evaluated == chain


def test_a_table_does_not_read_a_state_after_its_update():
    net = Net(1)
    state, x = net.state(100), net.input(100)
    old = net.combine(state, net.constant(()))
    net.update(state, x, 0)
    with tm.open("model") as device:
        check(device, net.graph(net.combine(old, net.constant(()))), net.values)


@pytest.mark.parametrize(
    ("shape", "other"),
    [
        ((128, 1536), ()),
        ((160, 160, 3), (3,)),
        ((2, 5000, 7), (2, 1, 7)),
        ((160, 160, 3), (160, 160, 1)),
        ((700, 100), (700, 1)),
        ((8, 9000), (8, 1)),
    ],
    ids=str,
)
def test_a_broadcast_costs_little_more_than_a_whole_operand(shape, other):
    whole, broadcast = Net(2), Net(2)
    cycles = [
        estimate(net.graph(net.combine(net.input(*shape), net.input(*second))))
        for net, second in ((whole, shape), (broadcast, other))
    ]
    assert cycles[1] < (1.7 if other[-1:] == (1,) else 1.1) * cycles[0]


@pytest.mark.parametrize(
    ("uri", "config", "seeds"),
    [
        ("model", "default", range(30)),
        ("model", "tiny", range(30, 40)),
        ("model", CRAMPED, range(40, 46)),
        ("model", "tang-primer-20k", range(46, 52)),
        ("sim", "default", range(60, 68)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_broadcast_equals_the_oracle(uri, config, seeds):
    with tm.open(uri, config=config) as device:
        for net in map(Net, seeds):
            shape = net.pick(1, 2), net.number(1, 150), net.pick(1, 2, 3, 17, 40)
            shapes = [[net.pick(1, *[size] * often) for size in shape] for often in (5, 1)]
            types = Type.INT8, Type.UINT8, Type.INT8, Type.INT16, Type.INT32
            operands = [net.input(*each, type=net.pick(*types)) for each in shapes]
            how = {"combine": net.pick(*Combine), "table": net.number(0, 3) == 0}
            y = net.combine(*operands[:: net.pick(1, -1)], type=net.pick(*types[:2]), **how)
            check(device, net.graph(y), net.values)
